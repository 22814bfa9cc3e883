"""Datasets of any small length with ids and classes, and every kind of sampler over them."""

import atexit
import functools
import shutil
import tempfile

import numpy as np
from hypothesis import strategies as st

import recordfmt as rf
from recordfmt.samplers import PK, Balanced, Blocks, Buckets, Mix, Random, Sampler, Sequential, Subset, Weighted

SCHEMA = {"id": "int64", "label": "int8", "weight": "float32", "tokens": "int16[-1]"}


@functools.cache
def stored(length):
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    records = ((n, n * n % 3 + (n % 7 == 6), 1 + n % 3, range(n * 5 % 13)) for n in range(length))
    rf.write(folder, records, SCHEMA, shard_rows=max(7, length // 10))
    return folder


def dataset(length):
    return rf.open(stored(length))


def augment(record, rng):
    return {"id": record["id"], "noise": rng.random()}


class Pairs(Sampler):
    """A user's sampler that forms batches."""

    def order(self, dataset, seed, epoch):
        rows = np.random.default_rng([seed, epoch]).permutation(len(dataset)).tolist()
        return [rows[at : at + 2] for at in range(0, len(rows), 2)]


# Each gives a sampler for a dataset's length.
PERMUTING = [
    lambda n: Sequential(),
    lambda n: Random(),
    lambda n: Subset(range(n)[::-1], shuffle=True),
    lambda n: Weighted("weight", replacement=False),
    lambda n: Blocks(),
    lambda n: Blocks(3, window=5, streams=2),
    lambda n: Mix([1]),
    lambda n: Random().then(Blocks(4)),
]
DRAWING = [
    lambda n: Random(replacement=True),
    lambda n: Random(num_samples=5),
    lambda n: Weighted(np.arange(n) + 1),
    lambda n: Balanced(),
    lambda n: PK(k=3),
    lambda n: Subset(range(0, n, 2)).then(Balanced()),
]
PERMUTING_BATCHES = [lambda n: Buckets("tokens"), lambda n: Buckets("tokens", max_tokens=20), lambda n: Pairs()]

lengths = st.sampled_from([0, 1, 2, 3, 5, 8, 13, 24, 41])
remainders = st.sampled_from(["repeat", "mask", "drop", "uneven"])


def loaders(data, ranks, *arguments, **options):
    return [rf.Loader(data, *arguments, num_shards=ranks, shard_id=rank, **options) for rank in range(ranks)]


def plain(batch):
    return {name: column.tolist() for name, column in batch.items() if name != "tokens"}


def ids(batches):
    """Without those that a mask marks as repeats."""
    return [n for batch in batches for n in batch["id"][batch.get("_valid", slice(None))].tolist()]
