"""Working out which files a folder should hold, from its manifests or, failing that, from whatever is left."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from recordfmt.display import natural_order
from recordfmt.errors import ArgumentError, CorruptError, NotFoundError, StorageError, UnsupportedError
from recordfmt.format.entries import PATCH, ROW_SETS, SHARD, SIDE
from recordfmt.format.history import HISTORY_FILE, MARKER, History, version_file
from recordfmt.format.journal import JOURNAL, ForeignJournal
from recordfmt.format.manifest import MANIFEST, Manifest
from recordfmt.maintenance.problems import Problem, problem_of
from recordfmt.storage import AnyFolder, Location, folder_at
from recordfmt.table.files import read_journal, read_manifest
from recordfmt.table.history import find_version, history_up_to, listed_versions, read_stored_history, read_version
from recordfmt.table.opening import open_snapshot
from recordfmt.table.record_file import RecordFile
from recordfmt.table.snapshot import Snapshot, checkpointed_snapshot

_NUMBERED_FILE = re.compile(r"([0-9]{5,7})-[0-9a-f]{8}.*\.(rec|db)")
WITHOUT_EDITS = "deleted rows come back, updated rows have their old values, and added fields are missing"

Unusable = CorruptError | UnsupportedError  # why a manifest or a history cannot be read


class ExpectedFile(NamedTuple):
    """A record file to check or to save."""

    name: str
    listed: RecordFile | None  # what a snapshot says of it; None for a shard that is known only by its name


@dataclass
class Inventory:
    """What one version of a dataset should consist of, as far as that can still be told.

    Attributes:
        folder: The folder that holds the files.
        files: The shards in the order of their rows, and then any side files and patches.
        snapshot: The version, or else the checkpoints of an unfinished first job. None if no manifest is left.
        versions: The numbers of the kept versions, or only that of the one that was asked for.
        problems: What is wrong with the manifests and the history that were read.
        unsupported: The files among those that need a newer release.
        unknown_losses: What is gone without anything to say how many rows it had, or which.
        refusal: Set if the shards cannot be trusted to give the dataset's rows, so that `repair` must not go on.
    """

    folder: AnyFolder
    files: list[ExpectedFile] = field(default_factory=list)
    snapshot: Snapshot | None = None
    versions: list[int] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    unsupported: list[str] = field(default_factory=list)
    unknown_losses: list[Problem] = field(default_factory=list)
    refusal: Unusable | None = None

    def use(self, snapshot: Snapshot) -> None:
        """Expect the files that a manifest or a journal lists."""
        self.snapshot = snapshot
        self.files = [ExpectedFile(file.entry.path, file) for file in snapshot.record_files()]

    def add_problem(self, name: str, error: Unusable) -> None:
        """Record why a file cannot be read."""
        self.problems.append(problem_of(self.folder.describe(name), error))
        if isinstance(error, UnsupportedError):
            self.unsupported.append(self.folder.describe(name))

    def size_of(self, name: str) -> int:
        """Return the size of a file, or 0 if it cannot be opened."""
        with contextlib.suppress(StorageError), self.folder.open(name) as file:
            return file.size
        return 0

    def earlier_snapshots(self) -> Iterator[Snapshot]:
        """Yield the other versions, the newest first. One whose manifest is lost is left out, and becomes a problem."""
        for version in reversed(self.versions[:-1]):
            assert self.snapshot is not None
            name = version_file(version)
            try:
                manifest = read_version(self.folder, self.snapshot.manifest, version)
                if manifest is None:
                    raise CorruptError(f"it is missing, so version {version} cannot be opened")
            except (CorruptError, UnsupportedError) as error:
                self.add_problem(name, error)
            else:
                yield Snapshot(self.folder, manifest)


def take_inventory(location: Location, version: int | str | None = None) -> Inventory:
    """Return what a dataset, a folder of shards or a lone shard should hold. Damage is recorded, not raised.

    Args:
        location: The path or URL.
        version: A version's number or tag. None stands for the latest, with the earlier ones that are kept.
    """
    path = folder_at(location)
    folder = path.parent if path.name == MANIFEST else path
    if not folder.exists():
        if not path.name or not path.parent.has(path.name):
            open_snapshot(path)  # raises the error that says it is not there
        if version is not None:
            raise ArgumentError(f"{path} is a lone shard, which has no versions")
        return Inventory(path.parent, [ExpectedFile(path.name, None)])

    inventory = Inventory(folder)
    try:
        latest = read_manifest(folder)
    except (CorruptError, UnsupportedError) as error:
        inventory.add_problem(MANIFEST, error)
        if isinstance(error, UnsupportedError):  # it may mean other rows than the shards hold, or other files
            inventory.refusal = error
            return inventory
    else:
        if latest is not None:
            stored = _stored_history(inventory)
            _use_version(inventory, latest, history_up_to(folder, latest, stored), version)
            return inventory
        if not (_shard_names(folder) or folder.has(MANIFEST) or folder.has(JOURNAL)):
            open_snapshot(path)  # raises the error that says it is no dataset
        if version is None and (checkpoints := _unfinished_first_job(folder)):
            inventory.add_problem(MANIFEST, CorruptError("it is missing, as the first job here is unfinished"))
            inventory.use(checkpoints)
            return inventory
        inventory.add_problem(MANIFEST, CorruptError("it is missing"))
    _do_without_manifest(inventory, version)
    return inventory


def was_replaced(inventory: Inventory, location: Location) -> bool:
    """Return whether a job has given up any of an inventory's versions since it was taken, and with it some files."""
    try:
        now = take_inventory(location)
    except NotFoundError:
        return True
    if inventory.refusal is not None:  # no version was found
        return False
    before, after = (one.snapshot and one.snapshot.manifest.origin for one in (inventory, now))
    return before != after or not set(inventory.versions) <= set(now.versions)


def has_marker(folder: AnyFolder) -> bool:
    """Return whether a folder is known to have a history, so that a shard of it may not be what the dataset holds."""
    with contextlib.suppress(StorageError):  # a store may refuse to say so to someone who can read just one shard
        return folder.has(MARKER)
    return False


def _stored_history(inventory: Inventory) -> History | None:
    try:
        return read_stored_history(inventory.folder)
    except (CorruptError, UnsupportedError) as error:
        inventory.add_problem(HISTORY_FILE, error)
        return None


def _use_version(inventory: Inventory, latest: Manifest, history: History | None, version: int | str | None) -> None:
    """Expect the files of the version that a user asked for."""
    if version is None:
        inventory.use(Snapshot(inventory.folder, latest))
        last = latest.generation
        inventory.versions = [last] if history is None or inventory.unsupported else history.versions(last)
        return
    name = HISTORY_FILE
    try:
        if isinstance(version, str) or inventory.unsupported:
            read_stored_history(inventory.folder)  # raises if it cannot be read, as only it has the tags
        number = history.tags.get(version) if history and isinstance(version, str) else version
        name = version_file(number) if isinstance(number, int) else name
        manifest = find_version(inventory.folder, latest, history, version)
    except (CorruptError, UnsupportedError) as error:
        inventory.refusal = error
        if name != HISTORY_FILE:
            inventory.add_problem(name, error)
    else:
        inventory.use(Snapshot(inventory.folder, manifest))
        inventory.versions = [manifest.generation]


def _do_without_manifest(inventory: Inventory, version: int | str | None) -> None:
    """Expect the files of the newest version that the history keeps, or else the shards that the folder has."""
    folder, stored = inventory.folder, _stored_history(inventory)
    newest = None if inventory.unsupported else _newest_kept(inventory, stored)
    if inventory.unsupported:
        inventory.refusal = UnsupportedError(str(inventory.problems[-1]))
    elif newest is not None:
        earlier = tuple(number for number in listed_versions(folder) if number < newest.generation)
        history = history_up_to(folder, newest, stored) if stored else History("", "", newest.generation, earlier)
        _use_version(inventory, newest, history, version)
        if version is None:
            message = (
                f"the last change is lost, and any other since version {newest.generation}, the newest whose manifest "
                "is left: rows deleted since then come back, and rows or values written since then are missing"
            )
            inventory.unknown_losses.append(Problem(folder.describe(MANIFEST), message))
    elif version is not None:
        raise NotFoundError(f"{folder} has no version {version!r}, as none of its manifests is left")
    else:
        inventory.files = [ExpectedFile(name, None) for name in _shard_names(folder)]
        inventory.unknown_losses = _gaps_in_numbers(folder)
        if folder.has(MARKER):
            inventory.refusal = CorruptError(
                f"{folder} has a history, but none of its manifests is left. From the shards alone, {WITHOUT_EDITS}, "
                f"and rows may be there twice; to accept that, delete {folder.describe(MARKER)} and repair again"
            )
        elif any(name.endswith((SIDE, PATCH, ROW_SETS)) for name in folder.names()):
            message = f"the dataset's edits are lost: {WITHOUT_EDITS}"
            inventory.unknown_losses.append(Problem(folder.describe(MANIFEST), message))


def _newest_kept(inventory: Inventory, history: History | None) -> Manifest | None:
    """Return the newest intact manifest in `versions/`, or None. One that needs a newer release ends the search."""
    for version in reversed(listed_versions(inventory.folder)):
        if history is not None and not history.keeps(version):
            continue
        try:
            manifest = read_manifest(inventory.folder, version_file(version))
        except (CorruptError, UnsupportedError) as error:
            inventory.add_problem(version_file(version), error)
            if isinstance(error, UnsupportedError):
                return None
        else:
            if manifest and manifest.generation == version and (history is None or history.origin == manifest.origin):
                return manifest
    return None


def _shard_names(folder: AnyFolder) -> list[str]:
    return sorted((name for name in folder.names() if name.endswith(SHARD) and name != MARKER), key=natural_order)


def _unfinished_first_job(folder: AnyFolder) -> Snapshot | None:
    """Return the checkpoints of the job that was to create the dataset, if it never published.

    Another implementation's journal does not give the schema, so its job is known only by its shards.
    """
    try:
        journal = read_journal(folder)
    except (CorruptError, UnsupportedError):
        return None
    if journal is None or isinstance(journal, ForeignJournal) or journal.base is not None or folder.has(MANIFEST):
        return None
    return checkpointed_snapshot(folder, journal)


def _gaps_in_numbers(folder: AnyFolder) -> list[Problem]:
    """Return a problem for each run of missing shards. A writer numbers them from 0, and gives each an index."""
    numbered = [match for name in folder.names() if (match := _NUMBERED_FILE.fullmatch(name))]
    present = sorted({int(match[1]) for match in numbered if match[2] == "rec"})
    end = max((int(match[1]) + 1 for match in numbered), default=0)
    return [
        Problem(
            folder.describe(f"{before + 1:05d}-*.rec"), f"{after - before - 1} shard(s) missing from this number on"
        )
        for before, after in zip([-1, *present], [*present, end], strict=True)
        if after - before > 1
    ]
