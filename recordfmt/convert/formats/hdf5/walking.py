"""Find the datasets and attributes in an HDF5 file, without ever leaving that file."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import h5py

from recordfmt.arguments import suggestion
from recordfmt.convert.common.notes import Tally
from recordfmt.convert.formats.hdf5 import writers
from recordfmt.convert.formats.hdf5.arrays import H5PY_ERRORS, DatasetArray, HeldArray, open_hdf5, reading_hdf5
from recordfmt.convert.layout.arrays.plan import Array, Names
from recordfmt.convert.source import BadInput

_MOST_LINKS = 16  # soft links on the way to one object, as in HDF5 itself
_ELSEWHERE = "which is never followed. Convert that file itself, or copy the data in with h5py"


class Walker:
    """Lists the arrays in HDF5 files, and collects notes about them.

    Args:
        key: The group or dataset of each file to read, if not all of it.
    """

    def __init__(self, key: str | None) -> None:
        self._key = key or ""
        self._repeats = Tally("left out further links to groups that are read under another name")
        self._turned = Tally("took the rows of MATLAB arrays from their last axis")
        self._packed = Tally("stored as they are, without applying their attributes scale_factor and add_offset")

    def arrays_in(self, path: Path) -> list[Array]:
        """Return a file's datasets and attributes, named from the key on."""
        with reading_hdf5(path), open_hdf5(path) as file:
            top = _resolve(file["/"], self._key)
            if not isinstance(top, h5py.Group | h5py.Dataset):
                reason = "it leads to another file" if isinstance(top, h5py.ExternalLink) else self._advice(file)
                raise BadInput(f"{path}: cannot read --key {self._key}; {reason}")
            if isinstance(top, h5py.Dataset):
                writers.refuse_foreign_group(path, top.parent)
                arrays = list(self._dataset(path, (top.name.rpartition("/")[2],), top))
            else:
                arrays = list(self._group(path, (), top, {_identity(top)}))
        for name in writers.choose_matlab_rows(arrays):
            self._turned.add(name)
        return arrays

    def notes(self) -> list[str]:
        return [*self._repeats.notes(), *self._turned.notes()]

    def warnings(self, converted: Iterable[Array]) -> list[str]:
        """Return the warnings about the files, of which these arrays have become fields."""
        unwritten = Tally(
            "parts of these arrays were never written, and read as their fill value, usually 0",
            (array.place for array in converted if isinstance(array, DatasetArray) and array.unwritten_share),
        )
        return [*unwritten.notes(), *self._packed.notes()]

    def _advice(self, file: h5py.File) -> str:
        names: list[str] = []
        file.visit(names.append)
        return f"there is no such group or dataset; {suggestion(self._key.strip('/'), names)}"

    def _group(self, path: Path, names: Names, group: h5py.Group, seen: set[object]) -> Iterator[Array]:
        writers.refuse_foreign_group(path, group)
        if "MATLAB_sparse" in group.attrs:
            yield HeldArray(path, names, 0, is_attribute=False, problem="it is a sparse matrix, which is not read")
            return
        yield from _attributes(path, names, group)
        for name in group:
            own = (*names, name if isinstance(name, str) else name.decode("latin-1"))
            child = _resolve(group, name)
            if isinstance(child, h5py.Dataset):
                yield from self._dataset(path, own, child)
            elif isinstance(child, h5py.Group):
                is_soft = isinstance(group.get(name, getlink=True), h5py.SoftLink)
                is_inside = f"{child.name}/".startswith(f"/{self._key.strip('/')}/".replace("//", "/"))
                if _identity(child) in seen or (is_soft and is_inside):
                    self._repeats.add("/".join(own))
                elif not writers.is_internal(own[-1], child):
                    seen.add(_identity(child))
                    yield from self._group(path, own, child, seen)
            elif isinstance(child, h5py.ExternalLink):
                problem = f"it is a link to the file {child.filename}, {_ELSEWHERE}"
                yield HeldArray(path, own, 0, is_attribute=False, problem=problem)
            elif child is None:
                yield HeldArray(path, own, 0, is_attribute=False, problem="it is a link that leads nowhere")

    def _dataset(self, path: Path, names: Names, dataset: h5py.Dataset) -> Iterator[Array]:
        # Even asking for the shape of a virtual dataset may open other files.
        if dataset.is_virtual or dataset.external:
            problem = f"its storage is {'virtual' if dataset.is_virtual else 'external'} and names a file, {_ELSEWHERE}"
            yield HeldArray(path, names, 0, is_attribute=False, problem=problem)
            return
        try:
            yield (
                HeldArray(path, names, [], is_attribute=True)
                if dataset.shape is None
                else writers.as_written(path, names, dataset)
            )
        except TypeError as error:  # NumPy has no dtype for it
            yield HeldArray(path, names, 0, is_attribute=False, problem=f"its type cannot be read ({error})")
        yield from _attributes(path, names, dataset)
        if "scale_factor" in dataset.attrs or "add_offset" in dataset.attrs:
            self._packed.add("/".join(names))


def _identity(group: h5py.Group) -> object:
    """Return what is the same for all the links to a group, without keeping it open."""
    return h5py.h5o.get_info(group.id).addr


def _resolve(group: h5py.Group, address: str | bytes) -> h5py.HLObject | h5py.ExternalLink | None:
    """Return the object at an address, or the external link that is in the way, or None if there is nothing."""
    steps = [address] if isinstance(address, bytes) else address.split("/")
    node, links = group, 0
    while steps:
        if (name := steps.pop(0)) in ("", "."):
            continue
        link = node.get(name, getlink=True) if isinstance(node, h5py.Group) and links <= _MOST_LINKS else None
        if isinstance(link, h5py.HardLink):
            node = node[name]
        elif isinstance(link, h5py.SoftLink):
            links += 1
            steps[:0] = link.path.split("/")
            node = node["/"] if link.path.startswith("/") else node
        else:
            return link
    return node


def _attributes(path: Path, names: Names, node: h5py.HLObject) -> Iterator[Array]:
    for name in node.attrs:
        text = name if isinstance(name, str) else name.decode("latin-1")
        if writers.is_bookkeeping(text):
            continue
        try:
            value = node.attrs[name]
        except H5PY_ERRORS as error:
            yield HeldArray(path, (*names, text), 0, is_attribute=True, problem=str(error))
            continue
        if isinstance(value, h5py.Reference):
            yield HeldArray(path, (*names, text), 0, is_attribute=True, problem="it is a reference")
        elif not isinstance(value, h5py.Empty):
            yield HeldArray(path, (*names, text), value, is_attribute=True)
