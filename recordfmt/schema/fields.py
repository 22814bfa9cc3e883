"""A schema, in the spellings of users and of files."""

import math
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from recordfmt import limits
from recordfmt.arguments import suggestion
from recordfmt.errors import ArgumentTypeError, SchemaError

ITEM_SIZES = {
    "bool": 1,
    **{f"{sign}int{8 * size}": size for sign in ("", "u") for size in (1, 2, 4, 8)},
    "float16": 2,
    "bfloat16": 2,
    "float32": 4,
    "float64": 8,
    "complex64": 8,
    "complex128": 16,
}
TYPES = (*ITEM_SIZES, "string", "bytes", "image", "msgpack")
_INTEGER_TYPES = frozenset({"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"})
_FLOAT_TYPES = frozenset({"float16", "bfloat16", "float32", "float64"})
_COMPLEX_TYPES = frozenset({"complex64", "complex128"})
_SPELLING = re.compile(r"\s*(\w+)\s*(?:\[(\s*|\s*-?\d{1,20}\s*(?:,\s*-?\d{1,20}\s*)*)\])?\s*(\?)?\s*", re.ASCII)


def numeric_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes

        brain_float: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return brain_float
    return np.dtype(np.dtype(name).newbyteorder("<").str)


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    shape: tuple[int, ...] | None = None
    nullable: bool = False

    def __post_init__(self) -> None:
        problem = self._name_problem() or self._type_problem()
        if problem:
            raise SchemaError(f"field {reprlib.repr(self.name)}: {problem}", field=self.name)

    @classmethod
    def parse(cls, name: str, spelling: Any) -> Self:
        """From "int32[-1]?" or from {"type": "int32", "shape": [-1], "nullable": True}."""
        if isinstance(spelling, str) and (match := _SPELLING.fullmatch(spelling)):
            kind, sizes, nullable = match.groups()
            shape = None if sizes is None else tuple(int(size) for size in sizes.split(",") if size.strip())
            return cls(name, kind.lower(), shape, bool(nullable))
        if isinstance(spelling, Mapping) and "type" in spelling and set(spelling) <= {"type", "shape", "nullable"}:
            field = cls.parse(name, spelling["type"])
            given = spelling.get("shape")
            if given is None or (isinstance(given, list | tuple) and field.shape is None):
                shape = field.shape if given is None else tuple(_plain(size) for size in given)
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
        return self.type in ITEM_SIZES

    @property
    def is_scalar(self) -> bool:
        return self.is_numeric and self.shape is None

    @property
    def is_integer(self) -> bool:
        """Whether the items are signed or unsigned integers. A `bool` is not one."""
        return self.type in _INTEGER_TYPES

    @property
    def is_float(self) -> bool:
        """Whether the items are real floating-point numbers, `bfloat16` included."""
        return self.type in _FLOAT_TYPES

    @property
    def is_complex(self) -> bool:
        """Whether the items are complex numbers."""
        return self.type in _COMPLEX_TYPES

    @property
    def varies(self) -> bool:
        """Whether the shape has a size of -1, which each row chooses. A plain `string` has no shape, so it does not."""
        return self.shape is not None and -1 in self.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of the items, which are bytes for a field that is not numeric."""
        return numeric_dtype(self.type if self.is_numeric else "uint8")

    def _name_problem(self) -> str | None:
        if not isinstance(self.name, str):
            return f"a name must be a string, not {type(self.name).__name__}"
        if re.search("[\ud800-\udfff]", self.name):
            return "the name is not valid Unicode"
        if len(self.name.encode()) > limits.NAME_BYTES:
            return f"a name may have at most {limits.NAME_BYTES} bytes"
        return None

    def _type_problem(self) -> str | None:
        if self.type not in TYPES:
            hint = {"int": "int64", "float": "float32", "double": "float64", "str": "string"}.get(str(self.type))
            return f"unknown type {self.type!r}; {f'did you mean {hint!r}?' if hint else suggestion(self.type, TYPES)}"
        if not isinstance(self.nullable, bool):
            return f"nullable must be True or False, not {self.nullable!r}"
        if self.shape is None:
            return None
        if not all(type(size) is int and size >= -1 for size in self.shape):
            return f"each size in a shape must be an integer, -1 if it varies, not {list(self.shape)}"
        if self.type == "msgpack":
            return "msgpack takes no shape, as a value may be a list already"
        if not self.is_numeric:
            return None if self.shape == (-1,) else f"{self.type} takes only the shape [-1]"
        if len(self.shape) > limits.DIMENSIONS:
            return f"an array may have at most {limits.DIMENSIONS} dimensions"
        if ITEM_SIZES[self.type] * math.prod(max(size, 1) for size in self.shape) > limits.VALUE_BYTES:
            return "a value may have at most 1 TiB"
        return None


def _plain(size: Any) -> Any:
    return int(size) if isinstance(size, np.integer) else size


class Schema:
    """Fields in order."""

    def __init__(self, fields: Iterable[Field]) -> None:
        self.fields = tuple(fields)
        self.positions = {field.name: position for position, field in enumerate(self.fields)}
        if not 1 <= len(self.fields) <= limits.FIELDS:
            raise SchemaError(f"a schema needs from 1 to {limits.FIELDS:,} fields, not {len(self.fields):,}")
        if len(self.positions) < len(self.fields):
            raise SchemaError("a schema's fields need different names")

    @classmethod
    def parse(cls, spelling: Any) -> Self:
        if not isinstance(spelling, Mapping):
            raise SchemaError(f"a schema maps names to types, as in {{'label': 'int64'}}; got {reprlib.repr(spelling)}")
        return cls(Field.parse(name, kind) for name, kind in spelling.items())

    @classmethod
    def from_stored(cls, stored: Any) -> Self:
        """Raises KeyError, TypeError or ValueError for anything but what `stored` gives."""
        if type(stored) is not list or any(not isinstance(field["shape"], list | None) for field in stored):
            raise TypeError("a schema and its shapes must be arrays")
        return cls(
            Field(f["name"], f["type"], None if f["shape"] is None else tuple(f["shape"]), f["nullable"])
            for f in stored
        )

    def stored(self) -> list[dict[str, Any]]:
        return [{"name": f.name, "type": f.type, "shape": f.shape, "nullable": f.nullable} for f in self]

    def spelling(self) -> dict[str, str]:
        return {field.name: str(field) for field in self}

    def __iter__(self) -> Iterator[Field]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self.fields == other.fields

    def __getitem__(self, name: str) -> Field:
        if not isinstance(name, str) or name not in self.positions:
            raise SchemaError(f"there is no field {name!r}; {suggestion(name, self.positions)}", field=name)
        return self.fields[self.positions[name]]

    def pick(self, names: str | Iterable[str]) -> list[Field]:
        """The fields of one name or of several, each once, in the order given."""
        if not isinstance(names, Iterable):
            raise ArgumentTypeError(f"expected a list of field names, not {reprlib.repr(names)}")
        return list(dict.fromkeys(self[name] for name in ([names] if isinstance(names, str) else names)))

    def difference(self, other: Self, here: str, there: str) -> str | None:
        """How the two differ, in words, where `here` and `there` say whose each is."""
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
        return "; ".join(found[:10] + ["..."] * (len(found) > 10)) or None
