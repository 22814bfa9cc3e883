"""Gathering a function's results in checkpoints, and knowing which staged record belongs to each row of the view."""

import itertools
import time

import numpy as np

from recordfmt.dataset.dataset import Dataset
from recordfmt.dataset.opening import dataset_of
from recordfmt.dataset.rows import chunks
from recordfmt.edit.batch_function import Request, Result, encode
from recordfmt.edit.resuming import has_same_input, view_rows_of
from recordfmt.edit.staging import Run
from recordfmt.edit.target import Target
from recordfmt.errors import SchemaError
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.runtime.timing import checkpoint_interval
from recordfmt.table.snapshot import Snapshot

_PART_BYTES = 64 << 20


class Checkpoints:
    """The results for a view's rows: those in the parts of this run and of earlier ones, and a few still in memory.

    Attributes:
        done: The number of rows that have a result.
        saved: The number of those that are in a part.
        has_own_parts: Whether this run has made a checkpoint.
    """

    def __init__(self, target: Target, run: Run) -> None:
        self._target, self._run, self._fields = target, run, run.description.fields
        self._parts: list[Snapshot] = []
        self._record_count = 0  # of all parts, end to end
        self._records = np.full(len(target.view), NOWHERE, np.int64)  # the one that each row of the view has
        self._waiting: list[Result] = []
        self._waiting_bytes = self.done = self.saved = 0
        self._part_numbers = itertools.count()
        self._started = self._last_saved = time.monotonic()
        self.has_own_parts = False

    def missing_rows(self) -> Integers:
        """Return the rows of the view that have no result."""
        is_missing = self._records == NOWHERE
        for result in self._waiting:
            is_missing[result.rows] = False
        return np.flatnonzero(is_missing)

    def take_over(self, earlier: Run, batch_size: int) -> None:
        """Use those results of an earlier run that still hold, for rows that have none yet."""
        if not (parts := earlier.parts()):
            return
        staged = dataset_of(parts, "bytes", mmap=False)
        id_name = earlier.description.fields.staged_schema.fields[0].name
        ids = np.concatenate([staged.select(id_name).take(some)[id_name] for some in chunks(len(staged))])
        rows, records = np.unique(view_rows_of(self._target, ids), return_index=True)
        is_wanted = (rows != NOWHERE) & (self._records[rows] == NOWHERE)
        is_wanted[is_wanted] = has_same_input(self._target, earlier, rows[is_wanted])
        rows, records = rows[is_wanted], records[is_wanted]
        if earlier.description.fields.schema == self._fields.schema:
            self.done += len(rows)
            self._note(parts, rows, records)
            return
        values = staged.select(self._fields.schema.positions)
        for start in range(0, len(rows), batch_size):
            some = slice(start, start + batch_size)
            request = Request(rows[some], self._target.row_ids[rows[some]], self._fields)
            try:
                self.add(encode(request, values.take(records[some])))
            except SchemaError as error:
                row = int(request.rows[error.row or 0])
                message = f"the earlier result for row {row} of the view does not fit the schema: {error}"
                raise SchemaError(message, row=row, field=error.field) from None
        self.save()

    def add(self, result: Result) -> None:
        """Take the result for a batch, and make a checkpoint if one is due."""
        self._waiting.append(result)
        self._waiting_bytes += len(result.buffer)
        self.done += len(result.rows)
        now = time.monotonic()
        interval = checkpoint_interval(now - self._started)
        if self._waiting_bytes >= _PART_BYTES or now - self._last_saved >= interval:
            self.save()

    def save(self) -> None:
        """Make a checkpoint of the results that are in memory."""
        if self._waiting:
            part = self._run.write_part(next(self._part_numbers), self._waiting)
            results, self._waiting, self._waiting_bytes, self.has_own_parts = self._waiting, [], 0, True
            rows = np.concatenate([result.rows for result in results])
            self._note([part], rows, np.arange(len(rows)))
            self._last_saved = time.monotonic()

    def as_dataset(self) -> Dataset:
        """Return the new fields, with a row for each of the view's. All must have been saved."""
        assert self.saved == len(self._records)
        return dataset_of(self._parts, "bytes", mmap=False).select(self._fields.schema.positions).subset(self._records)

    def _note(self, parts: list[Snapshot], rows: Integers, records: Integers) -> None:
        """Note that some rows of the view have their results in these records of some further parts."""
        self._records[rows] = records + self._record_count
        self._parts += parts
        self._record_count += sum(part.manifest.rows for part in parts)
        self.saved += len(rows)
