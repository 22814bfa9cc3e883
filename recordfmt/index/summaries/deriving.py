"""Working summaries out from finished indexes: for a job to store, or into the machine's cache."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from recordfmt import cache
from recordfmt.errors import CorruptError, StorageError, UnsupportedError
from recordfmt.format.entries import SummaryEntry
from recordfmt.format.manifest import Manifest
from recordfmt.format.summary.bounds import ColumnKey, summarised_columns
from recordfmt.format.summary.filters import Read
from recordfmt.index.file_column import FileColumn
from recordfmt.index.files import IndexFiles
from recordfmt.index.names import Subject
from recordfmt.index.summaries.collecting import Collector, run_size
from recordfmt.table.catalog import Catalog
from recordfmt.table.record_file import RecordFile
from recordfmt.table.snapshot import Snapshot
from recordfmt.table.summaries.job import in_groups
from recordfmt.table.summaries.packing import Summarise, pack_summary
from recordfmt.table.summaries.reader import SummaryReader
from recordfmt.table.summaries.spool import FileSummary, Spool

T = TypeVar("T")
_CHUNK_ROWS = 1 << 16


def summary_from_index(file: RecordFile, spool: Spool) -> FileSummary:
    """Return what a record file's index holds, or nothing if that cannot be read. A job can do without."""
    layout, entry = file.layout, file.entry._replace(layout=None, deleted=None, sides=())
    alone = Snapshot(file.folder, Manifest(layout.schema, layout.indexed, shards=(entry,)), is_published=False)
    files, size = IndexFiles(Catalog([alone])), run_size(file.index_layout)
    try:
        return {
            key: _read_column(files, 0, subject, Collector({key: subject}, spool, size))[key]
            for key, subject in summarised_columns(file.index_layout).items()
        }
    except (CorruptError, UnsupportedError, StorageError):
        return {}


def _read_column(files: IndexFiles, number: int, subject: Subject, collector: Collector) -> FileSummary:
    for values, nulls, _ in FileColumn(files, number, subject, _CHUNK_ROWS).chunks():
        masked = np.ma.MaskedArray(values, nulls) if nulls.any() else values
        collector.add(subject, masked.tolist() if values.dtype.hasobject else masked)
    return collector.finish()


class DerivedSummaries:
    """Summaries of one column of some record files, which are worked out once for the machine.

    Args:
        catalog: The catalog that has the files.
        files: Its indexes.
        subject: The field, length or path.
        key: The key of its column.
        numbers: The files' numbers.

    Attributes:
        rows: The number of records in the files.
    """

    def __init__(
        self, catalog: Catalog, files: IndexFiles, subject: Subject, key: ColumnKey, numbers: Sequence[int]
    ) -> None:
        self._catalog, self._files, self._subject, self._key = catalog, files, subject, key
        self._numbers = {catalog.file(number).entry.id: number for number in numbers}
        self._cache_key = cache.Key(f"summaries of {key}", tuple(self._numbers))
        self.rows = sum(map(files.records, numbers))

    def find(self) -> list[SummaryReader]:
        """Return the summaries if the machine has them, and else none."""
        entry = cache.find(self._cache_key, self._build) if self.rows >= cache.LEAST_ROWS else None
        return _readers(entry) if entry else []

    def obtain(self) -> list[SummaryReader]:
        """Return the summaries, for which every one of the indexes may have to be read."""
        return _readers(cache.arrays(self._cache_key, self._build, self.rows))

    def _build(self, draft: cache.Draft) -> None:
        for name, group in enumerate(in_groups(map(self._catalog.file, self._numbers.values()))):
            ids = [file.entry.id for file in group]
            summarise = self._summariser([self._numbers[one] for one in ids])
            entry = pack_summary(ids, [self._key], summarise, [], functools.partial(_append, draft, str(name)))
            draft.notes[str(name)] = entry

    def _summariser(self, numbers: list[int]) -> Summarise:
        """Read the column in some files' indexes, and return what gives its summary for each by its place."""
        spool, subject = Spool(), self._subject
        found = [
            _read_column(self._files, number, subject, Collector({self._key: subject}, spool, _CHUNK_ROWS))
            for number in self._files.ahead(numbers)
        ]
        return lambda place, key: found[place][key]


def _append(draft: cache.Draft, name: str, data: bytes) -> None:
    draft.append(name, np.frombuffer(data, np.uint8))


def _readers(entry: cache.Entry) -> list[SummaryReader]:
    return [_CachedSummary(SummaryEntry(*stored), entry[name]) for name, stored in entry.notes.items()]


class _CachedSummary(SummaryReader):
    """A summary whose bytes are an array of the cache."""

    def __init__(self, entry: SummaryEntry, data: cache.CheckedArray) -> None:
        super().__init__(entry)
        self._data = data

    def with_bytes(self, action: Callable[[Read], T]) -> T:
        return action(lambda offset, size: self._data.read(offset, offset + size).tobytes())
