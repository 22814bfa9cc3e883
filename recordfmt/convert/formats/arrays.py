"""NumPy's .npy and .npz files. Each array is a field, with rows along its first axis."""

import math
import re
import shutil
import tempfile
import tokenize
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from recordfmt.convert.common.binary_files import (
    CHUNK_BYTES,
    SPLITS,
    first_bytes,
    gather,
    holds,
    opened,
    read_exactly,
    reading,
    with_types,
)
from recordfmt.convert.source import BadInput, Item, Source, SourceOptions
from recordfmt.schema import Field
from recordfmt.schema.fields import ITEM_SIZES

_Route = tuple[str, ...]  # the names that lead to a part of a structured dtype
_SPLIT = "|".join(SPLITS)
_OF_A_SPLIT = re.compile(rf"({_SPLIT})[-_](.+)|(.+)[-_]({_SPLIT})", re.IGNORECASE)


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Shape, whether the order is Fortran's, and dtype. Raises ValueError."""
    try:
        major, _ = npy.read_magic(file)
        shape, is_fortran, dtype = (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(file)
    except (SyntaxError, TypeError, tokenize.TokenError) as error:
        raise ValueError(f"the header is damaged: {error}") from error
    if major > 3 or min(shape, default=0) < 0:
        raise ValueError("the header is damaged")
    return shape, is_fortran, _renamed(dtype) if major == 3 else dtype


def _renamed(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Version 3 is version 2 with a header in UTF-8, and NumPy has no public reader for it."""
    if dtype.base.names:
        for name in dtype.base.names:
            _renamed(dtype.base[name])
        dtype.base.names = tuple(name.encode("latin1").decode() for name in dtype.base.names)
    return dtype


@contextmanager
def _zip(path: Path, place: object) -> Iterator[zipfile.ZipFile]:
    try:
        with reading(place), zipfile.ZipFile(path) as archive:
            yield archive
    except (RuntimeError, UnicodeDecodeError) as error:  # a password, an unknown compression or a damaged name
        raise BadInput(f"{place}: cannot be read: {error}") from error


class _Array:
    def __init__(self, path: Path, member: zipfile.ZipInfo | None = None) -> None:
        self.path, self._member = path, member
        self.name = member.filename.removesuffix(".npy") if member else path.stem
        self.place = f"{path}, array {self.name}" if member else str(path)
        with self._open() as file:
            try:
                self._shape, self._is_fortran, self._dtype = read_header(file)
            except ValueError as error:
                raise BadInput(f"{self.place}: not a NumPy array: {error}") from error
            self._start = file.tell()
            size = (member.file_size if member else path.stat().st_size) - self._start
        if self._dtype.hasobject:
            raise BadInput(
                f"{self.place}: an array of objects is a pickle, and loading one runs what it holds. "
                "If you trust it, pass its rows from np.load(..., allow_pickle=True) to rf.write"
            )
        if not self._shape or not self._dtype.itemsize:
            raise BadInput(f"{self.place}: it has no rows, as it is a single value or has an empty dtype")
        self.rows = self._shape[0]
        self._row_bytes = self._dtype.itemsize * math.prod(self._shape[1:])
        if size != (needed := self.rows * self._row_bytes):
            problem = "is cut short" if size < needed else "holds more than one array"
            raise BadInput(f"{self.place}: the file {problem}: it has {size:,} bytes of data, and needs {needed:,}")
        self.types = dict(self._types((), self._dtype, self._shape[1:]))

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        if self._member is None:
            with opened(self.path, may_be_gzip=False) as file:
                yield file
        else:
            with _zip(self.path, self.place) as archive, archive.open(self._member) as file:
                yield file

    def _types(self, route: _Route, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Iterator[tuple[_Route, str]]:
        shape, dtype = shape + dtype.shape, dtype.base
        if dtype.names:
            for name in dtype.names:
                yield from self._types((*route, name), dtype[name], shape)
        elif dtype.name in ITEM_SIZES:
            yield route, str(Field(self.name, dtype.name, shape or None))
        elif dtype.kind in "USM":
            kind = "bytes" if dtype.kind == "S" else "string"
            yield route, "msgpack" if len(shape) > 1 else kind + "[-1]" * len(shape)
        else:
            raise BadInput(f"{self.place}: no type holds {dtype}; save it as another dtype")

    def values(self, chunk_bytes: int) -> Iterator[tuple[Any, ...]]:
        """For each row, a value for each of `types`."""
        for chunk in self._chunks(max(1, chunk_bytes // max(self._row_bytes, 64))):
            yield from zip(*(self._column(chunk, route) for route in self.types), strict=True)

    def _column(self, chunk: Any, route: _Route) -> Any:
        for name in route:
            chunk = chunk[name]
        chunk = chunk.astype(chunk.dtype.newbyteorder("="), copy=False)
        if chunk.dtype.kind == "M":
            chunk = np.datetime_as_string(chunk)
        if chunk.dtype.kind == "U" and np.ascontiguousarray(chunk).view(np.uint32).max(initial=0) > 0x10FFFF:
            raise BadInput(f"{self.place}: its text is damaged")
        return chunk.tolist() if chunk.dtype.kind in "US" else chunk

    def _chunks(self, step: int) -> Iterator[Any]:
        with self._open() as file, ExitStack() as stack:
            is_scattered = self._is_fortran and self._row_bytes  # each row is spread over the whole file
            if is_scattered and self._member:
                unpacked = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, unpacked)
                unpacked.flush()
                file = unpacked
            file.read(self._start)  # a seek would turn off the zip's checksum
            for start in range(0, self.rows, step):
                if is_scattered:  # mapped anew each time, so that pages do not stay
                    whole = np.memmap(file, self._dtype, "r", self._start, self._shape, "F")
                    chunk = np.array(whole[start : start + step], order="C")
                    del whole
                    yield chunk
                else:
                    rows = min(step, self.rows - start)
                    data = read_exactly(file, rows * self._row_bytes, self.place)
                    yield np.frombuffer(data, self._dtype).reshape(rows, *self._shape[1:])


class _Table(NamedTuple):
    path: Path
    split: str | None
    arrays: list[_Array]

    def __str__(self) -> str:
        return f"{self.path}, split {self.split}" if self.split else str(self.path)


class ArraysSource(Source):
    """An .npz is a table, as are the .npy files of one folder. Tables follow each other."""

    name = "npy"

    def __init__(self, paths: Sequence[Path], options: SourceOptions) -> None:
        files, self.notes = gather(paths, _is_numpy, ".npy or .npz")
        tables: dict[Path, list[_Array]] = {}
        for path in files:
            if first_bytes(path, 2) == b"PK":
                with _zip(path, path) as archive:
                    tables[path] = [_Array(path, member) for member in archive.infolist()]
            else:
                tables.setdefault(path.parent, []).append(_Array(path))
        parts = [part for path, arrays in tables.items() for part in _by_split(path, arrays)]
        self._tables = [(_types_of(part), part) for part in parts]
        schema, first = self._tables[0]
        for types, part in self._tables:
            # The user's types settle a difference.
            if types.keys() != schema.keys() or {**types, **options.types} != {**schema, **options.types}:
                raise BadInput(f"{part} has the fields {types}, but {first} has {schema}")
        self.schema = with_types(schema, options)
        self.total = sum(part.arrays[0].rows for part in parts)
        if splits := dict.fromkeys(part.split for part in parts if part.split):
            self.index = ["split"]
            self.notes = [*self.notes, f"converted the splits {', '.join(splits)}: the field 'split' tells them apart"]

    @staticmethod
    def recognises(path: Path) -> bool:
        return holds(path, _is_numpy)

    def items(self) -> Iterator[Item]:
        for types, (_, split, arrays) in self._tables:
            files = " and ".join(dict.fromkeys(str(array.path) for array in arrays))
            streams = [array.values(CHUNK_BYTES // len(arrays)) for array in arrays]
            for row, groups in enumerate(zip(*streams, strict=True)):
                values = [value for group in groups for value in group]
                record = dict(zip(types, [*values, split] if split else values, strict=True))
                yield Item(f"{files}, row {row}", partial(dict, record))


def _is_numpy(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz") or first_bytes(path, 6) == b"\x93NUMPY"


def _by_split(path: Path, arrays: list[_Array]) -> list[_Table]:
    """x_train and x_test are rows of one field, x, if every array is named so and each split has the same fields."""
    splits: dict[str, dict[str, _Array]] = {}
    for array in arrays:
        if found := _OF_A_SPLIT.fullmatch(array.name):
            splits.setdefault((found[1] or found[4]).lower(), {})[found[2] or found[3]] = array
    fields = {frozenset(own) for own in splits.values()}
    if len(splits) < 2 or len(fields) > 1 or sum(map(len, splits.values())) < len(arrays):
        return [_Table(path, None, arrays)]
    for own in splits.values():
        for name, array in own.items():
            array.name = name
    return [_Table(path, split, list(splits[split].values())) for split in SPLITS if split in splits]


def _types_of(table: _Table) -> dict[str, str]:
    path, arrays = str(table), table.arrays
    if not arrays:
        raise BadInput(f"{path}: no arrays are there")
    if len({array.rows for array in arrays}) > 1:
        lengths = ", ".join(f"{array.name} has {array.rows:,}" for array in arrays)
        raise BadInput(f"{path}: the arrays are fields, so they need the same number of rows, but {lengths}")
    types = {}
    for array in arrays:
        for route, kind in array.types.items():
            name = ".".join(route if route and len(arrays) == 1 else (array.name, *route))
            if name in types or (table.split and name == "split"):
                raise BadInput(f"{array.place}: there is a field {name!r} already")
            types[name] = kind
    return types | {"split": "string"} if table.split else types
