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
from recordfmt.dataset.plan.documents import documents_of, rows_with
from recordfmt.dataset.sources import dataset_sources
from recordfmt.display import counted
from recordfmt.errors import ArgumentError
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.loader.epoch_part import EpochPart
from recordfmt.loader.step_finder import StepFinder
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


def explain(finder: StepFinder, step: int, epoch: int | None) -> list[Document]:
    """Return the result of `Loader.explain`."""
    if epoch is None:
        step = integer("step", step, finder.timeline.first)
        part = finder.part_with_global_step(step)
        number = step - finder.timeline.first - part.start.global_step
    else:
        step = integer("step", step, 0)
        part = finder.part_with_step(step, integer("epoch", epoch, 0))
        number = step - part.start.step
    _warn_if_sharded(part)
    return [document for rank, batch in part.batches_of(number) for document in _documents(part, rank, batch, step)]


def steps_of(finder: StepFinder, row_id: int, source: int | None, epoch: int | None) -> list[Document]:
    """Return the result of `Loader.steps_of`."""
    row_id, sources = integer("row_id", row_id, 0), dataset_sources(finder.plan)
    if source is not None and integer("source", source, 0) > sources[-1]:
        raise ArgumentError(f"there is no source {source}: the loader has {counted(sources[-1] + 1, 'source')}")
    datasets = [number for number, own in enumerate(sources) if source in (None, own)]
    found: list[Document] = []
    rows_of_plans = {}
    for part in finder.parts_so_far() if epoch is None else finder.parts_of_epoch(integer("epoch", epoch, 0)):
        if part.plan not in rows_of_plans:
            _warn_if_sharded(part)
            rows_of_plans[part.plan] = rows_with(part.plan, row_id, datasets)
        first_step = part.start.global_step + finder.timeline.first if epoch is None else part.start.step
        for batch, rank in part.batches_that_may_have(rows_of_plans[part.plan]):
            documents = _documents(part, rank, batch, first_step + batch // part.setup.batches_per_step, row_id)
            found += (document for document in documents if source in (None, document["source"]))
    # A part gives them by batch, but `explain` has all of one rank's batches in a step before the next rank's.
    return sorted(found, key=itemgetter("step", "rank"))


def _documents(part: EpochPart, rank: int, batch: int, step: int, row_id: int | None = None) -> Iterator[Document]:
    """Yield the documents of one rank's batch, which is counted from the part's start: all, or those with one id."""
    planned = part.schedule(rank).step(batch)
    assert planned.valid is not None
    documents = documents_of(part.plan, planned.rows)
    if row_id is not None:
        documents = documents.at(np.flatnonzero(documents.row_ids == row_id))
    sources, paths = dataset_sources(part.plan), list(map(str, part.plan.properties.snapshots))
    view_rank = _rank_of_view(part)
    for place, dataset, own_id, start, stop, offset, window_offset in np.column_stack(documents).tolist():
        document = Document(
            step=step,
            epoch=part.start.epoch,
            rank=rank if view_rank is None else view_rank,
            batch=batch % part.setup.batches_per_step,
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


def _rank_of_view(part: EpochPart) -> int | None:
    """Return the `shard_id` of the first `shard` view, which takes the place of the loader's ranks, if there is one."""
    match = re.match(r"/(\d+) of ", part.plan.properties.partitions)
    return None if match is None else int(match[1])


def _warn_if_sharded(part: EpochPart) -> None:
    if (rank := _rank_of_view(part)) is not None:
        warn_caller(
            f"the loader reads a view that is sharded already, so it knows only the rows of rank {rank}; give "
            "num_shards and shard_id to the loader instead, or ask each rank's"
        )
