"""CIFAR-10 and CIFAR-100 in binary form: each record is its labels, then three planes of 32 by 32 bytes."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

import numpy as np

from recordfmt.convert.common.binary_files import (
    files_in,
    first_bytes,
    gather,
    holds,
    opened,
    read_exactly,
    reading,
    tar_members,
    with_types,
)
from recordfmt.convert.source import BadInput, Item, Source, SourceOptions

_PIXELS = 3 * 32 * 32
_TEN = {"label": 10}
_HUNDRED = {"coarse_label": 20, "label": 100}
_TEN_NAME = re.compile(r"(data_batch_[0-9]+|test_batch)\.bin")
_HUNDRED_NAMES = ("train.bin", "test.bin")
_PICKLE_NAME = re.compile(r"data_batch_[0-9]+|test_batch|batches\.meta|train|test|meta")
_CLASS_FILES = {"batches.meta.txt": "classes", "fine_label_names.txt": "classes"}
_CLASS_FILES["coarse_label_names.txt"] = "coarse_classes"
_TAR_ENDINGS = (".tar", ".tar.gz", ".tgz")
_PICKLED = """{}: this is CIFAR's pickled form, and loading a pickle runs what it holds.
Convert the binary form instead, or, if you trust the files, unpack them and run:

    import pickle, recordfmt as rf
    with open("data_batch_1", "rb") as file:  # for CIFAR-100, "train", and "fine_labels" below
        batch = pickle.load(file, encoding="latin1")
    images = batch["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    rf.write("cifar", zip(images, batch["labels"]), {{"image": "uint8[32,32,3]", "label": "int64"}}, mode="append")"""


class _File(NamedTuple):
    path: Path
    member: str | None  # if the path is a tar
    size: int

    def __str__(self) -> str:
        return f"{self.path}, {self.member}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name if self.member else self.path.name

    @property
    def split(self) -> str:
        return "test" if "test" in self.name else "train"

    @property
    def labels(self) -> dict[str, int]:
        is_ten = _TEN_NAME.fullmatch(self.name) or (self.name not in _HUNDRED_NAMES and self.size % (_PIXELS + 2))
        return _TEN if is_ten else _HUNDRED

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.member is None:
            with opened(self.path, may_be_gzip=False) as file:
                yield file
            return
        members = tar_members(self.path)
        with reading(self):
            yield next(content for member, content in members if content and member.name == self.member)


class CifarSource(Source):
    name = "cifar"

    def __init__(self, paths: Sequence[Path], options: SourceOptions) -> None:
        found, notes = gather(paths, lambda path: path.name in _CLASS_FILES or _is_cifar(path), "CIFAR")
        files = [file for path in found for file in _files_of(path)]
        batches = [file for file in files if file.name not in _CLASS_FILES]
        self._batches = sorted(batches, key=lambda file: (file.split == "test", file.member or ""))
        if not batches:
            raise BadInput(f"{found[0]}: no CIFAR batches are there")
        self._labels = batches[0].labels
        self._size = len(self._labels) + _PIXELS
        for batch in batches:
            if batch.labels != self._labels:
                raise BadInput(f"{batches[0]} and {batch} are not both CIFAR-10 or both CIFAR-100")
            if batch.size % self._size or not batch.size:
                raise BadInput(f"{batch}: cut short, or not CIFAR: {batch.size:,} bytes in records of {self._size:,}")
        if twice := next((a for a in batches for b in batches if a.name == b.name and a != b), None):
            raise BadInput(f"{twice}: there is another {twice.name}; name the tar or its files, not both")

        schema = {"image": "uint8[32,32,3]", **dict.fromkeys(reversed(self._labels), "int64")}
        if len({batch.split for batch in batches}) > 1:
            schema["split"], self.index = "string", ["split"]
            notes.append("converted the splits train, test: the field 'split' tells them apart")
        self.schema, self.notes = with_types(schema, options), notes
        self.total = sum(batch.size for batch in batches) // self._size
        if batches[0].member is None:
            beside = (path for path in files_in(batches[0].path.parent) if path.name in _CLASS_FILES)
            files += [file for path in beside for file in _files_of(path)]
        wanted = list(_CLASS_FILES)[:1] if self._labels is _TEN else list(_CLASS_FILES)[1:]
        self.metadata = {_CLASS_FILES[file.name]: _class_names(file) for file in files if file.name in wanted}

    @staticmethod
    def recognises(path: Path) -> bool:
        return holds(path, _is_cifar)

    def items(self) -> Iterator[Item]:
        for batch in self._batches:
            with batch.open() as file:
                for row in range(batch.size // self._size):
                    place = f"{batch}, record {row}"
                    yield Item(place, partial(self._load, read_exactly(file, self._size, place), batch.split))

    def _load(self, data: bytes, split: str) -> dict[str, Any]:
        planes = np.frombuffer(data, np.uint8, offset=len(self._labels)).reshape(3, 32, 32)
        row: dict[str, Any] = {"image": np.ascontiguousarray(planes.transpose(1, 2, 0))}
        for (name, classes), label in zip(self._labels.items(), data, strict=False):
            if label >= classes:
                raise BadInput(f"field {name!r} is {label}, but there are {classes} classes")
            row[name] = label
        return row | {"split": split} if "split" in self.schema else row


def _is_pickled(name: str, start: bytes) -> bool:
    is_pickle = start.startswith(b"\x80") and any(word in start for word in (b"label", b"filenames", b"data", b"num_"))
    return is_pickle and bool(_PICKLE_NAME.fullmatch(name))


def _is_batch(name: str, size: int) -> bool:
    return bool(_TEN_NAME.fullmatch(name)) or (name in _HUNDRED_NAMES and size > 0 and size % (_PIXELS + 2) == 0)


def _is_cifar(path: Path) -> bool:
    if path.name.endswith(_TAR_ENDINGS):
        with reading(path):
            for member, content in islice(tar_members(path), 4):
                name = PurePosixPath(member.name).name
                if content and (_is_batch(name, member.size) or _is_pickled(name, content.read(64))):
                    return True
        return False
    if path.name in _HUNDRED_NAMES and path.with_name("fine_label_names.txt").exists():
        return True
    return _is_pickled(path.name, first_bytes(path, 64)) or _is_batch(path.name, path.stat().st_size)


def _files_of(path: Path) -> Iterator[_File]:
    with reading(path):
        if not path.name.endswith(_TAR_ENDINGS):
            if first_bytes(path, 1) == b"\x80":  # too large for a label
                raise BadInput(_PICKLED.format(path))
            yield _File(path, None, path.stat().st_size)
            return
        for member, content in tar_members(path):
            file = _File(path, member.name, member.size)
            if content and _is_pickled(file.name, content.read(64)):
                raise BadInput(_PICKLED.format(path))
            if content and file.name[0] != "." and (file.name.endswith(".bin") or file.name in _CLASS_FILES):
                yield file


def _class_names(file: _File) -> list[str]:
    with file.open() as content:
        text = content.read()
    try:
        return [name for line in text.decode("utf-8-sig").splitlines() if (name := line.strip())]
    except UnicodeDecodeError as error:
        raise BadInput(f"{file}: class names must be saved as UTF-8 ({error})") from error
