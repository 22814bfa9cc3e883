"""IDX files, as MNIST has them: one array of images and one of labels for each split."""

import math
import re
import struct
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from recordfmt.convert.common.binary_files import files_in, gather, holds, opened, read_exactly, with_types
from recordfmt.convert.source import BadInput, Item, Source, SourceOptions
from recordfmt.schema import Field

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_NAME = re.compile(r"(.*?)[-_.]?(image|label)s?(.*?)(?:[-_.]?idx[0-9].*)?(?:\.gz)?", re.I | re.S)


class _Array:
    def __init__(self, path: Path) -> None:
        self.path = path
        with opened(path) as file:
            if not _is_magic(magic := file.read(4)):
                raise BadInput(f"{path}: not an IDX file")
            self.rows, *shape = struct.unpack(f">{magic[3]}I", read_exactly(file, 4 * magic[3], path))
        if 0 in shape:
            raise BadInput(f"{path}: the header is damaged: it gives each record the shape {shape}")
        self._shape, self._dtype = tuple(shape), np.dtype(_DTYPES[magic[2]])
        self.split, self.field = _split_and_field(path) or ("", "image" if shape else "label")
        kind = "int64" if self.field == "label" and self._dtype.kind != "f" else self._dtype.name
        self.type = str(Field(str(path), kind, self._shape or None))

    def values(self) -> Iterator[Any]:
        size = self._dtype.itemsize * math.prod(self._shape)
        with opened(self.path) as file:
            file.seek(8 + 4 * len(self._shape))
            for row in range(self.rows):
                data = read_exactly(file, size, f"{self.path}, record {row}")
                value = np.frombuffer(data, self._dtype).reshape(self._shape)
                yield value if self._shape else value.item()
            if file.read(1):  # this also reaches gzip's checksum
                raise BadInput(f"{self.path}: it holds more than the {self.rows:,} records that its header gives")


class IdxSource(Source):
    name = "idx"

    def __init__(self, paths: Sequence[Path], options: SourceOptions) -> None:
        files, notes = gather(paths, _is_idx, "IDX")
        self._splits: dict[str, dict[str, _Array]] = {}
        for array in sorted(map(_Array, files), key=lambda array: "train" not in array.split):
            other = self._splits.setdefault(array.split, {}).setdefault(array.field, array)
            # torchvision keeps each file both gzipped and not.
            if str(other.path).removesuffix(".gz") != str(array.path).removesuffix(".gz"):
                raise BadInput(f"{other.path} and {array.path} both hold {array.field}s; convert them one by one")
        schemas = [_complete(arrays) for arrays in self._splits.values()]
        if any(schema != schemas[0] for schema in schemas):
            raise BadInput(f"the splits differ, so convert them apart: {dict(zip(self._splits, schemas, strict=True))}")
        schema = schemas[0]
        if "label" not in schema:
            notes.append(f"found no labels file beside {files[0]}, so there is no field 'label'")
        if len(self._splits) > 1:
            schema["split"], self.index = "string", ["split"]
            notes.append(f"converted the splits {', '.join(self._splits)}: the field 'split' tells them apart")
        self.schema, self.notes = with_types(schema, options), notes
        self.companions = [array.path for arrays in self._splits.values() for array in arrays.values()]
        self.total = sum(arrays["image"].rows for arrays in self._splits.values())

    @staticmethod
    def recognises(path: Path) -> bool:
        return holds(path, _is_idx)

    def items(self) -> Iterator[Item]:
        for split, arrays in self._splits.items():
            shared = {"split": split} if "split" in self.schema else {}
            for row, values in enumerate(zip(*(array.values() for array in arrays.values()), strict=True)):
                record = dict(zip(arrays, values, strict=True), **shared)
                yield Item(f"{arrays['image'].path}, record {row}", partial(dict, record))


def _is_magic(start: bytes) -> bool:
    return len(start) == 4 and start[:2] == b"\0\0" and start[2] in _DTYPES and 1 <= start[3] <= 4


def _is_idx(path: Path) -> bool:
    if re.search(r"idx[0-9]-ubyte(\.gz)?$", path.name):
        return True
    with opened(path) as file:
        return _is_magic(file.read(4))


def _split_and_field(path: Path) -> tuple[str, str] | None:
    if not (found := _NAME.fullmatch(path.name)):
        return None
    split = found[1] + found[3]
    return "test" if split == "t10k" else split, found[2].lower()


def _complete(arrays: dict[str, _Array]) -> dict[str, str]:
    """Adds the partner of a lone file, and gives the schema."""
    lone = next(iter(arrays.values()))
    for field in {"image", "label"} - arrays.keys():
        beside = (file for file in files_in(lone.path.parent) if _split_and_field(file) == (lone.split, field))
        if partner := next(filter(_is_idx, beside), None):
            arrays[field] = _Array(partner)
    if "image" not in arrays:
        raise BadInput(f"{lone.path}: found no images file for these labels; name both")
    if len({array.rows for array in arrays.values()}) > 1:
        raise BadInput(" but ".join(f"{array.path} has {array.rows:,} {array.field}s" for array in arrays.values()))
    return {field: arrays[field].type for field in sorted(arrays)}
