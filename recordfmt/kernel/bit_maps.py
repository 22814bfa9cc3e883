"""Functions like those of `row_map` for numbers that are too scattered for runs. They take a bit for each number."""

import functools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE, RowMap

if TYPE_CHECKING:
    from recordfmt.kernel.columns.twin import BitmapReader

Words = NDArray[np.uint64]  # a bit for each number, with the lowest of each word first

MOST_ALWAYS_RUNS = 4096  # scattered numbers that are kept as runs, however few there are in all
_BITS_PER_RUN = 256  # about what a run takes, with what routes to it
_BLOCK_WORDS = 8  # `BitmapReader` takes whole blocks
_PIECE_WORDS = 1 << 8


def is_for_bitmap(scattered: int, count: int) -> bool:
    """Return whether so many scattered numbers below `count` take much less memory as a bitmap than as runs."""
    return scattered > max(MOST_ALWAYS_RUNS, count // _BITS_PER_RUN)


def words_of(pieces: Iterable[Integers], count: int) -> Words:
    """Return the bitmap of some numbers below `count`, which come in rising order within each piece."""
    words = np.zeros((count // (64 * _BLOCK_WORDS) + 1) * _BLOCK_WORDS, np.uint64)
    for numbers in filter(len, pieces):
        places = numbers >> 6
        firsts = np.flatnonzero(np.diff(places, prepend=-1))
        words[places[firsts]] |= np.bitwise_or.reduceat(np.uint64(1) << (numbers & 63).astype(np.uint64), firsts)
    return words


class SelectMap:
    """The function that takes each `i` to the set bit of a bitmap that has `i` set bits below it."""

    def __init__(self, words: Words) -> None:
        self.words = words
        self.words.flags.writeable = False  # a `Router` reads them where they lie

    def __reduce__(self) -> tuple[type[Self], tuple[Words]]:
        return type(self), (self.words,)

    @classmethod
    def skipping(cls, left_out: Iterable[Integers], count: int) -> Self:
        """Return the map that counts through the numbers below `count` but those that are left out."""
        words = words_of(left_out, count)
        np.invert(words[: count >> 6], out=words[: count >> 6])
        words[count >> 6] ^= np.uint64((1 << (count & 63)) - 1)
        return cls(words)

    @property
    def size(self) -> int:
        """How many numbers it maps."""
        return len(self._reader)

    def one(self, number: int) -> int:
        """Return the target of one number."""
        return self._reader.one(number)

    def apply(self, numbers: Integers) -> Integers:
        """Return the target of each number, or NOWHERE for one that it does not map."""
        is_mapped = (numbers >= 0) & (numbers < self.size)
        if is_mapped.all():
            return self._reader.take(numbers)
        targets = np.full(len(numbers), NOWHERE)
        targets[is_mapped] = self._reader.take(numbers[is_mapped])
        return targets

    def invert(self, targets: Integers) -> Integers:
        """Return the number that maps to each target, or NOWHERE."""
        bits = self.words.take(targets >> 6, mode="clip") >> (targets & 63).astype(np.uint64) & np.uint64(1)
        is_found = bits.astype(bool) & (targets >= 0) & (targets < 64 * len(self.words))
        return np.where(is_found, self._reader.count_below(targets), NOWHERE)

    def count_below(self, target: int) -> int:
        """Return how many numbers have a smaller target."""
        return int(self._reader.count_below(np.array([target], np.int64))[0])

    @functools.cached_property
    def _reader(self) -> "BitmapReader":
        from recordfmt.kernel import columns

        return columns.BitmapReader(self.words)


class RankMap:
    """The function that takes the set bits of a bitmap to rising targets, and any other number to NOWHERE.

    Args:
        words: The bitmap, with one or more set bits.
        by_rank: The map from the number of set bits below one to its target.
    """

    def __init__(self, words: Words, by_rank: RowMap) -> None:
        self.words, self.by_rank, self._set_bits = words, by_rank, SelectMap(words)

    def apply(self, numbers: Integers) -> Integers:
        """Return the target of each number."""
        ranks = self._set_bits.invert(numbers)
        return np.where(ranks == NOWHERE, NOWHERE, self.by_rank.apply(ranks))

    def invert(self, targets: Integers) -> Integers:
        """Return the number that maps to each target, or NOWHERE."""
        return self._set_bits.apply(self.by_rank.invert(targets))

    def mapped_numbers(self) -> Iterator[Integers]:
        """Yield the numbers that have a target in rising order, a bounded number at a time."""
        for first in range(0, len(self.words), _PIECE_WORDS):
            piece = self.words[first : first + _PIECE_WORDS].astype("<u8", copy=False)
            yield np.flatnonzero(np.unpackbits(piece.view(np.uint8), bitorder="little").view(bool)) + 64 * first


class Overlay(NamedTuple):
    """The function that gives each number its target in the first of some maps that has one for it."""

    maps: list[RowMap | RankMap]

    def apply(self, numbers: Integers) -> Integers:
        """Return the target of each number, or NOWHERE."""
        targets = self.maps[0].apply(numbers)
        for below in self.maps[1:]:
            targets = np.where(targets == NOWHERE, below.apply(numbers), targets)
        return targets


RisingMap = RowMap | SelectMap  # one whose targets rise, and which maps every number below its size
Layer = RowMap | Overlay
