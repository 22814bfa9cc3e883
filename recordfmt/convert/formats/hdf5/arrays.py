"""Read the datasets and attributes of an HDF5 file as arrays."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from recordfmt.convert.formats.arrays.values import dtype_problem, leaves
from recordfmt.convert.layout.arrays.plan import UNKNOWN_SHAPE, Array, Names, OpenFiles
from recordfmt.convert.source import BadInput
from recordfmt.errors import Error

H5PY_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError, MemoryError)

_MOST_BAND_BYTES = 256 << 20
_MOST_UNWRITTEN_BYTES = 1 << 20  # in a dataset of which next to nothing was written
_LEAST_WRITTEN_SHARE = 0.01
_ROWS_TO_TELL_TEXT = 32
_FILTER_NAMES = {307: "bzip2", 32001: "Blosc", 32004: "LZ4", 32008: "Bitshuffle", 32015: "Zstandard", 32026: "Blosc2"}


@contextmanager
def reading_hdf5(place: object) -> Iterator[None]:
    """Turn h5py's errors, inside the `with` block, into a `BadInput` that names `place`."""
    try:
        yield
    except Error:
        raise
    except H5PY_ERRORS as error:
        raise BadInput(f"{place}: cannot be read as HDF5: {error}") from error


def open_hdf5(path: Path) -> h5py.File:
    with reading_hdf5(path):
        return h5py.File(path, "r")


class HeldArray(Array):
    """An attribute, or another small value that is held in memory. With a `problem`, it stands for any array."""

    def __init__(self, path: Path, names: Names, value: object, *, is_attribute: bool, problem: str | None = None):
        self.path, self.names, self.is_attribute = path, names, is_attribute
        self._value = (
            np.array(value.encode(errors="surrogateescape"), object) if isinstance(value, str) else np.asarray(value)
        )
        self.shape = UNKNOWN_SHAPE if problem and not is_attribute else self._value.shape
        self.dtype = self._value.dtype
        self.problem = problem or _dtype_problem(self.dtype, self.shape)
        self.text_parts = () if self.problem else _text_parts(self._value)

    def chunks(self, files: OpenFiles, start: int, stop: int, chunk_rows: int) -> Iterator[NDArray[Any]]:
        return (self._value[first : min(first + chunk_rows, stop)] for first in range(start, stop, chunk_rows))

    def whole(self, files: OpenFiles) -> NDArray[Any]:
        return self._value


class DatasetArray(Array):
    """A dataset whose values lie in its own file.

    Attributes:
        unwritten_share: How much of it was never written, and so reads as its fill value.
    """

    def __init__(self, path: Path, names: Names, dataset: h5py.Dataset) -> None:
        self.path, self.names, self._address = path, names, dataset.name
        self._stored_shape: tuple[int, ...] = dataset.shape
        self._axes = tuple(range(dataset.ndim))
        self.shape, self.dtype = self._stored_shape, dataset.dtype
        self._has_bit_fields = _has_bit_fields(dataset.id.get_type())
        if dataset.id.get_type().get_class() == h5py.h5t.BITFIELD and self.dtype.itemsize == 1:
            self.dtype = np.dtype(bool)
        self.unwritten_share = _unwritten_share(dataset)
        self.problem = _missing_filter(dataset) or _dtype_problem(dataset.dtype, self.shape) or self._emptiness()
        if not self.problem and any(leaf.dtype.kind in "SO" for leaf in leaves(self.dtype, ())):
            self.text_parts = _text_parts(self._read(dataset, 0, _ROWS_TO_TELL_TEXT))
        self.shape, self.dtype = self.shape + self.dtype.shape, self.dtype.base

    def reorient(self, axes: tuple[int, ...], shape: tuple[int, ...] | None = None) -> None:
        """Present the stored axes in this order and then, if a shape is given, in that, with as many rows."""
        self._axes = axes
        self.shape = tuple(self._stored_shape[axis] for axis in axes) if shape is None else shape

    def chunks(self, files: OpenFiles, start: int, stop: int, chunk_rows: int) -> Iterator[NDArray[Any]]:
        with reading_hdf5(self.place):
            dataset = files.get(self.path, open_hdf5)[self._address]
            # Reading bands as tall as the file's own chunks keeps each of those from being decompressed many times.
            height = dataset.chunks[self._axes[0]] if dataset.chunks else 1
            height = min(height, _MOST_BAND_BYTES * self.shape[0] // max(self.nbytes, 1))
            band_rows = max(math.ceil(height / chunk_rows), 1) * chunk_rows
            for first in range(start, stop, band_rows):
                band = self._read(dataset, first, min(first + band_rows, stop))
                band = band.reshape(len(band), *self.shape[1:])
                yield from (band[row : row + chunk_rows] for row in range(0, len(band), chunk_rows))

    def whole(self, files: OpenFiles) -> NDArray[Any]:
        with reading_hdf5(self.place):
            dataset = files.get(self.path, open_hdf5)[self._address]
            return self._read(dataset, 0, max(self._stored_shape, default=1)).reshape(self.shape)

    def _read(self, dataset: h5py.Dataset, start: int, stop: int) -> NDArray[Any]:
        """Return some rows, or the value of a dataset that has no axes."""
        box = [range(size) for size in self._stored_shape]
        if box:
            box[self._axes[0]] = box[self._axes[0]][start:stop]
        if self._has_bit_fields:
            values = _read_as_stored(dataset, box)
        elif box:
            values = dataset[tuple(slice(own.start, own.stop) for own in box)]
        else:
            values = dataset[...]
        values = values.transpose(*self._axes, *range(len(self._axes), values.ndim))
        if self.dtype.kind == "c" and values.dtype.names:
            return np.asarray(values["real"] + 1j * values["imag"], self.dtype)
        return np.asarray(values, bool if self.dtype == bool else None)

    def _emptiness(self) -> str | None:
        if 1 - self.unwritten_share < _LEAST_WRITTEN_SHARE and self.nbytes > _MOST_UNWRITTEN_BYTES:
            return f"its shape is {list(self.shape)}, but next to nothing was ever written to it"
        return None


def _read_as_stored(dataset: h5py.Dataset, box: list[range]) -> NDArray[Any]:
    """Return a box of a dataset without any conversion of its type, since h5py has none for PyTables's booleans."""
    values: NDArray[Any] = np.empty(tuple(map(len, box)), dataset.dtype)
    space = dataset.id.get_space()
    if box:
        space.select_hyperslab(tuple(own.start for own in box), tuple(map(len, box)))
    stored_type = dataset.id.get_type()
    if stored_type.get_size() != dataset.dtype.itemsize or dataset.dtype.hasobject:
        raise TypeError("it mixes bit fields with types of other sizes")
    dataset.id.read(h5py.h5s.create_simple((space.get_select_npoints(),)), space, values, stored_type)
    return values


def _has_bit_fields(stored_type: h5py.h5t.TypeID) -> bool:
    return bool(stored_type.get_class() == h5py.h5t.BITFIELD or stored_type.detect_class(h5py.h5t.BITFIELD))


def _dtype_problem(dtype: np.dtype[Any], shape: tuple[int, ...]) -> str | None:
    if any(h5py.check_ref_dtype(leaf.dtype) for leaf in leaves(dtype, ())):
        return "it holds references to other objects, which no type holds"
    return dtype_problem(dtype, shape, other_kinds="USMOV")


def _text_parts(values: NDArray[Any]) -> list[Names]:
    """Return the parts of a dtype whose values here are text. Files say ASCII of both UTF-8 text and binary data."""
    found = []
    for leaf in leaves(values.dtype, ()):
        own = values
        for name in leaf.path:
            own = own[name]
        if leaf.dtype.kind in "SO" and leaf.item_dtype is None and all(map(_is_text, own.ravel().tolist())):
            found.append(leaf.path)
    return found


def _is_text(value: bytes | str) -> bool:
    try:
        return isinstance(value, str) or "\0" not in value.decode()
    except UnicodeDecodeError:
        return False


def _missing_filter(dataset: h5py.Dataset) -> str | None:
    """Return the problem with a dataset whose compression this HDF5 library lacks, or None."""
    settings = dataset.id.get_create_plist()
    for position in range(settings.get_nfilters()):
        code, _, _, name = settings.get_filter(position)
        if not h5py.h5z.filter_avail(code):
            known_as = _FILTER_NAMES.get(code) or name.decode(errors="replace")
            return (
                f"it is compressed with the filter {known_as} ({code}), which h5py lacks. "
                "Install hdf5plugin, and set HDF5_PLUGIN_PATH to the folder hdf5plugin.PLUGIN_PATH"
            )
    return None


def _unwritten_share(dataset: h5py.Dataset) -> float:
    if 0 in dataset.shape:
        return 0.0
    if dataset.chunks is None:
        return 0.0 if dataset.id.get_storage_size() else 1.0
    needed = math.prod(-(-size // step) for size, step in zip(dataset.shape, dataset.chunks, strict=True))
    return float(1 - min(dataset.id.get_num_chunks() / needed, 1))
