"""`rf.purge`, which erases deleted rows and replaced or dropped values from every file of a dataset."""

import dataclasses
import re
from dataclasses import dataclass

from recordfmt import cache
from recordfmt.arguments import flag, parse_size
from recordfmt.edit.job import edit_job
from recordfmt.edit.staging import find_staging, remove_staging
from recordfmt.edit.versions import latest_version
from recordfmt.errors import ArgumentError, ConflictError, StorageError
from recordfmt.format.entries import INDEX, PATCH, SEARCH, SHARD, SIDE, SUMMARY
from recordfmt.format.history import MARKER, History
from recordfmt.maintenance.compact import edited_fragments, fragment_bytes, plan_compaction, rewrite
from recordfmt.maintenance.expire import expire_versions
from recordfmt.maintenance.progress import Progress
from recordfmt.maintenance.remains import Remains, last_removal
from recordfmt.runtime.caller import warn_caller
from recordfmt.storage import Folder, Location, StorageOptions
from recordfmt.table.history import read_history, read_or_new_history
from recordfmt.table.retention import deletable_files
from recordfmt.table.snapshot import Snapshot

_NAMES_SHOWN = 5
_SUMMARY_NAME = re.compile(r"v[0-9]+-[0-9a-f]+(-[0-9]+)?\.summary")  # as the library names them


@dataclass(frozen=True)
class Erasure:
    """What `rf.purge` did, or would do in a dry run.

    Attributes:
        rewritten_shards: The number of shards that were replaced by new ones.
        rewritten_bytes: Their size, with their side files.
        versions: The numbers of the versions that were given up.
        blocking_tags: The tags of those versions, each with its version. Only a dry run can have any.
        warnings: The places that may still hold the erased data, and that a purge cannot reach.
        discarded_results: The folders of unfinished calls of `rf.add_fields` that were deleted, as their results may
            hold or stem from the erased data.
        erases_data: Whether any data was removed since the last purge, so that there is something to erase.
        deleted_files: The number of the versions' files that were deleted. A dry run cannot tell, and has None.
        deleted_bytes: Their size, or None in a dry run.
    """

    rewritten_shards: int
    rewritten_bytes: int
    versions: list[int]
    blocking_tags: dict[str, int]
    warnings: list[str]
    discarded_results: list[str]
    erases_data: bool
    deleted_files: int | None = None
    deleted_bytes: int | None = None


def purge(
    path: Location,
    *,
    dry_run: bool = False,
    shard_size: int | str = "256MB",
    progress: Progress | None = None,
    storage_options: StorageOptions = None,
) -> Erasure:
    """Erase all deleted rows and all replaced or dropped values from a dataset's files, indexes and dictionaries.

    It compacts the dataset, and then expires every version that may hold such data. A compression dictionary holds
    pieces of rows from other shards, so a shard that had one when data was removed is rewritten too. Running it again
    finishes a purge that was cut short. Copies that it cannot reach are named in warnings. If there is anything
    to erase, the results of an unfinished `rf.add_fields` are deleted too, and this machine's cache is emptied.

    Args:
        path: The dataset's folder or URL.
        dry_run: If True, only say what would be done, and which tags stand in the way.
        shard_size: A new shard's greatest size, as for `rf.compact`.
        progress: A function to call from time to time with the bytes done and the bytes in all.
        storage_options: Credentials and settings of the store, if `path` is a URL.

    Raises:
        ArgumentError: A version that holds such data has a tag. Nothing is changed.
    """
    size, latest = parse_size("shard_size", shard_size), latest_version(path, storage_options)
    folder = latest.folder
    if flag("dry_run", dry_run):
        return _Plan(latest, read_or_new_history(folder, latest.manifest), size).erasure()
    with edit_job(folder, "purge") as job:
        plan = _Plan(job.base, job.history, size)
        plan.refuse_tags(job.history)
        erasure = plan.erasure()
        if plan.has_work:
            rewrite(job, plan.groups, size, progress)
    with edit_job(folder, "purge") as job:
        if last_removal(job.base.manifest) != plan.last_removal:
            raise ConflictError(f"another job removed data from {job.base} during the purge; run it again")
        plan.refuse_tags(job.history)
        if plan.has_work:
            remove_staging(folder)
            erasure.warnings.extend(_clear_cache())
        history = dataclasses.replace(job.history, purged=plan.last_removal)
        # Release 1 drops summaries from the manifest, and leaves their files.
        forgotten = list(filter(_SUMMARY_NAME.fullmatch, folder.names())) if plan.has_work else []
        expiry = expire_versions(
            job, history, [version for version in plan.versions if history.keeps(version)], forgotten
        )
        if plan.has_work:
            remove_staging(folder)  # again, for a run that began while its version was still kept
        erasure.warnings.extend(_unlisted_files(job.base))
    for message in erasure.warnings:
        warn_caller(message)
    return dataclasses.replace(erasure, deleted_files=len(expiry.files), deleted_bytes=expiry.bytes)


class _Plan:
    """What erasing takes: the runs of fragments to rewrite, and the versions to give up."""

    def __init__(self, latest: Snapshot, history: History, shard_size: int) -> None:
        self._latest, self._history, self.last_removal = latest, history, last_removal(latest.manifest)
        self.has_work = self.last_removal > history.purged
        self.groups: list[range] = []
        self.versions: list[int] = []
        self._files: set[str] = set()  # those that may hold removed data
        if self.has_work:
            remains = Remains(latest, history)
            self.versions, self._files = remains.versions, remains.files
            suspect = {number for number, entry in enumerate(latest.manifest.shards) if entry.path in self._files}
            self.groups = plan_compaction(latest, shard_size, suspect | edited_fragments(latest))

    def refuse_tags(self, history: History) -> None:
        """Raise ArgumentError if a version to give up has a tag."""
        if tags := self._blocking_tags(history):
            named = ", ".join(f"{name!r} (version {version})" for name, version in tags.items())
            raise ArgumentError(
                f"cannot erase what was removed from {self._latest}, as these tags keep versions that may hold it: "
                f"{named}; take them away with rf.untag or `recordfmt tag --delete`, and purge again"
            )

    def erasure(self) -> Erasure:
        """Return what carrying the plan out amounts to."""
        shards = [self._latest.manifest.shards[number] for group in self.groups for number in group]
        return Erasure(
            rewritten_shards=len(shards),
            rewritten_bytes=sum(map(fragment_bytes, shards)),
            versions=self.versions,
            blocking_tags=self._blocking_tags(self._history),
            warnings=self._copies_elsewhere(),
            discarded_results=find_staging(self._latest.folder) if self.has_work else [],
            erases_data=self.has_work,
        )

    def _blocking_tags(self, history: History) -> dict[str, int]:
        return {name: version for name, version in sorted(history.tags.items()) if version in self.versions}

    def _copies_elsewhere(self) -> list[str]:
        """Return a warning for each kind of place outside the dataset that may hold what is erased."""
        latest, folder = self._latest, self._latest.folder
        if self.last_removal and not isinstance(folder, Folder):
            return [
                f"a purge cannot reach copies of {latest} elsewhere: empty the `cache` folder of every machine that "
                "has read it, and run `recordfmt cache --clear` there; if the bucket keeps old versions of objects or "
                "incomplete uploads, delete those"
            ]
        if isinstance(folder, Folder) and (linked := sorted(filter(folder.has_other_name, self._files))):
            return [
                f"{_some_of(linked)} in {latest} had other hard links, as rf.merge and `cp -l` make, or were symbolic "
                "links; the erased data stays on the disk until it is deleted under its other names too"
            ]
        return []


def _clear_cache() -> list[str]:
    """Empty the machine's cache, or return a warning. Entries of versions that are long gone cannot be told apart."""
    try:
        cache.clear()
    except StorageError as error:
        return [f"{error}; it may hold the erased data"]
    return []


def _unlisted_files(latest: Snapshot) -> list[str]:
    """Return a warning if the folder has files that may hold rows but are no version's. They may be the user's own."""
    suffixes = SHARD, SIDE, PATCH, INDEX, SEARCH, SUMMARY
    names = [name for name in latest.folder.names() if name.endswith(suffixes) and name != MARKER]
    unlisted = deletable_files(names, [latest], read_history(latest.folder, latest.manifest))
    if not unlisted:
        return []
    return [f"{_some_of(unlisted)} in {latest} belong to no version, so they were left; they may hold the erased data"]


def _some_of(names: list[str]) -> str:
    rest = f" and {len(names) - _NAMES_SHOWN:,} more files" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + rest
