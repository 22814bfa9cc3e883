"""Stored values and counts as short text for people, with no control character let through."""

from typing import Any

import numpy as np

from recordfmt.schema import Field, images


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.95 or unit == "TB":
            break
        size /= 1000
    return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('x') else 's'}"


def summary(field: Field, value: Any, items: int) -> str:
    """A value in a line, with about `items` of its parts. Images come as their files' bytes."""
    if isinstance(value, np.ndarray):
        kind = f"{value.dtype.name}[{','.join(map(str, value.shape))}]"
        return " ".join([kind, *map(str, value.ravel()[:items]), *["…"] * (value.size > items)])
    if isinstance(value, list) and field.type != "msgpack":
        parts = [summary(field, item, 4) for item in value[:items]] + ["…"] * (len(value) > items)
        return f"[{', '.join(parts)}]"
    if isinstance(value, bytes) and field.type == "image":
        return f"{images.caption(value)}, {size_text(len(value))}"
    if isinstance(value, bytes):
        return f"{size_text(len(value))} {value[: 2 * items]!r}{'…' * (len(value) > 2 * items)}"
    if value is not None and field.is_scalar:
        return str(field.dtype.type(value))  # with no more digits than its type has
    text = repr(value[: 12 * items] if isinstance(value, str) else value)
    return text if len(text) <= 12 * items else text[: 12 * items] + "…"
