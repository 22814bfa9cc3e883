"""What is known of a plan node's rows without reading any."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Schema
from recordfmt.schema.images import ImageModes
from recordfmt.table.catalog import mean_row_bytes
from recordfmt.table.snapshot import Snapshot


class WindowSettings(NamedTuple):
    """The arguments of one call of `Dataset.windows`."""

    size: int
    stride: int
    by: str | None


TokenValues = float | Mapping[str, float]  # a separator or a padding value: one number, or one for each field


class PackSettings(NamedTuple):
    """The checked arguments of one call of `Dataset.pack`."""

    fields: tuple[str, ...]
    length: int
    method: str
    separators: Mapping[str, float] | None  # for each field
    pads: Mapping[str, float]  # for each field
    long: str


class Properties(NamedTuple):
    """The facts about a node's rows. A node takes its child's, and replaces those that it changes.

    Whatever a guard, a sampler or an adapter must know about a view belongs here, so that no node can forget it.
    There are no defaults, so that a new property has to be worked out for a list of datasets too.
    """

    length: int
    schema: Schema | None  # None after a map that was given none
    # The data behind the rows, one for each scan. Stored rows are numbered through these, end to end.
    catalogs: tuple[OpenCatalog, ...]
    images: ImageModes | None  # the form of images, as in `rf.open`; None where a map decides it, or members differ
    rgb_fields: tuple[str, ...]  # the fields whose column in a batch is a Ragged of RGB images
    transforms: Mapping[str, str]  # for each stored field that a transform decodes on the way here, its `repr`
    is_whole: bool  # whether row i comes from stored row i, for all stored rows
    member_lengths: tuple[int, ...] | None  # of the datasets laid end to end here, while all are still whole
    is_mapped: bool  # whether a user's function has made the records, through `map` or `random_map`
    random_maps: int  # how many of those functions take a random generator, and 1 more for random transforms
    is_shuffled: bool
    partitions: str  # the `shard` views on the way here, such as "/0 of 8"; random keys include this text
    windows: tuple[WindowSettings, ...]
    packs: tuple[PackSettings, ...]
    holds_row_lists: bool  # whether the plan holds arrays of row numbers, which make its pickle large

    def rearranged(self, length: int) -> "Properties":
        """Return the properties of `length` rows that are made of these by moving, dropping, repeating or joining."""
        return self._replace(length=length, is_whole=False, member_lengths=None)

    def row_ids(self, stored_rows: Integers) -> Integers:
        """Return the id that each stored row has in its own dataset."""
        if len(self.catalogs) == 1:
            return self.catalogs[0].catalog.row_ids(stored_rows)
        starts = np.cumsum([0, *(one.catalog.rows for one in self.catalogs)])
        owners, ids = np.searchsorted(starts, stored_rows, side="right") - 1, np.empty_like(stored_rows)
        for owner in np.unique(owners).tolist():
            ids[owners == owner] = self.catalogs[owner].catalog.row_ids(stored_rows[owners == owner] - starts[owner])
        return ids

    @property
    def snapshots(self) -> list[Snapshot]:
        """The versions of stored datasets that the rows come from."""
        return [snapshot for one in self.catalogs for snapshot in one.catalog.snapshots]

    @property
    def stored_length(self) -> int:
        """The number of stored rows, in all catalogs."""
        return sum(one.catalog.rows for one in self.catalogs)

    @property
    def stored_row_bytes(self) -> int:
        """The stored size of an average row, over all catalogs."""
        return mean_row_bytes([one.catalog for one in self.catalogs])

    @property
    def is_remote(self) -> bool:
        """Whether any of the data is at a URL."""
        return any(one.catalog.is_remote for one in self.catalogs)
