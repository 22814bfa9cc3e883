"""Read one array from an .npy or .npz file, a chunk of rows at a time."""

import math
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.convert.common.binary_files import open_binary, read_exactly, reading
from recordfmt.convert.common.npy_header import read_npy_header
from recordfmt.convert.source import BadInput
from recordfmt.schema import Field
from recordfmt.schema.fields import ITEM_SIZES

# The names that lead to one part of a structured dtype. A plain array has a single part, whose path is ().
PartPath = tuple[str, ...]

_MIN_ROW_BYTES = 64  # a row counts as at least this much of a chunk, for the Python objects made of it
_LAST_CODE_POINT = 0x10FFFF


@contextmanager
def open_npz(path: Path, place: object) -> Iterator[zipfile.ZipFile]:
    """Open an .npz file as the zip archive that it is. A failure to read it names `place`."""
    try:
        with reading(place), zipfile.ZipFile(path) as archive:
            yield archive
    except (RuntimeError, UnicodeDecodeError) as error:  # a password, an unknown compression or a damaged name
        raise BadInput(f"{place}: cannot be read: {error}") from error


class ArrayFile:
    """An .npy file or a member of an .npz file, whose rows lie along its first axis.

    Attributes:
        path: The .npy or .npz file.
        name: The array's name, which is that of its file or member.
        place: The file and member, for messages.
        rows: The length of the first axis.
        types: The field type of each part of the dtype.
    """

    def __init__(self, path: Path, member: zipfile.ZipInfo | None = None) -> None:
        self.path, self._member = path, member
        self.name = member.filename.removesuffix(".npy") if member else path.stem
        self.place = f"{path}, array {self.name}" if member else str(path)
        with self._open() as file:
            try:
                self._shape, self._is_fortran_order, self._dtype = read_npy_header(file)
            except ValueError as error:
                raise BadInput(f"{self.place}: not a NumPy array: {error}") from error
            self._header_bytes = file.tell()
            size = (member.file_size if member else path.stat().st_size) - self._header_bytes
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
        self.types = dict(self._part_types((), self._dtype, self._shape[1:]))

    def values(self, chunk_bytes: int) -> Iterator[tuple[object, ...]]:
        """Yield each row as a value for each entry of `types`, reading about `chunk_bytes` at a time."""
        chunk_rows = max(1, chunk_bytes // max(self._row_bytes, _MIN_ROW_BYTES))
        is_scattered = self._is_fortran_order and self._row_bytes > 0
        for chunk in self._gather_chunks(chunk_rows) if is_scattered else self._read_chunks(chunk_rows):
            yield from zip(*(self._part_values(chunk, part) for part in self.types), strict=True)

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        if self._member is None:
            with open_binary(self.path, may_be_gzip=False) as file:
                yield file
        else:
            with open_npz(self.path, self.place) as archive, archive.open(self._member) as file:
                yield file

    def _part_types(
        self, part: PartPath, dtype: np.dtype[Any], shape: tuple[int, ...]
    ) -> Iterator[tuple[PartPath, str]]:
        """Yield the path and field type of each innermost part of `dtype`, of which a row holds an array of `shape`."""
        shape, dtype = shape + dtype.shape, dtype.base
        if dtype.names:
            for name in dtype.names:
                yield from self._part_types((*part, name), dtype[name], shape)
        elif dtype.name in ITEM_SIZES:
            yield part, str(Field(self.name, dtype.name, shape or None))
        elif dtype.kind in "USM":  # text, bytes or dates
            item_type = "bytes" if dtype.kind == "S" else "string"
            if len(shape) > 1:
                yield part, "msgpack"
            else:
                yield part, f"{item_type}[-1]" if shape else item_type
        else:
            raise BadInput(f"{self.place}: no type holds {dtype}; save it as another dtype")

    def _part_values(self, chunk: NDArray[Any], part: PartPath) -> NDArray[Any] | Sequence[object]:
        """Return one part's value for each row of a chunk. Dates become ISO text."""
        for name in part:
            chunk = chunk[name]
        chunk = chunk.astype(chunk.dtype.newbyteorder("="), copy=False)
        if chunk.dtype.kind == "M":
            chunk = np.datetime_as_string(chunk)
        if chunk.dtype.kind == "U" and np.ascontiguousarray(chunk).view(np.uint32).max(initial=0) > _LAST_CODE_POINT:
            raise BadInput(f"{self.place}: its text is damaged")
        return chunk.tolist() if chunk.dtype.kind in "US" else chunk

    def _read_chunks(self, chunk_rows: int) -> Iterator[NDArray[Any]]:
        """Yield chunks of an array whose rows follow each other in the file."""
        with self._open() as file:
            file.read(self._header_bytes)  # a seek would turn off the zip's checksum
            for start in range(0, self.rows, chunk_rows):
                rows = min(chunk_rows, self.rows - start)
                data = read_exactly(file, rows * self._row_bytes, self.place)
                yield np.frombuffer(data, self._dtype).reshape(rows, *self._shape[1:])

    def _gather_chunks(self, chunk_rows: int) -> Iterator[NDArray[Any]]:
        """Yield chunks of an array in Fortran order, each of whose rows is spread over the whole file."""
        with self._open() as file, ExitStack() as stack:
            if self._member:  # a zip's member cannot be memory-mapped
                unpacked = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, unpacked)
                unpacked.flush()
                file = unpacked
            for start in range(0, self.rows, chunk_rows):
                # A new memory map for each chunk keeps the pages read so far from staying in this process's memory.
                whole = np.memmap(file, self._dtype, "r", self._header_bytes, self._shape, "F")
                chunk = np.array(whole[start : start + chunk_rows], order="C")
                del whole
                yield chunk
