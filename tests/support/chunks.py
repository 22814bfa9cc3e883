"""Datasets with chunked values, and a look at how those are stored."""

import numpy as np

import recordfmt as rf
from recordfmt.dataset.dataset import catalog_of
from recordfmt.format.chunks.decoding import directory_of
from recordfmt.io.row_reader import open_rows
from recordfmt.kernel.contract import ChunkedValue
from support import assert_same

SCHEMA = {"id": "int64", "scan": "int16[-1,-1,3]", "name": "string", "clip": "bytes?"}
CHUNKS = {"scan": (4, 5, -1), "clip": 300}


def row(number):
    """Row 0 has an empty scan, 1 has one of a single chunk, and every fifth has no clip."""
    scan = (np.arange(number * 4 * 5 * 3) // 7 + number).astype(np.int16).reshape(number * 4, 5, 3)
    scan = np.tile(scan, (1, 1 + (number > 1), 1))[:, :9]
    clip = None if number % 5 == 4 else bytes([number]) * 200 * number + np.random.default_rng(number).bytes(100)
    return {"id": number, "scan": scan, "name": f"row {number}", "clip": clip}


def write(path, numbers=range(8), **options):
    rf.write(path, map(row, numbers), SCHEMA, **{"chunks": CHUNKS, **options})
    return rf.open(path)


def assert_rows(dataset, rows):
    """`rows` are records, or the numbers of those that `row` makes."""
    for got, expected in zip(dataset, rows, strict=True):
        assert_same(got, row(expected) if isinstance(expected, int) else expected)


def stored(dataset, name):
    """Return each row's `ChunkedValue`, or None if its value is not chunked."""
    opened = catalog_of(dataset)
    rows = open_rows(opened.shards, [opened.catalog.schema[name]], "bytes")
    records = rows.read(np.arange(opened.catalog.rows), rows.reader.stored_records)
    return [record[name] if isinstance(record[name], ChunkedValue) else None for record in records]


def chunk_shapes(dataset, name):
    return [value and directory_of(value).grid.chunk_shape for value in stored(dataset, name)]


def chunk_codecs(value):
    directory = directory_of(value)
    return set(directory.parse_page(0, value.stored[slice(*directory.page_range(0))])["codec"].tolist())
