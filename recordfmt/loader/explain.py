"""`Loader.explain` and `Loader.steps_of`: from a step to its documents on all ranks, and back.

The timeline says which ranks, batch size and data a step had. Its rows then come from the very `Schedule` that each
rank delivered it with, and dataset/plan/documents.py names their documents.
"""

import re
from collections.abc import Iterator
from operator import itemgetter
from typing import TypedDict

import numpy as np

from recordfmt.arguments import integer
from recordfmt.dataset.plan.documents import dataset_sources, documents_of, rows_with
from recordfmt.display import counted
from recordfmt.errors import ArgumentError
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.loader.explain_laps import Lap, Run
from recordfmt.runtime.caller import warn_caller


class _Placed(TypedDict):
    step: int
    epoch: int
    rank: int
    batch: int
    place: int
    source: int
    path: str
    row_id: int
    repeat: bool


class Document(_Placed, total=False):
    """One stored row in one batch. `Loader.explain` says what the keys mean."""

    start: int
    stop: int
    offset: int
    window_offset: int


def explain(run: Run, step: int, epoch: int | None) -> list[Document]:
    """Return the result of `Loader.explain`."""
    if epoch is None:
        step = integer("step", step, run.timeline.first)
        lap = run.lap_of_global_step(step)
        number = step - run.timeline.first - lap.start.global_step
    else:
        step = integer("step", step, 0)
        lap = run.lap_of_step(step, integer("epoch", epoch, 0))
        number = step - lap.start.step
    _warn_if_sharded(lap)
    return [document for rank, batch in lap.batches_of(number) for document in _documents(lap, rank, batch, step)]


def steps_of(run: Run, row_id: int, source: int | None, epoch: int | None) -> list[Document]:
    """Return the result of `Loader.steps_of`."""
    row_id, sources = integer("row_id", row_id, 0), dataset_sources(run.plan)
    if source is not None and integer("source", source, 0) > sources[-1]:
        raise ArgumentError(f"there is no source {source}: the loader has {counted(sources[-1] + 1, 'source')}")
    datasets = [number for number, own in enumerate(sources) if source in (None, own)]
    found: list[Document] = []
    rows_of_plans = {}
    for lap in run.laps_so_far() if epoch is None else run.laps_of_epoch(integer("epoch", epoch, 0)):
        if lap.plan not in rows_of_plans:
            _warn_if_sharded(lap)
            rows_of_plans[lap.plan] = rows_with(lap.plan, row_id, datasets)
        first_step = lap.start.global_step + run.timeline.first if epoch is None else lap.start.step
        for batch, rank in lap.batches_that_may_have(rows_of_plans[lap.plan]):
            documents = _documents(lap, rank, batch, first_step + batch // lap.setup.batches_per_step, row_id)
            found += (document for document in documents if source in (None, document["source"]))
    # A lap gives them by batch, but `explain` has all of one rank's batches in a step before the next rank's.
    return sorted(found, key=itemgetter("step", "rank"))


def _documents(lap: Lap, rank: int, batch: int, step: int, row_id: int | None = None) -> Iterator[Document]:
    """Yield the documents of one rank's batch, which is counted from the lap's start: all, or those with one id."""
    planned = lap.schedule(rank).step(batch)
    assert planned.valid is not None
    documents = documents_of(lap.plan, planned.rows)
    if row_id is not None:
        documents = documents.at(np.flatnonzero(documents.row_ids == row_id))
    sources, paths = dataset_sources(lap.plan), list(map(str, lap.plan.properties.snapshots))
    view_rank = _rank_of_view(lap)
    for place, dataset, own_id, start, stop, offset, window_offset in np.column_stack(documents).tolist():
        document = Document(
            step=step,
            epoch=lap.start.epoch,
            rank=rank if view_rank is None else view_rank,
            batch=batch % lap.setup.batches_per_step,
            place=place,
            source=sources[dataset],
            path=paths[dataset],
            row_id=own_id,
            repeat=not planned.valid[place],
        )
        if start != NOWHERE:
            document["start"], document["stop"], document["offset"] = start, stop, offset
        if window_offset != NOWHERE:
            document["window_offset"] = window_offset
        yield document


def _rank_of_view(lap: Lap) -> int | None:
    """Return the `shard_id` of the first `shard` view, which takes the place of the loader's ranks, if there is one."""
    match = re.match(r"/(\d+) of ", lap.plan.properties.partitions)
    return None if match is None else int(match[1])


def _warn_if_sharded(lap: Lap) -> None:
    if (rank := _rank_of_view(lap)) is not None:
        warn_caller(
            f"the loader reads a view that is sharded already, so it knows only the rows of rank {rank}; give "
            "num_shards and shard_id to the loader instead, or ask each rank's"
        )
