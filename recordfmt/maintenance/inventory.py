"""Working out which shards a folder should hold, from its snapshot or, failing that, from whatever is left."""

import contextlib
import re
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from recordfmt.errors import CorruptError, StorageError, UnsupportedError
from recordfmt.format.journal import JOURNAL
from recordfmt.format.manifest import MANIFEST
from recordfmt.maintenance.problems import Problem
from recordfmt.storage import AnyFolder, Location, folder_at
from recordfmt.table.files import read_journal
from recordfmt.table.opening import open_snapshot
from recordfmt.table.snapshot import Fragment, Snapshot, checkpointed_snapshot, published_snapshot

_NUMBERED_FILE = re.compile(r"([0-9]{5,7})-[0-9a-f]{8}.*\.(rec|db)")


class ExpectedShard(NamedTuple):
    """A shard to check or to save."""

    name: str
    fragment: Fragment | None  # what a snapshot says of it; None if it is known only by its name


@dataclass
class Inventory:
    """What a dataset should consist of, as far as that can still be told."""

    folder: AnyFolder
    shards: list[ExpectedShard]  # in the order of their rows
    snapshot: Snapshot | None = None  # the published one, or else the checkpoints of an unfinished first job
    manifest_problems: list[Problem] = field(default_factory=list)
    missing_shards: list[Problem] = field(default_factory=list)  # those that only a gap in the names gives away
    unsupported: UnsupportedError | None = None  # set if the manifest is of a later release

    @classmethod
    def of_snapshot(cls, snapshot: Snapshot, *manifest_problems: Problem) -> Self:
        """Return the inventory of a folder whose shards a manifest or a journal lists."""
        shards = [ExpectedShard(fragment.entry.path, fragment) for fragment in snapshot.fragments()]
        return cls(snapshot.folder, shards, snapshot, list(manifest_problems))

    def size_of(self, name: str) -> int:
        """Return the size of a file, or 0 if it cannot be opened."""
        with contextlib.suppress(StorageError), self.folder.open(name) as file:
            return file.size
        return 0


def take_inventory(location: Location) -> Inventory:
    """Return what a dataset, a folder of shards or a lone shard should hold. Damage is recorded, not raised."""
    path = folder_at(location)
    folder = path.parent if path.name == MANIFEST else path
    if not folder.exists():
        if not path.name or not path.parent.has(path.name):
            open_snapshot(path)  # raises the error that says it is not there
        return Inventory(path.parent, [ExpectedShard(path.name, None)])

    names = sorted((name for name in folder.names() if name.endswith(".rec")), key=_natural_order)
    manifest_path, message, unsupported = folder.describe(MANIFEST), "it is missing", None
    try:
        if snapshot := published_snapshot(folder):
            return Inventory.of_snapshot(snapshot)
    except (CorruptError, UnsupportedError) as error:
        message = "it " + str(error).removeprefix(manifest_path).partition("; `recordfmt repair`")[0].strip()
        unsupported = error if isinstance(error, UnsupportedError) else None

    if not (names or folder.has(MANIFEST) or folder.has(JOURNAL)):
        open_snapshot(path)  # raises the error that says it is no dataset
    if checkpoints := _unfinished_first_job(folder):
        problem = Problem(manifest_path, "it is missing, as the first job here is unfinished")
        return Inventory.of_snapshot(checkpoints, problem)
    shards = [ExpectedShard(name, None) for name in names]
    return Inventory(folder, shards, None, [Problem(manifest_path, message)], _gaps_in_numbers(folder), unsupported)


def _unfinished_first_job(folder: AnyFolder) -> Snapshot | None:
    """Return the checkpoints of the job that was to create the dataset, if it never published."""
    try:
        journal = read_journal(folder)
    except (CorruptError, UnsupportedError):
        return None
    if journal is None or journal.base is not None or folder.has(MANIFEST):
        return None
    return checkpointed_snapshot(folder, journal)


def _natural_order(name: str) -> list[str | int]:
    """Return a sort key under which "9.rec" comes before "10.rec"."""
    return [int(text) if at % 2 else text for at, text in enumerate(re.split(r"([0-9]+)", name))]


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
