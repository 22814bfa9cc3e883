"""What a folder should hold, from its manifest or, failing that, from whatever is left."""

import contextlib
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from recordfmt.errors import CorruptError, StorageError, UnsupportedError
from recordfmt.format.journal import JOURNAL
from recordfmt.format.manifest import MANIFEST, Manifest, ShardEntry
from recordfmt.maintenance.examine import Damaged
from recordfmt.storage import AnyFolder, Location, folder_at
from recordfmt.table.files import read_journal, read_manifest
from recordfmt.table.opening import open_snapshot


class Problem(NamedTuple):
    """`row` counts from the dataset's start, or from the shard's where the rows before it cannot be counted."""

    file: str
    message: str
    row: int | None = None
    rows: int | None = None  # how many from `row` on; None if unknown
    field: str | None = None

    @classmethod
    def of_rows(cls, file: str, damaged: Damaged, first_row: int | None) -> "Problem":
        def span(start: int) -> str:
            if damaged.rows is None:
                return f"rows from {start}"
            return f"row {start}" if damaged.rows == 1 else f"rows {start} to {start + damaged.rows - 1}"

        place = f"{span(damaged.row)} of this shard"
        if first_row is not None:
            place = span(first_row + damaged.row) + (f" ({place})" if first_row else "")
        return cls(file, f"{place}: {damaged.problem}", (first_row or 0) + damaged.row, damaged.rows, damaged.field)

    def __str__(self) -> str:
        return f"{self.file}: {self.message}"


@dataclass
class Survey:
    folder: AnyFolder
    shards: list[tuple[str, ShardEntry | None]]
    manifest: Manifest | None = None  # or the settings of an unfinished first job
    problems: list[Problem] = field(default_factory=list)  # of the manifest
    missing: list[Problem] = field(default_factory=list)  # shards that only names give away
    unsupported: UnsupportedError | None = None

    def size_of(self, name: str) -> int:
        with contextlib.suppress(StorageError), self.folder.open(name) as file:
            return file.size
        return 0


def survey(location: Location) -> Survey:
    path = folder_at(location)
    folder = path.parent if path.name == MANIFEST else path
    if not folder.exists():
        if not path.name or not path.parent.has(path.name):
            open_snapshot(path)  # says that it is not there
        return Survey(path.parent, [(path.name, None)])
    names = sorted((name for name in folder.names() if name.endswith(".rec")), key=_natural)
    found = Survey(folder, [(name, None) for name in names])
    manifest_path, problem = folder.describe(MANIFEST), "it is missing"
    try:
        found.manifest = read_manifest(folder)
    except (CorruptError, UnsupportedError) as error:
        problem = str(error).removeprefix(manifest_path).partition("; `recordfmt repair`")[0].strip()
        problem = f"it {problem}"
        found.unsupported = error if isinstance(error, UnsupportedError) else None
    if found.manifest is not None:
        found.shards = [(entry.path, entry) for entry in found.manifest.shards]
        return found
    if not (names or folder.has(MANIFEST) or folder.has(JOURNAL)):
        open_snapshot(path)  # says that it is no dataset
    found.problems.append(Problem(manifest_path, problem))
    if not _use_journal(found):
        found.missing = _gaps(folder)
    return found


def _use_journal(found: Survey) -> bool:
    try:
        journal = read_journal(found.folder)
    except (CorruptError, UnsupportedError):
        return False
    if journal is None or journal.base is not None or found.folder.has(MANIFEST):
        return False
    sealed = journal.shards[:-1] + [entry for entry in journal.shards[-1:] if found.folder.has(entry.path)]
    found.manifest, found.shards = journal.settings, [(entry.path, entry) for entry in sealed]
    found.problems = [found.problems[0]._replace(message="it is missing, as the first job here is unfinished")]
    return True


def _natural(name: str) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name))]


def _gaps(folder: AnyFolder) -> list[Problem]:
    """A writer numbers its shards from 0, and gives each an index."""
    numbered = [
        match for name in folder.names() if (match := re.fullmatch(r"([0-9]{5,7})-[0-9a-f]{8}.*\.(rec|db)", name))
    ]
    present = sorted({int(match[1]) for match in numbered if match[2] == "rec"})
    end = max((int(match[1]) + 1 for match in numbered), default=0)
    return [
        Problem(
            folder.describe(f"{before + 1:05d}-*.rec"), f"{after - before - 1} shard(s) missing from this number on"
        )
        for before, after in zip([-1, *present], [*present, end], strict=True)
        if after - before > 1
    ]
