"""Sliding windows over a series, computed and not stored."""

import copy
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from recordfmt.dataset.dataset import Dataset, View
from recordfmt.dataset.draws import Draws
from recordfmt.dataset.rows import chunks
from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.format.record import Batch, Record
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field, Schema


class Windows(View):
    """Keeps only where each unbroken run of rows starts, and how many windows come before it."""

    def __init__(self, parent: Dataset, size: int, stride: int, by: str | None) -> None:
        if parent._is_shuffled or parent._partitions or parent._windows is not None:
            raise ArgumentError(
                "windows need consecutive stored rows; shuffle or shard after making them, and split before, with "
                "shuffle=False or `by`"
            )
        self.size, self.stride, self.by = size, stride, by
        self._run_starts = _run_starts(parent, by)
        run_lengths = np.diff(self._run_starts, append=len(parent))
        if 1 < size <= len(parent) == len(run_lengths):
            raise ArgumentError(
                "no two of these rows follow each other with no gap and in one group, as a window's must"
            )
        self._before = np.cumsum([0, *np.maximum((run_lengths - size) // stride + 1, 0)], dtype=np.int64)
        super().__init__(parent, int(self._before[-1]))
        self._windows = self
        self._spelling = self._stacked_schema()

    @property
    def schema(self) -> dict[str, str] | None:
        return copy.copy(self._spelling)

    def _stacked_schema(self) -> dict[str, str] | None:
        spelling = self._parent.schema
        return None if spelling is None else Schema(map(self._stacked, Schema.parse(spelling))).spelling()

    def _stacked(self, field: Field) -> Field:
        if -1 in (field.shape or ()):
            message = f"field {field.name!r} of type {field} varies in size and cannot be stacked; select the others"
            raise SchemaError(message, field=field.name)
        if field.type == "msgpack":
            return field
        return dataclasses.replace(field, shape=(self.size, *(field.shape or ())) if field.is_numeric else (-1,))

    def _firsts(self, rows: Integers) -> Integers:
        runs = np.searchsorted(self._before, rows, side="right") - 1
        return self._run_starts[runs] + (rows - self._before[runs]) * self.stride

    def _covered(self, rows: Integers) -> Integers:
        return (self._firsts(rows)[:, None] + np.arange(self.size)).ravel()

    def _batch(self, rows: Integers, draws: Draws | None) -> Batch:
        if draws is not None:
            draws = draws._replace(positions=(draws.positions[:, None] * self.size + np.arange(self.size)).ravel())
        flat = self._parent._batch(self._covered(rows), draws)
        return {name: self._fold(column, len(rows)) for name, column in flat.items()}

    def _reads(self, rows: Integers) -> Iterator[tuple[Dataset, Integers]]:
        return self._parent._reads(self._covered(rows))

    def _fold(self, column: Any, count: int) -> Any:
        if isinstance(column, np.ndarray):
            return column.reshape(count, self.size, *column.shape[1:])
        items = list(column)
        return [items[start : start + self.size] for start in range(0, len(items), self.size)]

    def _records(self, rows: Integers, draws: Draws | None) -> list[Record]:
        batch = self._batch(rows, draws)
        return [{name: column[at] for name, column in batch.items()} for at in range(len(rows))]

    def _project(self, columns: str | Iterable[str] | None, images: str | None) -> Dataset:
        view = copy.copy(self)
        view._parent = self._parent._project(columns, images)
        view._spelling = view._stacked_schema()
        return view

    def _recipe(self, maps: bool) -> str:
        return f"{self._parent._recipe(maps)}.windows({self.size}, stride={self.stride}, by={self.by!r})"

    def _stored_rows(self, rows: Integers, field: str | None = None) -> Integers:
        if field not in (None, self.by):
            message = f"a window has many values of field {field!r}; only the field given as `by` has one"
            raise SchemaError(message, field=field)
        return self._parent._stored_rows(self._firsts(rows), field)

    def _are_among(self, rows: Integers, stored: Integers) -> Any:
        firsts = self._stored_rows(rows)
        return np.searchsorted(stored, firsts + self.size) - np.searchsorted(stored, firsts) == self.size


def _run_starts(dataset: Dataset, by: str | None) -> Integers:
    starts = [np.zeros(1, np.int64)]
    if by is not None:
        starts.append(np.flatnonzero(np.diff(dataset._groups(by).codes)) + 1)
    if not dataset._is_whole:
        for rows in chunks(len(dataset) - 1):
            starts.append(rows[dataset._stored_rows(rows) + 1 != dataset._stored_rows(rows + 1)] + 1)
    return np.unique(np.concatenate(starts))
