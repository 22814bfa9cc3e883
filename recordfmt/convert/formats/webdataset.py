"""WebDataset tars.

Neighbouring members whose names agree up to the first dot make one sample. That shared part is the sample's key, and
the rest of each name, its extension, is a field: 001.jpg and 001.seg.png give the fields "jpg" and "seg.png".
"""

import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recordfmt.convert.common.binary_files import read_exactly, reading
from recordfmt.convert.common.notes import Tally
from recordfmt.convert.common.npy_header import read_npy_header
from recordfmt.convert.common.tar_files import TAR_SUFFIXES, tar_members
from recordfmt.convert.formats.cifar import CifarSource
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.file_sets import is_read_by
from recordfmt.convert.source import BadInput, Item, Part, Record, Source, SourceOptions
from recordfmt.schema import Field, Schema
from recordfmt.schema.fields import ITEM_SIZES

_KEY_AND_EXTENSION = re.compile(r"((?:.*/|)[^.]+)\.([^/]*)")
_TAR_METADATA_NAME = re.compile(r"__[^/]*__($|/)")  # WebDataset reserves names such as __index__
_TYPES_BY_SUFFIX = {
    **dict.fromkeys(("jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff", "ppm", "pgm", "pbm"), "image"),
    **dict.fromkeys(("jfif", "jp2", "avif"), "image"),
    **dict.fromkeys(("txt", "text"), "string"),
    "cls": "int64",
    "json": "msgpack",
}


class _Sample(NamedTuple):
    """One sample: its tar, its key, and the extension and content of each of its files."""

    tar: Path
    key: str
    files: list[tuple[str, bytes]]


class WebDatasetSource(Source):
    """WebDataset tars. They are read twice, as any sample may add a field or widen an array's shape."""

    name = "webdataset"
    description = "tar"

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        self.parts, self._tars = layout.parts, layout.files
        notes = []
        left_out = Tally("left out members that are links, hidden or without an extension")
        samples_with: Counter[str] = Counter()
        array_fields: dict[str, Field] = {}
        folders: set[str] = set()  # only the first two, which tell whether there are several
        self.total, has_several_files = 0, False
        for _, key, files in self._samples(self._tars, left_out, only_suffix="npy"):
            self.total += 1
            if len(files) > 1:
                has_several_files = True
            if len(folders) < 2:
                folders.add(key.rpartition("/")[0])
            for extension, data in dict(files).items():
                samples_with[extension] += 1
                if _last_suffix(extension) == "npy":
                    with suppress(ValueError):  # it is raised again when the sample is loaded
                        array_fields[extension] = _widen(array_fields.get(extension), extension, data)
        if not samples_with:
            raise BadInput(f"{self._tars[0]}: no WebDataset samples are there")

        self._key_field = "__key__" if "key" in samples_with else "key"
        schema = {self._key_field: "string"}
        for extension, count in sorted(samples_with.items()):
            spelling = str(array_fields.get(extension) or _TYPES_BY_SUFFIX.get(_last_suffix(extension), "bytes"))
            schema[extension] = f"{spelling}?" if count < self.total else spelling
        self.schema = options.override(schema)
        self._fields = Schema.parse(self.schema)
        self.index = [self._key_field]
        if not has_several_files and len(folders) > 1 and any(field.type == "image" for field in self._fields):
            notes.append(
                "every sample is one file, with no label; if the folders are classes, unpack and convert those"
            )
        self.notes = notes + left_out.notes()

    @staticmethod
    def reads(file: Path) -> bool:
        return _is_tar(file) and not is_read_by(CifarSource.reads, file)

    def read(self, part: Part) -> Iterator[Item]:
        for sample in self._samples([part.path], Tally("already noted")):
            yield Item(f"{sample.tar}, sample {sample.key}", partial(self._load, sample))

    def _samples(self, tars: list[Path], left_out: Tally, only_suffix: str | None = None) -> Iterator[_Sample]:
        """Yield the samples of all the tars. The arguments are those of `_sample_files`."""
        for tar in tars:
            for key, files in groupby(_sample_files(tar, left_out, only_suffix), lambda file: file[0]):
                yield _Sample(tar, key, [(extension, data) for _, extension, data in files])

    def _load(self, sample: _Sample) -> Record:
        """Return a sample's record, with None for each extension that it lacks."""
        record: dict[str, object] = {self._key_field: sample.key}
        for extension, data in sample.files:
            if extension in record:
                raise BadInput(f"the sample has two files that end in .{extension}")
            field = self._fields[extension]
            try:
                record[extension] = _decode(data, field)
            except (ValueError, RecursionError) as error:
                raise BadInput(f"field {extension!r}: expected {field}: {error}") from error
        return dict.fromkeys(self.schema) | record


def _is_tar(path: Path) -> bool:
    return path.name.lower().endswith(TAR_SUFFIXES)


def _last_suffix(extension: str) -> str:
    """Return the part of an extension that tells the file's format: "png" for "seg.png"."""
    return extension.rpartition(".")[2]


def _sample_files(tar: Path, left_out: Tally, only_suffix: str | None) -> Iterator[tuple[str, str, bytes]]:
    """Yield the key, the extension and the content of each member of a tar that belongs to a sample.

    Args:
        tar: The tar file.
        left_out: The tally to which the other members are added.
        only_suffix: If given, only files with this last suffix are read, and the others come with empty content.
    """
    for member, content in tar_members(tar):
        place = f"{tar}, {member.name}"
        match = _KEY_AND_EXTENSION.fullmatch(member.name)
        is_hidden = _TAR_METADATA_NAME.match(member.name) or member.name.rpartition("/")[2].startswith(".")
        if not content or not match or is_hidden:
            left_out.add(place)
            continue
        key, extension = match[1], match[2].lower()
        with reading(place):
            is_wanted = only_suffix in (None, _last_suffix(extension))
            data = read_exactly(content, member.size, place) if is_wanted else b""
        yield key, extension, data


def _widen(field: Field | None, name: str, npy_data: bytes) -> Field:
    """Return a field that holds both the arrays so far, which fit `field`, and the one in `npy_data`.

    If the first array is not numeric, as a pickle is not, the field keeps the files as bytes.
    """
    shape, _, dtype = read_npy_header(io.BytesIO(npy_data))
    if field is None:
        return Field(name, dtype.name, shape) if dtype.name in ITEM_SIZES else Field(name, "bytes")
    if field.shape is None or dtype.name not in ITEM_SIZES or len(shape) != len(field.shape):
        return field
    sizes = tuple(old if old == new else -1 for old, new in zip(field.shape, shape, strict=True))
    return replace(field, type=np.result_type(field.dtype, dtype).name, shape=sizes)


def _decode(data: bytes, field: Field) -> object:
    """Return a file's content as a value for its field, or raise `ValueError`."""
    if field.type in ("bytes", "image") and field.shape is None:
        return data
    if _last_suffix(field.name) == "npy":
        file = io.BytesIO(data)
        shape, is_fortran_order, dtype = read_npy_header(file)
        return np.frombuffer(file.read(), dtype).reshape(shape, order="F" if is_fortran_order else "C")
    if field.type == "string" and field.shape is None:
        return data.decode()
    return int(data) if field.is_scalar and field.is_integer else json.loads(data)
