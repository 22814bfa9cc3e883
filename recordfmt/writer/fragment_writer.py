"""Writing one file of records, such as a shard, together with its index."""

from typing import TYPE_CHECKING

import numpy as np

from recordfmt.format.index import Index, IndexLayout, searchable_in
from recordfmt.format.record import spans_of
from recordfmt.format.record.encoder import make_encoder
from recordfmt.format.shard import Header
from recordfmt.index.builder import IndexBuilder, build_index
from recordfmt.kernel.contract import Bytes, Integers
from recordfmt.table.files import IndexFile, SealedFile
from recordfmt.table.record_file import RecordFile
from recordfmt.table.transaction import Transaction
from recordfmt.writer.shard_writer import ShardWriter

if TYPE_CHECKING:
    from recordfmt.index.search.builder import SearchBuilder
    from recordfmt.table.summaries.spool import FileSummary, Spool
    from recordfmt.writer.chunking.splicing import SplicedRecord


class FragmentWriter:
    """Writes records to a shard under a temporary name, and builds its index from them as they pass.

    For a side file or a patch, whose index is a leaner one, `edit_rows` is the number of records that it will have.
    `in_bulk` is as for `IndexBuilder`.
    """

    def __init__(
        self, transaction: Transaction, header: Header, edit_rows: int | None = None, in_bulk: bool = False
    ) -> None:
        self._transaction = transaction
        self._stamp = make_encoder(header.schema).stamp
        layout = IndexLayout(header.schema, header.index, has_offsets=edit_rows is None)
        self._index = IndexBuilder(header, layout, edit_rows or 0, in_bulk)
        self._index.summarise_into(transaction.summaries.spool)
        self._search: SearchBuilder | None = None
        if searchable := searchable_in(header.index):
            from recordfmt.index.search import builder

            self._search = builder.SearchBuilder(header, searchable)
        self._indexes_chunks = any(field.name in (header.chunks or ()) for field in layout.indexed)
        self._shard = ShardWriter(transaction.folder.create_temporary(), header)

    @property
    def rows(self) -> int:
        """The number of records so far."""
        return self._shard.rows

    @property
    def size(self) -> int:
        """The size in bytes that the shard would have if it were sealed now."""
        return self._shard.size

    def append(self, buffer: Bytes, bounds: Integers) -> None:
        """Add the records between `bounds`.

        Their row numbers and head checksums are written into `buffer`, which other threads go on reading, so the
        caller must not change those records afterwards.
        """
        first_row = self.rows
        self._stamp(buffer, bounds[:-1], first_row)
        offsets = self._shard.append([buffer[bounds[0] : bounds[-1]]], bounds[:-1] - bounds[0])
        spans = spans_of(buffer, bounds, first_row)
        self._index.add(spans, offsets)
        if self._search is not None:
            self._search.add(spans)

    def append_spliced(self, record: "SplicedRecord", stand_in: Bytes) -> None:
        """Add a record piece by piece. `stand_in` is the same record with placeholders for its chunked values."""
        if self._indexes_chunks:  # so the index needs them whole
            self.append(record.joined(), np.array([0, record.length]))
            return
        row, start = self.rows, np.zeros(1, np.int64)
        spans = []
        for buffer in (stand_in, record.head):
            self._stamp(buffer, start, row)
            spans.append(spans_of(buffer, np.array([0, len(buffer)]), row))
        self._index.add(spans[0], self._shard.append(record.pieces(), start), heads=spans[1])
        if self._search is not None:  # no string is chunked
            self._search.add(spans[0])

    def seal(self) -> SealedFile:
        """Finish and sync all files, for the caller to hand to the transaction."""
        trailer = self._shard.finish()
        index = self._index.save(trailer.id, self._transaction.folder)  # while the disk syncs the shard
        search = None if self._search is None else self._search.save(trailer.id, self._transaction.folder)
        self._shard.wait()
        return SealedFile(self._shard.file.path.name, trailer, index, search)

    def close(self) -> None:
        """Close the files. The transaction deletes those that were not sealed."""
        self._index.close()
        if self._search is not None:
            self._search.close()
        self._shard.close()


def write_index(transaction: Transaction, file: RecordFile, fields: Index, in_bulk: bool = False) -> IndexFile:
    """Index some fields and paths, by their names in an existing file, in a temporary file of the transaction."""
    layout = IndexLayout(file.layout.schema, fields, file.index_layout.has_offsets)
    return build_index(file, layout, in_bulk, transaction.summaries.spool).save(file.entry.id, transaction.folder)


def write_search_file(transaction: Transaction, file: RecordFile, fields: Index) -> IndexFile:
    """As `write_index`, for the search file of those entries that are `Searchable`."""
    from recordfmt.index.search.builder import build_search_file

    return build_search_file(file, searchable_in(fields)).save(file.entry.id, transaction.folder)


def summarise_index(file: RecordFile, spool: "Spool") -> "FileSummary":
    """Return what a finished index holds. It is the `from_index` of `Transaction.commit`."""
    from recordfmt.index.summaries.deriving import summary_from_index  # most jobs never need it

    return summary_from_index(file, spool)
