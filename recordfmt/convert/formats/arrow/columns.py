"""Choose the field type that holds an Arrow column without loss, and convert the column's values to it."""

import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from recordfmt.arrow.nesting import LeafPath, leaf_types, list_lengths, map_leaves
from recordfmt.arrow.times import DIGITS_OF_UNIT, first_far_time, is_time, times_as_text
from recordfmt.convert.formats.arrow.column_type import ColumnType, tensor_shape
from recordfmt.convert.formats.arrow.list_values import ListValues
from recordfmt.convert.source import BatchColumn
from recordfmt.schema import Field


class ArrowColumn:
    """One named column across all the files.

    `add_type` is called for each file, and then `add_values` for each batch of each. After that, `field` gives the
    field that holds the column, and a second pass converts batches with `values`.

    Attributes:
        conflict: If two files have types that cannot be unified, the words for that. The field is then `msgpack`.
        far_time: The first time that lies tens of thousands of years away, or outside its day, as text.
        rescales_durations: Whether the files count durations in different units.
        has_values: Whether any item so far, within any lists, was not null.
    """

    def __init__(self, name: str) -> None:
        self.conflict: str | None = None
        self.far_time: str | None = None
        self.rescales_durations = False
        self._name = name
        self._type = ColumnType()
        self._first_files: dict[pa.DataType, Path] = {}  # for each of the column's types
        self._duration_units: dict[LeafPath, str] = {}  # the finest in any file
        self._non_nulls = 0
        self.has_values = self._has_null_items = self._is_ragged = False
        self._inner_sizes: dict[int, int] = {}  # by level of lists; -1 where they vary
        self._has_negatives = self._exceeds_int64 = False

    def add_type(self, arrow_type: pa.DataType, file: Path) -> None:
        """Take the column's type in one more file into account."""
        if types.is_null(arrow_type) or arrow_type in self._first_files:
            return
        own = ColumnType.of(arrow_type)
        if (unified := self._type.unified(own)) is not None:
            self._type = unified
        elif self.conflict is None:
            other = next(one for one in self._first_files if ColumnType.of(one).unified(own) is None)
            self.conflict = f"field {self._name!r} is {other} in {self._first_files[other]} but {arrow_type} in {file}"
        self._first_files[arrow_type] = file
        for path, leaf in leaf_types(arrow_type):
            if types.is_duration(leaf) and (unit := self._duration_units.setdefault(path, leaf.unit)) != leaf.unit:
                self._duration_units[path] = max(unit, leaf.unit, key=DIGITS_OF_UNIT.__getitem__)
                self.rescales_durations = True

    def add_values(self, column: pa.Array) -> None:
        """Take one more batch into account: its nulls, the shapes of its lists, and the range of its values."""
        column = map_leaves(_tensors_as_lists(column), self._note_far_time)
        self._non_nulls += len(column) - column.null_count
        lists = ListValues(column)
        self.has_values |= lists.items.null_count < len(lists.items)
        self._has_null_items |= lists.has_null_items
        self._is_ragged |= lists.is_ragged
        for level, sizes in enumerate(lists.inner_sizes(), 1):
            for size in sizes:
                if self._inner_sizes.setdefault(level, size) != size:
                    self._inner_sizes[level] = -1
        if self._type.item == "int64" and types.is_integer(lists.items.type):
            extremes = pc.min_max(lists.items).as_py()
            self._has_negatives |= (extremes["min"] or 0) < 0
            self._exceeds_int64 |= (extremes["max"] or 0) >= 2**63

    def field(self, rows: int) -> Field:
        """Return the field that holds the column, given the number of rows in all the files."""
        item, shape, nullable = self._type.item or "string", self._type.sizes, self._non_nulls < rows
        if self._exceeds_int64:  # some files are uint64, and others are not
            item = "msgpack" if self._has_negatives else "uint64"
        is_text = item in ("string", "bytes")
        is_array = not (self._has_null_items or self._is_ragged or (is_text and len(shape) > 1))
        if self.conflict or item == "msgpack" or not is_array:
            return Field(self._name, "msgpack", None, nullable)
        if is_text and shape:
            shape = (-1,)
        elif len(self._inner_sizes) == len(shape) - 1:
            shape = (shape[0], *(self._inner_sizes[level] or -1 for level in range(1, len(shape))))
        return Field(self._name, item, shape or None, nullable)

    @property
    def type_change(self) -> str | None:
        """The words for how the column is kept, if no field type matches its own: "date32[day] as text"."""
        arrow_type = next(iter(self._first_files), pa.null())
        if isinstance(arrow_type, pa.FixedShapeTensorType) and tensor_shape(arrow_type) is None:
            return f"{arrow_type} as its items in stored order"
        if self._duration_units:
            return f"{pa.duration(next(iter(self._duration_units.values())))} as a count"
        if is_time(arrow_type) or types.is_decimal(arrow_type):
            return f"{arrow_type} as text"
        return None

    def column(self, column: pa.Array, field: Field) -> BatchColumn:
        """Return what `values` does, but numbers as one array or `Ragged`, which a writer takes far more quickly."""
        own = ColumnType.of(column.type)
        if field.is_numeric and own.is_numeric:
            plain = map_leaves(_tensors_as_lists(column), self._plain_leaves)
            lists = ListValues(plain)
            if not own.sizes and not plain.null_count:
                return np.asarray(plain)
            if not own.sizes:
                return np.ma.MaskedArray(np.asarray(plain.fill_null(pa.scalar(0).cast(plain.type))), plain.is_null())
            if not (lists.has_null_items or lists.is_ragged) and (ragged := lists.column(field.shape or ())):
                return ragged
        return self.values(column, field)

    def values(self, column: pa.Array, field: Field) -> list[Any]:
        """Return a batch's values as the writer takes them for a field. Lists of numbers become NumPy arrays."""
        column = map_leaves(_tensors_as_lists(column), self._plain_leaves)
        own = ColumnType.of(column.type)
        if field.is_numeric and own.is_numeric and own.sizes:
            lists = ListValues(column)
            if not (lists.has_null_items or lists.is_ragged):
                return lists.arrays()
        values: list[Any] = column.to_pylist(maps_as_pydicts="strict" if "map<" in str(column.type) else None)
        return values

    def _note_far_time(self, path: LeafPath, leaves: pa.Array) -> pa.Array:
        if self.far_time is None and is_time(leaves.type):
            self.far_time = first_far_time(leaves)
        return leaves

    def _plain_leaves(self, path: LeafPath, leaves: pa.Array) -> pa.Array:
        """Return leaves as numbers, text or bytes. Times become text, as Python's `datetime` drops nanoseconds."""
        if is_time(leaves.type):
            return times_as_text(leaves)
        if types.is_duration(leaves.type):
            return leaves.cast(pa.duration(self._duration_units[path])).cast(pa.int64())
        return leaves.cast(pa.large_string()) if types.is_decimal(leaves.type) else leaves


def _tensors_as_lists(column: pa.Array) -> pa.Array:
    """Return a column of tensors, which are stored flat, as nested lists. Return any other column as it is."""
    shape = tensor_shape(column.type)
    if not shape:
        return column
    items, tensors = column.storage.flatten(), len(column) - column.null_count
    for level in range(len(shape) - 1, 0, -1):
        items = pa.LargeListArray.from_arrays(np.arange(tensors * math.prod(shape[:level]) + 1) * shape[level], items)
    offsets = [0, *itertools.accumulate(shape[0] if length else 0 for length in list_lengths(column.storage))]
    return pa.LargeListArray.from_arrays(offsets, items, mask=column.is_null())
