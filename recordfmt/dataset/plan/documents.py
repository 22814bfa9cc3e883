"""Which stored rows a plan's rows are made of, and the reverse. Neither reads a record.

A *document* is a stored row as one part of a plan's row: the whole of it, a row of a window, or a segment of a pack.
Datasets are numbered as in `properties.snapshots`.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from recordfmt.dataset.plan.concat import Concat
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.pack import Pack
from recordfmt.dataset.plan.window import Window
from recordfmt.dataset.rows import chunks
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE


class Documents(NamedTuple):
    """The documents of some rows, in order, with one item of each array for each. What does not apply is NOWHERE."""

    places: Integers  # of its row, among those that were asked about
    datasets: Integers
    row_ids: Integers
    starts: Integers  # in a pack: the first of the document's tokens that the row has
    stops: Integers  # one more than the last of them
    offsets: Integers  # where they lie in the row
    window_offsets: Integers  # in a window: which of its rows it is

    def at(self, indices: Integers) -> Self:
        """Return some of the documents."""
        return type(self)(*(column[indices] for column in self))


def documents_of(node: Node, rows: Integers) -> Documents:
    """Return the documents of some rows."""
    if _is_stored(node):
        stored, blank = node.stored_rows(rows), np.full(len(rows), NOWHERE)
        datasets = np.searchsorted(_dataset_starts(node), stored, side="right") - 1
        return Documents(np.arange(len(rows)), datasets, node.properties.row_ids(stored), blank, blank, blank, blank)
    if isinstance(node, Concat):
        first_datasets, parts = _first_datasets(node), []
        for number, places, own_rows in node.shares(rows):
            own = documents_of(node.children[number], own_rows)
            parts.append(own._replace(places=places[own.places], datasets=own.datasets + first_datasets[number]))
        joined = Documents(*map(np.concatenate, zip(*parts, strict=True)))
        return joined.at(np.argsort(joined.places, kind="stable"))
    if isinstance(node, Pack):
        segments = node.present_segments(rows)
        found = documents_of(node.child, segments.documents)
        starts, counts = segments.starts[found.places], segments.counts[found.places]
        offsets = segments.offsets[found.places]
        return found._replace(
            places=segments.places[found.places], starts=starts, stops=starts + counts, offsets=offsets
        )
    ((child, child_rows),) = node.inputs(rows)
    found = documents_of(child, child_rows)
    if isinstance(node, Window):
        places, window_offsets = np.divmod(found.places, node.properties.windows[0].size)
        return found._replace(places=places, window_offsets=window_offsets)
    return found


def rows_with(node: Node, row_id: int, datasets: Sequence[int]) -> Integers:
    """Return the rows that have a document with this id from any of these datasets, in rising order."""
    if not datasets:
        return np.empty(0, np.int64)
    if _is_stored(node):
        snapshots, ids = node.properties.snapshots, np.array([row_id])
        rows = np.concatenate([snapshots[number].numbering.rows_of_ids(ids) for number in datasets])
        return np.asarray((rows + _dataset_starts(node)[list(datasets)])[rows != NOWHERE])
    if isinstance(node, Concat):
        found, first_row = [], 0
        for member, (first, end) in zip(node.children, itertools.pairwise(_first_datasets(node)), strict=True):
            own = [number - first for number in datasets if first <= number < end]
            found.append(rows_with(member, row_id, own) + first_row)
            first_row += member.properties.length
        return np.concatenate(found)
    (child,) = node.children
    wanted = rows_with(child, row_id, datasets)
    if not len(wanted):
        return wanted
    if isinstance(node, Pack | Window):
        return node.rows_of(wanted)
    found = [rows[np.isin(next(node.inputs(rows))[1], wanted)] for rows in chunks(node.properties.length)]
    return np.concatenate([wanted[:0], *found])


def _is_stored(node: Node) -> bool:
    """Return whether a node's rows are just the stored rows of one catalog."""
    return not node.children or (node.properties.is_whole and len(node.properties.catalogs) == 1)


def _dataset_starts(node: Node) -> Integers:
    return np.cumsum([0, *(snapshot.manifest.rows for snapshot in node.properties.snapshots)], dtype=np.int64)


def _first_datasets(node: Concat) -> list[int]:
    return list(itertools.accumulate((len(member.properties.snapshots) for member in node.children), initial=0))
