"""The made-up tables that queries, samplers and word search are measured on, for recordfmt and for its peers."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import recordfmt as rf
from benchmarks.plan import Plan

SHARD_ROWS = 250_000  # as many rows of 1 kB as a shard of the default size has
CLASSES, VOCABULARY, WORDS = 1000, 100_000, 8
Columns = dict[str, Any]
Table = Callable[[NDArray[np.int64]], Columns]  # from some rows' numbers to their columns


def sizes(plan: Plan) -> tuple[int, ...]:
    return (90_000,) if plan.quick else (3_000_000, 30_000_000)


def batches(table: Table, rows: int) -> Iterator[Columns]:
    for first in range(0, rows, SHARD_ROWS):
        yield table(np.arange(first, min(first + SHARD_ROWS, rows)))


def write(folder: Path, table: Table, rows: int, schema: dict[str, str], **options: Any) -> Path:
    with rf.Writer(folder, schema, **{"shard_rows": SHARD_ROWS, **options}) as writer:
        for batch in batches(table, rows):
            writer.write_batch(batch)
    return folder


def write_lance(folder: Path, table: Table, rows: int, indexes: dict[str, dict[str, Any]]) -> Path:
    import lance
    import pyarrow as pa

    pieces = map(pa.record_batch, batches(table, rows))
    dataset = lance.write_dataset(pieces, folder, pa.record_batch(table(np.arange(1))).schema)
    for name, options in indexes.items():
        dataset.create_scalar_index(name, **options)
    return folder


def samples(rows: NDArray[np.int64]) -> Columns:
    """A label, a float weight that nearly every row has its own of, a user with 20 rows in a row, and a few tokens."""
    rng = np.random.default_rng(rows[0])
    lengths = rng.lognormal(1.5, 0.8, len(rows)).astype(np.int64).clip(1, 500)
    return {
        "label": rng.integers(0, CLASSES, len(rows)),
        "weight": rng.random(len(rows), np.float32),
        "user": scrambled(rows // 20),
        "tokens": rf.Ragged(np.ones(lengths.sum(), np.uint8), np.append(0, lengths.cumsum()), lengths[:, None]),
    }


def keyed(rows: NDArray[np.int64]) -> Columns:
    """Keys that rise, and keys that lie anywhere, so that no shard's range says anything about them."""
    keys = scrambled(rows)
    return {"id": rows, "key": keys, "name": [f"{key:016x}" for key in keys.tolist()]}


def scrambled(numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """Distinct numbers of 63 bits for distinct ones."""
    for factor in (0x2545F4914F6CDD1D, 0x1B873593CC9E2D51):
        numbers = (numbers + 1) * factor & (1 << 63) - 1
        numbers ^= numbers >> 31
    return numbers


def word(rank: int) -> str:
    """The made-up word that is the so-manieth most common, from 1. Common ones are short."""
    syllables = ""
    while rank:
        rank, place = divmod(rank, 60)
        syllables += "bdfgklmnprst"[place % 12] + "aeiou"[place // 12]
    return syllables


_SPELLINGS = np.array([word(rank) for rank in range(VOCABULARY)], object)


def word_ranks(rows: NDArray[np.int64]) -> NDArray[np.int64]:
    """The words of each document, which follow Zipf's law."""
    return (VOCABULARY ** np.random.default_rng(rows[0]).random((len(rows), WORDS))).astype(np.int64)


def documents(rows: NDArray[np.int64]) -> Columns:
    return {"text": list(map(" ".join, _SPELLINGS[word_ranks(rows)].tolist()))}
