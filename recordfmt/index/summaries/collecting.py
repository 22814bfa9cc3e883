"""Working out the summary of one record file, from the values that its index has."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from recordfmt.format.index import IndexLayout, LengthColumn, PathColumn
from recordfmt.format.path_cells import TRUE, Cell, Kind
from recordfmt.format.summary.bounds import (
    DTYPES,
    EXTREMES,
    FILTERED,
    KIND_FLAGS,
    KNOWN,
    NANS,
    NULLS,
    TEXT_BYTES,
    VALUES,
    Bound,
    ColumnKey,
    summarised_columns,
)
from recordfmt.format.summary.filters import Words, hash_cells, hash_integers
from recordfmt.index.names import Subject
from recordfmt.kernel import columns
from recordfmt.table.summaries.spool import ColumnSummary, FileSummary, Run, Spool

_LONGEST_RUN, _SHORTEST_RUN = 1 << 16, 1 << 12  # values that are hashed and sorted together
_MOST_WAITING = 1 << 20  # values in all columns, unless that would make the runs shorter
_SPARSEST = 2  # integers get no filter if at least one in so many within their bounds is there
_BLOB_KINDS = {kind.first: kind for kind in Kind} | {TRUE: Kind.BOOLS}  # by the first byte of a cell


def run_size(layout: IndexLayout) -> int:
    """Return how many values of a column are hashed together, so that those which wait in all columns are few."""
    return max(_SHORTEST_RUN, min(_LONGEST_RUN, _MOST_WAITING // (len(layout.indexed) + len(layout.paths) or 1)))


class Collector:
    """Takes the values of a record file in order, and gives its summary. That does not depend on the batches' sizes.

    Args:
        subjects: What to summarise, by the key of each column.
        spool: Where the hashes go.
        run_size: How many values of a column are hashed together.
    """

    def __init__(self, subjects: Mapping[ColumnKey, Subject], spool: Spool, run_size: int) -> None:
        self._columns = {subject: _column_for(subject, key)(key, spool, run_size) for key, subject in subjects.items()}

    @classmethod
    def of(cls, layout: IndexLayout, spool: Spool) -> Self:
        """Return a collector for all that an index with this layout has."""
        return cls(summarised_columns(layout), spool, run_size(layout))

    def add(self, subject: Subject, values: NDArray[Any] | list[Any]) -> None:
        """Take the next values of a field, length or path: numbers in an array that is masked where None, or a list."""
        self._columns[subject].add(values)

    def finish(self) -> FileSummary:
        """Return the summary."""
        return {column.key: column.finish() for column in self._columns.values()}


def _column_for(subject: Subject, key: ColumnKey) -> type["_Column"]:
    if isinstance(subject, PathColumn):
        return _Cells
    if isinstance(subject, LengthColumn) or key.type == "float":  # nobody looks rows up by those
        return _Numbers
    return _Texts if key.type == "text" else _Integers


class _Column(ABC):
    """The flags, bounds and hashes of one column so far."""

    def __init__(self, key: ColumnKey, spool: Spool, run_size: int) -> None:
        self.key, self._spool, self._run_size, self._flags = key, spool, run_size, KNOWN
        self._high: Any
        self._low: Any
        self._high, self._low = EXTREMES[key.type]
        self._waiting: list[NDArray[Any]] = []
        self._waiting_count = 0
        self._runs: list[Run] | None = []  # None once the spool has failed

    @abstractmethod
    def add(self, values: Any) -> None:
        """Take the next values."""

    def finish(self) -> ColumnSummary:
        if self._waiting_count:
            self._take_run(np.concatenate(self._waiting))
        self._waiting, self._waiting_count = [], 0
        self._end_runs()
        flags = self._flags | FILTERED if self._runs else self._flags
        return ColumnSummary(self._low, self._high, flags, tuple(self._runs or ()))

    def _widen(self, low: Bound, high: Bound) -> None:
        self._flags |= VALUES
        self._low, self._high = min(self._low, low), max(self._high, high)

    def _queue(self, items: NDArray[Any]) -> None:
        """Have `_take_run` called with some items, once there are enough."""
        self._waiting.append(items)
        self._waiting_count += len(items)
        if self._waiting_count >= self._run_size:
            items, self._waiting_count = np.concatenate(self._waiting), self._waiting_count % self._run_size
            end = len(items) - self._waiting_count
            self._waiting = [items[end:].copy()]
            for first in range(0, end, self._run_size):
                self._take_run(items[first : first + self._run_size])

    def _take_run(self, hashes: Words) -> None:
        """Keep some hashes."""
        if self._runs is not None:
            try:
                self._runs.append(self._spool.add(columns.distinct_hashes(hashes)))
            except OSError:  # the bounds alone are still true
                self._runs = None

    def _end_runs(self) -> None:  # noqa: B027
        """Keep any hashes that were held back."""


class _Numbers(_Column):
    """Numbers that have only bounds."""

    def add(self, values: NDArray[Any]) -> None:
        self._present(values)

    def _present(self, values: NDArray[Any]) -> NDArray[Any]:
        """Note the flags and bounds of some values, and return those that are neither None nor NaN."""
        if hasattr(values, "mask"):
            present = np.asarray(values)[~np.ma.getmaskarray(values)]
            self._flags |= NULLS if len(present) < len(values) else 0
            values = present
        with np.errstate(invalid="ignore"):  # a signalling NaN
            values = values.astype(DTYPES[self.key.type], copy=False)
            if len(values) and math.isnan(low := values.min().item()):
                self._flags |= NANS
                values = values[~np.isnan(values)]
                low = values.min(initial=math.inf).item()
        if len(values):
            self._widen(low + 0, values.max().item() + 0)  # which makes 0.0 of -0.0
        return values


class _Integers(_Numbers):
    """The values of an integer field. Where they are dense, as ids and labels are, the bounds say nearly all."""

    def __init__(self, key: ColumnKey, spool: Spool, run_size: int) -> None:
        super().__init__(key, spool, run_size)
        self._dense: set[range] = set()  # the bounds of the runs that were not hashed

    def add(self, values: NDArray[Any]) -> None:
        self._queue(self._present(values))

    def _take_run(self, integers: NDArray[Any]) -> None:
        span = range(integers.min().item(), integers.max().item() + 1)
        if span.stop - span.start <= _SPARSEST * len(integers):
            is_there = np.zeros(len(span), bool)
            is_there[(integers - integers.dtype.type(span.start)).view(np.int64)] = True
            if len(span) <= _SPARSEST * np.count_nonzero(is_there):
                self._dense.add(span)
                return
        super()._take_run(hash_integers(integers))

    def _end_runs(self) -> None:
        spans, end = [], self._low  # they are made disjoint
        for span in sorted(self._dense, key=lambda span: (span.start, span.stop)):
            if span.stop > end:
                spans.append(range(max(span.start, end), span.stop))
                end = span.stop
        self._dense = set()
        if self._high + 1 - self._low <= _SPARSEST * sum(map(len, spans)):
            self._runs = []
            return
        for span in spans:  # with the integers that are missing in it, which does no harm
            super()._take_run(hash_integers(np.arange(len(span), dtype=DTYPES[self.key.type]) + span.start))


class _Texts(_Column):
    """Strings or bytes."""

    def add(self, values: list[str | bytes | None]) -> None:
        hashes, low, high = columns.hash_texts(values)
        self._flags |= NULLS if len(hashes) < len(values) else 0
        if len(hashes):
            self._widen(low[:TEXT_BYTES], high[:TEXT_BYTES])
            self._queue(hashes)


class _Cells(_Column):
    """The cells at a path. The bounds are those of the numbers among them, rounded to floats."""

    def add(self, values: list[Cell]) -> None:
        cells = [cell for cell in values if cell is not None]
        self._flags |= NULLS if len(cells) < len(values) else 0
        if numbers := [cell for cell in cells if isinstance(cell, int | float)]:
            self._widen(float(min(numbers)) + 0, float(max(numbers)) + 0)
            self._flags |= KIND_FLAGS[Kind.NUMBERS]
        if any(isinstance(cell, str) for cell in cells):
            self._flags |= VALUES | KIND_FLAGS[Kind.TEXT]
        for tag in {cell[:1] for cell in cells if isinstance(cell, bytes)}:
            self._flags |= VALUES | KIND_FLAGS[_BLOB_KINDS[tag]]
        self._queue(hash_cells(cells))
