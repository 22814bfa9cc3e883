"""One-line summaries of a field's values, for the command line and the viewer."""

import numpy as np

from recordfmt.display import duration_text, size_text
from recordfmt.extras import MissingExtra
from recordfmt.schema import Field, images
from recordfmt.schema.content import extent_names

_CHARACTERS_PER_ITEM = 12
_BYTES_PER_ITEM = 2
_NESTED_ITEMS = 4
_CHANNEL_NAMES = {1: "mono", 2: "stereo"}


def summary(field: Field, value: object, items: int) -> str:
    """Return a value as one line of text, which ends in "…" where something is left out.

    Args:
        field: The field that the value belongs to.
        value: The value as it was read. An image, audio or video is given as the bytes of its file.
        items: How many items of an array or list to show. Text and bytes are cut to about the same length.
    """
    if isinstance(value, np.ndarray):
        parts = [f"{value.dtype.name}[{','.join(map(str, value.shape))}]", *map(str, value.ravel()[:items])]
        return " ".join([*parts, "…"] if value.size > items else parts)
    if isinstance(value, list) and field.type != "msgpack":
        parts = [summary(field, item, _NESTED_ITEMS) for item in value[:items]]
        return "[" + ", ".join([*parts, "…"] if len(value) > items else parts) + "]"
    if isinstance(value, bytes) and field.type == "image":
        return f"{images.caption(value)}, {size_text(len(value))}"
    if isinstance(value, bytes) and field.is_recording:
        return f"{_recording_caption(field, value)}, {size_text(len(value))}"
    if isinstance(value, bytes):
        shown = value[: _BYTES_PER_ITEM * items]
        return f"{size_text(len(value))} {shown!r}{'…' if len(shown) < len(value) else ''}"
    if value is not None and field.is_scalar:
        return str(field.dtype.type(value))  # with no more digits than its type has
    length = _CHARACTERS_PER_ITEM * items
    text = repr(value[:length] if isinstance(value, str) else value)
    return text if len(text) <= length else text[:length] + "…"


def _recording_caption(field: Field, content: bytes) -> str:
    """Return a few words on a file, such as "FLAC 3.2 s 16 kHz mono" or "MP4 4 s 640x480 25 fps".

    Without the extra that opens it, they name only its container.
    """
    from recordfmt import recordings
    from recordfmt.recordings.containers import suffix_of

    container = (suffix_of(field.type, content) or field.type).upper()
    try:
        extents = dict(zip(extent_names(field), recordings.probe(field.type, content), strict=True))
    except recordings.Undecodable as error:
        return str(error)
    except MissingExtra:
        return container
    if field.type == "audio":
        rate, channels = extents["rate"], extents["channels"]
        layout = _CHANNEL_NAMES.get(channels, f"{channels} channels")
        return f"{container} {duration_text(extents['frames'] / rate)} {rate / 1000:g} kHz {layout}"
    seconds = extents["microseconds"] / 1e6
    rate = f" {round(extents['frames'] / seconds, 2):g} fps" if seconds else ""
    return f"{container} {duration_text(seconds)} {extents['width']}x{extents['height']}{rate}"
