"""The interface of a plan node.

Behind each `Dataset` is a tree of nodes, its *plan*. The leaves are scans, which read stored rows. Every other node
turns a request for its own rows into requests to its children, and makes its answer of theirs.

To add a view, write one module here with a subclass of `Node`, and a method of `Dataset` that builds it. The abstract
methods are enough for a node that makes each row of one row of one child. Loaders, prefetching, `where`, samplers,
saved states and Ray then work with it. Any other node also overrides `stored_rows` and `matching_rows`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Literal, TypeVar

import numpy as np

from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.plan.properties import Properties
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.random_key import RandomKey
from recordfmt.dataset.rows import chunks
from recordfmt.format.record import Batch, Record
from recordfmt.kernel.contract import Integers

if TYPE_CHECKING:
    from recordfmt.dataset.plan.scan import Scan
    from recordfmt.index.rowset import RowSet

T = TypeVar("T")
Aspect = Literal["value", "length"]  # what is taken from the index about a field

STREAM_BYTES = 8 << 20  # about how much `Node.stream` reads at once, unless one row is larger


class Node(ABC):
    """One step of a plan. It never changes, so threads and views may share it."""

    properties: Properties
    children: tuple["Node", ...]

    # Reading

    @abstractmethod
    def records(self, request: ReadRequest) -> list[Record]:
        """Return the requested rows as one dict for each."""

    @abstractmethod
    def batch(self, request: ReadRequest) -> Batch:
        """Return the requested rows as one dict of columns."""

    def record(self, row: int) -> Record:
        """Return one row. A node overrides this only to be quicker."""
        return self.records(ReadRequest(np.array([row], np.int64)))[0]

    def stream(self, request: ReadRequest) -> Iterator[Record]:
        """Yield what `records` returns, and hold only a few megabytes of it at a time. This is how a map reads."""
        for run in request.in_runs(max(STREAM_BYTES // self.row_bytes(), 1)):
            yield from drain(self.records(run))

    def row_bytes(self) -> int:
        """Return a rough size of one row in memory, which is at least 1."""
        return max(child.row_bytes() for child in self.children)

    # Where rows come from

    @abstractmethod
    def inputs(self, rows: Integers) -> Iterator[tuple["Node", Integers]]:
        """Yield each child that reading these rows will ask, with the rows that it will be asked for."""

    def origins(self, rows: Integers) -> Iterator[tuple["Scan", Integers]]:
        """Yield each scan that reading these rows will ask, with the stored rows of its catalog that it will read."""
        for child, child_rows in self.inputs(rows):
            yield from child.origins(child_rows)

    def stored_rows(self, rows: Integers, field: str | None = None) -> Integers:
        """Return the one stored row that stands for each row, and that holds its value of `field` if one is named."""
        child, child_rows = self._one_to_one(rows)
        return child.stored_rows(child_rows, field)

    def matching_rows(self, select: Callable[[OpenCatalog], "RowSet"]) -> "RowSet":
        """Return the rows that are made only of selected stored rows. `select` gives those for each catalog."""
        from recordfmt.index.rowset import RowSet

        matching = self.children[0].matching_rows(select)
        if len(matching) == 0:
            return matching
        return RowSet.of(rows[matching.contains(self._one_to_one(rows)[1])] for rows in chunks(self.properties.length))

    def random_key(self, rows: Integers) -> RandomKey:
        """Return the key for a random map over these rows, when its request has none."""
        return RandomKey(0, 0, rows)

    def replaced_fields(self, names: Collection[str], aspect: Aspect) -> Iterator[tuple[str, str]]:
        """Yield each of these stored fields that a map has changed, with the name of that map's function."""
        for child in self.children:
            if child.properties.is_mapped:
                yield from child.replaced_fields(names, aspect)

    @abstractmethod
    def identity(self, with_maps: bool = False) -> str:
        """Return a text that says which rows these are, in which order. It is the same in every process and path.

        Saved loader states hold a hash of it, so a released node's identity must never change. Maps are left out
        unless `with_maps`, so that a run may resume with another augmentation.
        """

    # Rewriting

    @abstractmethod
    def with_children(self, children: Sequence["Node"]) -> "Node":
        """Return the same step over other children, which have the same rows as these."""

    def project(self, names: Sequence[str] | None = None, images: str | None = None) -> "Node":
        """Return the same rows with only these fields, or with another form of images. None changes nothing."""
        return self.with_children([child.project(names, images) for child in self.children])

    def excerpt(self, rows: Integers) -> "Node":
        """Return a copy with a small pickle, in which only these rows can be read. They keep their numbers."""
        if not self.properties.holds_row_lists:
            return self
        asked = dict(self.inputs(rows))
        return self.with_children([child.excerpt(asked[child]) if child in asked else child for child in self.children])

    def _one_to_one(self, rows: Integers) -> tuple["Node", Integers]:
        """Return the only child, and the one row of it that each of `rows` is made of."""
        (child, child_rows), *others = self.inputs(rows)
        if others or len(child_rows) != len(rows):
            raise TypeError(f"{type(self).__name__} combines rows, so it must override stored_rows and matching_rows")
        return child, child_rows


def drain(items: list[T]) -> Iterator[T]:
    """Yield a list's items in order while emptying it, so that each is freed as soon as the caller is done with it."""
    items.reverse()
    while items:
        yield items.pop()
