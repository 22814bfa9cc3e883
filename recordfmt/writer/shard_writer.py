"""Writing a shard's file, in the layout of spec/shard.md."""

import hashlib
import tempfile
from collections.abc import Iterable
from functools import partial

import numpy as np

from recordfmt import kernel
from recordfmt.format.shard import (
    OFFSET_SIZE,
    TRAILER_SIZE,
    Header,
    Trailer,
    pack_offsets,
    pack_trailer_end,
    pack_trailer_start,
)
from recordfmt.kernel.contract import Buffer, Integers
from recordfmt.runtime.serial import SerialExecutor
from recordfmt.storage import OutputFile
from recordfmt.storage.failures import attempt

_TABLE_IN_MEMORY = 4 << 20  # a larger offset table waits in a temporary file
_TABLE_CHUNK = 1 << 20
_SYNC_BYTES = 8 << 20


class ShardWriter:
    """Streams a shard into a file: the header, records as they come, and last the footer.

    Hashing, writing and syncing each have a serial executor, so that for a large shard they overlap with each other
    and with the caller's encoding. The records that it is given must therefore not change afterwards.
    """

    def __init__(self, file: OutputFile, header: Header) -> None:
        self.file = file
        self.rows = 0
        self._header = header.pack()
        self._digest, self._table_crc = hashlib.sha256(), 0
        self._hashing, self._writing, self._syncing = SerialExecutor(), SerialExecutor(), SerialExecutor()
        self._end = 0  # the file's size once all that was handed to `_writing` is written
        self._end_at_last_sync = 0
        self._write(self._header)
        self._table = tempfile.SpooledTemporaryFile(_TABLE_IN_MEMORY)  # noqa: SIM115

    @property
    def size(self) -> int:
        """The size in bytes that the file would have if it were finished now."""
        return self._end + OFFSET_SIZE * (self.rows + 1) + len(self._header) + TRAILER_SIZE

    def append(self, pieces: Iterable[Buffer], starts: Integers) -> Integers:
        """Add finished records, which begin at `starts` within the joined pieces. Return their offsets in the file."""
        offsets = starts + self._end
        self._add_to_table(offsets)
        for piece in pieces:
            self._write(np.frombuffer(piece, np.uint8).data)
            # Early syncs let the disk empty its cache while we work, so that the last one has little left to wait for.
            if self._end - self._end_at_last_sync >= _SYNC_BYTES and self._syncing.offer(self.file.sync):
                self._end_at_last_sync = self._end
        self.rows += len(starts)
        return offsets

    def finish(self) -> Trailer:
        """Start writing the footer and syncing the file, and return the trailer. `wait` must follow."""
        table_offset = self._end
        self._add_to_table(np.array([table_offset]))
        with attempt("use a temporary file in", tempfile.gettempdir()):
            self._table.seek(0)
            while chunk := self._table.read(_TABLE_CHUNK):
                self._write(chunk)
        trailer_start = pack_trailer_start(self.rows, table_offset, len(self._header), self._table_crc)
        self._write(self._header + trailer_start)
        self._hashing.wait()
        digest = self._digest.digest()
        self._writing.run(partial(self.file.write, pack_trailer_end(trailer_start, digest)))
        self._writing.run(self.file.sync)
        return Trailer(self.rows, table_offset, len(self._header), self._table_crc, digest.hex())

    def wait(self) -> None:
        """Wait until the finished file is on the disk, and close it. Raise any failure of a write or a sync."""
        self._writing.wait()
        self._syncing.wait()  # the system reports a failure to only one sync, which may be an early one
        self.close()

    def close(self) -> None:
        """Stop the threads and close the file, finished or not."""
        self._table.close()
        self._hashing.stop()
        writing_stopped, syncing_stopped = self._writing.stop(), self._syncing.stop()
        # Otherwise a call that is under way could reach another file with the same descriptor.
        if writing_stopped and syncing_stopped:
            self.file.close()

    def _add_to_table(self, offsets: Integers) -> None:
        """Keep offsets for the offset table, which can be written only after the last record."""
        data = pack_offsets(offsets)
        self._table_crc = kernel.crc32c(data, self._table_crc)
        with attempt("use a temporary file in", tempfile.gettempdir()):
            self._table.write(data)
            self._table.flush()  # or a forked child would write the buffer a second time as it exits

    def _write(self, data: bytes | memoryview) -> None:
        """Append bytes to the file and to the hash that becomes the shard's id."""
        self._writing.run(partial(self.file.write, data), len(data))
        self._hashing.run(partial(self._digest.update, data), len(data))
        self._end += len(data)
