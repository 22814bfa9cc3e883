"""The node behind `map` and `random_map`: a user's function of each record."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from recordfmt.dataset import collate
from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.plan.node import Aspect, Node
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.random_key import RandomKey
from recordfmt.dataset.user_code import call_user, name_of
from recordfmt.errors import ArgumentTypeError, SchemaError
from recordfmt.format.record import Batch, Record
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Schema
from recordfmt.schema.conform import conform
from recordfmt.schema.refusal import describe

if TYPE_CHECKING:
    from recordfmt.index.rowset import RowSet

_LARGE_ARRAY_BYTES = 1 << 20


def map_records(node: Node, function: Callable[..., object], schema: Mapping[str, str] | None, is_random: bool) -> Node:
    """Return the node for `Dataset.map` or `Dataset.random_map`, after checking their arguments."""
    if not callable(function):
        raise ArgumentTypeError(f"map needs a function, not {describe(function)}")
    return Map(node, function, None if schema is None else Schema.parse(schema), is_random)


class Map(Node):
    """Calls a function with each of its child's records. It streams them, so it never holds a whole batch of inputs.

    `declared` is the schema that results must fit, if there is one. `selected` has the fields of a result that a later
    `select` has kept, or None for all.
    """

    def __init__(
        self,
        child: Node,
        function: Callable[..., object],
        declared: Schema | None,
        is_random: bool,
        selected: Sequence[str] | None = None,
    ) -> None:
        self.child, self.children, self.function = child, (child,), function
        self._declared, self._is_random, self._selected = declared, is_random, selected
        self._is_replaced: dict[tuple[str, Aspect], bool] = {}  # what probes have found, for each field
        self.properties = child.properties._replace(
            schema=declared if declared is None or selected is None else Schema(declared.pick(selected)),
            images=None,
            rgb_fields=(),
            is_mapped=True,
            random_maps=child.properties.random_maps + is_random,
        )

    def record(self, row: int) -> Record:
        if self._is_random:
            return super().record(row)
        return self._apply(None, self.child.record(row), row, 0)

    def records(self, request: ReadRequest) -> list[Record]:
        return list(map(_without_large_bases, self.stream(request)))

    def batch(self, request: ReadRequest) -> Batch:
        records, schema = self.records(request), self.properties.schema
        return collate.by_values(records, request.rows) if schema is None else collate.by_schema(schema, records)

    def stream(self, request: ReadRequest) -> Iterator[Record]:
        return self.apply(request, self.child.stream(request))

    def apply(self, request: ReadRequest, inputs: Iterator[Record]) -> Iterator[Record]:
        """Yield the function's result for each of `inputs`, which are the child's records for `request`."""
        key = (request.random_key or self.child.random_key(request.rows)) if self._is_random else None
        # Unlike a loop's variable, `map` does not keep the last input alive while the next one is read.
        return map(functools.partial(self._apply, key), inputs, request.rows.tolist(), itertools.count())

    def inputs(self, rows: Integers) -> Iterator[tuple[Node, Integers]]:
        yield self.child, rows

    def matching_rows(self, select: Callable[[OpenCatalog], "RowSet"]) -> "RowSet":
        return self.child.matching_rows(select)

    def random_key(self, rows: Integers) -> RandomKey:
        return self.child.random_key(rows)

    def replaced_fields(self, names: Collection[str], aspect: Aspect) -> Iterator[tuple[str, str]]:
        from recordfmt.dataset.probe import changed_fields

        yield from super().replaced_fields(names, aspect)
        if unknown := [name for name in names if (name, aspect) not in self._is_replaced]:
            changed = changed_fields(self.child, self.apply, unknown, aspect)
            self._is_replaced.update({(name, aspect): name in changed for name in unknown})
        yield from ((name, name_of(self.function)) for name in names if self._is_replaced[name, aspect])

    def identity(self, with_maps: bool = False) -> str:
        if not with_maps:
            return self.child.identity()
        return f"{self.child.identity(True)}.{'random_map' if self._is_random else 'map'}({name_of(self.function)})"

    def with_children(self, children: Sequence[Node]) -> Node:
        return Map(children[0], self.function, self._declared, self._is_random, self._selected)

    def project(self, names: Sequence[str] | None = None, images: str | None = None) -> Node:
        """Return a node that keeps only these fields of each result. The function gets its records as before."""
        if names is None:
            return self
        if self.properties.schema is not None:
            self.properties.schema.pick(names)  # which refuses a field that an earlier `select` left out
        return Map(self.child, self.function, self._declared, self._is_random, names)

    def _apply(self, key: RandomKey | None, record: Record, row: int, at: int) -> Record:
        """Return the checked result for one record, which is number `at` among those that `key` is for."""
        arguments = (record,) if key is None else (record, key.generator(at, self.properties.random_maps))
        result: Any = call_user(self.function, arguments, lambda: self._place(row))
        try:
            if result is None:
                raise SchemaError("it is None, where the function must return the record")
            if self._declared is not None:
                result = conform(self._declared, result)
            for name in self._selected or ():
                if not isinstance(result, Mapping) or name not in result:
                    raise SchemaError(f"there is no field {name!r} to select", field=name)
        except SchemaError as error:
            message = f"the result of {name_of(self.function)} for {self._place(row)}: {error}"
            raise SchemaError(message, row=row, field=error.field) from None
        record = result if self._selected is None else {name: result[name] for name in self._selected}
        return record

    def _place(self, row: int) -> str:
        stored = self.stored_rows(np.array([row], np.int64))[0]
        return f"row {row}" if stored == row else f"row {row} (stored row {stored})"


def _without_large_bases(record: Record) -> Record:
    """Return the record with a copy of any array that is a small slice of a large one, which it would keep alive."""
    if type(record) is dict:
        for name, value in record.items():
            if type(value) is np.ndarray and value.base is not None:
                base_bytes = len(base) if isinstance(base := value.base, bytes) else getattr(base, "nbytes", 0)
                if base_bytes > max(_LARGE_ARRAY_BYTES, 2 * value.nbytes):
                    record = {**record, name: value.copy()}
    return record
