"""Going on in a source's order after a shuffled epoch was broken off, which has taken its turns in no order.

The source's turns count anew from the epoch's beginning, without those of the rows that were delivered. A row that came
twice loses its next two turns, so the rows that came least often are the first to come again.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from recordfmt import cache
from recordfmt.dataset.rows import chunks
from recordfmt.kernel.contract import Integers
from recordfmt.samplers.mixing.shuffled import ShuffledEpoch, Shuffling

_WORD_BITS = 64
_CHUNK_TURNS = 1 << 16


class Leftovers:
    """The turns of each source that remain after an epoch's first positions, which it takes time to go through.

    The machine's cache has a bit for each turn, up to each source's last that does not remain, in `words`. Beside those
    it has how many turns remain `before` each word, and last in all of them. The sources lie end to end.

    Args:
        shuffling: The order of the epoch.
        seed: The loader's.
        epoch: The epoch's number.
        position: How many of its positions were delivered.
    """

    def __init__(self, shuffling: Shuffling, seed: int, epoch: int, position: int) -> None:
        self._epoch, self._sizes, self._position = ShuffledEpoch(shuffling, seed, epoch), shuffling.sizes, position
        key = cache.Key(f"leftovers of {shuffling}/{seed}/{epoch}/{position}", sources=())
        self._entry = cache.arrays(key, cache.detached(Leftovers._build, self), shuffling.rows if position else 0)

    def turns(self, source: int, numbers: Integers) -> Integers:
        """Return a source's remaining turns that have these numbers among its remaining ones."""
        before, (first_word, end_word) = self._entry["before"], self._entry.notes["bounds"][source : source + 2]
        start, end = before.take(np.array([first_word, end_word])).tolist()
        is_listed = numbers < end - start
        turns = numbers + ((end_word - first_word) * _WORD_BITS - (end - start))  # past the last word, all remain
        words = before.searchsorted(start + numbers[is_listed], side="right") - 1
        bits = np.unpackbits(self._entry["words"].take(words).view(np.uint8)).reshape(-1, _WORD_BITS)
        in_word = (start + numbers[is_listed] - before.take(words)).astype(np.uint8)
        places = (bits.cumsum(axis=1, dtype=np.uint8) > in_word[:, None]).argmax(axis=1)
        turns[is_listed] = (words - first_word) * _WORD_BITS + places
        return np.asarray(self._epoch.first_turns[source] + turns)

    def _build(self, draft: cache.Draft) -> None:
        bounds, before = [0], np.zeros(1, np.int64)
        draft.append("before", before)
        for size, deliveries in zip(self._sizes, self._deliveries(draft), strict=True):
            bounds.append(bounds[-1])
            for remains in _remaining(deliveries, size):
                before = before[-1] + np.cumsum(remains.reshape(-1, _WORD_BITS).sum(axis=1))
                draft.append("words", np.packbits(remains).view(np.uint64))
                draft.append("before", before)
                bounds[-1] += len(before)
        draft.notes["bounds"] = bounds

    def _deliveries(self, draft: cache.Draft) -> list[NDArray[np.unsignedinteger]]:
        """Return how often each source's rows were delivered, from that of its first turn on. Later ones were not."""
        counts, sizes = self._epoch.counts, np.maximum(self._sizes, 1)
        ends = np.cumsum([0, *(np.minimum(counts, sizes) if self._position else counts * 0)])
        deliveries = draft.scratch(int(ends[-1]), np.min_scalar_type(int((counts // sizes).max()) + 1))
        for positions in chunks(self._position, _CHUNK_TURNS):
            sources, turns = self._epoch.draw(positions)
            np.add.at(deliveries, ends[sources] + turns % sizes[sources], deliveries.dtype.type(1))
        return [deliveries[start:end] for start, end in itertools.pairwise(ends.tolist())]


def _remaining(deliveries: NDArray[np.unsignedinteger], size: int) -> Iterator[NDArray[np.bool_]]:
    """Yield whether each of a source's turns remains, in chunks of whole words, until all later ones do."""
    most = int(deliveries.max(initial=0))
    turns = (most - 1) * size + len(deliveries) if most else 0
    for bits in chunks((turns // _WORD_BITS + 1) * _WORD_BITS, _CHUNK_TURNS):
        remains = np.ones(len(bits), bool)
        passes, rows = np.divmod(bits[bits < turns], max(size, 1))
        remains[: len(rows)] = deliveries[rows] <= passes
        yield remains
