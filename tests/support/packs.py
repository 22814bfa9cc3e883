"""Documents whose tokens say where they are from, and the packed rows that the specification makes of them."""

import numpy as np

import recordfmt as rf
from support.spec_reader import reader

STRIDE = 1000  # token `t` of document `d` is `d * STRIDE + t + 1`


def document(number, length):
    return None if length is None else np.arange(length) + number * STRIDE + 1


def write(path, lengths, first=0, **options):
    records = ({"tokens": document(number, length), "id": number} for number, length in enumerate(lengths, first))
    rf.write(path, records, {"tokens": "int32[-1]?", "id": "int64"}, **options)
    return rf.open(path)


def some_lengths(count, most=20):
    return [int(length) for length in np.random.default_rng(count).integers(0, most, count)]


def expected_rows(documents, length, method="concat", separator=None, pad=0, long="split"):
    """Return each packed row as three lists: tokens, position ids and segment ids."""
    lengths = [None if one is None else len(one) for one in documents]
    rows = []
    for segments in reader.packed_rows(lengths, length, method, separator is not None, long):
        pieces = [[*documents[number], separator][start : start + count] for number, start, count in segments]
        rows.append(row_of(pieces, length, pad))
    return rows


def row_of(pieces, length, pad=0):
    room = length - sum(map(len, pieces))
    return [
        [int(token) for piece in pieces for token in piece] + [pad] * room,
        [position for piece in pieces for position in range(len(piece))] + [0] * room,
        [number for number, piece in enumerate(pieces, 1) for _ in piece] + [0] * room,
    ]


def rows_in(*batches):
    """Return the rows of some batches in the form of `expected_rows`."""
    names = ("tokens", "position_ids", "segment_ids")
    return [list(row) for one in batches for row in zip(*(one[name].tolist() for name in names), strict=True)]


def tokens_in(batches):
    return [token for batch in batches for token in batch["tokens"][batch["segment_ids"] > 0].tolist()]
