"""Randomness that is the same in every release: see spec/order.md."""

import hashlib
import math
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recordfmt import kernel
from recordfmt.kernel.contract import Integers

if TYPE_CHECKING:
    from fractions import Fraction


def _keys(length: int, seed: int, epoch: int, purpose: str) -> tuple[int, ...]:
    return struct.unpack("<8Q", hashlib.sha512(f"recordfmt/{purpose}/{length}/{seed}/{epoch}".encode()).digest())


def permutation(length: int, seed: int, epoch: int, purpose: str = "shuffle") -> kernel.Permutation:
    a = max(16, math.isqrt(max(length - 1, 0)) + 1)
    return kernel.Permutation(length, a, max(16, -(-length // a)), _keys(length, seed, epoch, purpose))


def words(seed: int, epoch: int, purpose: str, positions: Integers) -> NDArray[np.uint64]:
    """A random 64-bit word for each position."""
    key, mask = _keys(0, seed, epoch, purpose)[:2]
    x = (positions.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key)) ^ np.uint64(mask)
    for _ in range(2):
        x = (x ^ (x >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return np.asarray(x ^ (x >> np.uint64(32)))


def quotas(total: int, weights: Sequence[Any]) -> list["Fraction"]:
    """Exact shares of `total`, with each float taken as the decimal written."""
    from fractions import Fraction

    exact = [Fraction(weight if isinstance(weight, int) else str(float(weight))) for weight in weights]
    whole = sum(exact)
    return [total * weight / whole for weight in exact]


def apportion(total: int, weights: Sequence[Any]) -> list[int]:
    """Whole shares of `total`. What rounding down leaves goes to the largest remainders, the earlier first."""
    exact = quotas(total, weights)
    shares = list(map(math.floor, exact))
    for at in sorted(range(len(shares)), key=lambda at: shares[at] - exact[at])[: total - sum(shares)]:
        shares[at] += 1
    return shares
