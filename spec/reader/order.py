"""order.md: shuffles, random words, the order of values, splits, and the shares of ranks."""

import functools
import hashlib
import math
import struct
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import Any, NamedTuple


@functools.lru_cache(16)
def keys(purpose: str, n: int, seed: int, epoch: int) -> tuple[int, ...]:
    return struct.unpack("<8Q", hashlib.sha512(f"recordfmt/{purpose}/{n}/{seed}/{epoch}".encode()).digest())


def draw(value: int, key: int, size: int) -> int:
    x = (value ^ key) * 0x9E3779B97F4A7C15 % 2**64
    x = (x ^ x >> 32) * 0xD6E8FEB86659FD93 % 2**64
    return (x >> 32) * size >> 32


def shuffled_row(n: int, seed: int, epoch: int, position: int, purpose: str = "shuffle") -> int:
    if not 0 <= position < n:
        raise IndexError(position)
    key = keys(purpose, n, seed, epoch)
    a = max(16, math.isqrt(n - 1) + 1)
    b = max(16, (n + a - 1) // a)
    x = position
    while True:
        high, low = divmod(x, b)
        for r in (0, 2, 4, 6):
            high = (high + draw(low, key[r], a)) % a
            low = (low + draw(high, key[r + 1], b)) % b
        x = high * b + low
        if x < n:
            return x


class Chance(NamedTuple):
    """The random numbers of one seed and epoch."""

    seed: int
    epoch: int

    def shuffled(self, items: Any, purpose: str) -> list[Any]:
        n = len(items)
        return [items[shuffled_row(n, self.seed, self.epoch, position, purpose)] for position in range(n)]

    def word(self, purpose: str, position: int) -> int:
        key = keys(purpose, 0, self.seed, self.epoch)
        x = (position * 0x9E3779B97F4A7C15 + key[0]) % 2**64 ^ key[1]
        for _ in range(2):
            x = (x ^ x >> 32) * 0xD6E8FEB86659FD93 % 2**64
        return x ^ x >> 32


def rank_of(value: Any) -> tuple[int, Any]:
    """Give a key by which the values of one field sort, and which is equal for equal values."""
    if value is None:
        return 2, 0
    if value != value:
        return 1, 0
    return 0, value.encode() if type(value) is str else value


def quotas(total: int, weights: list[float]) -> list[Fraction]:
    exact = [Fraction(repr(weight)) for weight in weights]
    return [total * weight / sum(exact) for weight in exact]


def part_sizes(n: int, shares: list[float]) -> list[int]:
    exact = quotas(n, shares)
    sizes = [math.floor(quota) for quota in exact]
    for part in sorted(range(len(shares)), key=lambda part: -(exact[part] % 1))[: n - sum(sizes)]:
        sizes[part] += 1
    return sizes


def split(n: int, shares: list[float], seed: int, shuffle: bool) -> list[list[int]]:
    rows = Chance(seed, 0).shuffled(range(n), "split") if shuffle else list(range(n))
    return [rows[start:end] for start, end in pairwise(accumulate(part_sizes(n, shares), initial=0))]


def split_groups(values: list[Any], shares: list[float], seed: int, shuffle: bool) -> list[list[int]]:
    rows_by_value: dict[Any, list[int]] = {}
    for row, value in enumerate(values):
        rows_by_value.setdefault(rank_of(value), []).append(row)
    groups = list(rows_by_value.values())
    if shuffle:
        groups = Chance(seed, 0).shuffled([rows_by_value[key] for key in sorted(rows_by_value)], "split")
    rows_before = list(accumulate(map(len, groups), initial=0))
    parts, start = [], 0
    for part, target in enumerate(accumulate(part_sizes(len(values), shares))):
        end = start
        if shares[part] > 0 and groups:
            distances = [abs(rows - target) for rows in rows_before]
            later = sum(share > 0 for share in shares[part + 1 :])
            end = min(max(distances.index(min(distances)), start + 1), len(groups) - later)
        parts.append(sorted(row for group in groups[start:end] for row in group))
        start = end
    return parts


class Cursor(NamedTuple):
    epoch: int
    cursor: int = 0
    num_shards: int = 0
    origin: int = 0


def loader_steps(
    units: int, start: Cursor, ranks: int, size: int, remainder: str, drop_last: bool
) -> tuple[list[list[list[int]]], list[Cursor]]:
    """Give each rank's steps as lists of units, and the cursor after each step."""
    origin = start.origin if start.num_shards == ranks else start.cursor
    left = units - start.cursor
    end = {"uneven": units, "drop": units - left % ranks}.get(remainder, units + -left % ranks)
    steps = []
    for rank in range(ranks):
        positions = range(start.cursor + rank, end, ranks)
        own = [p if p < units else origin + (p - units) % (units - origin) for p in positions]
        pieces = [own[first : first + size] for first in range(0, len(own), size)]
        steps.append([piece for piece in pieces if len(piece) == size or not drop_last])
    cursors = [Cursor(start.epoch, start.cursor + k * size * ranks, ranks, origin) for k in range(1, len(steps[0]))]
    return steps, [*cursors, Cursor(start.epoch + 1)]
