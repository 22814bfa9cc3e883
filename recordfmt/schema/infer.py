"""Infer a schema from records."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt import kernel, limits
from recordfmt.errors import SchemaError
from recordfmt.schema.fields import ITEM_SIZES, ML_TYPES, Field, Schema
from recordfmt.schema.handles import Handle
from recordfmt.schema.numbers import as_array, is_array, is_pil_image
from recordfmt.schema.refusal import Refusal, describe

_PYTHON_TYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex128", str: "string", bytes: "bytes"}
_TYPES_OF_KINDS = {"b": "bool", "i": "int64", "f": "float64"}  # as a dtype is slow to give its name
_FLAT_GUESSES = {kind: (name, (-1,)) for kind, name in _TYPES_OF_KINDS.items()}
_NO_ARRAYS: Mapping[str, NDArray[Any]] = {}

# A guess at a field: the type of its items, and its shape. If only empty lists were seen, the type is None and the
# shape may lack its inner sizes. A plain tuple, as one is made for each value.
_Guess = tuple[str | None, tuple[int, ...]]


class Inference:
    """The narrowest schema that holds every record seen so far. Call `see` for each record, and then `schema`."""

    def __init__(self) -> None:
        self._guesses: dict[str, _Guess | None] = {}
        self._nullable: set[str] = set()
        self._rows = 0

    def see(self, record: Mapping[str, Any], flat_lists: Mapping[str, NDArray[Any]] = _NO_ARRAYS) -> None:
        """Take one more record into account. The first names the fields, and the writer refuses one with others.

        Args:
            record: The values, by their fields' names.
            flat_lists: What `array_from_lists` has made of any of its flat lists, which saves reading them again.
        """
        if not self._rows:
            self._guesses = dict.fromkeys(record)
        for name, known in self._guesses.items():
            if name not in record:
                continue
            if record[name] is None:
                self._nullable.add(name)
                continue
            try:
                guess = _FLAT_GUESSES[flat_lists[name].dtype.kind] if name in flat_lists else _guess(record[name])
                if guess != known:
                    self._guesses[name] = guess if known is None else _merge(known, guess)
            except Refusal as refusal:
                raise _inference_error(name, f"row {self._rows} has {refusal}", "<type>", self._rows) from None
        self._rows += 1

    def see_all(self, records: Sequence[dict[str, Any]]) -> None:
        """Take more records into account, as `see` would in turn. It is quick for fields that they do not widen."""
        names = [name for name in self._guesses if not self._holds(name, records)]
        if len(names) == len(self._guesses):
            for record in records:
                self.see(record)
        elif names:
            for record in records:
                self.see({name: record[name] for name in names if name in record})
        else:
            self._rows += len(records)

    def _holds(self, name: str, records: Sequence[dict[str, Any]]) -> bool:
        """Return whether one quick look shows that these records leave the guess for a list of numbers as it is."""
        guess = self._guesses[name]
        if guess is None or guess[0] not in ("int64", "float64") or guess[1] != (-1,):
            return False
        column = kernel.column_from_lists([record.get(name) for record in records], np.dtype(guess[0]), (-1,), False)
        return column is not None and (name in self._nullable or not np.any(column.nulls))

    def schema(self) -> Schema:
        """Return the schema. Raise `SchemaError` if a field's values were all None or all empty."""
        if not self._rows:
            raise SchemaError("cannot infer a schema from no records; pass one, as in schema={'label': 'int64'}")
        fields = []
        for name, guess in self._guesses.items():
            if guess is None:
                raise _inference_error(name, f"it is None in the {self._rows:,} records seen", "string?")
            item_type, shape = guess
            if item_type is None:
                raise _inference_error(name, f"it is empty in the {self._rows:,} records seen", "int64[-1]")
            fields.append(Field(name, item_type, shape or None, name in self._nullable))
        return Schema(fields)


def _inference_error(name: str, why: str, example: str, row: int | None = None) -> SchemaError:
    """Return the error for a field whose type cannot be inferred, with an `example` of a type to pass."""
    advice = f"pass a schema, as in schema={{{name!r}: {example!r}, ...}}"
    return SchemaError(f"cannot infer the type of field {name!r}: {why}; {advice}", row=row, field=name)


def _guess(value: Any) -> _Guess:
    """Return the guess for a field's value. A list of plain data that makes no array is msgpack."""
    if not isinstance(value, list | tuple):
        return _guess_item(value, 0)
    if (array := kernel.array_from_lists(value)) is not None:
        kind = array.dtype.kind
        return _FLAT_GUESSES[kind] if array.ndim == 1 else (_TYPES_OF_KINDS[kind], (-1, *array.shape[1:]))
    try:
        item_type, shape = _guess_item(value, 0)
    except Refusal:
        if not _is_plain_data(value, 0):
            raise
        return "msgpack", ()
    # A list's length is taken to vary, even if the records seen so far do not show it.
    return (item_type, ()) if item_type == "msgpack" else (item_type, (-1, *shape[1:]))


def _is_plain_data(value: Any, depth: int) -> bool:
    """Return whether a value is made only of lists, mappings, None and Python's own scalars."""
    if isinstance(value, list | tuple):
        return depth < limits.NESTING and all(_is_plain_data(item, depth + 1) for item in value)
    return value is None or type(value) in _PYTHON_TYPES or isinstance(value, Mapping)


def _guess_item(value: Any, depth: int) -> _Guess:
    """Return the guess for a value or for an item inside `depth` lists, or raise `Refusal`."""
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
    if isinstance(value, Handle):
        return value.stored_type
    if is_array(value):
        array = as_array(value)
        if array.dtype.name in ITEM_SIZES:
            return array.dtype.name, array.shape
        if array.dtype.kind in "OUST" and array.ndim == 1:
            item_type = _guess_list(array.tolist(), depth)[0]
            return item_type, () if item_type == "msgpack" else (-1,)
    for python_type, name in _PYTHON_TYPES.items():  # for their subclasses, such as enums
        if isinstance(value, python_type):
            return name, ()
    raise Refusal(describe(value))


def _guess_list(items: Any, depth: int) -> _Guess:
    """Return the guess for a list whose items make an array or are all text, bytes or images."""
    if depth >= limits.DIMENSIONS:
        raise Refusal(f"lists nested more than {limits.DIMENSIONS} deep")
    python_types = set(map(type, items))
    if not python_types:
        return None, (0,)
    if python_types == {int, float}:  # as JSON gives, with 0 for 0.0
        return "float64", (len(items),)
    if len(python_types) == 1 and python_types <= set(_PYTHON_TYPES):
        return _guess_item(max(items) if python_types == {int} else items[0], depth)[0], (len(items),)
    guesses = list(dict.fromkeys(_guess_item(item, depth + 1) for item in items))
    item_type, shape = guesses[0]
    for other in guesses[1:]:
        item_type, shape = _merge((item_type, shape), other)
    if len({inner for _, inner in guesses}) > 1 or (shape and item_type is not None and item_type not in ITEM_SIZES):
        raise Refusal("a list whose items make no array")
    return item_type, (len(items), *shape)


def _merge(first: _Guess, second: _Guess) -> _Guess:
    """Return the narrowest guess that holds the values of both, or raise `Refusal`."""
    (item_type, shape), (other, other_shape) = sorted([first, second], key=lambda guess: -len(guess[1]))
    if (item_type == "msgpack" and not shape) or (other == "msgpack" and not other_shape):
        return "msgpack", ()
    if len(shape) > len(other_shape) and (other is None or other_shape[-1:] == (0,)):
        # An empty list fits any inner sizes. So does an array that was made from one, whose dtype means nothing.
        other, other_shape = None, other_shape + shape[len(other_shape) :]
    if len(shape) == len(other_shape):
        merged = tuple(size if size == other_size else -1 for size, other_size in zip(shape, other_shape, strict=True))
        if item_type is None or other is None or item_type == other:
            return item_type or other, merged
        if item_type in ITEM_SIZES and other in ITEM_SIZES:
            return _common_numeric_type(item_type, other), merged
    raise Refusal(f"{_spell(second)} where others have {_spell(first)}")


def _common_numeric_type(*names: str) -> str:
    """Return the numeric type for a field that has values of all these types."""
    if "uint64" in names and any(name.startswith("int") for name in names):
        return "uint64"  # NumPy would say float64; this way a negative number is refused, and none is rounded
    return np.result_type(*("float32" if name in ML_TYPES else name for name in names)).name


def _spell(guess: _Guess) -> str:
    """Return a guess in words, for a message."""
    item_type, shape = guess
    if item_type is None:
        return "an empty list"
    return f"{item_type}{list(shape)}" if shape else item_type
