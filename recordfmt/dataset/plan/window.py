"""The node behind `windows`: sliding windows over a series, which are computed and not stored."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.properties import WindowSettings
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.plan.window_runs import Runs, is_sorted
from recordfmt.dataset.random_key import RandomKey
from recordfmt.dataset.rows import chunks
from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.format.record import Batch, Record
from recordfmt.index.rowset import CHUNK_ROWS, RowSet
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field, Schema


def windows(node: Node, settings: WindowSettings) -> "Window":
    """Return the node for `Dataset.windows`, after finding the unbroken runs of rows within which windows lie."""
    if node.properties.packs:
        raise ArgumentError("windows need stored rows, and not packed ones; write the packs first")
    if node.properties.is_shuffled or node.properties.partitions or node.properties.windows:
        raise ArgumentError(
            "windows need consecutive stored rows; shuffle or shard after making them, and split before, with "
            "shuffle=False or `by`"
        )
    return Window(node, Runs.of_view(node, settings))


def places_of_windows(node: Node, rows: Integers) -> Integers:
    """Return numbers for some rows of a view of windows, which rise as those do along their series."""
    if not is_sorted(node):
        return node.stored_rows(rows)
    while len(node.children) == 1 and not isinstance(node, Window):
        ((node, rows),) = node.inputs(rows)
    return rows


class Window(Node):
    """Makes each row of `size` consecutive rows of its child, stacked. `runs` says where each starts."""

    def __init__(self, child: Node, runs: Runs) -> None:
        self.child, self.children, self._runs = child, (child,), runs
        self._settings, self._size = runs.settings, runs.settings.size
        schema = child.properties.schema
        self.properties = child.properties.rearranged(runs.windows)._replace(
            schema=None if schema is None else Schema(map(self._stacked_field, schema)),
            rgb_fields=(),
            windows=(runs.settings,),
            holds_row_lists=child.properties.holds_row_lists or runs.are_many,
        )

    def batch(self, request: ReadRequest) -> Batch:
        key = request.random_key
        if key is not None:
            key = key._replace(positions=(key.positions[:, None] * self._size + np.arange(self._size)).ravel())
        flat = self.child.batch(request.for_rows(self._child_rows(request.rows), key))
        return {name: self._fold(column, len(request.rows)) for name, column in flat.items()}

    def records(self, request: ReadRequest) -> list[Record]:
        batch = self.batch(request)
        return [{name: column[at] for name, column in batch.items()} for at in range(len(request.rows))]

    def row_bytes(self) -> int:
        return self._size * self.child.row_bytes()

    def inputs(self, rows: Integers) -> Iterator[tuple[Node, Integers]]:
        yield self.child, self._child_rows(rows)

    def rows_of(self, child_rows: Integers) -> Integers:
        """Return the windows that have any of these rows of the child, in rising order."""
        return self._runs.windows_with(child_rows)

    def stored_rows(self, rows: Integers, field: str | None = None) -> Integers:
        """Return each window's first stored row."""
        if field not in (None, self._settings.by):
            message = f"a window has many values of field {field!r}; only the field given as `by` has one"
            raise SchemaError(message, field=field)
        return self.child.stored_rows(self._runs.first_rows(rows), field)

    def matching_rows(self, select: Callable[[OpenCatalog], RowSet]) -> RowSet:
        matching = self.child.matching_rows(select)
        return RowSet.of_masks(
            matching.contains_runs(self._runs.first_rows(rows), self._size)
            for rows in chunks(self.properties.length, CHUNK_ROWS)
        )

    def random_key(self, rows: Integers) -> RandomKey:
        return RandomKey(0, 0, rows)

    def identity(self, with_maps: bool = False) -> str:
        size, stride, by = self._settings
        return f"{self.child.identity(with_maps)}.windows({size}, stride={stride}, by={by!r})"

    def with_children(self, children: Sequence[Node]) -> Node:
        return Window(children[0], self._runs)

    def replay(self, children: Sequence[Node]) -> Node:
        return windows(children[0], self._settings)

    def excerpt(self, rows: Integers) -> Node:
        """Return the excerpt without listing a row once for each window that it is in, as `inputs` would."""
        if not self.properties.holds_row_lists:
            return self
        firsts = np.unique(self._runs.first_rows(rows))
        counts = np.minimum(np.diff(firsts, append=firsts[-1] + self._size), self._size)  # the rows before the next
        covered = np.repeat(firsts + counts - np.cumsum(counts), counts) + np.arange(counts.sum())
        return Window(self.child.excerpt(covered), self._runs.excerpt(rows))

    def _stacked_field(self, field: Field) -> Field:
        if field.varies:
            message = f"field {field.name!r} of type {field} varies in size and cannot be stacked; select the others"
            raise SchemaError(message, field=field.name)
        if field.type == "msgpack":
            return field
        return dataclasses.replace(field, shape=(self._size, *(field.shape or ())) if field.is_numeric else (-1,))

    def _child_rows(self, rows: Integers) -> Integers:
        return (self._runs.first_rows(rows)[:, None] + np.arange(self._size)).ravel()

    def _fold(self, column: Any, count: int) -> Any:
        """Return a column of `count` windows from the column of all their rows."""
        if isinstance(column, np.ndarray):
            return column.reshape(count, self._size, *column.shape[1:])
        items = list(column)
        return [items[start : start + self._size] for start in range(0, len(items), self._size)]
