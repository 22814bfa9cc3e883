"""Saying why a value does not fit, before its row and field are known."""

import reprlib
from typing import Any


class Refusal(Exception):
    """The message says what came, and reads on from "got"."""


def describe(value: Any) -> str:
    if value is None:
        return "None"
    kind = type(value).__name__
    if getattr(value, "ndim", 0) and hasattr(value, "dtype") and hasattr(value, "shape"):
        return f"{kind} of {str(value.dtype).removeprefix('torch.')} with shape {list(value.shape)}"
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length()} bits"
    return f"{kind} {reprlib.repr(value[:64] if isinstance(value, bytes | bytearray) else value)}"
