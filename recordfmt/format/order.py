"""Shuffles and shares that are the same in every release: see spec/order.md.

Saved loader states and seeded splits depend on these values, so nothing here uses NumPy's generators, which may change.
A `purpose` is a word that keeps the random numbers for one use independent of those for another with the same seed.
"""

import hashlib
import math
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from recordfmt import kernel
from recordfmt.kernel.contract import Integers

if TYPE_CHECKING:
    from fractions import Fraction

_MIN_GRID_SIDE = 16  # keeps the orders of a few rows uniform


def _keys(length: int, seed: int, epoch: int, purpose: str) -> tuple[int, ...]:
    """Return eight 64-bit keys that depend on all four arguments."""
    return struct.unpack("<8Q", hashlib.sha512(f"recordfmt/{purpose}/{length}/{seed}/{epoch}".encode()).digest())


def _network(length: int, seed: int, epoch: int, purpose: str) -> tuple[int, int, int, tuple[int, ...]]:
    """Return the arguments of a shuffle's `Permutation`."""
    a = max(_MIN_GRID_SIDE, math.isqrt(max(length - 1, 0)) + 1)  # `a` and `b` are the sides of the spec's grid
    b = max(_MIN_GRID_SIDE, -(-length // a))
    return length, a, b, _keys(length, seed, epoch, purpose)


def permutation(length: int, seed: int, epoch: int, purpose: str = "shuffle") -> kernel.Permutation:
    """Return the shuffle of `length` rows for a seed and an epoch. It computes each position alone, with no table."""
    return kernel.Permutation(*_network(length, seed, epoch, purpose))


def positions_in_shuffle(rows: Integers, length: int, seed: int, epoch: int, purpose: str) -> Integers:
    """Return the position at which each row comes in the `permutation` that has the other arguments."""
    from recordfmt.kernel.columns import unshuffle  # which reading rows never needs

    return unshuffle(rows, *_network(length, seed, epoch, purpose))


def words(seed: int, epoch: int, purpose: str, positions: Integers) -> NDArray[np.uint64]:
    """Return a random 64-bit word for each position, which does not depend on the other positions."""
    key, mask = _keys(0, seed, epoch, purpose)[:2]
    x = (positions.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key)) ^ np.uint64(mask)
    for _ in range(2):
        x = (x ^ (x >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return np.asarray(x ^ (x >> np.uint64(32)))


def quotas(total: int, weights: Sequence[float]) -> list["Fraction"]:
    """Return each weight's exact share of `total`. A float counts as the decimal written, so 0.1 is one tenth."""
    from fractions import Fraction

    exact = [Fraction(weight if isinstance(weight, int) else str(float(weight))) for weight in weights]
    whole = sum(exact)
    return [total * weight / whole for weight in exact]


def apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Return each weight's share of `total` as a whole number.

    What is left after rounding down goes to the largest remainders, the earlier first.
    """
    exact = quotas(total, weights)
    shares = list(map(math.floor, exact))
    for at in sorted(range(len(shares)), key=lambda at: shares[at] - exact[at])[: total - sum(shares)]:
        shares[at] += 1
    return shares
