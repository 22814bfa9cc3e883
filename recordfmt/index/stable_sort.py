"""A stable sort of rows by 64-bit keys, in a small share of the memory that the keys would take.

It is an external merge sort. The rows are sorted in *runs*, which go to the cache's disk. Every so many keys of each
run stay in memory as *samples*, and those tell the merge how much of each run comes before any key.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.cache import Draft
from recordfmt.kernel.columns import sort_by_keys
from recordfmt.kernel.contract import Integers

Keys = NDArray[np.uint64]

PIECE_ROWS = 1 << 15  # a good size for the pieces that are handed in, whose temporaries then fit the CPU's cache
LEAST_RUN_ROWS = 1 << 16  # longer runs merge a little faster, but leave the process megabytes of freed heap
_MOST_RUNS = 64  # beyond which runs grow, since each step of the merge reads from all of them
_SAMPLES_PER_RUN = 512
_RUN_KEYS, _RUN_ROWS = "keys of runs", "rows of runs"  # the arrays that the sort borrows in a draft
_SIGN = np.uint64(1 << 63)


class KeyedRows(NamedTuple):
    """Some rows, and the key of each."""

    keys: Keys
    rows: NDArray[Any]


def row_dtype(length: int) -> np.dtype[Any]:
    """Return the dtype in which to keep the numbers from 0 to `length`."""
    return np.dtype(np.uint32 if length < 1 << 32 else np.int64)


def sort_keys(numbers: NDArray[Any], descending: bool = False) -> Keys:
    """Return keys that rise as the numbers do, or as they fall. The two zeros are equal, and NaN is last either way."""
    if numbers.dtype.kind in "biu":
        is_signed = numbers.dtype.kind == "i"
        keys = numbers.astype(np.int64).view(np.uint64) ^ _SIGN if is_signed else numbers.astype(np.uint64)
        return ~keys if descending else keys
    with np.errstate(invalid="ignore"):  # from a signalling NaN
        floats = numbers.astype(np.float64, copy=False)
        floats = 0.0 - floats if descending else 0.0 + floats  # neither gives -0.0
    # A float's bits rise with its magnitude, so a negative one has them all inverted, and any other only its sign.
    keys = (floats.view(np.int64) >> 63).view(np.uint64)
    keys |= _SIGN
    keys ^= floats.view(np.uint64)
    keys[np.isnan(floats)] = np.iinfo(np.uint64).max
    return keys


def append_sorted(draft: Draft, name: str, pieces: Iterable[KeyedRows], length: int, limit: int | None = None) -> None:
    """Append rows to an array of a draft in the order of their keys, as `row_dtype(length)`. Equals keep their order.

    Args:
        draft: The entry that is being built, in which the runs are kept meanwhile.
        name: The array's name.
        pieces: The rows with their keys, about `PIECE_ROWS` at a time.
        length: The number of rows that they are taken from.
        limit: How many of the first rows are wanted, if not all. Most others are then dropped without being sorted.
    """
    dtype, left = row_dtype(length), length if limit is None else limit
    draft.append(name, np.empty(0, dtype))
    if not left:
        return
    runs = _Runs(draft, max(LEAST_RUN_ROWS, length // _MOST_RUNS), dtype, limit)
    for piece in pieces:
        runs.add(piece)
    for rows in runs.merged():
        draft.append(name, rows[:left].astype(dtype))
        if (left := left - len(rows)) <= 0:
            break
    runs.drop()


def _sorted(pieces: list[KeyedRows]) -> tuple[Keys, Integers]:
    """Return all keys and rows of some pieces, sorted in memory. The list is emptied, to make room."""
    keys = np.concatenate([piece.keys for piece in pieces])
    rows = np.concatenate([piece.rows for piece in pieces], dtype=np.int64)
    pieces.clear()
    sort_by_keys(keys, rows)
    return keys, rows


class _Runs:
    """The runs of one sort, end to end in two arrays of a draft. Those are read and never mapped."""

    def __init__(self, draft: Draft, run_rows: int, dtype: np.dtype[Any], limit: int | None) -> None:
        self._draft, self._run_rows, self._dtype, self._limit = draft, run_rows, dtype, limit
        self._block_rows = max(run_rows // _SAMPLES_PER_RUN, 1)
        self._bounds = [0]  # where each run starts, and the last one ends
        self._samples: list[Keys] = []  # of each run, the last key of each whole block
        self._pending: list[KeyedRows] = []
        self._pending_rows = 0
        self._cutoff: np.uint64 | None = None  # a key that `limit` earlier rows are known not to exceed

    def add(self, piece: KeyedRows) -> None:
        """Take in the next rows."""
        if self._cutoff is not None:
            wanted = np.flatnonzero(piece.keys < self._cutoff)
            piece = KeyedRows(piece.keys[wanted], piece.rows[wanted])
        self._pending.append(piece)
        self._pending_rows += len(piece.keys)
        if self._pending_rows >= self._run_rows:
            self._write_run()

    def merged(self) -> Iterator[Integers]:
        """Yield all rows in order, in steps about as long as a run. Each step but the last ends at a sample."""
        if self._pending_rows and not self._samples:
            yield _sorted(self._pending)[1]
        elif self._pending_rows:
            self._write_run()
        if not self._samples:
            return
        samples = np.concatenate(self._samples)
        owners = np.repeat(np.arange(len(self._samples)), list(map(len, self._samples)))
        order = np.argsort(samples, kind="stable")
        taken = self._bounds[:-1]
        passed = np.array(taken)  # in each run, the end of the last block whose sample has come
        for first in range(0, len(order), _SAMPLES_PER_RUN):
            step = order[first : first + _SAMPLES_PER_RUN]
            passed += np.bincount(owners[step], minlength=len(passed)) * self._block_rows
            last_key, last_run = samples[step[-1]], int(owners[step[-1]])
            ends = [self._end_of_step(run, start, last_key, last_run) for run, start in enumerate(passed.tolist())]
            yield self._rows_between(taken, ends)
            taken = ends
        yield self._rows_between(taken, self._bounds[1:])

    def drop(self) -> None:
        """Take the runs out of the draft."""
        if self._samples:
            self._draft.drop(_RUN_KEYS)
            self._draft.drop(_RUN_ROWS)

    def _end_of_step(self, run: int, block_start: int, last_key: np.uint64, last_run: int) -> int:
        """Return where those rows of a run end that come no later than a step's last sample. It is in a known block."""
        if run == last_run:
            return block_start
        block = self._draft.read(_RUN_KEYS, block_start, min(block_start + self._block_rows, self._bounds[run + 1]))
        return block_start + int(block.searchsorted(last_key, "right" if run < last_run else "left"))

    def _rows_between(self, firsts: list[int], ends: list[int]) -> Integers:
        """Return the sorted rows of one stretch of each run."""
        read, stretches = self._draft.read, zip(firsts, ends, strict=True)
        return _sorted([KeyedRows(read(_RUN_KEYS, *one), read(_RUN_ROWS, *one)) for one in stretches])[1]

    def _write_run(self) -> None:
        keys, rows = _sorted(self._pending)
        self._pending_rows = 0
        self._draft.append(_RUN_KEYS, keys)
        self._draft.append(_RUN_ROWS, rows.astype(self._dtype, copy=False))
        self._bounds.append(self._bounds[-1] + len(keys))
        self._samples.append(keys[self._block_rows - 1 :: self._block_rows].copy())
        if self._limit is not None:
            samples, blocks = np.concatenate(self._samples), -(-self._limit // self._block_rows)
            if blocks <= len(samples):
                self._cutoff = np.partition(samples, blocks - 1)[blocks - 1]
