"""Fields and schemas, with their spellings for users ("int32[-1]?") and their form in files."""

import functools
import math
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from recordfmt import limits
from recordfmt.arguments import suggestion
from recordfmt.errors import ArgumentTypeError, SchemaError, UnsupportedError
from recordfmt.schema.float8 import FLOAT8_TYPES

# The size in bytes of one item of each numeric type.
ITEM_SIZES = {
    "bool": 1,
    **{f"{sign}int{8 * size}": size for sign in ("", "u") for size in (1, 2, 4, 8)},
    **dict.fromkeys(FLOAT8_TYPES, 1),
    "float16": 2,
    "bfloat16": 2,
    "float32": 4,
    "float64": 8,
    "complex64": 8,
    "complex128": 16,
}
RECORDING_TYPES = ("audio", "video")
TYPES = (*ITEM_SIZES, "string", "bytes", "image", *RECORDING_TYPES, "msgpack")
_INTEGER_TYPES = frozenset({"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"})
# The floats that NumPy lacks and ml_dtypes adds. A float32 holds each of their values.
ML_TYPES = frozenset({*FLOAT8_TYPES, "bfloat16"})
_FLOAT_TYPES = ML_TYPES | {"float16", "float32", "float64"}
_COMPLEX_TYPES = frozenset({"complex64", "complex128"})
_TYPES_BY_COMMON_MISTAKE = {"int": "int64", "float": "float32", "double": "float64", "str": "string"}
_TYPES_BY_COMMON_MISTAKE |= dict.fromkeys(("float8", "fp8"), "float8_e4m3fn")
_DIFFERENCES_SHOWN = 10
# A type, then perhaps a shape in brackets, then perhaps a question mark.
_SPELLING = re.compile(r"\s*(\w+)\s*(?:\[(\s*|\s*-?\d{1,20}\s*(?:,\s*-?\d{1,20}\s*)*)\])?\s*(\?)?\s*", re.ASCII)


@functools.cache
def numeric_dtype(name: str) -> np.dtype[Any]:
    """Return the little-endian NumPy dtype of a numeric type."""
    if name in ML_TYPES:
        import ml_dtypes

        if not hasattr(ml_dtypes, name):
            raise UnsupportedError(f"ml_dtypes {ml_dtypes.__version__} has no {name}; run `pip install -U ml_dtypes`")
        added: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
        return added
    return np.dtype(np.dtype(name).newbyteorder("<").str)


@dataclass(frozen=True)
class Field:
    """A name and a type, which every record of a dataset has a value for. `str(field)` spells the type.

    Attributes:
        name: Any text.
        type: One of `TYPES`. For an array or a list, it is the type of the items.
        shape: None for a single value. For a numeric array, its sizes, with -1 for each that differs between rows. For
            a list of strings, bytes or images, (-1,).
        nullable: Whether a value may be None.
    """

    name: str
    type: str
    shape: tuple[int, ...] | None = None
    nullable: bool = False

    def __post_init__(self) -> None:
        problem = self._name_problem() or self._type_problem()
        if problem:
            raise SchemaError(f"field {reprlib.repr(self.name)}: {problem}", field=self.name)

    @classmethod
    def parse(cls, name: str, spelling: object) -> Self:
        """Return the field of a type spelled as "int32[-1]?" or {"type": "int32", "shape": [-1], "nullable": True}."""
        if isinstance(spelling, str) and (match := _SPELLING.fullmatch(spelling)):
            item_type, sizes, nullable = match.groups()
            shape = None if sizes is None else tuple(int(size) for size in sizes.split(",") if size.strip())
            return cls(name, item_type.lower(), shape, bool(nullable))
        if isinstance(spelling, Mapping) and "type" in spelling and set(spelling) <= {"type", "shape", "nullable"}:
            field = cls.parse(name, spelling["type"])
            given = spelling.get("shape")
            if given is None or (isinstance(given, list | tuple) and field.shape is None):
                shape = field.shape if given is None else tuple(_as_python_int(size) for size in given)
                return cls(name, field.type, shape, spelling.get("nullable", field.nullable))
        raise SchemaError(
            f"field {name!r}: cannot read the type {reprlib.repr(spelling)}; write it like 'int64', 'string?', "
            "'float32[-1,4]' or {'type': 'float32', 'shape': [-1, 4]}",
            field=name,
        )

    def __str__(self) -> str:
        shape = "" if self.shape is None else f"[{','.join(map(str, self.shape))}]"
        return f"{self.type}{shape}{'?' if self.nullable else ''}"

    @property
    def is_numeric(self) -> bool:
        """Whether the items are numbers or bools, alone or in an array."""
        return self.type in ITEM_SIZES

    @property
    def is_scalar(self) -> bool:
        """Whether a value is one number or bool. An array of shape [] is not a scalar."""
        return self.is_numeric and self.shape is None

    @property
    def is_integer(self) -> bool:
        """Whether the items are signed or unsigned integers. A `bool` is not one."""
        return self.type in _INTEGER_TYPES

    @property
    def is_float(self) -> bool:
        """Whether the items are real floating-point numbers, `bfloat16` and the 8-bit ones included."""
        return self.type in _FLOAT_TYPES

    @property
    def is_complex(self) -> bool:
        """Whether the items are complex numbers."""
        return self.type in _COMPLEX_TYPES

    @property
    def is_recording(self) -> bool:
        """Whether a value is an audio or a video file."""
        return self.type in RECORDING_TYPES

    @property
    def varies(self) -> bool:
        """Whether the shape has a size of -1, which each row chooses. A plain `string` has no shape, so it does not."""
        return self.shape is not None and -1 in self.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of the items, or uint8 for a field that is not numeric."""
        return numeric_dtype(self.type if self.is_numeric else "uint8")

    def _name_problem(self) -> str | None:
        """Return what is wrong with the name, or None."""
        if not isinstance(self.name, str):
            return f"a name must be a string, not {type(self.name).__name__}"
        if re.search("[\ud800-\udfff]", self.name):
            return "the name is not valid Unicode"
        if len(self.name.encode()) > limits.NAME_BYTES:
            return f"a name may have at most {limits.NAME_BYTES} bytes"
        return None

    def _type_problem(self) -> str | None:
        """Return what is wrong with the type, the shape or `nullable`, or None."""
        if self.type not in TYPES:
            meant = _TYPES_BY_COMMON_MISTAKE.get(str(self.type))
            advice = f"did you mean {meant!r}?" if meant else suggestion(self.type, TYPES)
            return f"unknown type {self.type!r}; {advice}"
        if not isinstance(self.nullable, bool):
            return f"nullable must be True or False, not {self.nullable!r}"
        if self.shape is None:
            return None
        if not all(type(size) is int and size >= -1 for size in self.shape):
            return f"each size in a shape must be an integer, -1 if it varies, not {list(self.shape)}"
        if self.type == "msgpack":
            return "msgpack takes no shape, as a value may be a list already"
        if self.is_recording:
            return f"{self.type} takes no shape; store a list of files as 'bytes[-1]'"
        if not self.is_numeric:
            return None if self.shape == (-1,) else f"{self.type} takes only the shape [-1]"
        if len(self.shape) > limits.DIMENSIONS:
            return f"an array may have at most {limits.DIMENSIONS} dimensions"
        if ITEM_SIZES[self.type] * math.prod(max(size, 1) for size in self.shape) > limits.VALUE_BYTES:
            return "a value may have at most 1 TiB"
        return None


def _as_python_int(size: Any) -> Any:
    """Return a NumPy integer as an `int`. Anything else is returned as it is, for `Field` to check."""
    return int(size) if isinstance(size, np.integer) else size


class Schema:
    """The fields of a dataset, in order. Iterating gives the fields, and `schema[name]` gives one.

    Attributes:
        fields: The fields.
        positions: The position of each field, by name.
    """

    def __init__(self, fields: Iterable[Field]) -> None:
        self.fields = tuple(fields)
        self.positions = {field.name: position for position, field in enumerate(self.fields)}
        if not 1 <= len(self.fields) <= limits.FIELDS:
            raise SchemaError(f"a schema needs from 1 to {limits.FIELDS:,} fields, not {len(self.fields):,}")
        if len(self.positions) < len(self.fields):
            raise SchemaError("a schema's fields need different names")

    @classmethod
    def parse(cls, spelling: object) -> Self:
        """Return the schema of a user's mapping from names to types, each spelled as `Field.parse` takes it."""
        if not isinstance(spelling, Mapping):
            raise SchemaError(f"a schema maps names to types, as in {{'label': 'int64'}}; got {reprlib.repr(spelling)}")
        return cls(Field.parse(name, field_spelling) for name, field_spelling in spelling.items())

    @classmethod
    def from_stored(cls, stored: Any) -> Self:
        """Return the schema that a file holds. Raise `KeyError`, `TypeError` or `ValueError` if it is malformed."""
        if type(stored) is not list or any(not isinstance(field["shape"], list | None) for field in stored):
            raise TypeError("a schema and its shapes must be arrays")
        return cls(
            Field(f["name"], f["type"], None if f["shape"] is None else tuple(f["shape"]), f["nullable"])
            for f in stored
        )

    def stored(self) -> list[dict[str, Any]]:
        """Return the schema as files hold it in JSON, which `from_stored` reads."""
        return [{"name": f.name, "type": f.type, "shape": f.shape, "nullable": f.nullable} for f in self]

    def spelling(self) -> dict[str, str]:
        """Return the schema as users write it, which `parse` reads."""
        return {field.name: str(field) for field in self}

    def __iter__(self) -> Iterator[Field]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self.fields == other.fields

    def __hash__(self) -> int:
        return hash(tuple(self.positions))

    def __getitem__(self, name: str) -> Field:
        if not isinstance(name, str) or name not in self.positions:
            raise SchemaError(f"there is no field {name!r}; {suggestion(name, self.positions)}", field=name)
        return self.fields[self.positions[name]]

    def pick(self, names: str | Iterable[str]) -> list[Field]:
        """Return the fields with one name or several, each once, in the order given."""
        if not isinstance(names, Iterable):
            raise ArgumentTypeError(f"expected a list of field names, not {reprlib.repr(names)}")
        return list(dict.fromkeys(self[name] for name in ([names] if isinstance(names, str) else names)))

    def difference(self, other: Self, here: str, there: str) -> str | None:
        """Return in words how another schema differs from this one, or None if it does not.

        Args:
            other: The other schema.
            here: What the words call this schema's owner, such as "the dataset".
            there: What they call the other's.
        """
        if self == other:
            return None
        mine, theirs = self.spelling(), other.spelling()
        found = [
            f"field {name!r} is {mine.get(name, 'missing')} in {here} and {theirs.get(name, 'missing')} in {there}"
            for name in mine | theirs
            if mine.get(name) != theirs.get(name)
        ]
        if not found and list(mine) != list(theirs):
            return f"the fields are in the order {list(mine)} in {here} and {list(theirs)} in {there}"
        if len(found) > _DIFFERENCES_SHOWN:
            found = [*found[:_DIFFERENCES_SHOWN], "..."]
        return "; ".join(found) or None
