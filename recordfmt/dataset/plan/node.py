"""The interface of a plan node.

Behind each `Dataset` is a tree of nodes, its *plan*. The leaves are scans, which read stored rows. Every other node
turns a request for its own rows into requests to its children, and makes its answer of theirs.

A view that only picks or reorders rows needs no node: write a `Selector` (dataset/selectors.py) and pass it to `pick`.

For any other, write one module here with a subclass of `Node`, and a method of `Dataset` that builds it. The subclass
sets `children` and `properties`, and defines the abstract methods. That is enough for a node with one child that makes
each row of one of the child's rows: loaders, prefetching, `where`, samplers, saved states and Ray then work with it. A
node that combines rows, as window.py does, or has several children, as concat.py does, also overrides `stored_rows`,
`matching_rows` and `random_key`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.plan.properties import Properties
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.random_key import RandomKey
from recordfmt.dataset.rows import chunks
from recordfmt.format.record import Batch, Record
from recordfmt.kernel.contract import Integers
from recordfmt.schema.images import ImageModes

if TYPE_CHECKING:
    from recordfmt.dataset.plan.scan import Scan
    from recordfmt.index.rowset import RowSet


STREAM_BYTES = 8 << 20  # about how much `Node.stream` reads at once, unless one row is larger
_OVERRIDE = "so it must override stored_rows, matching_rows and random_key"


class Node(ABC):
    """One step of a plan. It never changes, so threads and views may share it."""

    properties: Properties  # as a rule the child's, or `rearranged` of those, with any other changes
    children: tuple["Node", ...]

    @property
    def steps(self) -> tuple["Node", ...]:
        """The calls that this node stands for, in order: only itself, unless it is a `MapChain`."""
        return (self,)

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
            records = self.records(run)[::-1]
            while records:
                yield records.pop()  # so that each is freed as soon as the caller is done with it

    def row_bytes(self) -> int:
        """Return a rough size of one row in memory, which is at least 1."""
        return max(child.row_bytes() for child in self.children)

    def decodes_images(self) -> bool:
        """Return whether reading a row decodes any stored image."""
        return any(child.decodes_images() for child in self.children)

    def maps_batches(self) -> bool:
        """Return whether a user's function of a batch makes the rows, which are then best read many at a time."""
        return any(child.maps_batches() for child in self.children)

    def unmapped_fields(self) -> frozenset[str]:
        """Return the names of the fields whose values no user's function has made."""
        names = frozenset(field.name for field in self.properties.schema or ())
        if not self.properties.is_mapped:
            return names
        return names.intersection(*(child.unmapped_fields() for child in self.children))

    # Where rows come from

    @abstractmethod
    def inputs(self, rows: Integers) -> Iterator[tuple["Node", Integers]]:
        """Yield each child that reading these rows will ask, with the rows that it will be asked for."""

    def origins(self, rows: Integers) -> Iterator[tuple["Scan", Integers]]:
        """Yield each scan that reading these rows will ask, with the stored rows of its catalog that it will read."""
        for child, child_rows in self.inputs(rows):
            yield from child.origins(child_rows)

    def stored_rows(self, rows: Integers, field: str | None = None) -> Integers:
        """Return the one stored row that stands for each row, and that holds its value of `field` if one is named.

        With several scans, their stored rows are numbered end to end, in the order of `properties.catalogs`.
        """
        child, child_rows = self._one_to_one(rows)
        return child.stored_rows(child_rows, field)

    def matching_rows(self, select: Callable[[OpenCatalog], "RowSet"]) -> "RowSet":
        """Return the rows that are made only of selected stored rows. `select` gives those for each catalog."""
        from recordfmt.index.rowset import RowSet

        matching = self._only_child().matching_rows(select)
        if len(matching) == 0:
            return matching
        return RowSet.of_masks(matching.contains(self._one_to_one(rows)[1]) for rows in chunks(self.properties.length))

    def random_key(self, rows: Integers) -> RandomKey:
        """Return the key for a random map over these rows, when its request has none: that of a shuffle below."""
        child, child_rows = self._one_to_one(rows)
        return child.random_key(child_rows)

    @abstractmethod
    def identity(self, with_maps: bool = False) -> str:
        """Return a text that says which rows these are, in which order. It is the same in every process and path.

        Saved loader states hold a hash of it, so a released node's identity must never change. Maps are left out
        unless `with_maps`, so that a run may resume with another augmentation.
        """

    def pins_rows(self) -> bool:
        """Return whether `identity` alone says which rows these are, so that the cache may go by it."""
        return all(child.pins_rows() for child in self.children)

    # Rewriting

    @abstractmethod
    def with_children(self, children: Sequence["Node"]) -> "Node":
        """Return the same step over other children, which have the same rows as these."""

    def replay(self, children: Sequence["Node"]) -> "Node":
        """Return the node that the same call makes of other children, which may have other rows.

        A node overrides this if it keeps anything that it worked out from its children's rows.
        """
        return self.with_children(children)

    def project(self, names: Sequence[str] | None = None, images: ImageModes | None = None) -> "Node":
        """Return the same rows with only these fields, or with another form of images. None changes nothing."""
        return self.with_children([child.project(names, images) for child in self.children])

    def without_handles(self, kept: Collection[str] = ()) -> "Node":
        """Return the same rows with whole values in place of lazy handles, but for the fields `kept`.

        It is this very node if nothing changes. A user's function still gets the handles that it was written for.
        """
        children = [child.without_handles(kept) for child in self.children]
        return self if children == list(self.children) else self.with_children(children)

    def excerpt(self, rows: Integers) -> "Node":
        """Return a copy with a small pickle, in which only these rows can be read. They keep their numbers."""
        if not self.properties.holds_row_lists or len(self.children) != 1:
            return self
        asked = np.concatenate([child_rows for _, child_rows in self.inputs(rows)])
        return self.with_children([self.children[0].excerpt(asked)])

    def _only_child(self) -> "Node":
        if len(self.children) != 1:
            raise TypeError(f"{type(self).__name__} has several children, {_OVERRIDE}")
        return self.children[0]

    def _one_to_one(self, rows: Integers) -> tuple["Node", Integers]:
        """Return the only child, and the one row of it that each of `rows` is made of."""
        child = self._only_child()
        (_, child_rows), *others = self.inputs(rows)
        if others or len(child_rows) != len(rows):
            raise TypeError(f"{type(self).__name__} combines rows, {_OVERRIDE}")
        return child, child_rows
