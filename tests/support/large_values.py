"""Datasets with chunked values, and damage to one chunk."""

import numpy as np

import recordfmt as rf
import support

SCHEMA = {"label": "int64", "scan": "int16[-1,-1,-1]?", "name": "string", "file": "bytes?"}
CHUNKS = {"scan": (4, 4, 4), "file": 100}


def record(i):
    """Row 3 has nulls, and the values of row 4 fit in one chunk. No two chunks are alike."""
    shape, size = ((3, 2, 1), 7) if i == 4 else ((9, 10, 11 + i % 2), 1000 + i)
    scan = (np.arange(np.prod(shape), dtype=np.int16) + 2000 * i).reshape(shape)
    file = np.random.default_rng(i).bytes(size)
    return {"label": i, "scan": None if i == 3 else scan, "name": f"row {i}", "file": None if i == 3 else file}


def write(path, rows=8, **options):
    rf.write(path, map(record, range(rows)), SCHEMA, **{"chunks": CHUNKS, "index": ["label"], **options})
    return path


def open_lazily(path, **options):
    return rf.open(path, lazy=["scan", "file"], **options)


def read_whole(got):
    """A record with the value of each handle."""
    return {name: value.read_whole() if hasattr(value, "read_whole") else value for name, value in got.items()}


def damage(path, content):
    """Flip a bit in the uncompressed chunk that starts with this content."""
    content = content if isinstance(content, bytes) else content.tobytes()
    (name,) = (name for name, data in support.files(path).items() if content in data)
    support.flip(path / name, content)


def corner(got):
    return {
        "label": got["label"],
        "patch": np.zeros((1, 1, 1), np.int16) if got["scan"] is None else got["scan"][:1, :1, :1],
    }
