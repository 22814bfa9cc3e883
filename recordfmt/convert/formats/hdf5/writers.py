"""The conventions of programs that keep their own structures in HDF5: pandas, AnnData, Keras, PyTables and MATLAB."""

import re
from pathlib import Path

import h5py
import numpy as np

from recordfmt.convert.formats.hdf5.arrays import DatasetArray, HeldArray
from recordfmt.convert.layout.arrays.plan import Array, Names
from recordfmt.convert.source import BadInput

_BOOKKEEPING = re.compile(
    r"CLASS|VERSION|FLAVOR|NROWS|EXTDIM|FILTERS|PSEUDOATOM|AUTO_INDEX|PYTABLES_FORMAT_VERSION|FIELD_[0-9]+_(NAME|FILL)"
    r"|MATLAB_\w+|H5PATH|DIMENSION_LIST|REFERENCE_LIST|_Netcdf4\w+|_NCProperties"
)
_MATLAB_NUMBERS = re.compile(r"double|single|logical|u?int(8|16|32|64)")


def text_attribute(node: h5py.HLObject, name: str) -> str:
    """Return an attribute as text, or "" if there is none."""
    value = node.attrs.get(name, "")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def is_bookkeeping(attribute: str) -> bool:
    """Return whether an attribute is one that a library keeps for itself."""
    return bool(_BOOKKEEPING.fullmatch(attribute))


def is_internal(name: str, group: h5py.Group) -> bool:
    """Return whether a group holds a PyTables index, or what MATLAB's cells and objects refer to."""
    return name in ("#refs#", "#subsystem#") or (name.startswith("_i_") and text_attribute(group, "CLASS") == "TINDEX")


def refuse_foreign_group(path: Path, group: h5py.Group) -> None:
    """Refuse a group whose datasets would make wrong rows, since only its own library knows what they mean."""
    if "pandas_type" in group.attrs:
        raise BadInput(
            f"{path}: {group.name} was written by pandas, which keeps columns in blocks and pickles. If you trust the "
            f"file, run pd.read_hdf(FILE, {group.name!r}).to_parquet('table.parquet') and convert that"
        )
    if text_attribute(group, "encoding-type") in ("anndata", "dataframe"):
        raise BadInput(f"{path}: this is an AnnData file; read it with anndata.read_h5ad and pass the rows to rf.write")
    if "keras_version" in group.attrs or "layer_names" in group.attrs or {"layers", "vars"} <= set(_top_names(group)):
        raise BadInput(f"{path}: this holds a Keras model's weights, and not a dataset")


def _top_names(group: h5py.Group) -> list[str]:
    return list(group) if group.name == "/" else []


def as_written(path: Path, names: Names, dataset: h5py.Dataset) -> Array:
    """Return a dataset as the array that its writer had."""
    if matlab_class := text_attribute(dataset, "MATLAB_class"):
        return _matlab_variable(path, names, dataset, matlab_class)
    array = DatasetArray(path, names, dataset)
    pseudo_atom = text_attribute(dataset, "PSEUDOATOM")
    if pseudo_atom == "object":
        array.problem = "PyTables has pickled its rows, and loading a pickle runs what it holds"
    elif pseudo_atom == "vlunicode":
        array.problem = "PyTables keeps this text as numbers; read it with PyTables and pass the rows to rf.write"
    elif pseudo_atom == "vlstring":
        array.dtype = h5py.vlen_dtype(bytes)
    if 0 < (grown := int(dataset.attrs.get("EXTDIM", 0))) < dataset.ndim:  # PyTables appends rows along this axis
        array.reorient((grown, *(axis for axis in range(dataset.ndim) if axis != grown)))
    return array


class MatlabMatrix(DatasetArray):
    """A MATLAB variable of numbers. Its axes are stored in reverse order, and a vector has two."""

    def __init__(self, path: Path, names: Names, dataset: h5py.Dataset, matlab_class: str) -> None:
        super().__init__(path, names, dataset)
        if matlab_class == "logical":
            self.dtype = np.dtype(bool)
        elif self.dtype.names == ("real", "imag"):
            self.dtype = np.result_type(self.dtype["real"], np.complex64)
        self._matlab_axes = tuple(reversed(range(dataset.ndim)))
        if dataset.ndim == 2 and 1 in dataset.shape:
            self.reorient((1, 0) if dataset.shape[0] == 1 else (0, 1), () if dataset.size == 1 else (dataset.size,))
        else:
            self.reorient(self._matlab_axes)

    def take_rows_from_last_axis(self) -> None:
        self.reorient((self._matlab_axes[-1], *self._matlab_axes[:-1]))


def choose_matlab_rows(arrays: list[Array]) -> list[str]:
    """Choose the axis of rows in each of a file's MATLAB matrices, and return the names of those where it is the last.

    It is the first or the last, whichever is as long as a vector such as the labels. If that does not decide, it is the
    first of two, as in a table, and the last of more, as in a stack of images.
    """
    matrices = [array for array in arrays if isinstance(array, MatlabMatrix)]
    lengths = {matrix.shape[0] for matrix in matrices if len(matrix.shape) == 1}
    turned = []
    for matrix in matrices:
        if len(matrix.shape) > 1:
            first_fits, last_fits = matrix.shape[0] in lengths, matrix.shape[-1] in lengths
            if last_fits if first_fits != last_fits else len(matrix.shape) > 2:
                matrix.take_rows_from_last_axis()
                turned.append(".".join(matrix.names))
    return turned


def _matlab_variable(path: Path, names: Names, dataset: h5py.Dataset, matlab_class: str) -> Array:
    if dataset.attrs.get("MATLAB_empty"):  # the dataset then holds the variable's shape
        return HeldArray(path, names, np.zeros(0), is_attribute=True)
    if _MATLAB_NUMBERS.fullmatch(matlab_class):
        return MatlabMatrix(path, names, dataset, matlab_class)
    stored = DatasetArray(path, names, dataset)
    if matlab_class == "char" and dataset.ndim == 2 and stored.dtype.kind == "u" and not stored.problem:
        encoding = {1: "latin-1", 2: "utf-16-le"}.get(stored.dtype.itemsize, "utf-32-le")
        lines = [line.tobytes().decode(encoding, "replace").rstrip(" ") for line in dataset[...].T]
        return HeldArray(path, names, lines[0] if len(lines) == 1 else lines, is_attribute=False)
    problem = f"it is a MATLAB {matlab_class}, and only numbers, logicals, text and structs of those are read"
    return HeldArray(path, names, 0, is_attribute=False, problem=problem)
