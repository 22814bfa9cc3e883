"""Decide which of the sources are archives of a folder, and unpack those into one tree."""

import filecmp
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from recordfmt.convert.common.notes import Tally
from recordfmt.convert.common.suffixes import medium_of
from recordfmt.convert.fetching.archive_names import archive_stem, is_archive, is_document, is_zip
from recordfmt.convert.fetching.tar_contents import hold_folders
from recordfmt.convert.fetching.unpacking import unpack
from recordfmt.convert.fetching.workspace import Workspace
from recordfmt.convert.layout.options import LayoutOptions, matches
from recordfmt.convert.layout.splits import find_split
from recordfmt.convert.layout.tree import Tree, is_hidden
from recordfmt.convert.source import BadInput

_KINDS_THAT_READ_TARS = ("webdataset", "cifar")
_NESTING = 3  # of archives in archives
_NUMBERED_PART = re.compile(r"(.*[-_ .])?(part|chunk|shard|batch|images?|imgs?|data)[-_ ]?[0-9]+", re.IGNORECASE)


class _Unpacked(NamedTuple):
    """An archive, the folder that it was unpacked in, and the folders that lead to the archive in the tree to make."""

    archive: Path
    folder: Path
    above: tuple[str, ...]


def unpack_archives(workspace: Workspace, paths: Sequence[Path], kind: str | None) -> list[Path]:
    """Return the sources with one folder in place of the archives among them, and of each folder of only archives."""
    if workspace.layout.as_release_1:  # which unpacked nothing
        return list(paths)
    archives = [path for path in paths if is_archive(path) and path.is_file()]
    # No format reads a zip, so the tars that are named with one can only be folders.
    if any(map(is_zip, archives)) or (archives and _are_folders(archives, kind)):
        tree = _unpack_named(workspace, archives)
        paths = list(dict.fromkeys(tree if path in archives else path for path in paths))
    return [_open_folder(workspace, path, kind) if path.is_dir() else path for path in paths]


def _are_folders(archives: list[Path], kind: str | None) -> bool:
    """Return whether archives stand for folders, and are not tars that a format reads as they are."""
    tars = [archive for archive in archives if not is_zip(archive)]
    return not tars or (hold_folders(tars) if kind is None else kind not in _KINDS_THAT_READ_TARS)


def _unpack_named(workspace: Workspace, archives: list[Path]) -> Path:
    """Unpack the archives that the user has named, and return their tree."""
    tree = Tree(archives, workspace.layout)
    top = workspace.scratch.new_folder() / (archive_stem(archives[0]) if len(tree.roots) == 1 else "archives")
    workspace.origins.add(top, workspace.origins.as_named(tree))
    if len(tree.roots) == 1:
        unpack(workspace, archives[0], top)
        return _without_wrappers(top)
    places = {archive: tree.names(archive)[:-1] for archive in tree.roots}
    # COCO's zips lie in different folders and make one tree, but train/0.zip and test/0.zip do not.
    names_repeat = len({archive.name for archive in places}) < len(places)
    if not names_repeat and not any(find_split(name) or "=" in name for place in places.values() for name in place):
        places = dict.fromkeys(places, ())
    _unpack_together(workspace, places, top)
    return _without_wrappers(top)


def _open_folder(workspace: Workspace, folder: Path, kind: str | None) -> Path:
    """Return a folder itself, or the tree that its archives make if it has no other data."""
    for _ in range(_NESTING):
        found = _only_archives(workspace, folder)
        if not found or not _are_folders(found, kind):
            break
        _use_up_patterns(workspace, folder, found)
        top = workspace.scratch.new_folder() / (folder.resolve().name or "archives")
        workspace.origins.add(top, workspace.origins.as_named(folder))
        _unpack_together(workspace, {archive: archive.relative_to(folder).parts[:-1] for archive in found}, top)
        folder = _without_wrappers(top)
    with suppress(OSError):  # it is raised again if the folder is to be read
        advice = "did not unpack zips that lie beside other data; name them, or unpack them there"
        zips = filter(Tree([folder], workspace.layout).is_selected, sorted(folder.glob("[!.]*.[zZ][iI][pP]")))
        workspace.notes += Tally(advice, zips).notes()
    return folder


def _only_archives(workspace: Workspace, folder: Path) -> list[Path]:
    """Return the archives in a folder that the user's patterns let through, or none if they let other data through."""
    # Patterns of --include that match no file may be meant for the archives' members.
    for options in (workspace.layout, replace(workspace.layout, include=())):
        archives = []
        with suppress(BadInput):  # as above
            for file in Tree([folder], options).files():
                if is_document(file):
                    continue
                if not is_archive(file):
                    return []
                archives.append(file)
            if archives:
                return archives
    return []


def _use_up_patterns(workspace: Workspace, folder: Path, archives: list[Path]) -> None:
    """Record that the patterns which chose among a folder's archives need match nothing inside them."""
    layout = workspace.layout
    names = [archive.relative_to(folder).parts for archive in archives]
    tree = Tree([folder], layout)
    if layout.exclude:
        for _ in tree.files():
            pass
    workspace.layout = replace(
        layout,
        include=[pattern for pattern in layout.include if not any(matches(pattern, own) for own in names)],
        matched=layout.matched | (set(layout.exclude) - set(tree.unmatched_patterns())),
    )


def _unpack_together(workspace: Workspace, places: dict[Path, tuple[str, ...]], top: Path) -> None:
    """Unpack archives into one new folder, each below the folders that `places` gives it."""
    staging = workspace.scratch.new_folder()
    unpacked = [_Unpacked(archive, staging / str(n), above) for n, (archive, above) in enumerate(places.items())]
    for one in unpacked:
        unpack(workspace, one.archive, one.folder)

    def targets_for(all_apart: bool) -> dict[_Unpacked, Path]:
        return {
            one: top.joinpath(*one.above, archive_stem(one.archive) if all_apart or _needs_own_folder(one) else "")
            for one in unpacked
        }

    targets = targets_for(all_apart=False)
    if clash := _find_clash(targets):
        workspace.notes.append(f"{clash}, so each archive is read as a folder of its own")
        targets = targets_for(all_apart=True)
        if clash := _find_clash(targets):
            raise BadInput(f"{clash}; rename one of the archives")
    repeated = Tally("read only once the files that several archives hold alike")
    for one, target in targets.items():
        with workspace.scratch.writing(one.archive):
            _merge(workspace, one.folder, target, workspace.origins.as_named(one.archive), repeated)
    workspace.notes += repeated.notes()


def _needs_own_folder(one: _Unpacked) -> bool:
    """Return whether an archive's name says what its members' names do not, as in train.zip or in cats.zip."""
    stem = archive_stem(one.archive)
    if find_split(stem):
        return not all(any(map(find_split, file.parts)) for file in _data_files(one.folder))
    entries = [entry for entry in _visible(one.folder) if entry.is_dir() or not is_document(entry)]
    is_one_file = len(entries) == 1 and medium_of(entries[0]) is None
    return any(entry.is_file() for entry in entries) and not is_one_file and not _NUMBERED_PART.fullmatch(stem)


def _find_clash(targets: dict[_Unpacked, Path]) -> str | None:
    """Return the words for two different files that would get the same path, if there are any."""
    owners: dict[Path, tuple[_Unpacked, Path]] = {}
    for one, target in targets.items():
        for file in _data_files(one.folder):
            other, other_file = owners.setdefault(target / file, (one, file))
            if other is not one and not filecmp.cmp(other.folder / other_file, one.folder / file, shallow=False):
                return f"{other.archive} and {one.archive} hold different files named {file}"
    return None


def _merge(workspace: Workspace, source: Path, target: Path, name: str, repeated: Tally) -> None:
    """Move a file or folder, which the user knows as `name`, to a path that may be taken."""
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        source.rename(target)
        workspace.origins.add(target, name)
    elif source.is_dir() and target.is_dir():
        for child in sorted(os.listdir(source)):
            _merge(workspace, source / child, target / child, f"{name}/{child}", repeated)
    elif source.is_dir() or target.is_dir():
        raise BadInput(f"{name} and {target} would get the same path, and only one is a folder; convert them apart")
    elif not is_document(source) and not is_hidden(source.name):
        repeated.add(name)


def _without_wrappers(folder: Path) -> Path:
    """Return the folder that holds the data, since an archive usually wraps that in a folder or two."""
    while len(entries := _visible(folder)) == 1 and entries[0].is_dir():
        name = entries[0].name
        if "=" in name or (find_split(folder.name) and not find_split(name)):  # these names become fields
            break
        folder = entries[0]
    return folder


def _visible(folder: Path) -> list[Path]:
    return [entry for entry in folder.iterdir() if not is_hidden(entry.name)]


def _data_files(folder: Path) -> Iterator[Path]:
    """Yield the paths, from a folder on, of the files in it that are neither hidden nor descriptions."""
    return (file.relative_to(folder) for file in Tree([folder], LayoutOptions()).files() if not is_document(file))
