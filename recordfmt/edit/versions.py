"""Listing a dataset's versions, naming them, and going back to one."""

import dataclasses
import reprlib
from datetime import datetime
from typing import NamedTuple

from recordfmt.dataset.dataset import Dataset
from recordfmt.dataset.opening import dataset_of
from recordfmt.edit.job import EditJob, edit_job
from recordfmt.errors import ArgumentError, ArgumentTypeError, CorruptError, ExistsError
from recordfmt.format.edits import parse_time
from recordfmt.format.entries import INDEX, SEARCH, SUMMARY
from recordfmt.format.manifest import Manifest
from recordfmt.runtime.executor import gather
from recordfmt.storage import Location, StorageOptions, folder_at
from recordfmt.table.history import find_version, read_or_new_history, read_versions
from recordfmt.table.opening import open_snapshot
from recordfmt.table.snapshot import Snapshot
from recordfmt.table.stamping import with_stamp

_TAG_LENGTH = 200


class Version(NamedTuple):
    """One version of a dataset, as `rf.history` lists it.

    Attributes:
        version: Its number, for `rf.open`.
        time: When it was published, in UTC.
        operation: The job that made it, such as "append" or "delete". For the version with which a history starts it
            is "create", or "write" if that was not the dataset's first.
        rows: Its number of rows.
        tags: Its names, sorted.
    """

    version: int
    time: datetime
    operation: str
    rows: int
    tags: tuple[str, ...]


def latest_version(path: Location, storage_options: StorageOptions) -> Snapshot:
    """Return the latest version of the dataset at a user's path, which must not be a lone shard."""
    if isinstance(path, Dataset):
        raise ArgumentTypeError("expected the path or URL of a dataset, not an open one")
    latest = open_snapshot(folder_at(path, storage_options))
    if latest.is_lone:
        raise ArgumentError(f"{latest} is a lone shard, with no versions; rf.merge makes a dataset of it")
    return latest


def history(path: Location, *, storage_options: StorageOptions = None) -> list[Version]:
    """Return the versions of a dataset that can be opened, the oldest first.

    Earlier versions are kept from the first edit or tag on, until `rf.expire` or `rf.purge` gives them up.

    Args:
        path: The dataset's folder or URL.
        storage_options: Credentials and settings of the store, if `path` is a URL.
    """
    latest = latest_version(path, storage_options)
    folder, last = latest.folder, latest.manifest
    kept = read_or_new_history(folder, last)
    versions = []
    for manifest in read_versions(folder, last, kept.versions(last.generation)):
        stamp, number = with_stamp(manifest, kept).stamp, manifest.generation
        assert stamp is not None
        versions.append(Version(number, parse_time(stamp.time), stamp.operation, manifest.rows, kept.tags_of(number)))
    return versions


def tag(path: Location, name: str, version: int | str | None = None, *, storage_options: StorageOptions = None) -> int:
    """Give a version a name, which keeps it from being expired, and return its number.

    This publishes no version. If the dataset has no history yet, one starts now.

    Args:
        path: The dataset's folder or URL.
        name: Any printable text that is not a number.
        version: The version's number, or another of its tags. By default it is the latest.
        storage_options: Credentials and settings of the store, if `path` is a URL.

    Raises:
        ExistsError: Another version has this name.
        NotFoundError: The dataset has no such version.
    """
    _check_name(name)
    with edit_job(latest_version(path, storage_options).folder, "tag") as job:
        number, tags = (job.base.manifest if version is None else _find(job, version)).generation, job.history.tags
        if tags.get(name, number) != number:
            raise ExistsError(f"{name!r} is the tag of version {tags[name]} of {job.base}; rf.untag frees the name")
        if name not in tags:
            job.publish_history(dataclasses.replace(job.history, tags=tags | {name: number}), [])
    return number


def untag(path: Location, name: str, *, storage_options: StorageOptions = None) -> None:
    """Take a name away from its version. The version stays until it is expired.

    Args:
        path: The dataset's folder or URL.
        name: The tag.
        storage_options: Credentials and settings of the store, if `path` is a URL.
    """
    _check_name(name)
    with edit_job(latest_version(path, storage_options).folder, "untag") as job:
        if name not in job.history.tags:
            _find(job, name)  # raises the error that lists the tags
        tags = {other: version for other, version in job.history.tags.items() if other != name}
        job.publish_history(dataclasses.replace(job.history, tags=tags), [])


def restore(path: Location, version: int | str, *, storage_options: StorageOptions = None) -> Dataset:
    """Publish an earlier version again as the latest, and return the dataset at that new version.

    Its rows have the ids that they had. The versions in between stay in the history, and no data is copied.

    Args:
        path: The dataset's folder or URL.
        version: The version's number or tag.
        storage_options: Credentials and settings of the store, if `path` is a URL.

    Raises:
        NotFoundError: The dataset has no such version.
    """
    folder = latest_version(path, storage_options).folder
    with edit_job(folder, "restore") as job:
        manifest = with_stamp(_find(job, version), job.history)
        if manifest.generation != job.base.version:
            names = [name for name in manifest.files() if not name.endswith((INDEX, SEARCH, SUMMARY))]  # all derived
            for name, is_there in zip(names, gather(folder.has, names), strict=True):
                if not is_there:
                    missing = folder.describe(name)
                    raise CorruptError(
                        f"cannot restore version {manifest.generation}: {missing} is missing", shard=missing
                    )
            manifest = job.publish(manifest, removes=True)
    return dataset_of([Snapshot(folder, manifest)])


def _find(job: EditJob, version: object) -> Manifest:
    return find_version(job.base.folder, job.base.manifest, job.history if job.had_history else None, version)


def _check_name(name: object) -> None:
    if not isinstance(name, str):
        raise ArgumentTypeError(f"a tag is a string, not {reprlib.repr(name)}")
    is_text = name.isprintable() and name == name.strip() and 0 < len(name) <= _TAG_LENGTH
    if not is_text or name.lstrip("+-").isdecimal():
        raise ArgumentError(
            f"{reprlib.repr(name)} cannot be a tag, which is up to {_TAG_LENGTH} printable characters with no space at "
            "either end, and not a number"
        )
