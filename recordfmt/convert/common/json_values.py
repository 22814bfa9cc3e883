"""JSON text as values, and the type that holds all of a field's values unchanged."""

import base64
import json
import math
from collections.abc import Callable
from typing import Any

from recordfmt import limits
from recordfmt.schema import Field

_EXACT_IN_FLOAT = 1 << 53
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


class LongInteger(str):
    """The digits of an integer that 64 bits cannot hold."""


def _integer(text: str) -> int | str:
    fits = len(text) < 19 or (len(text) < 22 and -(1 << 63) <= int(text) < 1 << 64)
    return int(text) if fits else LongInteger(text)


def _float(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError(f"no float holds {text[:40]}")
    return number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        repeated = next(key for (key, _), kept in zip(pairs, [*found, None], strict=False) if key != kept)
        raise ValueError(f"the key {repeated!r} comes twice")
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_int=_integer, parse_float=_float)


def parse_json(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"{error.msg.removesuffix(' at')} at column {error.pos + 1}") from None
    except RecursionError:
        raise ValueError("it is nested too deep") from None


class Values:
    """What has been seen of one field."""

    def __init__(self) -> None:
        self.filled = 0
        self._kinds: set[type] = set()  # of the innermost items
        self._depths: set[int] = set()  # at which those lie
        self._sizes: list[int] = []  # of the lists at each depth, -1 where they differ
        self._least = self._most = 0  # of the integers

    def see(self, value: Any) -> None:
        if value is None:
            return
        self.filled += 1
        level, depth = [value], 0
        kinds = {type(value)}
        while kinds == {list}:
            sizes = set(map(len, level))
            if len(sizes) > 1 or depth == limits.DIMENSIONS:
                break
            if depth == len(self._sizes):
                self._sizes.append(len(level[0]))
            elif self._sizes[depth] != len(level[0]):
                self._sizes[depth] = -1
            level, depth = [item for items in level for item in items], depth + 1
            kinds = set(map(type, level))
        if kinds:
            self._kinds |= kinds
            self._depths.add(depth)
        if int in kinds:
            integers = level if len(kinds) == 1 else [item for item in level if type(item) is int]
            self._least, self._most = min(self._least, *integers), max(self._most, *integers)

    @property
    def shape(self) -> tuple[int, ...] | None:
        """None if the values make no arrays. A list's length varies by nature, even if this file does not show it."""
        if self._depths - {len(self._sizes)} or self._kinds & {list, dict, type(None)}:
            return None
        return (-1, *(size or -1 for size in self._sizes[1:])) if self._sizes else ()

    @property
    def is_mixed(self) -> bool:
        return len(self._kinds) > 1 and self._item_type() is None

    def spelling(self) -> str:
        shape, item = self.shape, self._item_type()
        if shape is None or item is None or (item == "string" and len(shape) > 1):
            return "msgpack"
        return "msgpack" if shape and not self._kinds else str(Field("", item, shape or None))

    def _item_type(self) -> str | None:
        kinds = self._kinds
        if kinds == {bool}:
            return "bool"
        if kinds == {int}:
            return "int64" if self._most < 1 << 63 else "uint64" if self._least >= 0 else None
        if float in kinds and kinds <= {int, float}:
            return "float64" if max(self._most, -self._least) <= _EXACT_IN_FLOAT else None
        return "string" if kinds <= {str, LongInteger} or kinds == {int, LongInteger} else None


def reader_for(field: Field) -> Callable[[Any], Any]:
    """From JSON's values to the field's, undoing the spellings of `--json`. The writer refuses what is still wrong."""

    def read(value: Any) -> Any:
        if type(value) is list:
            return value if field.is_numeric and set(map(type, value)) <= {int, float} else list(map(read, value))
        if field.type == "string":
            return str(value) if type(value) in (int, LongInteger) else value
        if field.is_numeric and type(value) is str:
            return _NOT_FINITE.get(value, value)
        if field.is_numeric and type(value) is dict and value.keys() == {"real", "imag"}:
            parts = read(value["real"]), read(value["imag"])
            return complex(*parts) if set(map(type, parts)) <= {int, float} else value
        if not field.is_numeric and type(value) is dict and type(value.get("base64")) is str and len(value) == 1:
            return base64.b64decode(value["base64"], validate=True)
        return value

    return (lambda value: value) if field.type == "msgpack" else read
