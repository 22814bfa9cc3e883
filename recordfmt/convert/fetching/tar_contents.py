"""Tell a tar of a dataset's folder from a WebDataset shard."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from recordfmt.convert.common.suffixes import format_suffix, medium_of
from recordfmt.convert.common.tar_files import tar_members
from recordfmt.convert.fetching.archive_names import archive_stem, is_archive, is_document
from recordfmt.convert.layout.splits import find_split
from recordfmt.convert.layout.tree import is_hidden

_TARS_TO_LOOK_INTO = 3
_MEMBERS_IN_A_ROUND = 1000
_MEDIA_TO_A_STRAY = 4
_SHARD_NAME = re.compile(r"(.*[-_.])?0[0-9]{2,}")  # as in train-000012.tar
_IMAGENET_CLASS = re.compile("n[0-9]{8}")  # it comes as a tar of pictures for each class
_ANNOTATIONS = re.compile(
    r"\.(xml|yaml)$|(^|/)labels/.*\.txt$|(annotations|instances|coco).*\.json$"
)  # VOC, YOLO, COCO
_WHOLE_DATASET_SUFFIXES = {
    *(".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".pq", ".arrow", ".feather"),
    *(".h5", ".hdf5", ".tfrecord", ".tfrecords", ".mds", ".idx"),
}
_NEVER_IN_A_SAMPLE = re.compile(
    r"idx[0-9]-ubyte|\.mindrecord[0-9]*$|\.tfrecords?-[0-9]|_document\.idx$|^(obj\.names|classes\.txt|data(set)?\.yaml)$"
)


def hold_folders(tars: Sequence[Path]) -> bool:
    """Return whether tars are clearly archives of folders. If there are many, the first speaks for all."""
    if len(tars) > 1 and all(_IMAGENET_CLASS.fullmatch(archive_stem(tar)) for tar in tars):
        return True
    return any(map(_holds_a_folder, tars if len(tars) <= _TARS_TO_LOOK_INTO else tars[:1]))


def _holds_a_folder(tar: Path) -> bool:
    """Return whether a tar's members are clearly no WebDataset samples.

    A few names, such as YOLO's data.yaml, settle that. Without them, the members are samples if most share a key, as
    001.jpg and 001.json do. Otherwise they are a folder if one is a file of many rows, or if pictures or sounds lie in
    several folders or beside a detector's annotations, or if they all lie in one folder and look like its contents. The
    tar is read only as far as it takes to tell.
    """
    is_named_as_shard = bool(_SHARD_NAME.fullmatch(archive_stem(tar)))
    members = (Path(member.name) for member, content in tar_members(tar) if content is not None)
    files = (file for file in members if not is_document(file) and not any(map(is_hidden, file.parts)))
    media_folders: set[Path] = set()
    has_annotations = False
    contents = _Contents()
    while some := list(islice(files, _MEMBERS_IN_A_ROUND)):
        if any(_NEVER_IN_A_SAMPLE.search(file.name) for file in some):
            return True
        if _are_samples(some):
            return False
        if any(map(_holds_rows, some)):
            return True
        media_folders.update(file.parent for file in some if medium_of(file))
        has_annotations = has_annotations or any(_ANNOTATIONS.search(file.as_posix()) for file in some)
        if not is_named_as_shard and (len(media_folders) > 1 or (media_folders and has_annotations)):
            return True
        contents.add(some)
    return not is_named_as_shard and contents.are_one_folders()


class _Contents:
    """A summary of a tar's files, which does not grow with their number."""

    def __init__(self) -> None:
        self._media = self._others = 0
        self._tops: set[tuple[str, ...]] = set()
        self._text_folders: set[Path] = set()

    def add(self, files: list[Path]) -> None:
        for file in files:
            if medium_of(file):
                self._media += 1
            else:
                self._others += 1
            if len(self._tops) < 2:
                self._tops.add(file.parent.parts[:1])
            if len(self._text_folders) < 2 and file.suffix in ("", ".txt"):
                self._text_folders.add(file.parent)

    def are_one_folders(self) -> bool:
        """Return whether one folder holds them all, and they are media with a few strays, or texts in subfolders."""
        if len(self._tops) != 1 or () in self._tops:
            return False
        if self._media:
            return 0 < _MEDIA_TO_A_STRAY * self._others <= self._media
        return len(self._text_folders) > 1


def _are_samples(files: list[Path]) -> bool:
    """Return whether most files share their key with a file of another kind, which cat.1.jpg and cat.2.jpg do not."""
    if any(file.suffix == ".cls" for file in files):  # WebDataset's own name for a label
        return True
    kinds_by_key: dict[tuple[Path, str], set[str]] = defaultdict(set)
    for file in files:
        key, _, extension = file.name.partition(".")
        if not _is_a_split(key):  # as in train.en and train.de
            kinds_by_key[file.parent, key].add(re.sub("[0-9]+", "0", extension))
    return 2 * sum(len(kinds) for kinds in kinds_by_key.values() if len(kinds) > 1) > len(files)


def _holds_rows(path: Path) -> bool:
    """Return whether a file is named as a part of a dataset, and not as one value of a sample."""
    if format_suffix(path) in _WHOLE_DATASET_SUFFIXES:
        return not path.name.endswith(".json.gz") or _is_a_split(path.name.partition(".")[0])
    return is_archive(path) or (path.suffix in (".json", ".npy", ".npz") and _is_a_split(path.stem))


def _is_a_split(name: str) -> bool:
    """Return whether a name is that of a split, such as x_train, and not of a numbered sample, such as train_0001."""
    return find_split(name) is not None and not re.search("[0-9]", name)
