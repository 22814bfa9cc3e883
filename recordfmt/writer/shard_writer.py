"""Writing a shard's file: see spec/shard.md."""

import hashlib
import tempfile
from functools import partial
from typing import Any

import numpy as np

from recordfmt import kernel
from recordfmt.format.shard import COUNTS, END_MAGIC, TRAILER_SIZE, Header, Trailer
from recordfmt.kernel.contract import Bytes, Integers
from recordfmt.runtime.serial import SerialExecutor
from recordfmt.storage import OutputFile
from recordfmt.storage.failures import attempt

_TABLE_IN_MEMORY = 4 << 20
_SYNC_BYTES = 8 << 20


class ShardWriter:
    """Streams a shard into a file. Other threads hash, write and sync a large one, so what it gets must not change."""

    def __init__(self, file: OutputFile, header: Header) -> None:
        self.file, self.rows, self._header = file, 0, header.packed
        self._digest, self._table_crc = hashlib.sha256(), 0
        self._hashing, self._writing, self._syncing = SerialExecutor(), SerialExecutor(), SerialExecutor()
        self._end = self._synced = 0
        self._write(self._header)
        self._table = tempfile.SpooledTemporaryFile(_TABLE_IN_MEMORY)  # noqa: SIM115

    @property
    def size(self) -> int:
        """That of the file if it were finished now."""
        return self._end + 8 * (self.rows + 1) + len(self._header) + TRAILER_SIZE

    def append(self, records: Bytes, starts: Integers) -> Integers:
        """Add stamped records, and give their offsets."""
        offsets = starts + self._end
        self._note(offsets)
        self._write(records)
        # The disk empties its own cache while we work, and the last sync has little left to wait for.
        if self._end - self._synced >= _SYNC_BYTES and self._syncing.offer(self.file.sync):
            self._synced = self._end
        self.rows += len(starts)
        return offsets

    def finish(self) -> Trailer:
        """Write the footer and sync the file, which is done only once `wait` returns."""
        table = self._end
        self._note(np.array([table]))
        with attempt("use a temporary file in", tempfile.gettempdir()):
            self._table.seek(0)
            while chunk := self._table.read(1 << 20):
                self._write(chunk)
        counts = COUNTS.pack(self.rows, table, len(self._header), self._table_crc)
        self._write(self._header + counts)
        self._hashing.wait()
        digest = self._digest.digest()
        ending = digest + kernel.crc32c(counts + digest).to_bytes(4, "little") + END_MAGIC
        self._writing.run(partial(self.file.write, ending))
        self._writing.run(self.file.sync)
        return Trailer(self.rows, table, len(self._header), self._table_crc, digest.hex())

    def wait(self) -> None:
        self._writing.wait()
        self._syncing.wait()  # the system reports a failure to only one sync
        self.close()

    def close(self) -> None:
        self._table.close()
        self._hashing.stop()
        # A call that is under way could reach another file with the same descriptor.
        if all([self._writing.stop(), self._syncing.stop()]):
            self.file.close()

    def _note(self, offsets: Integers) -> None:
        data = offsets.astype("<u8").tobytes()
        self._table_crc = kernel.crc32c(data, self._table_crc)
        with attempt("use a temporary file in", tempfile.gettempdir()):
            self._table.write(data)
            self._table.flush()  # or a forked child would write the buffer a second time as it exits

    def _write(self, data: Any) -> None:
        self._writing.run(partial(self.file.write, data), len(data))
        self._hashing.run(partial(self._digest.update, data), len(data))
        self._end += len(data)
