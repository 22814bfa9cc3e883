"""A script names MindRecord's files `data`, or `data0`, `data1` and so on; here they are one folder, `data`."""

import collections
from collections.abc import Sequence
from pathlib import Path

from recordfmt.errors import ArgumentError
from recordfmt.storage import Folder, LocalPath, resolve_path
from recordfmt.table.files import read_manifest

METADATA_KEY = "mindrecord"


def _member_of(path: Path) -> tuple[Path, int] | None:
    """The dataset that this is a numbered file of, and how many such it was said to have."""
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
    path = resolve_path(name)
    member = _member_of(path)
    return member[0] if member else path


def datasets_of(names: LocalPath | Sequence[LocalPath]) -> list[Path]:
    """One numbered name stands for all. A list means just its files, which exist here only together."""
    if not isinstance(names, list | tuple):
        return [dataset_of(names)]  # type: ignore[arg-type]
    paths = list(map(resolve_path, names))
    for (folder, count), listed in collections.Counter(filter(None, map(_member_of, set(paths)))).items():
        if listed < count:
            raise ArgumentError(
                f"the list names {listed} of the {count} files of {folder}, which is one dataset here; name all, or "
                "take a part with rf.open(path, num_shards=..., shard_id=...)"
            )
    return list(dict.fromkeys(map(dataset_of, paths)))
