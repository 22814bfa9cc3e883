"""One-line summaries of a field's values, for the command line and the viewer."""

from typing import cast

import numpy as np

from recordfmt.display import duration_text, size_text
from recordfmt.extras import MissingExtra
from recordfmt.recordings import File, Undecodable, probe
from recordfmt.recordings.source import Source
from recordfmt.schema import Field, images
from recordfmt.schema.content import extent_names
from recordfmt.schema.handles import Handle

_CHARACTERS_PER_ITEM = 12
_BYTES_PER_ITEM = 2
_NESTED_ITEMS = 4
_CHANNEL_NAMES = {1: "mono", 2: "stereo"}


def summary(field: Field, value: object, items: int) -> str:
    """Return a value as one line of text, which ends in "…" where something is left out.

    Args:
        field: The field that the value belongs to.
        value: The value as it was read. An image is given as the bytes of its file, and so is audio or video,
            unless that is a lazy file.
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
    if field.is_recording and isinstance(value, bytes | Handle):
        return _recording_caption(field, cast(File, value))
    if isinstance(value, bytes):
        shown = value[: _BYTES_PER_ITEM * items]
        return f"{size_text(len(value))} {shown!r}{'…' if len(shown) < len(value) else ''}"
    if value is not None and field.is_scalar:
        return str(field.dtype.type(value))  # with no more digits than its type has
    length = _CHARACTERS_PER_ITEM * items
    text = repr(value[:length] if isinstance(value, str) else value)
    return text if len(text) <= length else text[:length] + "…"


def _recording_caption(field: Field, file: File) -> str:
    """Return a few words on a file, such as "FLAC 3.2 s 16 kHz mono, 52 kB" or "MP4 4 s 640x480 25 fps, 1.2 MB".

    A lazy file knows its extents. Any other is opened, and if that needs a missing extra, they are left out.
    """
    from recordfmt.recordings.containers import suffix_of

    source = Source(file)
    words = [(suffix_of(field.type, source) or field.type).upper()]
    try:
        extents = dict(zip(extent_names(field), source.extents or probe(field.type, file), strict=True))
    except Undecodable as error:
        words = [str(error)]
    except MissingExtra:
        pass
    else:
        words += _audio_words(extents) if field.type == "audio" else _video_words(extents)
    return f"{' '.join(words)}, {size_text(source.size)}"


def _audio_words(extents: dict[str, int]) -> list[str]:
    rate, channels = extents["rate"], extents["channels"]
    layout = _CHANNEL_NAMES.get(channels, f"{channels} channels")
    return [duration_text(extents["frames"] / (rate or 1)), f"{rate / 1000:g} kHz", layout]


def _video_words(extents: dict[str, int]) -> list[str]:
    seconds = extents["microseconds"] / 1e6
    words = [duration_text(seconds), f"{extents['width']}x{extents['height']}"]
    return [*words, f"{round(extents['frames'] / seconds, 2):g} fps"] if seconds else words
