"""The node behind slices, `subset`, `shuffle`, `shard`, `where` and `split`: some of its child's rows."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.random_key import RandomKey
from recordfmt.dataset.rows import chunks
from recordfmt.dataset.selectors import HeldRows, RowBitmap, RowListExcerpt, RowRange, Selector, Shuffle
from recordfmt.errors import ArgumentError
from recordfmt.format.record import Batch, Record
from recordfmt.kernel.contract import Integers

if TYPE_CHECKING:
    from recordfmt.index.rowset import RowSet

Remake = Callable[[Node], Node]  # makes the same view of another node
# Slices of slices share one selector, so that a loop of them takes constant space. Their remakes must not undo that.
_MOST_REMAKES = 64
_FEW_MATCHES = 4  # undoing a shuffle for each match pays if the view has so many times as many rows


def pick(node: Node, selector: Selector, remake: Remake | None = None, partition: str = "") -> "Pick":
    """Return a node of the rows that `selector` picks. `partition` names the `shard` view that it is, if any.

    Without `remake`, the view cannot be replayed on another number of rows.

    Picking from a pick adds a selector to it and not a node, so that no number of them overflows the stack.
    """
    is_shuffled, holds_row_lists = isinstance(selector, Shuffle), isinstance(selector, HeldRows)
    if not isinstance(node, Pick):
        return Pick(node, (selector,), is_shuffled, holds_row_lists, partition, (remake,) if remake else ())
    can_replay = 0 < len(node.remakes) < _MOST_REMAKES
    selectors = (selector, *node.selectors)
    if isinstance(selector, RowRange) and isinstance(node.selectors[0], RowRange):
        selectors = (node.selectors[0].picked_by(selector), *node.selectors[1:])
    return Pick(
        node.child,
        selectors,
        is_shuffled or node.properties.is_shuffled,
        holds_row_lists or node.properties.holds_row_lists,
        node.partitions + partition,
        (*node.remakes, remake) if remake and can_replay else (),
    )


class Pick(Node):
    """Translates row numbers through its selectors, from the first to the last, and asks its child for the result.

    `remakes` repeat the calls that made it of its child, in their order. There are none if any is unknown.
    """

    def __init__(
        self,
        child: Node,
        selectors: tuple[Selector, ...],
        is_shuffled: bool,
        holds_row_lists: bool,
        partitions: str,
        remakes: tuple[Remake, ...],
    ) -> None:
        self.remakes = remakes
        self.child, self.children, self.selectors, self.partitions = child, (child,), selectors, partitions
        inherited = child.properties
        self._has_random_maps = inherited.random_maps > 0
        self.properties = inherited._replace(
            length=len(selectors[0]),
            is_whole=False,
            member_lengths=None,
            is_shuffled=is_shuffled or inherited.is_shuffled,
            holds_row_lists=holds_row_lists or inherited.holds_row_lists,
            partitions=inherited.partitions + partitions,
        )

    def record(self, row: int) -> Record:
        if self._has_random_maps:
            return super().record(row)
        for selector in self.selectors:
            row = selector.one(row)
        return self.child.record(row)

    def records(self, request: ReadRequest) -> list[Record]:
        return self.child.records(self.child_request(request))

    def batch(self, request: ReadRequest) -> Batch:
        return self.child.batch(self.child_request(request))

    def stream(self, request: ReadRequest) -> Iterator[Record]:
        return self.child.stream(self.child_request(request))

    def inputs(self, rows: Integers) -> Iterator[tuple[Node, Integers]]:
        yield self.child, self._child_rows(rows)

    def matching_rows(self, select: Callable[[OpenCatalog], "RowSet"]) -> "RowSet":
        """Return the matching rows. It undoes the selectors that it can, and tries each row through the others."""
        from recordfmt.index.rowset import CHUNK_ROWS, RowSet

        matching, selectors = self.child.matching_rows(select), list(self.selectors)
        while selectors and len(matching):
            if isinstance(earliest := selectors[-1], RowBitmap):
                matching = matching.positions_in(earliest.row_set)
            elif isinstance(earliest, RowRange) and (rows := earliest.consecutive()) is not None:
                matching = matching.positions_in_range(rows.start, rows.stop)
            elif isinstance(earliest, Shuffle) and _FEW_MATCHES * len(matching) < self.properties.length:
                matching = RowSet.of(map(earliest.positions_of, matching.chunks()))
            else:
                picked = (_picked(selectors, positions) for positions in chunks(self.properties.length, CHUNK_ROWS))
                return RowSet.of_masks(map(matching.contains, picked))
            selectors.pop()
        return matching

    def random_key(self, rows: Integers) -> RandomKey:
        return self.shuffle_key(rows) or self.child.random_key(self._child_rows(rows))

    def identity(self, with_maps: bool = False) -> str:
        return self.child.identity(with_maps) + "".join(one.identity() for one in reversed(self.selectors))

    def pins_rows(self) -> bool:
        return all(getattr(one, "pins_rows", False) for one in self.selectors) and self.child.pins_rows()

    def with_children(self, children: Sequence[Node]) -> Node:
        return self._with(children[0], self.selectors, self.remakes)

    def replay(self, children: Sequence[Node]) -> Node:
        (node,) = children
        if not self.remakes:
            if node.properties.length != self.child.properties.length:
                raise ArgumentError("it does not remember how its rows were picked")
            return self.with_children(children)
        for remake in self.remakes:
            node = remake(node)
        return node

    def excerpt(self, rows: Integers) -> Node:
        if not self.properties.holds_row_lists:
            return self
        selectors: list[Selector] = []
        for selector in self.selectors:
            selectors.append(RowListExcerpt(selector, rows) if isinstance(selector, HeldRows) else selector)
            rows = selector.many(rows)
        return self._with(self.child.excerpt(rows), tuple(selectors), ())

    def _with(self, child: Node, selectors: tuple[Selector, ...], remakes: tuple[Remake, ...]) -> "Pick":
        return Pick(
            child, selectors, self.properties.is_shuffled, self.properties.holds_row_lists, self.partitions, remakes
        )

    def _child_rows(self, rows: Integers) -> Integers:
        return _picked(self.selectors, rows)

    def child_request(self, request: ReadRequest) -> ReadRequest:
        """Return what the child is asked, for a request to this node."""
        rows = request.rows
        key = (request.random_key or self.shuffle_key(rows)) if self._has_random_maps else None
        for selector in self.selectors:  # as `_child_rows`, since a second call shows in the time of a small batch
            rows = selector.many(rows)
        return ReadRequest(rows, key, request.prefetched, request.image_ledger)

    def shuffle_key(self, rows: Integers) -> RandomKey | None:
        """Return the key that the latest `Dataset.shuffle` here gives these rows, if there is one."""
        for selector in self.selectors:
            if isinstance(selector, Shuffle) and selector.purpose == "shuffle":
                return RandomKey(selector.seed, selector.epoch, rows, selector.partitions)
            rows = selector.many(rows)
        return None


def _picked(selectors: Sequence[Selector], rows: Integers) -> Integers:
    for selector in selectors:
        rows = selector.many(rows)
    return rows
