"""Reading the rows of an edited dataset from whatever is left of its shards, side files and patches."""

import bisect
import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from recordfmt import kernel
from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.edit.stored_values import StoredValues
from recordfmt.edit.values import Blanks, Share, write_shares
from recordfmt.format.record import Decompressor, Unreadable
from recordfmt.format.record.encoder import make_encoder
from recordfmt.format.shard import Header, read_offsets
from recordfmt.io.reader import Buffer
from recordfmt.io.shard_set import ShardSet
from recordfmt.kernel.contract import Integers
from recordfmt.maintenance.compact import fragment_bytes
from recordfmt.maintenance.examine import ShardExaminer
from recordfmt.maintenance.losses import Losses
from recordfmt.maintenance.merge import SHARD_SIZE
from recordfmt.maintenance.problems import DamagedRows
from recordfmt.maintenance.progress import ProgressCounter
from recordfmt.storage import AnyFolder
from recordfmt.table.catalog import Catalog
from recordfmt.table.snapshot import Snapshot
from recordfmt.table.transaction import Transaction
from recordfmt.writer.rolling_writer import RollingWriter

if TYPE_CHECKING:
    from recordfmt.io.prefetched import PrefetchedRecords

T = TypeVar("T")
_READ_BYTES = 4 << 20  # records that start within one such stretch of a file are read together


class SalvagedFile:
    """What is left of one record file: where its records with intact heads lie.

    Args:
        folder: The folder that holds it.
        name: The name under which it was found.
        header: Its header, with the present names of its fields.
        records: The number of records that it had.
        examiner: The examiner of the open file.
        damage: What the examiner found.
    """

    def __init__(
        self,
        folder: AnyFolder,
        name: str,
        header: Header,
        records: int,
        examiner: ShardExaminer,
        damage: list[DamagedRows],
    ) -> None:
        self._folder, self._name, self.header = folder, name, header
        self._trailer = None if damage else examiner.usable_trailer
        # The start and end of each record, unless the offset table will do. They are equal for one that is lost.
        self._extents = np.zeros((0 if self._trailer else records, 2), np.int64)
        if self._trailer is None:
            for first, offsets in examiner.find_runs(header, records):
                self._extents[first : first + len(offsets) - 1] = np.stack([offsets[:-1], offsets[1:]], axis=1)
            for damaged in damage:
                if damaged.field is None:
                    self._extents[damaged.row : damaged.row + (damaged.rows or 0)] = 0

    def read(self, records: Integers) -> Iterator[tuple[int, bytes]]:
        """Yield each of some rising records with its bytes, unless its head is lost."""
        with self._folder.open_for_salvage(self._name) as file:
            if self._trailer is None:
                extents = self._extents[records]
            else:
                first = int(records[0])
                offsets = read_offsets(file, self._trailer, first, int(records[-1]) - first + 1)
                extents = np.stack([offsets[records - first], offsets[records - first + 1]], axis=1)
            found = [
                (record, *pair) for record, pair in zip(records.tolist(), extents.tolist(), strict=True) if pair[1]
            ]
            for _, group in itertools.groupby(found, lambda one: one[1] // _READ_BYTES):
                near = list(group)
                offset = near[0][1]
                data = file.read(offset, max(end for _, _, end in near) - offset)
                yield from ((record, data[start - offset : end - offset]) for record, start, end in near)


def write_spared_rows(
    transaction: Transaction,
    snapshot: Snapshot,
    losses: Losses,
    files: dict[int, SalvagedFile],
    lost: list[range],
    counter: ProgressCounter,
) -> None:
    """Add the rows of a version that are not lost to a transaction. Each value is checked again as it is copied.

    Args:
        transaction: The transaction, already begun.
        snapshot: The version.
        losses: Its losses.
        files: What is left of its files, by their numbers in the catalog of `losses`.
        lost: All lost rows, as rising runs.
        counter: Gets the size of each fragment that is done.
    """
    opened = OpenCatalog(losses.catalog, mmap=False)
    opened.shards = _SalvagedShards(losses.catalog, files)
    values, stops = StoredValues(opened, losses.catalog.schema), [run.stop for run in lost]
    output = RollingWriter(transaction, transaction.settings, transaction.add_fragment, SHARD_SIZE)
    with contextlib.closing(output):
        for shard, fragment in enumerate(snapshot.fragments()):
            first, is_spared = fragment.first_row, np.ones(fragment.entry.live_rows, bool)
            for run in lost[bisect.bisect_right(stops, first) : bisect.bisect_right(stops, first + len(is_spared)) + 1]:
                is_spared[max(run.start - first, 0) : run.stop - first] = False
            rows = np.flatnonzero(is_spared) + losses.catalog.starts[shard]
            write_shares(output, [Share(values, np.arange(len(rows)), rows)])
            counter.finish_file(fragment_bytes(fragment.entry))
        output.checkpoint()
    counter.finish_file(sum(patch.bytes for patch in snapshot.manifest.patches))


class _SalvagedShards(ShardSet):
    """A shard set that reads from salvaged files, given by their numbers in the catalog.

    A row is joined from all records that have one of its fields, even where a later one overrides every value. So a
    blank record stands in for each that is lost, and the caller must leave out the rows that take a value from one.
    """

    def __init__(self, catalog: Catalog, files: dict[int, SalvagedFile]) -> None:
        super().__init__(catalog, mmap=False)
        self._files, fields = files, catalog.schema.fields
        self.decompressor = Decompressor(lambda number, at: files[number].header.dictionaries.get(fields[at].name))

    def read(
        self,
        records: Integers,
        decode: Callable[[kernel.Spans], T],
        names: tuple[str, ...],
        prefetched: "PrefetchedRecords | None" = None,
        row_at: Callable[[int], int | None] | None = None,
        skips_other_values: bool = False,
    ) -> T:
        numbers = self.catalog.files_of(records)
        own_records = records - self.catalog.record_starts[numbers]
        found: dict[int, dict[int, bytes]] = {}
        for number in np.unique(numbers).tolist():
            file = self._files.get(number)
            found[number] = dict(file.read(np.unique(own_records[numbers == number]))) if file else {}
        pairs = zip(numbers.tolist(), own_records.tolist(), strict=True)
        pieces = [found[number].get(record) or self._blank(number, record) for number, record in pairs]
        try:
            return decode(kernel.Spans.of_pieces(pieces, own_records, numbers))
        except Unreadable as unreadable:  # the file has changed since it was examined
            record = int(records[unreadable.at])
            raise self.record_error(record, row_at(unreadable.at) if row_at else record, unreadable) from None

    def _blank(self, number: int, record: int) -> Buffer:
        schema = self.catalog.file(number).layout.schema
        buffer, starts = Blanks(schema).records(schema, np.array([record]))
        buffer = buffer.copy()
        make_encoder(schema).stamp(buffer, starts, record)
        return buffer.tobytes()
