"""Writing the files of one fragment: a shard and its index."""

from recordfmt.format.index import IndexLayout
from recordfmt.format.record import spans_of
from recordfmt.format.record.encoder import make_encoder
from recordfmt.format.shard import Header
from recordfmt.index.builder import IndexBuilder, build_index
from recordfmt.kernel.contract import Bytes, Integers
from recordfmt.table.files import IndexFile
from recordfmt.table.snapshot import Fragment
from recordfmt.table.transaction import Transaction
from recordfmt.writer.shard_writer import ShardWriter


class FragmentWriter:
    """Writes records to a shard under a temporary name, and builds its index from them as they pass."""

    def __init__(self, transaction: Transaction, header: Header) -> None:
        self._transaction = transaction
        self._stamp = make_encoder(header.schema).stamp
        self._index = IndexBuilder(header, IndexLayout(header.schema, header.index))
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
        offsets = self._shard.append(buffer[bounds[0] : bounds[-1]], bounds[:-1] - bounds[0])
        self._index.add(spans_of(buffer, bounds, first_row), offsets)

    def seal(self) -> None:
        """Finish and sync both files, and hand them to the transaction as a checkpoint."""
        trailer = self._shard.finish()
        index = self._index.save(trailer.id, self._transaction.folder)  # while the disk syncs the shard
        self._shard.wait()
        self._transaction.add_fragment(self._shard.file.path.name, trailer, index)

    def close(self) -> None:
        """Close the files. The transaction deletes those that were not sealed."""
        self._index.close()
        self._shard.close()


def write_index(transaction: Transaction, fragment: Fragment, fields: tuple[str, ...]) -> IndexFile:
    """Index these fields of a shard that exists already, in a temporary file of the transaction's folder."""
    return build_index(fragment, fields).save(fragment.entry.id, transaction.folder)
