"""WebDataset tars: neighbouring files that share a name up to its first dot make a sample, a field per extension."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from recordfmt.convert.common.binary_files import LeftOut, gather, holds, read_exactly, reading, tar_members, with_types
from recordfmt.convert.formats.arrays import read_header
from recordfmt.convert.formats.cifar import CifarSource
from recordfmt.convert.source import BadInput, Item, Source, SourceOptions
from recordfmt.schema import Field, Schema
from recordfmt.schema.fields import ITEM_SIZES

_KEY_AND_EXTENSION = re.compile(r"((?:.*/|)[^.]+)\.([^/]*)")
_ABOUT_THE_TAR = re.compile(r"__[^/]*__($|/)")
_TYPES = {
    **dict.fromkeys(("jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff", "ppm", "pgm", "pbm"), "image"),
    **dict.fromkeys(("jfif", "jp2", "avif"), "image"),
    **dict.fromkeys(("txt", "text"), "string"),
    "cls": "int64",
    "json": "msgpack",
}

_Files = list[tuple[str, bytes]]  # extension and content


class WebDatasetSource(Source):
    name = "webdataset"

    def __init__(self, paths: Sequence[Path], options: SourceOptions) -> None:
        self._tars, notes = gather(paths, _is_tar, "tar")
        strays = LeftOut("left out members that are links, hidden or without an extension")
        counts: dict[str, int] = {}
        arrays: dict[str, Field] = {}
        self.total, has_pairs = 0, False
        folders: set[str] = set()  # two at most
        for _, key, files in self._samples(strays, only="npy"):
            self.total += 1
            has_pairs |= len(files) > 1
            if len(folders) < 2:
                folders.add(key.rpartition("/")[0])
            for extension, data in dict(files).items():
                counts[extension] = counts.get(extension, 0) + 1
                if _ending(extension) == "npy":
                    with suppress(ValueError):  # it is raised again when the sample is loaded
                        arrays[extension] = _widened(arrays.get(extension), extension, data)
        if not counts:
            raise BadInput(f"{self._tars[0]}: no WebDataset samples are there")
        self._key = "__key__" if "key" in counts else "key"
        schema = {self._key: "string"}
        for name in sorted(counts):
            kind = arrays.get(name) or _TYPES.get(_ending(name), "bytes")
            schema[name] = f"{kind}{'?' * (counts[name] < self.total)}"
        self.schema = with_types(schema, options)
        self._fields = Schema.parse(self.schema)
        self.index = [self._key]
        if not has_pairs and len(folders) > 1 and any(field.type == "image" for field in self._fields):
            notes.append(
                "every sample is one file, with no label; if the folders are classes, unpack and convert those"
            )
        self.notes = notes + strays.notes()

    @staticmethod
    def recognises(path: Path) -> bool:
        return holds(path, _is_tar) and not CifarSource.recognises(path)

    def items(self) -> Iterator[Item]:
        for path, key, files in self._samples(LeftOut("")):
            yield Item(f"{path}, sample {key}", partial(self._load, key, files))

    def _samples(self, strays: LeftOut, only: str | None = None) -> Iterator[tuple[Path, str, _Files]]:
        """With `only`, files of any other ending are given as empty."""
        for path in self._tars:
            for key, files in groupby(_files(path, strays, only), lambda file: file[0]):
                yield path, key, [file[1:] for file in files]

    def _load(self, key: str, files: _Files) -> dict[str, Any]:
        row: dict[str, Any] = {self._key: key}
        for extension, data in files:
            if extension in row:
                raise BadInput(f"the sample has two files that end in .{extension}")
            field = self._fields[extension]
            try:
                row[extension] = _value(data, field)
            except (ValueError, RecursionError) as error:
                raise BadInput(f"field {extension!r}: expected {field}: {error}") from error
        return dict.fromkeys(self.schema) | row


def _is_tar(path: Path) -> bool:
    return path.name.lower().endswith((".tar", ".tar.gz", ".tgz"))


def _ending(extension: str) -> str:
    return extension.rpartition(".")[2]


def _files(path: Path, strays: LeftOut, only: str | None) -> Iterator[tuple[str, str, bytes]]:
    for member, content in tar_members(path):
        place = f"{path}, {member.name}"
        found = _KEY_AND_EXTENSION.fullmatch(member.name)
        is_hidden = _ABOUT_THE_TAR.match(member.name) or member.name.rpartition("/")[2].startswith(".")
        if not content or not found or is_hidden:
            strays.add(place)
            continue
        extension = found[2].lower()
        with reading(place):
            data = read_exactly(content, member.size, place) if only in (None, _ending(extension)) else b""
        yield found[1], extension, data


def _widened(field: Field | None, name: str, data: bytes) -> Field:
    """A type for the arrays so far and this one. Any that are not numbers, such as pickles, stay files."""
    shape, _, dtype = read_header(io.BytesIO(data))
    if field is None:
        return Field(name, dtype.name, shape) if dtype.name in ITEM_SIZES else Field(name, "bytes")
    if field.shape is None or dtype.name not in ITEM_SIZES or len(shape) != len(field.shape):
        return field
    sizes = tuple(old if old == new else -1 for old, new in zip(field.shape, shape, strict=True))
    return replace(field, type=np.result_type(field.dtype, dtype).name, shape=sizes)


def _value(data: bytes, field: Field) -> Any:
    if field.type in ("bytes", "image") and field.shape is None:
        return data
    if _ending(field.name) == "npy":
        file = io.BytesIO(data)
        shape, is_fortran, dtype = read_header(file)
        return np.frombuffer(file.read(), dtype).reshape(shape, order="F" if is_fortran else "C")
    if field.type == "string" and field.shape is None:
        return data.decode()
    return int(data) if field.is_scalar and field.dtype.kind in "iu" else json.loads(data)
