"""IDX files, as MNIST has them: a file of images and a file of labels for each split.

A file is two zero bytes, a byte for the dtype, a byte for the number of dimensions, a big-endian 32-bit size for each
dimension, and then the array.
"""

import math
import re
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from recordfmt.convert.common.binary_files import open_binary, read_exactly
from recordfmt.convert.common.discovery import files_in
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.unifying import unified
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import BadInput, Item, Part, Source, SourceOptions
from recordfmt.schema import Field

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
# A name such as train-images-idx3-ubyte.gz. The text before and after "images" or "labels" names the split.
_FILE_NAME = re.compile(r"(.*?)[-_.]?(image|label)s?(.*?)(?:[-_.]?idx[0-9].*)?(?:\.gz)?", re.IGNORECASE | re.DOTALL)


class _IdxFile:
    """One IDX file, gzipped or not, which holds one field ("image" or "label") of one split."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_binary(path) as file:
            if not _is_magic(magic := file.read(4)):
                raise BadInput(f"{path}: not an IDX file")
            dtype_code, dimensions = magic[2:]
            self.rows, *shape = struct.unpack(f">{dimensions}I", read_exactly(file, 4 * dimensions, path))
        if 0 in shape:
            raise BadInput(f"{path}: the header is damaged: it gives each record the shape {shape}")
        self._header_bytes = 4 + 4 * dimensions
        self._shape, self._dtype = tuple(shape), np.dtype(_DTYPES[dtype_code])
        self.split, self.field = _split_and_field(path) or ("", "image" if shape else "label")
        item_type = "int64" if self.field == "label" and self._dtype.kind != "f" else self._dtype.name
        self.type = Field(self.field, item_type, self._shape or None)

    def values(self) -> Iterator[object]:
        """Yield each row's array or number."""
        row_bytes = self._dtype.itemsize * math.prod(self._shape)
        with open_binary(self.path) as file:
            file.seek(self._header_bytes)
            for row in range(self.rows):
                data = read_exactly(file, row_bytes, f"{self.path}, record {row}")
                value = np.frombuffer(data, self._dtype).reshape(self._shape)
                yield value if self._shape else value.item()
            if file.read(1):  # reading to the end also makes gzip verify its checksum
                raise BadInput(f"{self.path}: it holds more than the {self.rows:,} records that its header gives")


_Split = dict[str, _IdxFile]  # the file of each field


class IdxSource(Source):
    """IDX files, paired by their names into splits, with the training split first."""

    name = "idx"
    description = "IDX"
    has_own_splits = True

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        decided = {part.path: part.split for part in layout.parts}
        self._splits = _group_by_split(decided)
        for split in self._splits.values():
            _add_missing_partner(split)
            _check_pair(split)
        schema = _schema_of(list(self._splits.values()))
        notes = []
        if unlabelled := [str(split["image"].path) for split in self._splits.values() if "label" not in split]:
            result = "its labels are None" if "label" in schema else "there is no field 'label'"
            notes.append(f"found no labels file beside {short_list(unlabelled)}, so {result}")
        self.parts = [
            Part(split["image"].path, decided.get(split["image"].path) or split["image"].split or None, member=name)
            for name, split in self._splits.items()
        ]
        self.schema = options.override(schema)
        self.notes = notes
        self.companions = [file.path for split in self._splits.values() for file in split.values()]
        self.total = sum(split["image"].rows for split in self._splits.values())

    @staticmethod
    def reads(file: Path) -> bool:
        return _is_idx(file)

    def read(self, part: Part) -> Iterator[Item]:
        split = self._splits[part.member or ""]
        for row, values in enumerate(zip(*(file.values() for file in split.values()), strict=True)):
            record = dict.fromkeys(self.schema) | dict(zip(split, values, strict=True))
            yield Item.ready(f"{part.path}, record {row}", record)


def _is_magic(head: bytes) -> bool:
    return len(head) == 4 and head[:2] == b"\0\0" and head[2] in _DTYPES and 1 <= head[3] <= 4


def _is_idx(path: Path) -> bool:
    if re.search(r"idx[0-9]-ubyte(\.gz)?$", path.name):
        return True
    with open_binary(path) as file:
        if not _is_magic(magic := file.read(4)):
            return False
        if path.suffix != ".bin":
            return True
        # Raw tokens may start with the same four bytes, so the size must fit too.
        shape = np.frombuffer(read_exactly(file, 4 * magic[3], path), ">u4").tolist()
    data_bytes: int = math.prod(shape) * np.dtype(_DTYPES[magic[2]]).itemsize
    return path.stat().st_size == 4 + 4 * len(shape) + data_bytes


def _split_and_field(path: Path) -> tuple[str, str] | None:
    """Return the split and the field that a file's name tells, if it tells them. MNIST's "t10k" is "test"."""
    if not (match := _FILE_NAME.fullmatch(path.name)):
        return None
    split = match[1] + match[3]
    return "test" if split == "t10k" else split, match[2].lower()


def _group_by_split(decided: dict[Path, str | None]) -> dict[str, _Split]:
    """Open the files and group them by the decided split and the one in their names, with training first."""
    named = [(f"{decided[file.path] or ''}/{file.split}", file) for file in map(_IdxFile, decided)]
    splits: dict[str, _Split] = {}
    for name, file in sorted(named, key=lambda pair: "train" not in pair[0]):
        other = splits.setdefault(name, {}).setdefault(file.field, file)
        # torchvision keeps each file both gzipped and not, which is no conflict.
        if str(other.path).removesuffix(".gz") != str(file.path).removesuffix(".gz"):
            raise BadInput(f"{other.path} and {file.path} both hold {file.field}s; convert them one by one")
    return splits


def _add_missing_partner(split: _Split) -> None:
    """If a split has only its images or only its labels, look for the other file in the same folder and add it."""
    lone = next(iter(split.values()))
    for field in {"image", "label"} - split.keys():
        beside = (path for path in files_in(lone.path.parent) if _split_and_field(path) == (lone.split, field))
        if partner := next(filter(_is_idx, beside), None):
            split[field] = _IdxFile(partner)


def _check_pair(split: _Split) -> None:
    """Check that a split has images, and as many as it has labels."""
    if "image" not in split:
        raise BadInput(f"{split['label'].path}: found no images file for these labels; name both")
    if len({file.rows for file in split.values()}) > 1:
        raise BadInput(" but ".join(f"{file.path} has {file.rows:,} {file.field}s" for file in split.values()))


def _schema_of(splits: list[_Split]) -> dict[str, str]:
    """Return the type of each field that holds the values of all the splits."""
    schema = {}
    for name in ("image", "label"):
        if files := [split[name] for split in splits if name in split]:
            if (field := unified([file.type for file in files])) is None:
                types = ", ".join(f"{file.path} has {file.type}" for file in files)
                raise BadInput(f"the splits differ, so convert them apart: {types}")
            schema[name] = f"{field}{'?' if len(files) < len(splits) else ''}"
    return schema
