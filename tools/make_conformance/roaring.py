"""Assemble sets of rows as spec/edits.md lays them out. Nothing is validated, so any part can lie."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from .build import uint


class Container(NamedTuple):
    """Numbers that share all but their lowest 16 bits."""

    key: int
    count: int
    content: bytes
    has_runs: bool = False


def array(*numbers: int, key: int = 0) -> Container:
    return Container(key, len(numbers), b"".join(uint(number, 2) for number in numbers))


def bitmap(numbers: Sequence[int], key: int = 0) -> Container:
    return Container(key, len(numbers), uint(sum(1 << number for number in numbers), 8192))


def runs(*ranges: range, key: int = 0) -> Container:
    pairs = b"".join(uint(run.start, 2) + uint(len(run) - 1, 2) for run in ranges)
    return Container(key, sum(map(len, ranges)), uint(len(ranges), 2) + pairs, has_runs=True)


def bucket(*containers: Container, upper: int = 0, run_cookie: bool = False) -> bytes:
    """`run_cookie` chooses the cookie that allows runs even if there are none."""
    size = len(containers)
    run_bits = sum(one.has_runs << k for k, one in enumerate(containers))
    if run_bits or run_cookie:
        head, has_offsets = uint(12347, 2) + uint(size - 1, 2) + uint(run_bits, (size + 7) // 8), size >= 4
    else:
        head, has_offsets = uint(12346, 4) + uint(size, 4), True
    head += b"".join(uint(one.key, 2) + uint(one.count - 1, 2) for one in containers)
    if has_offsets:
        offsets = list(accumulate((len(one.content) for one in containers), initial=len(head) + 4 * size))
        head += b"".join(uint(offset, 4) for offset in offsets[:-1])
    return uint(upper, 4) + head + b"".join(one.content for one in containers)


def row_set(*buckets: bytes) -> bytes:
    return uint(len(buckets), 8) + b"".join(buckets)


def small_set(*numbers: int) -> bytes:
    """A set of one array container."""
    return row_set(bucket(array(*numbers)))
