"""From a row of an edited dataset to the records that it is made of."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE

if TYPE_CHECKING:
    from recordfmt.kernel.bit_maps import Layer, RisingMap


class Router:
    """Finds the records of rows, by their numbers in a `Shards` table that has every file of records.

    Args:
        shard_records: The map from each row to its record in a shard.
        layers: Maps from that record to one that is to be read, or to NOWHERE.
    """

    def __init__(self, shard_records: "RisingMap", layers: Sequence["Layer"]) -> None:
        self._shard_records, self._layers = shard_records, layers

    def route(self, rows: Integers) -> tuple[Integers, Integers]:
        """Return the records of all rows, each row's in the order of the layers, and the bounds between the rows."""
        outside = (rows < 0) | (rows >= self._shard_records.size)
        if outside.any():
            raise IndexError(int(rows[outside][0]))
        shard_records = self._shard_records.apply(rows)
        records = np.array([layer.apply(shard_records) for layer in self._layers], np.int64)
        records = records.reshape(len(self._layers), len(rows)).T
        is_read = records != NOWHERE
        return records[is_read], np.append(0, np.cumsum(is_read.sum(axis=1)))
