"""Runs on several ranks whose batches are kept, in the terms in which `explain` describes them."""

import itertools
import json

import numpy as np

import recordfmt as rf

SOURCE_IDS = 1000  # a row's field `id` is its source's number times this, plus its row id


def write_source(path, source, count):
    """Each token says which document it is from, and where in that it lies."""
    ids = range(source * SOURCE_IDS, source * SOURCE_IDS + count)
    records = [(n, n % 3, n // 7, f"text {n}", [n * 100 + at for at in range(1 + n * 5 % 13)]) for n in ids]
    schema = {"id": "int64", "label": "int8", "series": "int16", "text": "string", "tokens": "int32[-1]"}
    rf.write(path, records, schema, shard_rows=16)
    return path


def in_batch(batch):
    """For each document: its place and id and, in a pack, its start, stop and offset; in a window, its offset."""
    if "segment_ids" not in batch:
        return [(*at[:1], int(n), *at[1:]) for at, n in np.ndenumerate(np.asarray(batch["id"]))]
    found = []
    for place, (tokens, segments) in enumerate(zip(batch["tokens"], batch["segment_ids"], strict=True)):
        for segment in range(1, segments.max() + 1):
            if offsets := np.flatnonzero(segments == segment).tolist():
                document, start = divmod(int(tokens[offsets[0]]), 100)
                found.append((place, document, start, start + len(offsets), offsets[0]))
    return found


def named(documents, source_ids=SOURCE_IDS):
    """What `explain` gave, as a step of `Run.steps`."""
    extras = ("start", "stop", "offset", "window_offset")
    return [
        (
            one["rank"],
            one["batch"],
            one["place"],
            one["source"] * source_ids + one["row_id"],
            *tuple(one[key] for key in extras if key in one),
        )
        for one in documents
    ]


class Run:
    """Trains, stops and resumes. Each step is a list of the rank and the batch's number before each of `in_batch`."""

    def __init__(self):
        self.steps, self.epochs, self.state, self.loader = [], [], None, None

    def train(self, make, ranks, steps, accumulate=1):
        """Go on from the state with a loader `make(num_shards=, shard_id=)` on each rank."""
        group = [make(num_shards=ranks, shard_id=rank) for rank in range(ranks)]
        for loader in group:
            if accumulate > 1:
                loader.count_steps(accumulate)
            if self.state is not None:
                loader.load_state_dict(self.state, changed="continue")
        self.loader, end = group[-1], len(self.steps) + steps
        while len(self.steps) < end:
            epoch, loops = group[0].epoch, list(map(iter, group))
            while len(self.steps) < end and group[0].epoch == epoch:
                taken = [list(itertools.islice(loop, accumulate)) for loop in loops]
                assert taken[0]
                self.epochs.append(epoch)
                self.steps.append(
                    [
                        (rank, number, *document)
                        for rank, batches in enumerate(taken)
                        for number, batch in enumerate(batches)
                        for document in in_batch(batch)
                    ]
                )
        self.state = json.loads(json.dumps(group[0].state_dict()))
        self.description = json.loads(json.dumps(group[0].describe(), allow_nan=False))
        return self

    def check(self, loader=None, first=0, source_ids=SOURCE_IDS):
        """Check `explain` at every step from `first` on, by both its numbers."""
        loader = loader or self.loader
        for step, epoch in list(enumerate(self.epochs))[first:]:
            documents = loader.explain(step)
            assert named(documents, source_ids) == self.steps[step], step
            assert {(one["step"], one["epoch"]) for one in documents} == {(step, epoch)}
            within = step - self.epochs.index(epoch)
            assert loader.explain(within, epoch=epoch) == [one | {"step": within} for one in documents]
        return self

    def check_reverse(self, ids):
        """Check that `steps_of` gives for these ids just what `explain` gives for the steps so far."""
        everything = [one for step in range(len(self.steps)) for one in self.loader.explain(step)]
        for source, row_id in (divmod(n, SOURCE_IDS) for n in ids):
            own = [one for one in everything if (one["source"], one["row_id"]) == (source, row_id)]
            found = [one for one in self.loader.steps_of(row_id, source) if one["step"] < len(self.steps)]
            assert found == own
