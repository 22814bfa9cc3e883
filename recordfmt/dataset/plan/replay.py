"""Making a view again of an earlier version, and reading that view's rows from the present one.

A loader needs both to finish an epoch that began before the data changed. `replayed` gives the plan that the same calls
would have built then, which decides the epoch's order. `with_present_values` makes that plan read today's values, and
`are_present` says which of its rows can still be read.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NoReturn

import numpy as np
from numpy.typing import NDArray

from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.plan.concat import Concat
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.pack import Pack
from recordfmt.dataset.plan.pick import pick
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.plan.row_ids import RowIds
from recordfmt.dataset.plan.scan import Scan
from recordfmt.errors import NotFoundError
from recordfmt.kernel.bit_maps import RisingMap
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.table.catalog import ROW_ID, Catalog

if TYPE_CHECKING:
    from recordfmt.index.rowset import RowSet


class Expired(Node):
    """Stands for the scan of a version of which only the lengths are known. That is enough to slice and shuffle it.

    Whatever would depend on its values or its files raises NotFoundError with the text `message`.
    """

    children = ()

    def __init__(self, present: Node, lengths: Sequence[int], catalog_identity: str, message: str) -> None:
        self.properties = present.properties.rearranged(sum(lengths))._replace(member_lengths=tuple(lengths))
        self._catalog_identity, self._message = catalog_identity, message

    def records(self, request: ReadRequest) -> NoReturn:
        raise NotFoundError(self._message)

    def batch(self, request: ReadRequest) -> NoReturn:
        raise NotFoundError(self._message)

    def row_bytes(self) -> NoReturn:
        raise NotFoundError(self._message)

    def inputs(self, rows: Integers) -> NoReturn:
        raise NotFoundError(self._message)

    def stored_rows(self, rows: Integers, field: str | None = None) -> NoReturn:
        raise NotFoundError(self._message)

    def matching_rows(self, select: Callable[[OpenCatalog], "RowSet"]) -> NoReturn:
        raise NotFoundError(self._message)

    def identity(self, with_maps: bool = False) -> str:
        return f"data({self._catalog_identity})"

    def pins_rows(self) -> bool:
        return False  # its catalogs are the present ones

    def with_children(self, children: Sequence[Node]) -> Node:
        return self


class Survivors:
    """A selector from the stored rows of earlier versions to those that have the same ids now, or to NOWHERE.

    Args:
        present: The catalog that is read now.
        lengths: The rows that each of its datasets had.
        to_ids: For each dataset, the maps that take an earlier row to its id, one after the other. None stands for a
            dataset whose rows have kept their numbers.
    """

    def __init__(self, present: Catalog, lengths: Sequence[int], to_ids: Sequence[Sequence[RisingMap] | None]) -> None:
        self._present, self._to_ids = present, to_ids
        self._starts = np.cumsum([0, *lengths], dtype=np.int64)
        self._present_starts = present.starts[present.first_shards]

    def __len__(self) -> int:
        return int(self._starts[-1])

    def one(self, position: int) -> int:
        return self.many(np.array([position])).item()

    def many(self, positions: Integers) -> Integers:
        owners, found = np.searchsorted(self._starts, positions, side="right") - 1, np.empty_like(positions)
        for owner in np.unique(owners).tolist():
            rows = self._rows_in(owner, positions[owners == owner] - self._starts[owner])
            found[owners == owner] = np.where(rows == NOWHERE, NOWHERE, rows + self._present_starts[owner])
        return found

    def identity(self) -> str:
        return ".survivors()"

    def _rows_in(self, owner: int, numbers: Integers) -> Integers:
        if (row_maps := self._to_ids[owner]) is None:
            return numbers
        for row_map in row_maps:
            numbers = row_map.apply(numbers)
        return self._present.snapshots[owner].numbering.rows_of_ids(numbers)


def leaves(node: Node) -> list[Node]:
    """Return the nodes that read stored rows, one for each of `properties.catalogs`."""
    return [node] if _is_leaf(node) else [leaf for child in node.children for leaf in leaves(child)]


def earlier_leaf(present: Node, earlier: OpenCatalog) -> Node:
    """Return a leaf that reads as many of the present one's fields as an earlier version has."""
    schema, images = earlier.catalog.schema, present.properties.images
    assert present.properties.schema is not None
    assert images is not None
    names = [name for name in present.properties.schema.positions if name in schema.positions or name == ROW_ID.name]
    return Scan(earlier, schema, images).project(names or [ROW_ID.name])


def replayed(node: Node, other_leaves: Iterator[Node]) -> Node:
    """Return the plan that the same calls build over other leaves."""
    if _is_leaf(node):
        return next(other_leaves)
    return node.replay([replayed(child, other_leaves) for child in node.children])


def with_present_values(earlier: Node, present: Iterator[tuple[Node, Survivors]]) -> Node:
    """Return a plan with the rows of an earlier one, that reads them from the present leaves.

    It must be asked only for rows that `are_present`.
    """
    if _is_leaf(earlier):
        return pick(*next(present))
    children = [with_present_values(child, present) for child in earlier.children]
    if isinstance(earlier, Pack):
        return earlier.with_changed_documents(children[0], are_present)
    return earlier.with_children(children)


def are_present(node: Node, rows: Integers) -> NDArray[np.bool_]:
    """Return whether each row of a plan from `with_present_values` is made only of rows that have not been deleted.

    A packed row leaves its deleted documents out, and so needs only one that is not.
    """
    if _is_leaf(node) or not len(rows):
        return np.asarray(rows != NOWHERE)
    if isinstance(node, Pack):
        return np.isin(np.arange(len(rows)), node.segments(rows).places)
    if isinstance(node, Concat):
        found = np.empty(len(rows), bool)
        for number, places, own_rows in node.shares(rows):
            found[places] = are_present(node.children[number], own_rows)
        return found
    ((child, child_rows),) = node.inputs(rows)
    return np.asarray(are_present(child, child_rows).reshape(len(rows), -1).all(axis=1))


def _is_leaf(node: Node) -> bool:
    return isinstance(node, Scan | RowIds | Expired)
