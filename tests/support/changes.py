"""A dataset whose rows hold their own ids, and changes to make while a loader is stopped or running."""

import itertools
import json

import recordfmt as rf

SCHEMA = {"id": "int64", "label": "int8", "series": "int16", "weight": "float32", "x": "int32", "tokens": "int16[-1]"}
ROWS = 60
DELETED = {0, 7, *range(20, 31), 44, 59}
UPDATED = {n for n in range(ROWS) if n % 4 == 1}


def record(n):
    return {
        "id": n,
        "label": n * n % 3 + (n % 7 == 6),
        "series": n // 9,
        "weight": 1 + n % 3,
        "x": n,
        "tokens": [n] * (n % 5),
    }


def write(path, ids=range(ROWS), **options):
    rf.write(path, map(record, ids), SCHEMA, shard_rows=16, **options)
    return path


def append(path, count=9):
    first = 100 * rf.open(path).version
    write(path, range(first, first + count), mode="append")


def delete(path, ids):
    ds = rf.open(path)
    rf.delete(ds.subset([row["id"] in ids for row in ds.select("id")]))


def change(path):
    """Append rows, delete `DELETED`, and change all that a view or a sampler may go by in `UPDATED`."""
    append(path)
    delete(path, DELETED)
    ds = rf.open(path)
    updated = ds.subset([row["id"] in UPDATED for row in ds.select("id")])
    rf.update(updated, {"x": -1, "label": 5, "weight": 9.0, "series": 77, "tokens": [[1] * 4] * len(updated)})
    return path


def upheavals(path):
    """Yield after each kind of job that keeps the earlier versions."""
    yield rf.tag(path, "start")
    yield change(path)
    yield rf.add_fields(rf.open(path), {"score": [0.5] * len(rf.open(path))})
    yield rf.rename_fields(rf.drop_fields(rf.open(path), "weight"), {"x": "y"})
    yield rf.compact(path)
    yield write(path, range(500, 510), mode="overwrite")


def ids(batches):
    return [n for batch in batches for n in batch["id"].tolist()]


def stop(loader, steps=2):
    """Return the state after some steps, as it comes back from a checkpoint, and the batches that would follow."""
    batches = iter(loader)
    assert len(list(itertools.islice(batches, steps))) == steps
    return json.loads(json.dumps(loader.state_dict())), list(batches)


def continued(loader, state):
    loader.load_state_dict(state, changed="continue")
    return loader


def without(deleted, batches):
    return [n for n in ids(batches) if n not in deleted]
