"""Saving the intact records of a damaged dataset into a new one."""

import collections
import contextlib
import dataclasses
import functools
from dataclasses import dataclass, field

from recordfmt.errors import ArgumentError, CorruptError, ExistsError, NotFoundError, SchemaError, StorageError
from recordfmt.format.manifest import MANIFEST, Manifest
from recordfmt.format.shard import Header, stated_trailer
from recordfmt.maintenance.examine import ShardExaminer
from recordfmt.maintenance.inventory import ExpectedShard, Inventory, take_inventory
from recordfmt.maintenance.problems import DamagedRows, Problem
from recordfmt.maintenance.progress import Progress, ProgressCounter
from recordfmt.storage import Location, folder_at, is_within
from recordfmt.table.transaction import Transaction, open_transaction
from recordfmt.writer.fragment_writer import FragmentWriter

_UNKNOWN_ID = ""  # of a file whose trailer is lost


@dataclass
class RepairReport:
    """What `repair` saved and lost.

    Attributes:
        saved: The number of rows in the new dataset.
        lost_rows: The number of lost rows that could be counted.
        lost: The rows and shards that were left out. One whose `rows` is None stands for an unknown number.
        notes: Damage that cost no row, and the guesses that the repair had to make.
    """

    saved: int = 0
    lost_rows: int = 0
    lost: list[Problem] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)


def repair(source: Location, destination: Location, progress: Progress | None = None) -> RepairReport:
    """Copy every intact record of a damaged dataset into a new dataset, and return what was saved and lost.

    Records are checked and then copied as they are stored, with their values' checksums. Only row numbers change.

    Args:
        source: A dataset, a folder of shards with no manifest, or a lone shard. It is not changed.
        destination: The folder or URL of the new dataset, which must lie outside `source`.
        progress: A function to call from time to time with the bytes done and the bytes in all.

    Raises:
        ExistsError: There is a dataset at `destination` already.
        CorruptError: No manifest or header gives a schema, so nothing can be saved.
    """
    inventory = take_inventory(source)
    if inventory.unsupported is not None:
        raise inventory.unsupported  # the manifest may mean rows other than those that the shards hold
    folder = folder_at(destination)
    if is_within(folder, folder_at(source)) or str(folder) == str(inventory.folder):
        raise ArgumentError("repair leaves its source alone, so the destination must be a folder outside it")
    settings = inventory.snapshot.manifest if inventory.snapshot else _settings_from_headers(inventory)
    with open_transaction(folder) as transaction:
        transaction.refuse_to_discard()
        if transaction.base is not None:
            raise ExistsError(f"{transaction.folder} already holds a dataset; repair needs a new folder")
        transaction.begin("repair", settings, keeps_base=False)
        report = _Salvager(inventory, transaction).run(progress)
        transaction.commit()
    return report


def _settings_from_headers(inventory: Inventory) -> Manifest:
    """Return a manifest with the schema that the shards agree on, for a dataset that has lost its own."""
    headers = {}
    for shard in inventory.shards:
        with contextlib.suppress(NotFoundError), inventory.folder.open_for_salvage(shard.name) as file:
            if header := ShardExaminer(file).header:
                headers[shard.name] = header
    if not headers:
        raise CorruptError(f"nothing in {inventory.folder} can be saved: no manifest or header gives a schema")
    (first_name, first), *others = headers.items()
    for name, header in others:
        if difference := first.schema.difference(header.schema, first_name, name):
            raise SchemaError(f"the shards are not of one dataset, so repair them one by one: {difference}")
    return Manifest(first.schema, first.index)


class _Salvager:
    """Copies the intact records of each shard in an inventory into a fragment of a transaction."""

    def __init__(self, inventory: Inventory, transaction: Transaction) -> None:
        self._inventory, self._folder, self._transaction = inventory, inventory.folder, transaction
        self._report = RepairReport(lost=list(inventory.missing_shards), notes=list(inventory.manifest_problems))
        # The number that the current shard's first row had, or None once the rows before it cannot be counted.
        self._shard_start: int | None = None if inventory.missing_shards else 0

    def run(self, progress: Progress | None) -> RepairReport:
        """Go through all shards, and return the report."""
        inventory = self._inventory
        if inventory.snapshot is None and inventory.manifest_problems:
            self._note_guessed_order()
        sizes = [inventory.size_of(shard.name) for shard in inventory.shards]
        counter, used_names = ProgressCounter(progress, sum(sizes)), set()
        for shard, size in zip(inventory.shards, sizes, strict=True):
            rows = shard.fragment.entry.rows if shard.fragment else None
            if name := self._find_file(shard):
                used_names.add(name)
                rows = self._save_shard(name, rows, counter)
            else:
                self._lose(shard.name, DamagedRows(0, rows, None, "the shard is missing, or another has its name"))
            self._shard_start = None if self._shard_start is None or rows is None else self._shard_start + rows
            counter.finish_file(size)
        if inventory.snapshot is not None:
            for name in self._folder.names():
                if name.endswith(".rec") and name not in used_names:
                    self._note(name, "it is no part of the dataset and was left out; it can be repaired by itself")
        return self._report

    def _save_shard(self, name: str, listed_rows: int | None, counter: ProgressCounter) -> int | None:
        """Copy a shard's intact records, and return the number of rows that it had, if that is known."""
        settings = self._transaction.settings
        with self._folder.open_whole(name) as file:
            examiner = ShardExaminer(file)
            rows = examiner.stated_rows if listed_rows is None else listed_rows
            if examiner.header is None:
                self._note(name, "its header is lost, so it is read with the dataset's schema and no dictionary")
            elif examiner.header.schema != settings.schema:
                self._lose(name, DamagedRows(0, rows, None, "the shard has another schema"))
                return rows
            header = dataclasses.replace(examiner.header or Header(settings.schema, (), {}), index=settings.index)
            with contextlib.closing(FragmentWriter(self._transaction, header)) as output:
                for finding in examiner.records(header, rows):
                    if isinstance(finding, DamagedRows):
                        self._lose(name, finding)
                    else:
                        start, end = finding.bounds[[0, -1]]
                        output.append(finding.buffer[start:end].copy(), finding.bounds - start)
                        counter.reach(finding.file_offset)
                self._report.saved += output.rows
                if output.rows:
                    self._transaction.add_fragment(output.seal())
        return rows

    def _find_file(self, shard: ExpectedShard) -> str | None:
        """Return the name of the file that holds a shard, which may have been renamed or swapped with another."""
        stated_id = self._stated_id(shard.name)
        if shard.fragment is None:
            return None if stated_id is None else shard.name
        if stated_id == shard.fragment.entry.id:
            return shard.name
        if elsewhere := self._names_by_id.get(shard.fragment.entry.id):
            self._note(shard.name, f"its content was found in {elsewhere}")
            return elsewhere
        return shard.name if stated_id == _UNKNOWN_ID else None

    def _stated_id(self, name: str) -> str | None:
        """Return the id in a file's trailer, or None if there is no such file."""
        with contextlib.suppress(NotFoundError), self._folder.open_for_salvage(name) as file:
            trailer = stated_trailer(file)
            return trailer.id if trailer else _UNKNOWN_ID
        return None

    @functools.cached_property
    def _names_by_id(self) -> dict[str | None, str]:
        """The name of each file in the folder, by the id that it states."""
        names = {}
        for name in self._folder.names():
            with contextlib.suppress(StorageError):  # a user's own file or folder
                names[self._stated_id(name)] = name
        return names

    def _note_guessed_order(self) -> None:
        """Say that the shards' order comes from their names, and point out names that leave it in doubt."""
        self._note(MANIFEST, "so the shards are taken in the order of their names, and any metadata is lost")
        numbers = {shard.name: shard.name.partition("-")[0] for shard in self._inventory.shards}
        counts = collections.Counter(numbers.values())
        for name, number in numbers.items():
            if counts[number] > 1 and name[:5].isdigit():
                self._note(name, "another shard has its number; one may be of an older job, but both are saved")

    def _note(self, name: str, message: str) -> None:
        self._report.notes.append(Problem(self._folder.describe(name), message))

    def _lose(self, name: str, damaged: DamagedRows) -> None:
        """Report rows of the current shard as lost. A row with several damaged fields is counted once."""
        if damaged.rows == 0:
            return
        problem, lost = damaged.as_problem(self._folder.describe(name), self._shard_start), self._report.lost
        if not lost or (lost[-1].file, lost[-1].row) != (problem.file, problem.row):
            self._report.lost_rows += damaged.rows or 0
        lost.append(problem)
