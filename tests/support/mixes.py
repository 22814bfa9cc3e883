"""Sources for a mix, whose ids say where a row is from, and a model of what a run may take from each."""

import collections
import itertools
import json

import numpy as np

import recordfmt as rf

SPAN = 10_000  # source d has the ids from d * SPAN on


def write_source(path, number, rows, tokens=lambda row: 1, field="tokens", first=0, **options):
    records = (
        {"id": number * SPAN + row, field: np.full(tokens(row), number + 1, np.uint16)}
        for row in range(first, first + rows)
    )
    rf.write(path, records, {"id": "int64", field: "uint16[-1]"}, index=["id"], **options)
    return rf.open(path)


def ids_of(loader, epochs=1):
    return np.array([one for _ in range(epochs) for batch in loader for one in batch["id"].tolist()], np.int64)


def run(make, ranks, steps, state=None, **loading):
    """Return the ids of some steps on all ranks, across epochs and in the order's order, and the state after them."""
    by_rank, states = [], []
    for rank in range(ranks):
        loader = make(num_shards=ranks, shard_id=rank, remainder="mask")
        if state is not None:
            loader.load_state_dict(state, **loading)
        batches = itertools.islice(itertools.chain.from_iterable(itertools.repeat(loader)), steps)
        by_rank.append([np.where(batch["_valid"], batch["id"], -1) for batch in batches])
        states.append(json.loads(json.dumps(loader.state_dict())))
    assert states.count(states[0]) == ranks
    ids = [one for step in zip(*by_rank, strict=True) for one in np.stack(step, axis=1).ravel().tolist()]
    return [one for one in ids if one >= 0], states[0]


def check_takes_turns(earlier, later, sizes):
    """Each later row must be one of those of its source that have come least often, counting the earlier ones too."""
    counts = [collections.Counter(dict.fromkeys(range(size), 0)) for size in sizes]
    for at, one in enumerate([*earlier, *later]):
        source, row = divmod(one, SPAN)
        assert at < len(earlier) or counts[source][row] == min(counts[source].values()), (at, one)
        counts[source][row] += 1


def worst_stretch(sources, shares):
    """Return the most rows by which any stretch of an order misses any source's share."""
    taken = np.cumsum(np.equal.outer([-1, *sources], range(len(shares))), axis=0)
    return np.ptp(taken - np.outer(range(len(taken)), shares) / np.sum(shares), axis=0).max()
