"""Say why a value does not fit its type, in code that does not know the row or the field."""

import reprlib
from typing import Any


class Refusal(Exception):
    """A value does not fit its type. The message completes the sentence "expected int8, got ..."."""


def describe(value: Any) -> str:
    """Return a few words on a value for a message, however large the value is."""
    if value is None:
        return "None"
    type_name = type(value).__name__
    if getattr(value, "ndim", 0) and hasattr(value, "dtype") and hasattr(value, "shape"):
        return f"{type_name} of {str(value.dtype).removeprefix('torch.')} with shape {list(value.shape)}"
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length()} bits"
    return f"{type_name} {reprlib.repr(value[:64] if isinstance(value, bytes | bytearray) else value)}"
