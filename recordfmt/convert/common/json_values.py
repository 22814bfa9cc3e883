"""Parse JSON without losing anything, and turn its values into those of a field."""

import base64
import json
import math
import re
from collections.abc import Callable
from typing import Any

from recordfmt.kernel.contract import EXACT_INTEGERS
from recordfmt.schema import Field

_NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_NUMBER_OR_BOOL = re.compile(r"-?(?:0|[1-9][0-9]{0,19})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?|true|false")


class LongInteger(str):
    """The digits of a JSON integer that does not fit in 64 bits."""


def _parse_integer(text: str) -> int | LongInteger:
    # The tests of length spare most numbers a second conversion, and keep a huge one from being converted at all.
    fits = len(text) < 19 or (len(text) < 22 and -(1 << 63) <= int(text) < 1 << 64)
    return int(text) if fits else LongInteger(text)


def _parse_float(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError(f"no float holds {text[:40]}")
    return number


def _build_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Return a JSON object as a dict, and refuse a repeated key, whose first value would be lost."""
    built = dict(pairs)
    if len(built) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {key!r} comes twice")
            seen.add(key)
    return built


_DECODER = json.JSONDecoder(object_pairs_hook=_build_object, parse_int=_parse_integer, parse_float=_parse_float)


def parse_json(text: str) -> object:
    """Return the value of a JSON text. Raise `ValueError` if it is malformed, repeats a key or overflows a float."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"{error.msg.removesuffix(' at')} at column {error.pos + 1}") from None
    except RecursionError:
        raise ValueError("it is nested too deep") from None


def json_value_reader(field: Field) -> Callable[[object], object]:
    """Return a function that turns a parsed JSON value into a value for this field.

    It undoes the spellings that `--json` has for bytes, complex numbers, NaN and infinity. A value that does not suit
    the field passes through unchanged, for the writer to refuse.
    """
    if field.type == "msgpack":
        return lambda value: value
    is_integer = field.is_integer
    ready_types = {int} if is_integer else {int, float} if field.is_numeric else {str}

    def read(value: Any) -> Any:
        if type(value) in ready_types:
            return value
        if type(value) is list:
            return value if set(map(type, value)) <= ready_types else list(map(read, value))
        if is_integer and type(value) is float and abs(value) >= EXACT_INTEGERS:
            raise ValueError(f"{value!r} has a point or an exponent, so it may have lost digits as a float")
        if field.type == "string":
            return str(value) if type(value) in (int, LongInteger) else value
        if field.is_numeric and type(value) is str:
            return _NON_FINITE.get(value, value)
        if field.is_numeric and type(value) is dict and value.keys() == {"real", "imag"}:
            parts = [read(value["real"]), read(value["imag"])]
            return complex(*parts) if set(map(type, parts)) <= {int, float} else value
        if not field.is_numeric and type(value) is dict and type(value.get("base64")) is str and len(value) == 1:
            return base64.b64decode(value["base64"], validate=True)
        return value

    return read


def scalar_respeller(field: Field) -> Callable[[object], object] | None:
    """Return a function that gives a scalar this field's type, where JSON has "7" for 7 or 1.5 for "1.5".

    The function returns any other value as it is. There is none if the field is not text, a number or a bool.
    """
    if field.shape is None and field.type == "string":
        return _as_text
    if field.is_scalar:
        return lambda value: parse_json(value) if type(value) is str and _NUMBER_OR_BOOL.fullmatch(value) else value
    return None


def _as_text(value: object) -> object:
    """Return a bool or a float as text, unless it is so large that parsing may have changed its whole part."""
    is_exact = type(value) is bool or (type(value) is float and abs(value) < EXACT_INTEGERS)
    return json.dumps(value) if is_exact else value
