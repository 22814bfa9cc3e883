"""Cutting a job's stream of records into fragments."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from recordfmt import limits
from recordfmt.format.chunking import chunks_for
from recordfmt.format.manifest import Manifest
from recordfmt.format.record.encoder import make_encoder
from recordfmt.format.shard import OFFSET_SIZE, Header
from recordfmt.kernel.contract import Bytes, Integers
from recordfmt.table.files import SealedFile
from recordfmt.table.transaction import Transaction
from recordfmt.writer.compression import Compressor, choose_zstd_settings
from recordfmt.writer.fragment_writer import FragmentWriter

if TYPE_CHECKING:
    from recordfmt.writer.chunking.chunker import Chunker

_BUFFER_BYTES = 1 << 20  # small enough to stay in the processor's cache on its way to the file
_COMPRESSING_BUFFER_BYTES = 4 << 20  # enough to train a dictionary on, and to share among threads
_DICTIONARY_SHARE = 32  # all dictionaries together take at most a shard's size divided by this
_LARGEST_ROOM = 1 << 62  # keeps a huge `shard_size` within int64


class RollingWriter:
    """Writes records into one fragment until that is full, seals it, and goes on with a new one.

    The caller adds records straight to `encoder`, which buffers them, and calls `flush` when that reports a limit.

    Args:
        transaction: The transaction, already begun, in whose folder the files are written.
        settings: The schema, index, compression and chunking of the records.
        on_sealed: What to call with each finished file.
        shard_size: The greatest size of a shard in bytes, unless one record is larger.
        shard_rows: The greatest number of rows in a shard.
        rounding: Whether a float may be rounded to fit a narrower type.
        in_bulk: As for `IndexBuilder`.
        edit_rows: For a side file or a patch, the number of its records.

    Attributes:
        chunker: None unless a field is chunked. While it has values waiting, the caller should flush.
    """

    def __init__(
        self,
        transaction: Transaction,
        settings: Manifest,
        on_sealed: Callable[[SealedFile], None],
        shard_size: int = _LARGEST_ROOM,
        shard_rows: int = limits.SHARD_ROWS,
        rounding: bool = True,
        edit_rows: int | None = None,
        in_bulk: bool = False,
    ) -> None:
        self._transaction, self._shard_size, self._shard_rows = transaction, shard_size, shard_rows
        self._on_sealed, self._edit_rows, self._in_bulk = on_sealed, edit_rows, in_bulk
        self.schema = settings.schema
        self.chunker: Chunker | None = None
        chunks = chunks_for(self.schema, settings.chunks)
        if chunks:
            from recordfmt.writer.chunking import chunker

            self.chunker = chunker.Chunker(settings)
            self.encoder = self.chunker.encoder(self.schema, rounding)
        else:
            self.encoder = make_encoder(self.schema, rounding=rounding)
        self._header = Header(self.schema, settings.index, {}, chunks or None)
        self._compressed = [one for one in self.schema if one.name in settings.compression and not one.is_scalar]
        self._compressor: Compressor | None = None  # made from the first records
        self._fragment: FragmentWriter | None = None  # made when a record needs it, so that none is empty
        self._flushed_rows = transaction.rows
        self._set_limits()

    @property
    def rows(self) -> int:
        """The number of rows in the job, flushed or not."""
        return self._flushed_rows + self.encoder.rows

    def add_records(self, buffer: Bytes, starts: Integers) -> None:
        """Add the uncompressed records that another encoder of this schema has put at `starts` in a buffer."""
        if self.chunker is not None:
            buffer, starts = self.chunker.with_placeholders(buffer, starts)
        self.encoder.add_compressed(buffer, starts, ())
        self.flush_if_full()

    def take_records(self, buffer: Bytes, starts: Integers) -> None:
        """As `add_records`, for all records of a buffer, in order. They may be changed and used with no copy."""
        if self._compressed or self.chunker is not None:  # dictionaries are trained on a full encoder
            self.add_records(buffer, starts)
        else:
            self.flush()
            self._write(buffer, np.append(starts, len(buffer)))

    def flush(self) -> None:
        """Move the encoder's records into fragments, and seal each fragment that becomes full."""
        self._write(*self.encoder.drain())
        if self.chunker is not None:
            self.chunker.clear()

    def _write(self, buffer: Bytes, bounds: Integers) -> None:
        self._flushed_rows += len(bounds) - 1
        if self._compressed and len(bounds) > 1:
            if self._compressor is None:
                self._compressor = self._train_compressor(buffer, bounds)
            buffer, bounds = self._compressor(buffer, bounds)
        done = 0
        if self.chunker is not None:
            for at in self.chunker.find_placeholders(buffer, bounds[:-1]):
                self._append(buffer, bounds[done : at + 1])
                self._append_chunked(self.chunker, buffer[bounds[at] : bounds[at + 1]])
                done = at + 1
        self._append(buffer, bounds[done:])
        self._set_limits()

    def _append(self, buffer: Bytes, bounds: Integers) -> None:
        while len(bounds) > 1:
            fragment = self._open_fragment()
            count = self._count_fitting(fragment, bounds)
            if count:
                fragment.append(buffer, bounds[: count + 1])
            bounds = bounds[count:]
            if len(bounds) > 1 or self._is_full(fragment):
                self._seal()

    def _append_chunked(self, chunker: "Chunker", stand_in: Bytes) -> None:
        """Add a record that has placeholders, with the values that they stand for."""
        record = chunker.filled(stand_in)
        if not self._count_fitting(self._open_fragment(), np.array([0, record.length])):
            self._seal()
        fragment = self._open_fragment()
        fragment.append_spliced(record, stand_in)
        if self._is_full(fragment):
            self._seal()

    def _open_fragment(self) -> FragmentWriter:
        if self._fragment is None:
            self._fragment = FragmentWriter(self._transaction, self._header, self._edit_rows, self._in_bulk)
        return self._fragment

    def _is_full(self, fragment: FragmentWriter) -> bool:
        return fragment.rows == self._shard_rows or fragment.size >= self._shard_size

    def flush_if_full(self) -> None:
        """Flush if the encoder has reached a limit, or a chunked value is waiting."""
        is_full = self.encoder.rows >= self.encoder.row_limit or self.encoder.size >= self.encoder.size_limit
        if is_full or (self.chunker is not None and self.chunker.waiting):
            self.flush()

    def checkpoint(self) -> None:
        """Flush, and seal the open fragment even if it has room."""
        self.flush()
        self._seal()
        self._set_limits()

    def close(self) -> None:
        """Give up the open fragment, if there is one."""
        if self._fragment is not None:
            self._fragment.close()
        if self.chunker is not None:
            self.chunker.clear()

    def _count_fitting(self, fragment: FragmentWriter, bounds: Integers) -> int:
        """Return how many of the records between `bounds` the fragment has room for."""
        sizes = bounds[1:] - bounds[0] + OFFSET_SIZE * np.arange(1, len(bounds))
        count = int(np.searchsorted(sizes, min(self._shard_size - fragment.size, _LARGEST_ROOM), side="right"))
        if count == 0 and fragment.rows == 0:
            count = 1  # a record that is larger than a shard gets one to itself
        return min(count, self._shard_rows - fragment.rows)

    def _seal(self) -> None:
        if self._fragment is not None:
            self._on_sealed(self._fragment.seal())
            self._fragment = None

    def _set_limits(self) -> None:
        """Have the encoder ask for a flush no later than when the fragment is full, so that it is sealed at once."""
        rows, size = (self._fragment.rows, self._fragment.size) if self._fragment else (0, 0)
        buffer_bytes = _COMPRESSING_BUFFER_BYTES if self._compressed else _BUFFER_BYTES
        self.encoder.row_limit = self._shard_rows - rows
        self.encoder.size_limit = min(self._shard_size - size, buffer_bytes)

    def _train_compressor(self, buffer: Bytes, bounds: Integers) -> Compressor:
        """Choose how to compress from the job's first records, and put the dictionaries in the shards' header.

        Only the records up to the encoder's limit count. A batch may go past that, and must give the same bytes as
        its records written one by one.
        """
        rows = min(int(np.searchsorted(bounds, self.encoder.size_limit)), self.encoder.row_limit)
        room = self._shard_size // (_DICTIONARY_SHARE * len(self._compressed))
        chosen = choose_zstd_settings(self.schema, self._compressed, buffer, bounds[: rows + 1], room)
        dictionaries = {name: settings.dictionary for name, settings in chosen.items() if settings.dictionary}
        self._header = Header(self.schema, self._header.index, dictionaries, self._header.chunks)
        return Compressor(self.schema, chosen)
