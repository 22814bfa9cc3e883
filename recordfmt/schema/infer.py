"""Working out a schema from records."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from recordfmt import limits
from recordfmt.errors import SchemaError
from recordfmt.schema.fields import ITEM_SIZES, Field, Schema
from recordfmt.schema.numbers import as_array, is_array, is_pil_image
from recordfmt.schema.refusal import Refusal, describe

_PYTHON_TYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex128", str: "string", bytes: "bytes"}

# A type, None if only empty lists were seen; and a shape, which for those is only the start of one.
_Guess = tuple[str | None, tuple[int, ...]]


class Inference:
    """The narrowest schema that holds every record seen so far."""

    def __init__(self) -> None:
        self._guesses: dict[str, _Guess | None] = {}
        self._nullable: set[str] = set()
        self._rows = 0

    def see(self, record: Mapping[str, Any]) -> None:
        """The first record names the fields. It is for the writer to refuse one that has others."""
        if not self._rows:
            self._guesses = dict.fromkeys(record)
        for name, known in self._guesses.items():
            if name not in record:
                continue
            if record[name] is None:
                self._nullable.add(name)
                continue
            try:
                guess = _guess(record[name])
                if guess != known:
                    self._guesses[name] = guess if known is None else _join(known, guess)
            except Refusal as refusal:
                raise _cannot_know(name, f"row {self._rows} has {refusal}", "<type>", self._rows) from None
        self._rows += 1

    def schema(self) -> Schema:
        if not self._rows:
            raise SchemaError("cannot infer a schema from no records; pass one, as in schema={'label': 'int64'}")
        fields = []
        for name, guess in self._guesses.items():
            if guess is None:
                raise _cannot_know(name, f"it is None in the {self._rows:,} records seen", "string?")
            kind, shape = guess
            if kind is None:
                raise _cannot_know(name, f"it is empty in the {self._rows:,} records seen", "int64[-1]")
            fields.append(Field(name, kind, shape or None, name in self._nullable))
        return Schema(fields)


def _cannot_know(name: str, why: str, example: str, row: int | None = None) -> SchemaError:
    advice = f"pass a schema, as in schema={{{name!r}: {example!r}, ...}}"
    return SchemaError(f"cannot infer the type of field {name!r}: {why}; {advice}", row=row, field=name)


def _guess(value: Any) -> _Guess:
    if not isinstance(value, list | tuple):
        return _guess_item(value, 0)
    try:
        kind, shape = _guess_item(value, 0)
    except Refusal:
        if not _is_plain(value, 0):
            raise
        return "msgpack", ()
    # A list's length varies by nature, even if the sample does not show it.
    return (kind, ()) if kind == "msgpack" else (kind, (-1, *shape[1:]))


def _is_plain(value: Any, depth: int) -> bool:
    if isinstance(value, list | tuple):
        return depth < limits.NESTING and all(_is_plain(item, depth + 1) for item in value)
    return value is None or type(value) in _PYTHON_TYPES or isinstance(value, Mapping)


def _guess_item(value: Any, depth: int) -> _Guess:
    if type(value) is int and value >= 1 << 63:
        return "uint64", ()
    if type(value) in _PYTHON_TYPES:
        return _PYTHON_TYPES[type(value)], ()
    if isinstance(value, list | tuple):
        return _guess_list(value, depth)
    if isinstance(value, Mapping):
        return "msgpack", ()
    if is_pil_image(value):
        return "image", ()
    if isinstance(value, bytearray | memoryview):
        return "bytes", ()
    if is_array(value):
        array = as_array(value)
        if array.dtype.name in ITEM_SIZES:
            return array.dtype.name, array.shape
        if array.dtype.kind in "OUST" and array.ndim == 1:
            return _guess_list(array.tolist(), depth)[0], (-1,)
    for kind, name in _PYTHON_TYPES.items():
        if isinstance(value, kind):
            return name, ()
    raise Refusal(describe(value))


def _guess_list(items: Any, depth: int) -> _Guess:
    if depth >= limits.DIMENSIONS:
        raise Refusal(f"lists nested more than {limits.DIMENSIONS} deep")
    kinds = set(map(type, items))
    if not kinds:
        return None, (0,)
    if len(kinds) == 1 and kinds <= set(_PYTHON_TYPES):
        return _guess_item(max(items) if kinds == {int} else items[0], depth)[0], (len(items),)
    guesses = list(dict.fromkeys(_guess_item(item, depth + 1) for item in items))
    kind, shape = guesses[0]
    for other in guesses[1:]:
        kind, shape = _join((kind, shape), other)
    if len({inner for _, inner in guesses}) > 1 or (shape and kind is not None and kind not in ITEM_SIZES):
        raise Refusal("a list whose items make no array")
    return kind, (len(items), *shape)


def _join(first: _Guess, second: _Guess) -> _Guess:
    (kind, shape), (other, other_shape) = sorted([first, second], key=lambda guess: -len(guess[1]))
    if (kind == "msgpack" and not shape) or (other == "msgpack" and not other_shape):
        return "msgpack", ()
    if len(shape) > len(other_shape) and other is None:
        other_shape += shape[len(other_shape) :]
    if len(shape) == len(other_shape):
        joined = tuple(size if size == also else -1 for size, also in zip(shape, other_shape, strict=True))
        if kind is None or other is None or kind == other:
            return kind or other, joined
        if kind in ITEM_SIZES and other in ITEM_SIZES:
            return _common_number(kind, other), joined
    raise Refusal(f"{_spell(second)} where others have {_spell(first)}")


def _common_number(*kinds: str) -> str:
    if "uint64" in kinds and any(kind.startswith("int") for kind in kinds):
        return "uint64"  # NumPy would say float64; this way a negative number is refused, and none is rounded
    return np.result_type(*("float32" if kind == "bfloat16" else kind for kind in kinds)).name


def _spell(guess: _Guess) -> str:
    return f"{guess[0] or 'an empty list'}{list(guess[1]) if guess[1] and guess[0] else ''}"
