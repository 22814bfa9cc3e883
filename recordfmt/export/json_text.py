"""Format values as strict JSON. docs/command-line.md lists the spellings of those that JSON lacks."""

import base64
import json
import math

import numpy as np


def json_text(value: object, indent: int | None = None) -> str:
    """Return a value as JSON in ASCII, with every control character escaped so that a terminal can show it."""
    return json.dumps(jsonable(value), indent=indent, allow_nan=False).replace("\x7f", "\\u007f")


def jsonable(value: object) -> object:
    """Return a value with its arrays, bytes, complex numbers, NaNs and non-text keys replaced by what JSON has."""
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype.kind in "biu" else jsonable(value.tolist())
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return {key: jsonable(item) for key, item in value.items()}
        return {"pairs": jsonable(list(value.items()))}
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    if isinstance(value, complex):
        return {"real": jsonable(value.real), "imag": jsonable(value.imag)}
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value
