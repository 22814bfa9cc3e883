"""Read one Parquet file as batches of Arrow columns."""

from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from recordfmt.convert.formats.arrow.table_file import TableFile, rows_per_batch
from recordfmt.convert.formats.parquet.int96 import Int96Decoder, with_int96_as_bytes

_open = partial(pq.ParquetFile, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)


class ParquetFile(TableFile):
    """An open Parquet file, which takes little memory however large its row groups are."""

    def __init__(self, file: BinaryIO) -> None:
        self._parquet = _open(file)
        self.schema = self._parquet.schema_arrow
        self._int96: Int96Decoder | None = None
        if (footer := with_int96_as_bytes(self._parquet.metadata)) is not None:
            self._parquet, self._int96 = _open(file, metadata=footer), Int96Decoder(self.schema)

    def batches(self) -> Iterator[pa.RecordBatch]:
        for number, group in enumerate(self._row_groups()):
            step = rows_per_batch(group.num_rows, group.total_byte_size)
            for batch in self._parquet.iter_batches(step, [number], use_threads=False):
                if self._int96:
                    batch = self._int96.decode(batch)
                    self.met_far_date = self._int96.met_far_date
                yield batch

    def count_rows(self) -> int:
        return sum(group.num_rows for group in self._row_groups())  # some writers leave the file's own count at 0

    def _row_groups(self) -> Iterator[pq.RowGroupMetaData]:
        return map(self._parquet.metadata.row_group, range(self._parquet.num_row_groups))
