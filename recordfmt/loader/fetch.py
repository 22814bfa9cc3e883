"""The reading of one step's batch, and the skipping of damaged rows."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.random_key import RandomKey
from recordfmt.dataset.sources import source_numbers
from recordfmt.dataset.user_code import call_user
from recordfmt.errors import CorruptError, SchemaError
from recordfmt.format.record import Batch
from recordfmt.loader.schedule import Step
from recordfmt.runtime.timing import SPENT

VALID = "_valid"  # the column that is False for each row that only fills up a batch or a rank's share
SOURCE = "_source"  # the column with the number of each row's dataset in the list
_ADDED_BY = {VALID: "remainder='mask'", SOURCE: "with_source=True"}


class Fetched(NamedTuple):
    """A batch, with what the loader's statistics need to know of how it was read."""

    batch: Any
    rows: int  # 0, with no batch, if all were damaged
    skipped: Sequence[CorruptError]
    seconds: float  # in all, including the next two
    decoding: float
    function: float  # in the user's maps and collate


@dataclass(frozen=True)
class BatchReader:
    """A callable that reads a step's batch. It has no state, so any thread or process gives the same batch."""

    plan: Node
    collate: Callable[[list[Any]], object] | None
    skips_damage: bool
    keeps_size: bool  # whether a skipped row is replaced, and not left out
    seed: int
    convert: Callable[[Batch], Batch] | None = None  # see `Hooks`
    with_source: bool = False

    def __call__(self, epoch: int, step: Step) -> Fetched:
        """Read and time a step's batch. If it is damaged and that is allowed, read it again without those rows."""
        start, decoding, function = time.perf_counter(), SPENT.decoding, SPENT.function
        skipped: Sequence[CorruptError] = ()
        try:
            batch = self._read(epoch, step)
        except CorruptError:
            if not self.skips_damage:
                raise
            kept, skipped = self._without_damage(epoch, step)
            if kept is None:
                return Fetched(None, 0, skipped, 0, 0, 0)
            step, batch = kept, self._read(epoch, kept)
        seconds = time.perf_counter() - start
        return Fetched(batch, len(step.rows), skipped, seconds, SPENT.decoding - decoding, SPENT.function - function)

    def _read(self, epoch: int, step: Step) -> Any:
        """Return a step's batch: read as columns, or as records for `collate`."""
        properties = self.plan.properties
        key = RandomKey(self.seed, epoch, step.positions, properties.partitions) if properties.random_maps else None
        request = ReadRequest(step.rows, key, step.prefetched)
        added: Batch = {} if step.valid is None else {VALID: step.valid}
        if self.with_source:
            added[SOURCE] = source_numbers(self.plan, step.rows)
        if self.collate is None:
            batch = self.plan.batch(request)
            batch = _with_columns(batch, added) if added else batch
            return batch if self.convert is None else self.convert(batch)
        records = self.plan.records(request)
        for name, column in added.items():
            records = [_with_columns(one, {name: value}) for one, value in zip(records, column.tolist(), strict=True)]
        batch = call_user(self.collate, (records,), lambda: f"the batch of rows {step.rows.tolist()}")
        if type(batch) is not dict or not (dropped := {name: added[name] for name in added if name not in batch}):
            return batch
        return {**batch, **(dropped if self.convert is None else self.convert(dropped))}

    def _damage(self, epoch: int, step: Step, row: int, position: int) -> CorruptError | None:
        """Read one row alone, and return its error if it is damaged."""
        key = RandomKey(self.seed, epoch, np.array([position]), self.plan.properties.partitions)
        try:
            self.plan.records(ReadRequest(np.array([row]), key, step.prefetched))
        except CorruptError as error:
            return CorruptError(str(error), shard=error.shard, row=error.row, field=error.field)  # with no traceback
        return None

    def _without_damage(self, epoch: int, step: Step) -> tuple[Step | None, list[CorruptError]]:
        """Return the step without its damaged rows, or None if it has no others, and the errors of those rows."""
        pairs = zip(step.rows.tolist(), step.positions.tolist(), strict=True)
        found = [self._damage(epoch, step, row, position) for row, position in pairs]
        intact, errors = np.array([error is None for error in found]), [error for error in found if error is not None]
        return step.only(intact, self.keeps_size) if intact.any() else None, errors

    def substitute(self, epoch: int, step: Step, candidates: Iterable[int], errors: Sequence[CorruptError]) -> Fetched:
        """Return a batch of the first intact candidate, for a step that has no intact row."""
        row = next((row for row in candidates if not self._damage(epoch, step, row, int(step.positions[0]))), None)
        if row is None:
            raise CorruptError(f"no intact row was found to stand in for a damaged batch: {errors[0]}")
        return self(epoch, step.stood_in_for(row, self.keeps_size))._replace(skipped=errors)


def _with_columns(value: object, columns: Mapping[str, object]) -> dict[str, Any]:
    """Return a record or a batch with the loader's own columns added."""
    for name in columns:
        if not isinstance(value, Mapping) or name in value:
            raise SchemaError(
                f"{_ADDED_BY[name]} adds the field {name!r}, so records must be dicts that lack it", field=name
            )
    assert isinstance(value, Mapping)
    return {**value, **columns}
