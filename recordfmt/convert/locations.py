"""Check a conversion's sources and destination, so that a mistake is refused before a long scan of the input."""

import os
from pathlib import Path, PurePath
from typing import NamedTuple

from recordfmt.errors import ArgumentError, ExistsError, NotFoundError, UnfinishedError
from recordfmt.format.manifest import Manifest
from recordfmt.storage import (
    AnyFolder,
    Folder,
    LocalPath,
    RemoteFolder,
    StorageOptions,
    folder_at,
    is_url,
    is_within,
    resolve_path,
)
from recordfmt.table.files import read_journal, read_manifest
from recordfmt.table.transaction import MODES

_TABLE_SUFFIXES = (".parquet", ".pq", ".jsonl", ".ndjson", ".json", ".csv", ".tsv")


class DestinationState(NamedTuple):
    """What a conversion builds on in its destination.

    Attributes:
        appends_to: The manifest of the dataset that the rows are added to, if there is one.
        resumes: Whether the conversion goes on from an unfinished job's checkpoints.
    """

    appends_to: Manifest | None
    resumes: bool


def local_path(location: LocalPath) -> Path:
    """Return the path of a local input, and refuse a URL.

    Links are not resolved, because in a download cache only the link has the name that tells a file's format.
    """
    resolve_path(location)
    return Path(os.path.expanduser(location))


def check_source(location: LocalPath, destination: AnyFolder, options: StorageOptions) -> Path | RemoteFolder | str:
    """Return a source as a local path, a place in a bucket, or the URL of a web server or the Hugging Face Hub.

    It must not hold the destination, and a local one must be there and be fit to be read twice.
    """
    scheme = scheme_of(location)
    if scheme in ("http", "https", "hf"):
        return str(location)
    if scheme in ("s3", "gs", "az"):
        remote = folder_at(location, options)
        assert isinstance(remote, RemoteFolder)
        if isinstance(destination, RemoteFolder) and destination.store.service == remote.store.service:
            _refuse_holder(remote, destination, remote)
        return remote
    if scheme not in ("", "file"):
        raise ArgumentError(f"a source cannot be at {scheme}://; it can at https://, s3://, gs://, az:// and hf://")
    path = _path_of_file_url(str(location)) if scheme else local_path(location)
    check_rereadable(path, "source")
    _refuse_holder(Folder(path.resolve()), destination, path)
    return path


def scheme_of(location: object) -> str:
    """Return a URL's scheme in lower case, or "" for a local path."""
    return str(location).partition(":")[0].lower() if is_url(location) else ""


def check_rereadable(path: Path, noun: str) -> None:
    """Refuse a local input that is missing or can be read only once. `noun` is what the message calls it."""
    if not path.exists():
        raise NotFoundError(f"there is no file or folder {path}")
    if not (path.is_file() or path.is_dir()):
        raise ArgumentError(f"{path} is a pipe or a device, and a {noun} is read more than once; save it first")


def _path_of_file_url(url: str) -> Path:
    from urllib.request import url2pathname  # here, as it is slow to import

    host, slash, path = url.partition("://")[2].partition("/")
    if host not in ("", "localhost") or not slash:
        raise ArgumentError("a file:// URL needs an absolute path after it, as in file:///data/train.csv")
    return Path(url2pathname(slash + path))


def _refuse_holder(source: AnyFolder, destination: AnyFolder, name: object) -> None:
    if is_within(destination, source):
        raise ArgumentError(f"the destination {destination} is within the source {name}; put it elsewhere")


def inspect_destination(folder: AnyFolder, mode: str, resume: bool | None) -> DestinationState:
    """Return what the conversion builds on, or refuse a destination that `mode` and `resume` do not allow."""
    _refuse_file_destination(folder)
    manifest, journal = read_manifest(folder), read_journal(folder)
    checkpointed = journal.rows if journal is not None and journal.kind in MODES else 0
    resumes = bool(checkpointed and resume)
    if manifest is not None and mode == "create" and not resumes:
        raise ExistsError(
            f"{folder} already holds a dataset of {manifest.rows:,} rows; "
            "--mode append adds to it and --mode overwrite replaces it"
        )
    if checkpointed and resume is None:
        raise UnfinishedError(
            f"{folder} holds an unfinished job with {checkpointed:,} rows checkpointed; "
            "--resume goes on from them, and --restart (resume=False) discards them"
        )
    return DestinationState(manifest if mode == "append" else None, resumes)


def _refuse_file_destination(folder: AnyFolder) -> None:
    """Refuse a destination that is a file, or a new one that is named like a table."""
    if isinstance(folder, Folder) and folder.path.is_file():
        raise ExistsError(f"{folder} is a file; the last argument is the folder of the new dataset")
    if PurePath(folder.name).suffix.lower() in _TABLE_SUFFIXES and not folder.exists():
        raise ArgumentError(
            f"the destination {folder} is named like a table, but convert makes a dataset's folder; "
            "give that another name, and `recordfmt export` can then write it as Parquet, JSON Lines or CSV"
        )
