"""Arranging rows by class or bucket, and finding rows within such an arrangement."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.kernel.contract import Integers
from recordfmt.kernel.twin.order import FEW_ROWS, round_function

_SWAP_ROUNDS = 24


def scatter_by_key(keys: Integers, items: Integers, cursors: NDArray[Any], target: NDArray[Any]) -> None:
    """Put each item in turn at its key's cursor, and advance that: a stable counting sort, a chunk at a time.

    Args:
        keys: Each item's, which is a place in `cursors`.
        items: What is sorted. They must fit the type of `target`.
        cursors: For each key, where its next item goes. It is uint32 or int64.
        target: Where the items go. It has the type of `cursors`.
    """
    if len(keys) != len(items):
        raise ValueError("there must be a key for each item")
    if len(keys) and (keys.min() < 0 or cursors[keys].min() < 0):
        raise IndexError("a key or its cursor is out of range")
    order = np.argsort(keys, kind="stable")
    distinct, firsts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    target[np.repeat(cursors[distinct] - firsts, counts) + np.arange(len(keys))] = items[order]
    cursors[distinct] += counts.astype(cursors.dtype)


def swap_or_not(places: Integers, sizes: Integers, keys: NDArray[np.uint64]) -> Integers:
    """Return where each place goes in a shuffle of its own size and key: `swapped` in spec/samplers.md.

    Unlike a `Permutation`, it needs no setting up, and is as quick for two items as for many.
    """
    if not len(places) == len(sizes) == len(keys):
        raise ValueError("there must be a size and a key for each place")
    if (outside := (places < 0) | (places >= sizes)).any():
        raise IndexError(int(places[outside][0]))
    moved, limits = places.astype(np.uint64), sizes.astype(np.uint64)
    for offset in np.arange(1, _SWAP_ROUNDS + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15):
        words = _mixed(keys + offset)
        partners = (words % limits + limits - moved) % limits
        moved = np.where(_mixed(words + np.maximum(moved, partners)) & np.uint64(1), partners, moved)
    return moved.astype(np.int64)


def _mixed(x: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for _ in range(2):
        x = (x ^ (x >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return x ^ (x >> np.uint64(32))


def unshuffle(rows: Integers, length: int, a: int, b: int, keys: Sequence[int]) -> Integers:
    """Return the position of each row in the `Permutation` that has the other arguments."""
    if (outside := (rows < 0) | (rows >= length)).any():
        raise IndexError(int(rows[outside][0]))

    def undo_rounds(cell: Any) -> Any:
        high, low = divmod(cell, b)
        for r in range(6, -2, -2):
            low = (low + b - round_function(high, keys[r + 1], b)) % b
            high = (high + a - round_function(low, keys[r], a)) % a
        return high * b + low

    positions = undo_rounds(rows.astype(np.uint64))
    while len(beyond := np.flatnonzero(positions >= np.uint64(length))) > FEW_ROWS:
        positions[beyond] = undo_rounds(positions[beyond])
    for at, cell in zip(beyond.tolist(), positions[beyond].tolist(), strict=True):
        while cell >= length:
            cell = undo_rounds(cell)
        positions[at] = cell
    return np.asarray(positions, np.int64)
