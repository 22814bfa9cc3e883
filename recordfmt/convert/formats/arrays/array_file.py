"""Read one array from an .npy or .npz file, a chunk of rows at a time."""

import math
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.convert.common.binary_files import open_binary, read_exactly, reading
from recordfmt.convert.common.npy_header import read_npy_header
from recordfmt.convert.formats.arrays.values import dtype_problem
from recordfmt.convert.layout.arrays.plan import Array, OpenFiles
from recordfmt.convert.source import BadInput

_PICKLE = (
    "an array of objects is a pickle, and loading one runs what it holds. If you trust it, pass its rows from "
    "np.load(..., allow_pickle=True) to rf.write"
)


@contextmanager
def _reading_zip(place: object) -> Iterator[None]:
    try:
        with reading(place):
            yield
    except (RuntimeError, UnicodeDecodeError) as error:  # a password, an unknown compression or a damaged name
        raise BadInput(f"{place}: cannot be read: {error}") from error


def open_npz(path: Path) -> zipfile.ZipFile:
    """Open an .npz file as the zip archive that it is."""
    with _reading_zip(path):
        return zipfile.ZipFile(path)


class ArrayFile(Array):
    """An .npy file, or a member of an .npz file."""

    def __init__(self, files: OpenFiles, path: Path, member: zipfile.ZipInfo | None = None) -> None:
        self.path, self._member = path, member
        self.names = (member.filename.removesuffix(".npy"),) if member else ()
        with self._open(files) as file:
            try:
                self.shape, self._is_fortran_order, self.dtype = read_npy_header(file)
            except ValueError as error:
                raise BadInput(f"{self.place}: not a NumPy array: {error}") from error
            self._header_bytes = file.tell()
            size = (member.file_size if member else path.stat().st_size) - self._header_bytes
        if self.dtype.hasobject:
            self.problem = _PICKLE
        elif size != self.nbytes:
            fault = "is cut short" if size < self.nbytes else "holds more than one array"
            raise BadInput(f"{self.place}: the file {fault}: it has {size:,} bytes of data, and needs {self.nbytes:,}")
        else:
            self.problem = dtype_problem(self.dtype, self.shape, other_kinds="USM")

    def chunks(self, files: OpenFiles, start: int, stop: int, chunk_rows: int) -> Iterator[NDArray[Any]]:
        read = self._gather_chunks if self._is_fortran_order and self.nbytes else self._read_chunks
        return read(files, start, stop, chunk_rows)

    def whole(self, files: OpenFiles) -> NDArray[Any]:
        with self._open(files) as file:
            file.read(self._header_bytes)
            data = read_exactly(file, self.nbytes, self.place)
        return np.frombuffer(data, self.dtype).reshape(self.shape, order="F" if self._is_fortran_order else "C")

    @contextmanager
    def _open(self, files: OpenFiles) -> Iterator[IO[bytes]]:
        if self._member is None:
            with open_binary(self.path, may_be_gzip=False) as file:
                yield file
        else:
            with _reading_zip(self.place), files.get(self.path, open_npz).open(self._member) as file:
                yield file

    def _read_chunks(self, files: OpenFiles, start: int, stop: int, chunk_rows: int) -> Iterator[NDArray[Any]]:
        """Yield chunks of an array whose rows follow each other in the file."""
        row_bytes = self.dtype.itemsize * math.prod(self.shape[1:])
        with self._open(files) as file:
            file.read(self._header_bytes)  # a seek would turn off the zip's checksum
            if start:
                file.seek(self._header_bytes + start * row_bytes)
            for first in range(start, stop, chunk_rows):
                rows = min(chunk_rows, stop - first)
                data = read_exactly(file, rows * row_bytes, self.place)
                yield np.frombuffer(data, self.dtype).reshape(rows, *self.shape[1:])

    def _gather_chunks(self, files: OpenFiles, start: int, stop: int, chunk_rows: int) -> Iterator[NDArray[Any]]:
        """Yield chunks of an array in Fortran order, each of whose rows is spread over the whole file."""
        with self._open(files) as file, ExitStack() as stack:
            if self._member:  # a zip's member cannot be memory-mapped
                unpacked = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, unpacked)
                unpacked.flush()
                file = unpacked
            for first in range(start, stop, chunk_rows):
                # A new memory map for each chunk keeps the pages read so far from staying in this process's memory.
                whole = np.memmap(file, self.dtype, "r", self._header_bytes, self.shape, "F")
                chunk = np.array(whole[first : min(first + chunk_rows, stop)], order="C")
                del whole
                yield chunk
