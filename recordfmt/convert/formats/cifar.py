"""CIFAR-10 and CIFAR-100 in binary form. A record is a byte for each label, then three planes of 32 by 32 bytes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

import numpy as np

from recordfmt.convert.common.binary_files import first_bytes, open_binary, read_exactly, reading
from recordfmt.convert.common.discovery import files_in
from recordfmt.convert.common.tar_files import TAR_SUFFIXES, tar_members
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import BadInput, Item, Part, Record, Source, SourceOptions

_IMAGE_BYTES = 3 * 32 * 32


class _Variant(NamedTuple):
    """CIFAR-10 or CIFAR-100.

    Attributes:
        class_counts: The number of classes of each label, in the order of a record's bytes.
        class_files: The metadata key for each text file of class names.
    """

    class_counts: dict[str, int]
    class_files: dict[str, str]

    @property
    def record_bytes(self) -> int:
        return len(self.class_counts) + _IMAGE_BYTES


_CIFAR_10 = _Variant({"label": 10}, {"batches.meta.txt": "classes"})
_CIFAR_100 = _Variant(
    {"coarse_label": 20, "label": 100}, {"fine_label_names.txt": "classes", "coarse_label_names.txt": "coarse_classes"}
)
_CLASS_FILES = {*_CIFAR_10.class_files, *_CIFAR_100.class_files}
_CIFAR_10_BATCH_NAME = re.compile(r"(data_batch_[0-9]+|test_batch)\.bin")
_CIFAR_100_BATCH_NAMES = ("train.bin", "test.bin")
_TAR_MEMBERS_TO_RECOGNISE_BY = 4
_RECORDS_TO_RECOGNISE_BY = 32

_PICKLE_NAME = re.compile(r"data_batch_[0-9]+|test_batch|batches\.meta|train|test|meta")
_PICKLE_MAGIC = b"\x80"  # no binary batch starts so, as it is too large for a label
_PICKLE_HEAD_BYTES = 64
_PICKLE_MESSAGE = """{}: this is CIFAR's pickled form, and loading a pickle runs what it holds.
Convert the binary form instead, or, if you trust the files, unpack them and run:

    import pickle, recordfmt as rf
    with open("data_batch_1", "rb") as file:  # for CIFAR-100, "train", and "fine_labels" below
        batch = pickle.load(file, encoding="latin1")
    images = batch["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    rf.write("cifar", zip(images, batch["labels"]), {{"image": "uint8[32,32,3]", "label": "int64"}}, mode="append")"""


class _CifarFile(NamedTuple):
    """A batch of records or a list of class names: the file at `path`, or a `member` of the tar at `path`."""

    path: Path
    member: str | None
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
    def variant(self) -> _Variant:
        """The dataset that this batch belongs to, by its name or, if it has been renamed, by its size."""
        if _CIFAR_10_BATCH_NAME.fullmatch(self.name):
            return _CIFAR_10
        if self.name in _CIFAR_100_BATCH_NAMES or self.size % _CIFAR_100.record_bytes == 0:
            return _CIFAR_100
        return _CIFAR_10

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the file or member for reading."""
        if self.member is None:
            with open_binary(self.path, may_be_gzip=False) as file:
                yield file
            return
        members = tar_members(self.path)  # the tar stays open for as long as this name holds the generator
        with reading(self):
            yield next(content for member, content in members if content and member.name == self.member)


class CifarSource(Source):
    """The batches of CIFAR-10 or CIFAR-100, as files or in a tar, with the training split first."""

    name = "cifar"
    description = "CIFAR"
    has_own_splits = True

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        found = layout.files
        files = [file for path in found for file in _cifar_files(path)]
        batches = [file for file in files if file.name not in _CLASS_FILES]
        if not batches:
            raise BadInput(f"{found[0]}: no CIFAR batches are there")
        _check_batches(batches)
        self._batches = sorted(batches, key=lambda batch: (batch.split == "test", batch.member or ""))
        self._variant = batches[0].variant

        schema = {"image": "uint8[32,32,3]", **dict.fromkeys(reversed(self._variant.class_counts), "int64")}
        decided = {part.path: part.split for part in layout.parts if layout.keeps_lone_split}
        self.parts = [Part(one.path, decided.get(one.path, one.split), member=one.member) for one in self._batches]
        self.schema = options.override(schema)
        self.total = sum(batch.size for batch in batches) // self._variant.record_bytes
        if batches[0].member is None:  # the class names are found beside the batches even if the user did not name them
            beside = (path for path in files_in(batches[0].path.parent) if path.name in _CLASS_FILES)
            files += [file for path in beside for file in _cifar_files(path)]
        keys = self._variant.class_files
        self.metadata = {keys[file.name]: _read_class_names(file) for file in files if file.name in keys}

    @staticmethod
    def reads(file: Path) -> bool:
        return file.name in _CLASS_FILES or _is_cifar(file)

    def read(self, part: Part) -> Iterator[Item]:
        record_bytes = self._variant.record_bytes
        batch = self._batches[self.parts.index(part)]
        with batch.open() as file:
            for row in range(batch.size // record_bytes):
                place = f"{batch}, record {row}"
                yield Item(place, partial(self._load, read_exactly(file, record_bytes, place)))

    def _load(self, data: bytes) -> Record:
        """Decode one record, with its image as [height, width, channel]."""
        class_counts = self._variant.class_counts
        planes = np.frombuffer(data, np.uint8, offset=len(class_counts)).reshape(3, 32, 32)
        record: dict[str, object] = {"image": np.ascontiguousarray(planes.transpose(1, 2, 0))}
        for (name, classes), label in zip(class_counts.items(), data, strict=False):
            if label >= classes:
                raise BadInput(f"field {name!r} is {label}, but there are {classes} classes")
            record[name] = label
        return record


def _check_batches(batches: list[_CifarFile]) -> None:
    """Refuse batches that are of different variants, are cut short, or are given twice."""
    variant = batches[0].variant
    for batch in batches:
        if batch.variant != variant:
            raise BadInput(f"{batches[0]} and {batch} are not both CIFAR-10 or both CIFAR-100")
        if batch.size % variant.record_bytes or not batch.size:
            raise BadInput(
                f"{batch}: cut short, or not CIFAR: {batch.size:,} bytes in records of {variant.record_bytes:,}"
            )
    for batch in batches:
        if any(other.name == batch.name and other != batch for other in batches):
            raise BadInput(f"{batch}: there is another {batch.name}; name the tar or its files, not both")


def _is_pickled(name: str, head: bytes) -> bool:
    """Return whether a file's name and first bytes are those of CIFAR's pickled form."""
    has_cifar_key = any(word in head for word in (b"label", b"filenames", b"data", b"num_"))
    return head.startswith(_PICKLE_MAGIC) and has_cifar_key and bool(_PICKLE_NAME.fullmatch(name))


def _is_batch(name: str, size: int) -> bool:
    """Return whether a file is named like a batch. CIFAR-100's names are common ones, so its size must fit too."""
    if _CIFAR_10_BATCH_NAME.fullmatch(name):
        return True
    return name in _CIFAR_100_BATCH_NAMES and size > 0 and size % _CIFAR_100.record_bytes == 0


def _is_cifar(path: Path) -> bool:
    """Return whether a file is a batch or a tar of them. The pickled form counts, so that its user gets advice."""
    if path.name.endswith(TAR_SUFFIXES):
        with reading(path):
            for member, content in islice(tar_members(path), _TAR_MEMBERS_TO_RECOGNISE_BY):
                name = PurePosixPath(member.name).name
                if content and (_is_batch(name, member.size) or _is_pickled(name, content.read(_PICKLE_HEAD_BYTES))):
                    return True
        return False
    if path.name in _CIFAR_100_BATCH_NAMES and path.with_name("fine_label_names.txt").exists():
        return True
    if path.name in _CIFAR_100_BATCH_NAMES and not _has_cifar_100_labels(path):
        return False
    return _is_pickled(path.name, first_bytes(path, _PICKLE_HEAD_BYTES)) or _is_batch(path.name, path.stat().st_size)


def _has_cifar_100_labels(path: Path) -> bool:
    """Return whether most of the first records have labels in range, as those of nanoGPT's train.bin would not."""
    head = first_bytes(path, _RECORDS_TO_RECOGNISE_BY * _CIFAR_100.record_bytes)
    coarse_labels = head[:: _CIFAR_100.record_bytes]
    return 2 * sum(label < _CIFAR_100.class_counts["coarse_label"] for label in coarse_labels) >= len(coarse_labels)


def _cifar_files(path: Path) -> Iterator[_CifarFile]:
    """Yield a file itself, or the batches and lists of class names in a tar. Refuse the pickled form."""
    with reading(path):
        if not path.name.endswith(TAR_SUFFIXES):
            if first_bytes(path, 1) == _PICKLE_MAGIC:
                raise BadInput(_PICKLE_MESSAGE.format(path))
            yield _CifarFile(path, None, path.stat().st_size)
            return
        for member, content in tar_members(path):
            if content is None:
                continue
            file = _CifarFile(path, member.name, member.size)
            if _is_pickled(file.name, content.read(_PICKLE_HEAD_BYTES)):
                raise BadInput(_PICKLE_MESSAGE.format(path))
            if file.name[0] != "." and (file.name.endswith(".bin") or file.name in _CLASS_FILES):
                yield file


def _read_class_names(file: _CifarFile) -> list[str]:
    with file.open() as content:
        text = content.read()
    try:
        return [name for line in text.decode("utf-8-sig").splitlines() if (name := line.strip())]
    except UnicodeDecodeError as error:
        raise BadInput(f"{file}: class names must be saved as UTF-8 ({error})") from error
