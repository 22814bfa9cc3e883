"""Write an export to a temporary path first, so that it appears at its destination whole or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from recordfmt.errors import ArgumentError, ExistsError, NotFoundError, StorageError
from recordfmt.export.folder import LISTING
from recordfmt.format.entries import INDEX, PATCH, ROW_SETS, SEARCH, SHARD, SIDE, SUMMARY
from recordfmt.format.history import VERSIONS
from recordfmt.format.journal import JOURNAL
from recordfmt.format.manifest import MANIFEST
from recordfmt.storage import Location, RemoteFolder

_DATASET_SUFFIXES = (SHARD, SIDE, PATCH, ROW_SETS, INDEX, SEARCH, SUMMARY)


def staged(destination: Location, dataset_path: str, is_folder: bool, overwrite: bool) -> AbstractContextManager[Path]:
    """Return a context that gives a path to write. That becomes `destination` if the block ends without an error.

    `dataset_path` is the dataset being exported, which the export must never replace.
    """
    if isinstance(destination, RemoteFolder):
        return _uploaded(destination, is_folder, overwrite)
    return _renamed(str(destination), dataset_path, is_folder, overwrite)


@contextlib.contextmanager
def _uploaded(destination: RemoteFolder, is_folder: bool, overwrite: bool) -> Iterator[Path]:
    """Yield a local path, and upload the file that was written there."""
    folder, name = destination.parent, destination.name
    if is_folder or folder.store.is_read_only or not name:
        raise ArgumentError(f"cannot export to {destination}: only a single file can go to a URL, and only to a bucket")
    is_in_history = folder.name == VERSIONS and name.endswith(".json")
    if name in (MANIFEST, JOURNAL) or name.endswith(_DATASET_SUFFIXES) or is_in_history:
        raise ExistsError(f"{destination} is named like a part of a dataset; export to another place")
    if not overwrite and folder.has(name):
        raise ExistsError(f"{destination} exists; --overwrite replaces it")
    with tempfile.TemporaryDirectory(prefix="recordfmt-") as stage:
        yield Path(stage, "new")
        folder.store.upload(destination.prefix, Path(stage, "new"))


@contextlib.contextmanager
def _renamed(destination: str, dataset_path: str, is_folder: bool, overwrite: bool) -> Iterator[Path]:
    """Yield a path beside the destination, and rename what was written there."""
    if os.path.exists(destination) and not (os.path.isfile(destination) or os.path.isdir(destination)):
        raise ArgumentError(f"{destination} is a pipe or a device; a DEST of - is standard output")
    target, dataset = Path(os.path.realpath(destination)), Path(os.path.realpath(dataset_path))
    if not target.parent.is_dir():
        raise NotFoundError(f"cannot write {destination}: there is no folder {target.parent}")
    _check_replaceable(target, dataset, is_folder, overwrite)
    try:
        staging = tempfile.TemporaryDirectory(prefix=".recordfmt-export-", dir=target.parent)
    except OSError as error:
        raise StorageError(f"cannot write in the folder {target.parent}: {error.strerror}") from error
    with staging as stage:
        new, old = Path(stage, "new"), Path(stage, "old")
        yield new
        if not is_folder:
            with open(new, "r+b") as file:
                os.fsync(file.fileno())
        _check_replaceable(target, dataset, is_folder, overwrite)  # much time may have passed
        try:
            if target.is_dir():  # a rename cannot replace a folder that has files, so move it aside first
                target.rename(old)
            new.replace(target)
        except BaseException:
            if old.exists() and not target.exists():
                old.rename(target)
            raise


def refuse_dataset_file(path: Path) -> None:
    """Raise `ExistsError` if the path is one of a dataset's own files."""
    target = Path(os.path.realpath(path))
    is_named_so = target.suffix in _DATASET_SUFFIXES or target.name in (MANIFEST, JOURNAL)
    is_listed = is_named_so and (target.parent / MANIFEST).exists()
    is_in_history = (target.parent.name, target.suffix) == (VERSIONS, ".json") and (
        target.parents[1] / MANIFEST
    ).exists()
    if target.is_file() and (is_listed or is_in_history or target.suffix == SHARD):
        raise ExistsError(f"{target} is a part of a dataset, so it is never replaced; choose another place")


def _check_replaceable(target: Path, dataset: Path, is_folder: bool, overwrite: bool) -> None:
    """Raise `ExistsError` unless `target` is free, or looks like an earlier export that may be overwritten."""
    if not target.exists() or (is_folder and target.is_dir() and not any(target.iterdir())):
        return
    if dataset.is_relative_to(target):
        raise ExistsError(f"{target} holds the dataset or a part of it; export to another place")
    refuse_dataset_file(target)
    if not (target / LISTING if is_folder else target).is_file():
        kind = f"folder with a {LISTING}" if is_folder else "plain file"
        raise ExistsError(f"{target} exists and is no {kind}, so it is never replaced; export to another place")
    if not overwrite:
        raise ExistsError(f"{target} exists; --overwrite replaces it")
