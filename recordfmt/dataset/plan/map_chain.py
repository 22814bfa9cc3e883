"""The node that holds a long run of maps and picks side by side, so that no number of them overflows Python's stack.

A plan's methods recurse through its nodes. Once a plan is `_MOST_LEVELS` deep, a further map therefore first folds the
maps and picks below it into one `MapChain`, which goes through them in a loop. Shallower plans have no such node.
"""

import copy
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NoReturn

from recordfmt.dataset.plan.map import FunctionNode
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.pick import Pick
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.random_key import RandomKey
from recordfmt.format.record import Batch, Record
from recordfmt.kernel.contract import Integers
from recordfmt.schema.images import ImageModes

_MOST_LEVELS = 32

Rewrite = Callable[[Node], Node]


def folded(node: Node) -> Node:
    """Return a node with the same rows that leaves room on the stack for another map. As a rule it is this one."""
    levels = [node]
    while levels[-1].children:
        levels.append(levels[-1].children[0])
    if len(levels) < _MOST_LEVELS:
        return node
    count = next(at for at, one in enumerate(levels) if not isinstance(one, FunctionNode | Pick | MapChain))
    if count < 2:
        return node
    *later, first = levels[:count]
    earlier = first.steps if isinstance(first, MapChain) else _over_stubs(levels[count], [first])
    others = [step for one in reversed(later) for step in one.steps]
    return MapChain(levels[count], (*earlier, *_over_stubs(earlier[-1], others)))


def _over_stubs(child: Node, steps: Iterable[Node]) -> tuple[Node, ...]:
    """Return the same steps as they would be one over the other, above a child, but each over a `_Stub`."""
    rebuilt = [child]
    for step in steps:
        rebuilt.append(step.with_children([_Stub(rebuilt[-1])]))
    return tuple(rebuilt[1:])


class MapChain(Node):
    """Applies maps and picks to its child's rows, from the first to the last. Each runs on a whole request in turn.

    Args:
        child: The input of the first step.
        steps: The maps and picks, each over a stub of the one before it.
    """

    def __init__(self, child: Node, steps: tuple[Node, ...]) -> None:
        self.child, self.children, self._steps = child, (child,), steps
        self.properties = steps[-1].properties

    @property
    def steps(self) -> tuple[Node, ...]:
        return self._steps

    def records(self, request: ReadRequest) -> list[Record]:
        records: list[Record] = self._read(request, as_batch=False)
        return records

    def batch(self, request: ReadRequest) -> Batch:
        batch: Batch = self._read(request, as_batch=True)
        return batch

    def stream(self, request: ReadRequest) -> Iterator[Record]:
        if self.maps_batches():  # in one call, so that a later map does not change how rows are batched
            yield from self.records(request)
        else:
            yield from super().stream(request)

    def maps_batches(self) -> bool:
        return any(step.maps_batches() for step in self._steps) or self.child.maps_batches()

    def unmapped_fields(self) -> frozenset[str]:
        return self._steps[-1].unmapped_fields()

    def inputs(self, rows: Integers) -> Iterator[tuple[Node, Integers]]:
        yield self.child, self._rows_below(len(self._steps), rows)

    def random_key(self, rows: Integers) -> RandomKey:
        for step in reversed(self._steps):
            if isinstance(step, Pick) and (key := step.shuffle_key(rows)):
                return key
            ((_, rows),) = step.inputs(rows)
        return self.child.random_key(rows)

    def identity(self, with_maps: bool = False) -> str:
        return self.child.identity(with_maps) + "".join(step.identity(with_maps) for step in self._steps)

    def with_children(self, children: Sequence[Node]) -> Node:
        return MapChain(children[0], _over_stubs(children[0], self._steps))

    def replay(self, children: Sequence[Node]) -> Node:
        (node,) = children
        for step in self._steps:
            node = step.replay([folded(node) if isinstance(step, FunctionNode) else node])
        return node

    def project(self, names: Sequence[str] | None = None, images: ImageModes | None = None) -> Node:
        child, steps = self._rewritten(lambda node: node.project(names, images))
        return MapChain(child, _over_stubs(child, steps)) if steps else child

    def without_handles(self, kept: Collection[str] = ()) -> Node:
        child, _ = self._rewritten(lambda node: node.without_handles(kept))
        return self if child is self.child else self.with_children([child])

    def _rewritten(self, rewrite: Rewrite) -> tuple[Node, list[Node]]:
        """Return the child and the steps after a rewriting, which each step may pass on to the one before it."""
        later: list[Node] = []
        for at in reversed(range(len(self._steps))):
            stub = rewrite(self._steps[at])
            if not isinstance(stub, _Stub):  # else the step has dropped out
                later.append(stub)
                (stub,) = stub.children
            assert isinstance(stub, _Stub)
            if stub.rewrite is None:
                return self.child, [*self._steps[:at], *reversed(later)]
            rewrite = stub.rewrite
        return rewrite(self.child), later[::-1]

    def _rows_below(self, count: int, rows: Integers) -> Integers:
        """Return the child's rows for some rows of what the first `count` steps give."""
        for step in reversed(self._steps[:count]):
            ((_, rows),) = step.inputs(rows)
        return rows

    def _stored_rows_below(self, count: int, rows: Integers) -> Integers:
        return self.child.stored_rows(self._rows_below(count, rows))

    def _read(self, request: ReadRequest, as_batch: bool) -> Any:
        """Pass a request down through all steps, and then the child's answer up."""
        asked = []
        for step in reversed(self._steps):
            asked.append((step, request, as_batch))
            if isinstance(step, Pick):
                request = step.child_request(request)
            elif isinstance(step, FunctionNode):
                as_batch = step.reads_batches(as_batch)
        values: Any = self.child.batch(request) if as_batch else self.child.records(request)
        key = self.child.random_key(request.rows) if self.properties.random_maps else None
        row_bytes = self.child.row_bytes()
        for at, (step, request, as_batch) in enumerate(reversed(asked)):
            if isinstance(step, Pick):
                key = key and (step.shuffle_key(request.rows) or key)
                continue
            stored_rows = functools.partial(self._stored_rows_below, at)
            step = step.with_children([_Answer(step.children[0], values, key, row_bytes, stored_rows)])
            values = step.batch(request) if as_batch else step.records(request)
        return values


class _Stub(Node):
    """Stands for the child of a step. It has that child's properties, and no link to it.

    Attributes:
        rewrite: On the copy that `project` or `without_handles` returns, the same call, for the real child.
    """

    children = ()

    def __init__(self, node: Node) -> None:
        self.properties, self._unmapped_fields = node.properties, node.unmapped_fields()
        self.rewrite: Rewrite | None = None

    def records(self, request: ReadRequest) -> list[Record]:
        self._refuse()

    def batch(self, request: ReadRequest) -> Batch:
        self._refuse()

    def unmapped_fields(self) -> frozenset[str]:
        return self._unmapped_fields

    def inputs(self, rows: Integers) -> Iterator[tuple[Node, Integers]]:
        self._refuse()

    def identity(self, with_maps: bool = False) -> str:
        return ""

    def with_children(self, children: Sequence[Node]) -> Node:
        return self

    def project(self, names: Sequence[str] | None = None, images: ImageModes | None = None) -> Node:
        return self._noting(lambda node: node.project(names, images))

    def without_handles(self, kept: Collection[str] = ()) -> Node:
        return self._noting(lambda node: node.without_handles(kept))

    def _noting(self, rewrite: Rewrite) -> "_Stub":
        noted = copy.copy(self)
        noted.rewrite = rewrite
        return noted

    def _refuse(self) -> NoReturn:
        raise TypeError("a step of a chain has no rows by itself")


class _Answer(_Stub):
    """The child of a step during one read, which gives what the steps before it have made for that read."""

    def __init__(
        self, stub: Node, values: Any, key: RandomKey | None, row_bytes: int, stored: Callable[[Integers], Integers]
    ) -> None:
        super().__init__(stub)
        self.properties = stub.properties._replace(is_mapped=True)  # so that an update reads its child only once
        self._values, self._key, self._row_bytes, self._stored = values, key, row_bytes, stored

    def records(self, request: ReadRequest) -> list[Record]:
        records: list[Record] = self._values
        return records

    def batch(self, request: ReadRequest) -> Batch:
        batch: Batch = self._values
        return batch

    def stream(self, request: ReadRequest) -> Iterator[Record]:
        return iter(self.records(request))

    def row_bytes(self) -> int:
        return self._row_bytes

    def stored_rows(self, rows: Integers, field: str | None = None) -> Integers:
        return self._stored(rows)

    def random_key(self, rows: Integers) -> RandomKey:
        assert self._key is not None
        return self._key
