"""recordfmt with its defaults: checksums verified, and the index written."""

from contextlib import ExitStack
from typing import Any

import recordfmt as rf
from benchmarks.contenders.base import Contender, Reader
from benchmarks.workloads import Record


class Recordfmt(Contender):
    writes_columns = True
    decodes_images = True
    compression: str | None = None

    def write(self, records: list[Record]) -> None:
        with self._writer() as writer:
            for record in records:
                writer.write(record)

    def write_batch(self, columns: Any) -> None:
        with self._writer() as writer:
            writer.write_batch(columns)

    def open(self, held: ExitStack, setup: str, batches: list[Any]) -> Reader:
        dataset = rf.open(self.folder)
        return Reader(dataset.__getitem__, dataset.take)

    def _writer(self) -> rf.Writer:
        workload = self.workload
        return rf.Writer(self.folder, workload.schema, compression=self.compression, shard_rows=workload.shard_rows)


class Compressed(Recordfmt):
    compression = "zstd"
