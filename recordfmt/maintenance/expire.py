"""`rf.expire`, which gives up old versions and deletes the files that only they need."""

import contextlib
import dataclasses
from collections.abc import Collection
from dataclasses import dataclass

from recordfmt.arguments import flag, integer
from recordfmt.edit.job import EditJob, edit_job
from recordfmt.edit.versions import latest_version
from recordfmt.errors import CorruptError, NotFoundError
from recordfmt.format.history import History, version_file
from recordfmt.format.manifest import Manifest
from recordfmt.storage import AnyFolder, Location, StorageOptions
from recordfmt.table.history import listed_versions, read_history, read_version
from recordfmt.table.retention import deletable_files
from recordfmt.table.snapshot import Snapshot


@dataclass(frozen=True)
class Expiry:
    """What `rf.expire` gave up, or would in a dry run.

    Attributes:
        versions: The numbers of the versions.
        files: The names of the files that only they needed, with their manifests.
        bytes: The size of those files.
    """

    versions: list[int]
    files: list[str]
    bytes: int


def expire(path: Location, keep: int = 1, *, dry_run: bool = False, storage_options: StorageOptions = None) -> Expiry:
    """Give up all versions but the latest few and the tagged ones, and delete the files that no other version needs.

    A program that still reads such a version gets a `ReplacedError` at a file that it has not opened yet, and a saved
    loader state of it can no longer be resumed. So tag the versions that are in use.

    Args:
        path: The dataset's folder or URL.
        keep: How many of the latest versions stay, at least 1.
        dry_run: If True, only say what would go.
        storage_options: Credentials and settings of the store, if `path` is a URL.
    """
    count, latest = integer("keep", keep, 1), latest_version(path, storage_options)
    if flag("dry_run", dry_run):
        history = read_history(latest.folder, latest.manifest)
        return Expiry([], [], 0) if history is None else plan_expiry(latest, history, _old(latest, history, count))[1]
    with edit_job(latest.folder, "expire") as job:
        return expire_versions(job, job.history, _old(job.base, job.history, count))


def _old(latest: Snapshot, history: History, keep: int) -> list[int]:
    tagged = set(history.tags.values())
    return [version for version in history.versions(latest.manifest.generation)[:-keep] if version not in tagged]


def expire_versions(job: EditJob, history: History, versions: Collection[int], others: Collection[str] = ()) -> Expiry:
    """Store a history without some earlier versions, and delete their files, with any that an earlier job has left.

    The files `others` go too, unless a kept version lists them.
    """
    remaining, expiry = (
        plan_expiry(job.base, history, versions, others) if job.had_history else (history, Expiry([], [], 0))
    )
    if remaining != job.history or expiry.files:
        job.publish_history(remaining, expiry.files)
    else:
        job.delete_leftovers()
    return expiry


def plan_expiry(
    latest: Snapshot, history: History, versions: Collection[int], others: Collection[str] = ()
) -> tuple[History, Expiry]:
    """Return the history that is left without some earlier versions, and what goes with those."""
    last, given_up = latest.manifest.generation, set(versions)
    kept = [version for version in history.versions(last) if version not in given_up]
    kept_from = kept.pop()
    while kept and kept[-1] == kept_from - 1:
        kept_from = kept.pop()
    remaining = dataclasses.replace(history, kept_from=kept_from, kept=tuple(kept))
    sizes = dict.fromkeys(others, 0)
    # An expiry that was cut short, and whose journal is lost, has left manifests that are not kept.
    for version in sorted(given_up.union(one for one in listed_versions(latest.folder) if not history.keeps(one))):
        try:
            manifest = read_version(latest.folder, latest.manifest, version)
        except CorruptError:
            manifest = None
        if manifest is not None or version in given_up:
            sizes |= {version_file(version): 0} | (_file_sizes(manifest) if manifest else {})
    files = deletable_files(sizes, [latest], remaining)
    size = sum(sizes[name] or _stored_size(latest.folder, name) for name in files)
    return remaining, Expiry(sorted(given_up), files, size)


def _stored_size(folder: AnyFolder, name: str) -> int:
    """Return the size of a file for which no manifest states one, or 0 if it is gone."""
    with contextlib.suppress(NotFoundError), folder.open(name) as file:
        return file.size
    return 0


def _file_sizes(manifest: Manifest) -> dict[str, int]:
    sizes = dict.fromkeys(manifest.files(), 0) | {summary.path: summary.bytes for summary in manifest.summaries}
    for entry in manifest.entries():
        sizes |= {entry.path: entry.bytes, entry.index_path: entry.index_bytes}
        if entry.search is not None:
            sizes[entry.search.path] = entry.search.bytes
    return sizes
