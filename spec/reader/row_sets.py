"""edits.md, "Sets of rows": Roaring bitmaps in the portable 64-bit layout."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from .conventions import crc32c, parsing, require, uint

WITHOUT_RUNS, WITH_RUNS = 12346, 12347
LARGEST_ARRAY = 4096


class Cursor:
    """A place in some bytes, which refuses to move past their end."""

    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def uint(self, size: int) -> int:
        self.position += size
        require(self.position <= len(self.data), "a set is cut short")
        return uint(self.data[self.position - size : self.position])


def rises(numbers: list[int]) -> bool:
    return all(first < second for first, second in pairwise(numbers))


def read_container(cursor: Cursor, count: int, has_runs: bool) -> list[int]:
    if has_runs:
        numbers: list[int] = []
        for _ in range(cursor.uint(2)):
            start, length = cursor.uint(2), cursor.uint(2) + 1
            require(start + length <= 2**16 and len(numbers) + length <= count, "a run is too long")
            numbers += range(start, start + length)
    elif count <= LARGEST_ARRAY:
        numbers = [cursor.uint(2) for _ in range(count)]
    else:
        bits = f"{cursor.uint(8192):b}"[::-1]
        numbers = [number for number, bit in enumerate(bits) if bit == "1"]
    require(len(numbers) == count and rises(numbers), "a container is out of order, or has another count")
    return numbers


def read_bucket(cursor: Cursor, most: int) -> Iterator[int]:
    """Give the lower 32 bits of the numbers in one bucket, which may have so many at most."""
    cookie = cursor.uint(4)
    if cookie == WITHOUT_RUNS:
        size, run_bits = cursor.uint(4), 0
    else:
        require(cookie & 0xFFFF == WITH_RUNS, "wrong cookie in a set")
        size = (cookie >> 16) + 1
        run_bits = cursor.uint((size + 7) // 8)
    containers = [(cursor.uint(2), cursor.uint(2) + 1) for _ in range(size)]
    require(rises([key for key, _ in containers]), "the containers are out of order")
    require(sum(count for _, count in containers) <= most, "a set has more numbers than listed")
    if cookie == WITHOUT_RUNS or size >= 4:
        cursor.uint(4 * size)  # The offsets, which a reader that goes from the start has no use for.
    for k, (key, count) in enumerate(containers):
        for number in read_container(cursor, count, has_runs=bool(run_bits >> k & 1)):
            yield key << 16 | number


def read_set(folder: Path, entry: dict[str, Any]) -> list[int]:
    """Give the numbers of the set that a manifest lists, rising."""
    with parsing("set of rows"):
        data = (folder / entry["path"]).read_bytes()[entry["offset"] :][: entry["bytes"]]
    require(len(data) == entry["bytes"] and f"{crc32c(data):08x}" == entry["checksum"], "wrong checksum of a set")
    cursor, uppers, numbers = Cursor(data), [], []
    for _ in range(cursor.uint(8)):
        uppers.append(cursor.uint(4))
        numbers += [uppers[-1] << 32 | lower for lower in read_bucket(cursor, entry["rows"] - len(numbers))]
    require(rises(uppers), "the buckets are out of order")
    require(cursor.position == len(data), "bytes follow a set")
    require(len(numbers) == entry["rows"], "a set has fewer numbers than listed")
    return numbers
