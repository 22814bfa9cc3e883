"""The interface of an open file that holds a table of Arrow columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pyroaring import AbstractBitMap64, FrozenBitMap64

if TYPE_CHECKING:
    import pyarrow as pa

_BATCH_BYTES = 4 << 20
_MAX_BATCH_ROWS = 1024


class TableFile(ABC):
    """An open Parquet or IPC file.

    Attributes:
        schema: Its columns and its metadata.
        deleted_rows: The numbers of the rows that are in the file but no longer in its table.
        met_far_date: Whether the batches so far had a timestamp that pyarrow alone would have wrapped round.
    """

    schema: "pa.Schema"
    deleted_rows: AbstractBitMap64 = FrozenBitMap64()
    met_far_date = False

    @abstractmethod
    def batches(self) -> Iterator["pa.RecordBatch"]:
        """Yield all of the file's rows from its start, in batches of a few megabytes. Times may come as text."""

    def count_rows(self) -> int:
        """Return the number of rows that `batches` yields."""
        return sum(batch.num_rows for batch in self.batches())


def rows_per_batch(rows: int, size: int) -> int:
    """Return how many rows to take at a time from a group of them that has this size in bytes."""
    return min(max(_BATCH_BYTES * rows // max(size, 1), 1), _MAX_BATCH_ROWS)
