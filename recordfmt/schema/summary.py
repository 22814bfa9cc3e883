"""One-line summaries of a field's values, for the command line and the viewer."""

import numpy as np

from recordfmt.display import size_text
from recordfmt.schema import Field, images

_CHARACTERS_PER_ITEM = 12
_BYTES_PER_ITEM = 2
_NESTED_ITEMS = 4


def summary(field: Field, value: object, items: int) -> str:
    """Return a value as one line of text, which ends in "…" where something is left out.

    Args:
        field: The field that the value belongs to.
        value: The value as it was read. An image is given as the bytes of its file.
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
    if isinstance(value, bytes):
        shown = value[: _BYTES_PER_ITEM * items]
        return f"{size_text(len(value))} {shown!r}{'…' if len(shown) < len(value) else ''}"
    if value is not None and field.is_scalar:
        return str(field.dtype.type(value))  # with no more digits than its type has
    length = _CHARACTERS_PER_ITEM * items
    text = repr(value[:length] if isinstance(value, str) else value)
    return text if len(text) <= length else text[:length] + "…"
