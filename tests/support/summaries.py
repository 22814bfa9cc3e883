"""Datasets with enough shards for summaries, and a look at what those say."""

import json

import numpy as np

import recordfmt as rf
from recordfmt.dataset.dataset import catalog_of

SCHEMA = {"id": "int64", "key": "int64", "name": "string"}
SHARD_ROWS = 5


def row(n):
    """The ids rise, and the keys and names are scattered, so that only a filter can tell their shards."""
    key = n * 0x9E3779B97F4A7C15 % (1 << 62)
    return {"id": n, "key": key, "name": f"name-{key % 1000:03}-{n}"}


def write(path, ids, **options):
    rf.write(path, map(row, ids), SCHEMA, **{"index": list(SCHEMA), "shard_rows": SHARD_ROWS, **options})
    return path


def listed(path):
    return json.loads((path / "manifest.json").read_text()).get("summaries", [])


def files_with(dataset, name, values):
    """For each value, the record files that may have it."""
    indexes, found = catalog_of(dataset).indexes, [[] for _ in values]
    for number, positions in indexes.summaries.files_with(indexes.schema[name], values):
        for position in positions.tolist():
            found[position].append(number)
    return found


def assert_exact(dataset, names=("key", "name")):
    """Every row's values lead to its own shard, and to no other."""
    shards = np.searchsorted(catalog_of(dataset).catalog.starts, np.arange(len(dataset)), "right") - 1
    for name in names:
        assert files_with(dataset, name, [record[name] for record in dataset]) == shards[:, None].tolist()
