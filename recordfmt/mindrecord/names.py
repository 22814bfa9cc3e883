"""Resolve MindRecord's file names to dataset folders.

A script calls its files `data`, or `data0`, `data1` and so on. Here all of those are one folder, `data`.
"""

import collections
from collections.abc import Sequence
from pathlib import Path

from recordfmt.errors import ArgumentError
from recordfmt.storage import Folder, LocalPath, resolve_path
from recordfmt.table.files import read_manifest

METADATA_KEY = "mindrecord"


def _numbered_dataset(path: Path) -> tuple[Path, int] | None:
    """Return the dataset that a name like `data1` stands for, and its `shard_num`; or None for any other name."""
    if Folder(path.parent).has(path.name):
        return None
    for digits in range(1, len(path.name)):
        folder, number = Folder(path.with_name(path.name[:-digits])), path.name[-digits:]
        if not number.isdecimal():
            break
        manifest = read_manifest(folder) if folder.exists() else None
        count = manifest.metadata.get(METADATA_KEY, {}).get("shard_num", 1) if manifest else 0
        if int(number) < count:
            return folder.path, count
    return None


def dataset_of(name: LocalPath) -> Path:
    """Return the folder that a name stands for: `data` for both `data` and `data0`."""
    path = resolve_path(name)
    found = _numbered_dataset(path)
    return path if found is None else found[0]


def datasets_of(names: LocalPath | Sequence[LocalPath]) -> list[Path]:
    """Return the folders that one name or a list of names stands for.

    As in MindRecord, one numbered name stands for all of its set. A list there means only the listed files, which
    cannot be read apart here, so a list must name all of a set.
    """
    if not isinstance(names, list | tuple):
        return [dataset_of(names)]  # type: ignore[arg-type]
    paths = list(map(resolve_path, names))
    listed_files = collections.Counter(filter(None, map(_numbered_dataset, set(paths))))
    for (folder, count), listed in listed_files.items():
        if listed < count:
            raise ArgumentError(
                f"the list names {listed} of the {count} files of {folder}, which is one dataset here; name all, or "
                "take a part with rf.open(path, num_shards=..., shard_id=...)"
            )
    return list(dict.fromkeys(map(dataset_of, paths)))
