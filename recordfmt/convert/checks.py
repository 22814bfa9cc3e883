"""Notice a result that is almost surely wrong because so much of it is None."""

import copy
from collections.abc import Collection
from typing import Self

import numpy as np
from numpy.typing import NDArray

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.source import BatchColumn, Columns, Record
from recordfmt.display import counted
from recordfmt.ragged import Ragged
from recordfmt.schema import Schema

_LEAST_ROWS_FOR_HALF_EMPTY = 4
_SPARSE_SHARE = 0.1  # of the rows have a value
_MANY_FIELDS = 100


class EmptinessCheck:
    """Counts of the Nones in the rows that a conversion has read.

    Args:
        schema: The dataset's schema.
        passed_over: The fields that say nothing of how well the files were read, such as those from their names.

    Attributes:
        rows: The number of rows so far.
    """

    def __init__(self, schema: Schema, passed_over: Collection[str]) -> None:
        fields = [field for field in schema if field.name not in passed_over]
        self._nones = {field.name: 0 for field in fields if field.nullable}
        self._half = max(len(fields) // 2, 1)
        self.rows = self._half_empty_rows = 0

    def add(self, record: Record) -> None:
        """Take one more row into account."""
        self.rows += 1
        if self._nones:
            empty = [name for name in self._nones if record[name] is None]
            for name in empty:
                self._nones[name] += 1
            if len(empty) >= self._half:
                self._half_empty_rows += 1

    def add_columns(self, columns: Columns, rows: int) -> None:
        """Take a batch of rows into account."""
        self.rows += rows
        if self._nones:
            nones_by_row = np.zeros(rows, np.int64)
            for name in self._nones:
                is_none = _where_none(columns[name])
                self._nones[name] += int(is_none.sum())
                nones_by_row += is_none
            self._half_empty_rows += int((nones_by_row >= self._half).sum())

    def blank(self) -> Self:
        """Return a check of the same fields that has seen no rows."""
        blank = copy.copy(self)
        blank._nones, blank.rows, blank._half_empty_rows = dict.fromkeys(self._nones, 0), 0, 0
        return blank

    def merge(self, other: Self) -> None:
        """Take the rows into account that another check of the same fields has seen."""
        self.rows += other.rows
        self._half_empty_rows += other._half_empty_rows
        for name, nones in other._nones.items():
            self._nones[name] += nones

    def warnings(self) -> list[str]:
        """Return a sentence for each sign that the source was misread."""
        rows = self.rows
        if not rows:
            return []
        always = [repr(name) for name, nones in self._nones.items() if nones == rows]
        sometimes = [repr(name) for name, nones in self._nones.items() if 0 < nones < rows]
        sparse = [repr(name) for name, nones in self._nones.items() if rows - nones <= max(_SPARSE_SHARE * rows, 1)]
        checked = f"of the {counted(rows, 'row')} checked"
        warnings = []
        if always:
            warnings.append(f"these fields are None in all {checked}: {short_list(always)}; --drop leaves a field out")
        if len(sparse) >= _MANY_FIELDS and sometimes:
            warnings.append(
                f"{len(sparse):,} fields are None in nearly all {checked}, so values may have been taken for the names "
                f"of fields: {short_list(sparse)}"
            )
        elif rows >= _LEAST_ROWS_FOR_HALF_EMPTY and len(sometimes) > 1 and 2 * self._half_empty_rows > rows:
            warnings.append(
                f"{self._half_empty_rows:,} {checked} are about half empty or more, so different tables may have been "
                f"joined, or samples torn apart; the fields with gaps are {short_list(sometimes)}; --include "
                "picks the files of one table"
            )
        return warnings


def _where_none(column: BatchColumn) -> NDArray[np.bool_]:
    if isinstance(column, list):
        return np.array([value is None for value in column], bool)
    if isinstance(column, Ragged):
        return np.zeros(len(column), bool) if column.nulls is None else column.nulls
    mask = np.ma.getmaskarray(column)
    return np.asarray(mask.any(axis=tuple(range(1, mask.ndim))))
