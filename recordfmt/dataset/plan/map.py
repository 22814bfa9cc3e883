"""The node behind `map` and `random_map`, a user's function of each record, and what `map_batches` shares with it."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from recordfmt.dataset import collate
from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.user_code import call_user, name_of
from recordfmt.errors import SchemaError
from recordfmt.format.record import Batch, Record
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Schema
from recordfmt.schema.conform import conform
from recordfmt.schema.images import ImageModes

if TYPE_CHECKING:
    from recordfmt.index.rowset import RowSet

_LARGE_ARRAY_BYTES = 16 << 10
_CONTAINERS = frozenset({dict, list, tuple})
_MAY_HOLD_ARRAYS = _CONTAINERS | {np.ndarray}


class FunctionNode(Node):
    """A node whose rows a user's function makes, each of the same row of its child.

    Args:
        child: The function's input.
        function: The user's function.
        method: The method of `Dataset` that was given it: "map", "random_map" or "map_batches".
        declared: The schema that results must fit, if there is one.
        selected: The fields of a result that a later `select` has kept, or None for all.
    """

    def __init__(
        self,
        child: Node,
        function: Callable[..., object],
        method: str,
        declared: Schema | None,
        selected: Sequence[str] | None = None,
    ) -> None:
        self.child, self.children, self.function, self.method = child, (child,), function, method
        self._declared, self._is_random, self.selected = declared, method == "random_map", selected
        self.properties = child.properties._replace(
            schema=declared if declared is None or selected is None else Schema(declared.pick(selected)),
            images=None,
            rgb_fields=(),
            is_mapped=True,
            random_maps=child.properties.random_maps + self._is_random,
        )

    def inputs(self, rows: Integers) -> Iterator[tuple[Node, Integers]]:
        yield self.child, rows

    def matching_rows(self, select: Callable[[OpenCatalog], "RowSet"]) -> "RowSet":
        return self.child.matching_rows(select)

    def unmapped_fields(self) -> frozenset[str]:
        return frozenset()

    def identity(self, with_maps: bool = False) -> str:
        if not with_maps:
            return self.child.identity()
        return f"{self.child.identity(True)}.{self.method}({name_of(self.function)}{self.spell_options()})"

    def reads_batches(self, for_batch: bool) -> bool:
        """Return whether a mapped child is asked for columns and not records, to make a batch or else records."""
        return False

    def spell_options(self) -> str:
        """Return the call's further arguments that decide which fields the function gets, each after a comma."""
        return ""

    def with_children(self, children: Sequence[Node]) -> Node:
        return type(self)(children[0], self.function, self.method, self._declared, self.selected)

    def project(self, names: Sequence[str] | None = None, images: ImageModes | None = None) -> Node:
        """Return a node that keeps only these fields of each result. The function gets its records as before."""
        if names is None:
            return self
        if self.properties.schema is not None:
            self.properties.schema.pick(names)  # which refuses a field that an earlier `select` left out
        return type(self)(self.child, self.function, self.method, self._declared, names)

    def without_handles(self, kept: Collection[str] = ()) -> Node:
        return self

    def _place(self, row: int) -> str:
        stored = self.stored_rows(np.array([row], np.int64))[0]
        return f"row {row}" if stored == row else f"row {row} (stored row {stored})"


class Map(FunctionNode):
    """A node that calls a function with each of its child's records. It streams them, and never holds a whole batch."""

    def record(self, row: int) -> Record:
        if self._is_random:
            return super().record(row)
        return self._apply((self.child.record(row),), row)

    def records(self, request: ReadRequest) -> list[Record]:
        results = self.stream(request)
        if len(request.rows) < 2:
            return list(results)
        # Looking through each result for slices would show in the time of small rows. There, the first stands for all.
        first = next(results)
        records = [_without_large_bases(first)]
        may_hold_slices = records[0] is not first or self._has_large_inputs
        del first
        records += map(_without_large_bases, results) if may_hold_slices else results
        return records

    def batch(self, request: ReadRequest) -> Batch:
        records, schema = self.records(request), self.properties.schema
        return collate.by_values(records, request.rows) if schema is None else collate.by_schema(schema, records)

    def stream(self, request: ReadRequest) -> Iterator[Record]:
        return self.results(self.child.stream(request), request)

    def results(self, inputs: Iterator[Record], request: ReadRequest) -> Iterator[Record]:
        """Return the function's results for a request, given the child's records."""
        # No variable holds an input, so that each is freed before the next is read.
        rows = request.rows.tolist()
        if not self._is_random:
            return (self._apply((next(inputs),), row) for row in rows)
        key, number = request.random_key or self.child.random_key(request.rows), self.properties.random_maps
        return (self._apply((next(inputs), key.generator(at, number)), row) for at, row in enumerate(rows))

    @functools.cached_property
    def _has_large_inputs(self) -> bool:
        return self.child.row_bytes() > _LARGE_ARRAY_BYTES

    def _apply(self, arguments: tuple[Record, *tuple[object, ...]], row: int) -> Record:
        """Return the function's checked result for one row."""
        result: Any = call_user(self.function, arguments, lambda: self._place(row))
        try:
            if result is None:
                raise SchemaError("it is None, where the function must return the record")
            if self._declared is not None:
                result = conform(self._declared, result)
            for name in self.selected or ():
                if not isinstance(result, Mapping) or name not in result:
                    raise SchemaError(f"there is no field {name!r} to select", field=name)
        except SchemaError as error:
            message = f"the result of {name_of(self.function)} for {self._place(row)}: {error}"
            raise SchemaError(message, row=row, field=error.field) from None
        record: Record = result if self.selected is None else {name: result[name] for name in self.selected}
        return record


def _without_large_bases(value: Any, depth: int = 0) -> Any:
    """Return a map's result with a copy of each array that is a small slice of a large one, which it would keep alive.

    A container with such an array is copied too, since the function may still own it.
    """
    kind = type(value)
    if kind is np.ndarray:
        base = value.base
        base_bytes = len(base) if isinstance(base, bytes) else getattr(base, "nbytes", 0)
        return value.copy() if base_bytes > _LARGE_ARRAY_BYTES and base_bytes > 2 * value.nbytes else value
    if kind not in _CONTAINERS or depth > 2:
        return value
    if kind is list and depth and value and type(value[0]) not in _MAY_HOLD_ARRAYS:
        return value  # such as token ids, which would take long to go through
    copies = {}
    for key, item in value.items() if kind is dict else enumerate(value):
        if type(item) in _MAY_HOLD_ARRAYS and (copy := _without_large_bases(item, depth + 1)) is not item:
            copies[key] = copy
    if not copies:
        return value
    return value | copies if kind is dict else kind(copies.get(at, item) for at, item in enumerate(value))
