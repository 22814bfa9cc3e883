"""The node behind `windows`: sliding windows over a series, which are computed and not stored."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from recordfmt.dataset import index_queries
from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.properties import Properties, WindowSettings
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.random_key import RandomKey
from recordfmt.dataset.rows import chunks
from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.format.record import Batch, Record
from recordfmt.index.rowset import RowSet
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field, Schema


def windows(node: Node, settings: WindowSettings) -> "Window":
    """Return the node for `Dataset.windows`, after finding the unbroken runs of rows within which windows lie."""
    length, size = node.properties.length, settings.size
    if node.properties.packs:
        raise ArgumentError("windows need stored rows, and not packed ones; write the packs first")
    if node.properties.is_shuffled or node.properties.partitions or node.properties.windows:
        raise ArgumentError(
            "windows need consecutive stored rows; shuffle or shard after making them, and split before, with "
            "shuffle=False or `by`"
        )
    run_starts = _run_starts(node, settings.by)
    run_lengths = np.diff(run_starts, append=length)
    if 1 < size <= length == len(run_lengths):
        raise ArgumentError("no two of these rows follow each other with no gap and in one group, as a window's must")
    counts = np.maximum((run_lengths - size) // settings.stride + 1, 0)
    return Window(node, settings, run_starts, np.cumsum([0, *counts], dtype=np.int64))


def _run_starts(node: Node, by: str | None) -> Integers:
    """Return the rows at which a run starts: after a gap in the stored rows, or where the field `by` changes."""
    starts = [np.zeros(1, np.int64)]
    if by is not None:
        starts.append(np.flatnonzero(np.diff(index_queries.groups(node, by).codes)) + 1)
    may_lack_ids = any(snapshot.manifest.stamp for snapshot in node.properties.snapshots)
    if may_lack_ids or not node.properties.is_whole:
        for rows in chunks(node.properties.length - 1):
            numbers = node.stored_rows(np.append(rows, rows[-1] + 1))
            if may_lack_ids:  # a deleted row leaves a gap in the ids, even once it is compacted away
                numbers = _ids_end_to_end(node.properties, numbers)
            starts.append(rows[np.diff(numbers) != 1] + 1)
    return np.unique(np.concatenate(starts))


def _ids_end_to_end(properties: Properties, stored_rows: Integers) -> Integers:
    """Return the rows' ids, with each dataset's counted on from all that the datasets before it have ever used."""
    manifests = [snapshot.manifest for snapshot in properties.snapshots]
    owners = np.searchsorted(np.cumsum([one.rows for one in manifests]), stored_rows, side="right")
    first_ids = np.cumsum([0, *(one.stamp.next_row_id if one.stamp else one.rows for one in manifests)])
    return np.asarray(properties.row_ids(stored_rows) + first_ids[owners])


class Window(Node):
    """Makes each row of `size` consecutive rows of its child, stacked.

    It keeps two numbers for each run: the child's row at which it starts, and how many windows come before it.
    """

    def __init__(self, child: Node, settings: WindowSettings, run_starts: Integers, windows_before: Integers) -> None:
        self.child, self.children = child, (child,)
        self._settings, self._size = settings, settings.size
        self._run_starts, self._windows_before = run_starts, windows_before
        schema = child.properties.schema
        self.properties = child.properties.rearranged(int(windows_before[-1]))._replace(
            schema=None if schema is None else Schema(map(self._stacked_field, schema)),
            rgb_fields=(),
            windows=(settings,),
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
        runs = np.searchsorted(self._run_starts, child_rows, side="right") - 1
        offsets, stride = child_rows - self._run_starts[runs], self._settings.stride
        firsts = self._windows_before[runs] + np.maximum((offsets - self._size) // stride + 1, 0)
        ends = np.minimum(self._windows_before[runs] + offsets // stride + 1, self._windows_before[runs + 1])
        return np.unique(np.concatenate([child_rows[:0], *map(np.arange, firsts, ends)]))

    def stored_rows(self, rows: Integers, field: str | None = None) -> Integers:
        """Return each window's first stored row."""
        if field not in (None, self._settings.by):
            message = f"a window has many values of field {field!r}; only the field given as `by` has one"
            raise SchemaError(message, field=field)
        return self.child.stored_rows(self._first_rows(rows), field)

    def matching_rows(self, select: Callable[[OpenCatalog], RowSet]) -> RowSet:
        matching = self.child.matching_rows(select)
        return RowSet.of_masks(
            matching.contains_runs(self._first_rows(rows), self._size) for rows in chunks(self.properties.length)
        )

    def random_key(self, rows: Integers) -> RandomKey:
        return RandomKey(0, 0, rows)

    def identity(self, with_maps: bool = False) -> str:
        size, stride, by = self._settings
        return f"{self.child.identity(with_maps)}.windows({size}, stride={stride}, by={by!r})"

    def with_children(self, children: Sequence[Node]) -> Node:
        return Window(children[0], self._settings, self._run_starts, self._windows_before)

    def replay(self, children: Sequence[Node]) -> Node:
        return windows(children[0], self._settings)

    def excerpt(self, rows: Integers) -> Node:
        """Return the excerpt without listing a row once for each window that it is in, as `inputs` would."""
        if not self.properties.holds_row_lists:
            return self
        firsts = np.unique(self._first_rows(rows))
        counts = np.minimum(np.diff(firsts, append=firsts[-1] + self._size), self._size)  # the rows before the next
        covered = np.repeat(firsts + counts - np.cumsum(counts), counts) + np.arange(counts.sum())
        return self.with_children([self.child.excerpt(covered)])

    def _stacked_field(self, field: Field) -> Field:
        if field.varies:
            message = f"field {field.name!r} of type {field} varies in size and cannot be stacked; select the others"
            raise SchemaError(message, field=field.name)
        if field.type == "msgpack":
            return field
        return dataclasses.replace(field, shape=(self._size, *(field.shape or ())) if field.is_numeric else (-1,))

    def _first_rows(self, rows: Integers) -> Integers:
        runs = np.searchsorted(self._windows_before, rows, side="right") - 1
        return self._run_starts[runs] + (rows - self._windows_before[runs]) * self._settings.stride

    def _child_rows(self, rows: Integers) -> Integers:
        return (self._first_rows(rows)[:, None] + np.arange(self._size)).ravel()

    def _fold(self, column: Any, count: int) -> Any:
        """Return a column of `count` windows from the column of all their rows."""
        if isinstance(column, np.ndarray):
            return column.reshape(count, self._size, *column.shape[1:])
        items = list(column)
        return [items[start : start + self._size] for start in range(0, len(items), self._size)]
