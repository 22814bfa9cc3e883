"""Find the shards of MosaicML's MDS datasets, by the index.json files that list them."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from recordfmt.convert.common.binary_files import first_bytes, reading
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.file_sets import joined_folders_note
from recordfmt.convert.layout.splits import assign_splits, split_order
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput, Part
from recordfmt.display import natural_order

_INDEX = "index.json"
_INDEX_START = re.compile(
    rb'\s*\{\s*("version":\s*2,\s*)?"shards":\s*\[\s*(\]|\{\s*"(column_encodings|column_names|columns)")', re.DOTALL
)
_HEAD_BYTES = 4096
_SIZE_LIMIT = 1 << 33  # a shard's offsets have 32 bits, and compression may add to its size
_SHARD_NAME = re.compile(r".*\.mds(\.(br|bz2|gz|snappy|zstd))?", re.DOTALL)


class StoredFile(NamedTuple):
    """A shard's file, with the size and the hashes (by algorithm) that the index gives it."""

    path: Path
    size: int
    hashes: dict[str, str]


class Column(NamedTuple):
    """A column of a shard. `size` is that of each value, or None if that varies."""

    name: str
    encoding: str
    size: int | None


class Shard(NamedTuple):
    """An index's entry for one shard.

    Attributes:
        rows: The number of samples.
        columns: The columns, in the order of a sample's bytes.
        raw: The uncompressed file, which need not be there.
        packed: The compressed file, if there was one. The library's reader deletes it once it has unpacked it.
        compression: Its algorithm, without the level.
    """

    rows: int
    columns: tuple[Column, ...]
    raw: StoredFile
    packed: StoredFile | None
    compression: str

    @property
    def path(self) -> Path:
        """The file to read."""
        return self.packed.path if self.packed and not self.raw.path.is_file() else self.raw.path

    @property
    def forms(self) -> set[Path]:
        """The files that may hold the shard."""
        return {file.path for file in (self.raw, self.packed) if file}


@dataclass
class MdsLayout(Layout):
    """A layout with a part for each shard.

    Attributes:
        shards: The entry of each part's file.
    """

    shards: dict[Path, Shard] = field(default_factory=dict)


def holds_mds(tree: Tree) -> bool:
    """Return whether a tree has an MDS index or shard."""
    return any(_is_index(file) or _SHARD_NAME.fullmatch(file.name) for file in tree.sample)


def find_mds_layout(tree: Tree) -> MdsLayout:
    """Return the shards that the indexes in a tree list, each once, and in the order of the topmost that lists it."""
    layout = MdsLayout([], tree.roots)
    for root in tree.roots:
        files = list(tree.files(root, layout.left_out))
        listed: set[Path] = set()
        for shard in _listed_shards(_indexes(root, files), layout):
            listed |= shard.forms
            is_other_shard = root.is_file() and root.name != _INDEX and root not in shard.forms
            if tree.is_selected(shard.path) and not is_other_shard:
                layout.shards.setdefault(shard.path, shard)
        for file in files:
            if file not in listed and _SHARD_NAME.fullmatch(file.name):
                layout.left_out.add(file, f"shards that the topmost {_INDEX} does not list", is_doubtful=True)
            elif file not in listed and file.name != _INDEX:
                layout.left_out.add(file, "files that are not MDS")
    if not layout.shards:
        raise BadInput(f"{tree}: no {_INDEX} lists shards to read; MDSWriter writes one when it has finished")
    if missing := [str(path) for path in layout.shards if not path.is_file()]:
        raise BadInput(f"shards that {_INDEX} lists are missing: {short_list(missing)}; --exclude goes on without them")
    layout.parts = [Part(path) for path in {os.path.abspath(path): path for path in layout.shards}.values()]
    assign_splits(tree, layout, by_file_name=False)
    if tree.folder:
        layout.parts.sort(key=lambda part: split_order(part.split))
    layout.companions += layout.files
    layout.notes += joined_folders_note(tree, layout.files)
    return layout


def _is_index(file: Path) -> bool:
    return file.name == _INDEX and file.is_file() and bool(_INDEX_START.match(first_bytes(file, _HEAD_BYTES)))


def _indexes(root: Path, files: list[Path]) -> list[Path]:
    """Return the indexes that may list these files, with each before those in the folders below it."""
    top = root if root.is_dir() else root.parent
    folders = {above for folder in {file.parent for file in files} for above in (folder, *folder.parents)}
    inside = [folder for folder in folders if folder.is_relative_to(top) and (folder / _INDEX).is_file()]
    inside.sort(key=lambda folder: list(map(natural_order, folder.parts)))
    # An index that is damaged must be an error where it has shards beside it, but other files have this name too.
    with_shards = {file.parent for file in files if _SHARD_NAME.fullmatch(file.name)}
    return [folder / _INDEX for folder in inside if folder in with_shards or _is_index(folder / _INDEX)]


def _listed_shards(indexes: list[Path], layout: Layout) -> Iterator[Shard]:
    """Yield the shards of each index, unless one above it has been merged from those in its subfolders."""
    merged: list[Path] = []
    for index in indexes:
        if not any(index.is_relative_to(folder) for folder in merged):
            layout.companions.append(index)
            shards = _read_index(index)
            if any(shard.path.parent != index.parent for shard in shards):
                merged.append(index.parent)
            yield from shards


def _read_index(index: Path) -> list[Shard]:
    with reading(index):
        content = index.read_bytes()
    try:
        return [_shard(index, entry) for entry in json.loads(content)["shards"]]
    except BadInput:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise BadInput(f"{index}: not an MDS index, or damaged: {type(error).__name__}: {error}") from error


def _shard(index: Path, entry: dict[str, Any]) -> Shard:
    if (entry["format"], entry["version"]) != ("mds", 2):
        raise BadInput(
            f"{index}: its shards have the format {entry['format']!r}, version {entry['version']}, and only those of "
            "MDSWriter ('mds', version 2) are read"
        )
    listed = zip(entry["column_names"], entry["column_encodings"], entry["column_sizes"], strict=True)
    columns = tuple(Column(str(name), str(encoding), _count(size) if size else None) for name, encoding, size in listed)
    raw = _stored_file(index, entry["raw_data"])
    packed = _stored_file(index, entry["zip_data"]) if entry["zip_data"] else None
    return Shard(_count(entry["samples"]), columns, raw, packed, (entry["compression"] or "").partition(":")[0])


def _stored_file(index: Path, entry: dict[str, Any]) -> StoredFile:
    name = PureWindowsPath(entry["basename"])  # which takes both kinds of slash
    if name.anchor or ".." in name.parts or "\0" in str(name):
        raise BadInput(f"{index}: it lists {entry['basename']!r}, which is outside its folder")
    return StoredFile(index.parent.joinpath(*name.parts), _count(entry["bytes"]), dict(entry["hashes"]))


def _count(value: object) -> int:
    if not isinstance(value, int) or not 0 <= value < _SIZE_LIMIT:
        raise ValueError(f"{value!r} is no size that a shard can have")
    return value
