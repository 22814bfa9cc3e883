"""From a step's rows to its batch."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.random_key import RandomKey
from recordfmt.dataset.user_code import call_user
from recordfmt.errors import CorruptError, SchemaError
from recordfmt.format.record import Batch
from recordfmt.loader.schedule import Step
from recordfmt.runtime.timing import SPENT

VALID = "_valid"


class Fetched(NamedTuple):
    batch: Any
    rows: int  # 0, with no batch, if all were damaged
    skipped: Sequence[CorruptError]
    seconds: float
    decoding: float
    function: float


@dataclass(frozen=True)
class Fetcher:
    """Has no state, so any thread gives the same batch."""

    dataset: Dataset
    collate: Callable[[list[Any]], Any] | None
    skips: bool
    keeps_size: bool
    seed: int
    finish: Callable[[Batch], Any] | None = None  # an adapter's last step, for a batch that `collate` did not make

    def __call__(self, epoch: int, step: Step) -> Fetched:
        start, decoding, function = time.perf_counter(), SPENT.decoding, SPENT.function
        skipped: Sequence[CorruptError] = ()
        try:
            batch = self._read(epoch, step)
        except CorruptError:
            if not self.skips:
                raise
            kept, skipped = self._without_damage(epoch, step)
            if kept is None:
                return Fetched(None, 0, skipped, 0, 0, 0)
            step, batch = kept, self._read(epoch, kept)
        seconds = time.perf_counter() - start
        return Fetched(batch, len(step.rows), skipped, seconds, SPENT.decoding - decoding, SPENT.function - function)

    def _read(self, epoch: int, step: Step) -> Any:
        plan = plan_of(self.dataset)
        properties = plan.properties
        key = RandomKey(self.seed, epoch, step.positions, properties.partitions) if properties.random_maps else None
        request = ReadRequest(step.rows, key, step.prefetched)
        if self.collate is None:
            batch = plan.batch(request)
            batch = batch if step.valid is None else _with_mask(batch, step.valid)
            return batch if self.finish is None else self.finish(batch)
        records = plan.records(request)
        if step.valid is not None:
            records = list(map(_with_mask, records, step.valid.tolist()))
        batch = call_user(self.collate, (records,), lambda: f"the batch of rows {step.rows.tolist()}")
        if step.valid is None or not _lacks_mask(batch):
            return batch
        return {**batch, **(self.finish or dict)({VALID: step.valid})}

    def _damage(self, epoch: int, row: int, position: int, step: Step) -> CorruptError | None:
        plan = plan_of(self.dataset)
        key = RandomKey(self.seed, epoch, np.array([position]), plan.properties.partitions)
        try:
            plan.records(ReadRequest(np.array([row]), key, step.prefetched))
        except CorruptError as error:
            return CorruptError(str(error), shard=error.shard, row=error.row, field=error.field)  # holds no frames
        return None

    def _without_damage(self, epoch: int, step: Step) -> tuple[Step | None, list[CorruptError]]:
        """No step if no row is intact."""
        found = [
            self._damage(epoch, row, position, step)
            for row, position in zip(step.rows.tolist(), step.positions.tolist(), strict=True)
        ]
        intact, errors = np.array([error is None for error in found]), [error for error in found if error is not None]
        if not intact.any():
            return None, errors
        if not self.keeps_size:
            return Step(step.rows[intact], step.positions[intact], None, step.prefetched), errors
        rows = step.rows.copy()
        rows[~intact] = np.resize(rows[intact], len(errors))
        return Step(rows, step.positions, None if step.valid is None else step.valid & intact, step.prefetched), errors

    def stand_in(self, epoch: int, step: Step, candidates: Iterable[int], errors: Sequence[CorruptError]) -> Fetched:
        """For a step with no intact row. To leave it out would put this rank behind the others."""
        row = next((row for row in candidates if not self._damage(epoch, row, int(step.positions[0]), step)), None)
        if row is None:
            raise CorruptError(f"no intact row was found to stand in for a damaged batch: {errors[0]}")
        positions = step.positions[: None if self.keeps_size else 1]
        valid = None if step.valid is None else np.zeros_like(step.valid)
        return self(epoch, Step(np.full(len(positions), row), positions, valid))._replace(skipped=errors)


def _lacks_mask(value: Any) -> bool:
    return type(value) is dict and VALID not in value


def _with_mask(value: Any, valid: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping) or VALID in value:
        raise SchemaError(
            f"remainder='mask' adds the field {VALID!r}, so records must be dicts that lack it", field=VALID
        )
    return {**value, VALID: valid}
