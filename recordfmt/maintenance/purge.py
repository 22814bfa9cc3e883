"""`rf.purge`, which erases deleted rows and replaced or dropped values from every file of a dataset."""

import dataclasses
from dataclasses import dataclass

from recordfmt.arguments import flag, parse_size
from recordfmt.edit.job import edit_job
from recordfmt.edit.versions import latest_version
from recordfmt.errors import ArgumentError, ConflictError
from recordfmt.format.entries import INDEX, PATCH, SHARD, SIDE
from recordfmt.format.history import MARKER, History
from recordfmt.maintenance.compact import edited_fragments, fragment_bytes, patched_fragments, plan_compaction, rewrite
from recordfmt.maintenance.expire import expire_versions, plan_expiry
from recordfmt.maintenance.progress import Progress
from recordfmt.runtime.caller import warn_caller
from recordfmt.runtime.executor import gather
from recordfmt.storage import Folder, Location, StorageOptions
from recordfmt.table.history import read_history, read_versions
from recordfmt.table.record_file import RecordFile
from recordfmt.table.retention import deletable_files
from recordfmt.table.snapshot import Snapshot

_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Erasure:
    """What `rf.purge` did, or would do in a dry run.

    Attributes:
        rewritten_shards: The number of shards that were replaced by new ones.
        rewritten_bytes: Their size, with their side files.
        versions: The numbers of the versions that were given up.
        blocking_tags: The tags of those versions, each with its version. Only a dry run can have any.
        warnings: The places that may still hold the erased data, and that a purge cannot reach.
    """

    rewritten_shards: int
    rewritten_bytes: int
    versions: list[int]
    blocking_tags: dict[str, int]
    warnings: list[str]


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
    pieces of rows from other shards, so each shard that has one is rewritten too. Running it again finishes a purge
    that was cut short. Copies that it cannot reach are named in warnings.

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
    if flag("dry_run", dry_run):
        history = read_history(latest.folder, latest.manifest)
        return Erasure(0, 0, [], {}, []) if history is None else _Plan(latest, history, size).erasure()
    with edit_job(latest.folder, "purge") as job:
        if not job.had_history:
            return Erasure(0, 0, [], {}, [])
        plan = _Plan(job.base, job.history, size)
        plan.refuse_tags(job.history)
        erasure = plan.erasure()
        if plan.has_work:
            rewrite(job, plan.groups, size, progress)
    with edit_job(latest.folder, "purge") as job:
        if _last_removal(job.base) != plan.last_removal:
            raise ConflictError(f"another job removed data from {job.base} during the purge; run it again")
        plan.refuse_tags(job.history)
        history = dataclasses.replace(job.history, purged=plan.last_removal)
        expire_versions(job, history, [version for version in plan.versions if history.keeps(version)])
        erasure.warnings.extend(_unlisted_files(job.base, plan_expiry(job.base, history, plan.versions)[0]))
    for message in erasure.warnings:
        warn_caller(message)
    return erasure


class _Plan:
    """What erasing takes: the runs of fragments to rewrite, and the versions to give up."""

    def __init__(self, latest: Snapshot, history: History, shard_size: int) -> None:
        self._latest, self._history, self.last_removal = latest, history, _last_removal(latest)
        self.has_work = self.last_removal > history.purged
        self.groups: list[range] = []
        self.versions: list[int] = []
        self._has_dictionary: dict[str, bool] = {}  # by a file's id
        if not self.has_work:
            return
        # Only files of the latest version, or of one since the last removal, are known to hold nothing that is gone.
        clean = self._clean_files(latest)
        suspect = {number for number, entry in enumerate(latest.manifest.shards) if entry.path not in clean}
        self.groups = plan_compaction(latest, shard_size, suspect | edited_fragments(latest))
        for manifest in read_versions(latest.folder, latest.manifest, history.versions(latest.manifest.generation)):
            is_later = manifest.generation >= self.last_removal
            own_clean = self._clean_files(Snapshot(latest.folder, manifest)) if is_later else clean
            if not own_clean.issuperset(entry.path for entry in manifest.entries()):
                self.versions.append(manifest.generation)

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
        tags = self._blocking_tags(self._history)
        return Erasure(len(shards), sum(map(fragment_bytes, shards)), self.versions, tags, self._copies_elsewhere())

    def _blocking_tags(self, history: History) -> dict[str, int]:
        return {name: version for name, version in sorted(history.tags.items()) if version in self.versions}

    def _clean_files(self, snapshot: Snapshot) -> set[str]:
        """Return the names of the shards and side files of which a version uses every value, and no dictionary."""
        patched, candidates = patched_fragments(snapshot), list[RecordFile]()
        for number, fragment in enumerate(snapshot.fragments()):
            if not fragment.entry.deleted and number not in patched:
                holders = fragment.holders()
                for own, file in enumerate([fragment, *fragment.sides()]):
                    if all(holders.get(position) == own for position in file.positions()):
                        candidates.append(file)
        unknown = {file.entry.id: file for file in candidates if file.entry.id not in self._has_dictionary}
        self._has_dictionary |= zip(unknown, gather(_has_dictionary, unknown.values()), strict=True)
        return {file.entry.path for file in candidates if not self._has_dictionary[file.entry.id]}

    def _copies_elsewhere(self) -> list[str]:
        """Return a warning for each kind of place outside the dataset that may hold what is erased."""
        latest, folder = self._latest, self._latest.folder
        if not self.has_work:
            return []
        if not isinstance(folder, Folder):
            return [
                f"a purge cannot reach copies of {latest} elsewhere: empty the `cache` folder of every machine that "
                "has read it, and if the bucket keeps old versions of objects, delete those"
            ]
        manifests = read_versions(folder, latest.manifest, self.versions)
        names = {name for manifest in manifests for name in manifest.files()} - self._clean_files(latest)
        kept = {entry.index_path for entry in latest.manifest.entries() if entry.path not in names}
        linked = sorted(name for name in names - kept if folder.link_count(name) > 1)
        if not linked:
            return []
        return [
            f"{_some_of(linked)} in {latest} had other hard links, as rf.merge and `cp -l` make; the erased data stays "
            "on the disk until those are deleted too"
        ]


def _last_removal(snapshot: Snapshot) -> int:
    return snapshot.manifest.stamp.last_removal if snapshot.manifest.stamp else 0


def _has_dictionary(file: RecordFile) -> bool:
    opened, header, _ = file.open_shard()
    opened.close()
    return bool(header.dictionaries)


def _unlisted_files(latest: Snapshot, history: History) -> list[str]:
    """Return a warning if the folder has files that may hold rows but are no version's. They may be the user's own."""
    names = [name for name in latest.folder.names() if name.endswith((SHARD, SIDE, PATCH, INDEX)) and name != MARKER]
    unlisted = deletable_files(names, [latest], history)
    if not unlisted:
        return []
    return [f"{_some_of(unlisted)} in {latest} belong to no version, so they were left; they may hold the erased data"]


def _some_of(names: list[str]) -> str:
    rest = f" and {len(names) - _NAMES_SHOWN:,} more files" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + rest
