"""Going on in a source's order after a shuffled epoch was broken off, which has taken its turns in no order.

The source's turns count anew from the epoch's beginning, without those of the rows that were delivered. A row that came
twice loses its next two turns, so the rows that came least often are the first to come again.
"""

import numpy as np
from numpy.typing import NDArray

from recordfmt.dataset.rows import chunks
from recordfmt.kernel.contract import Integers
from recordfmt.samplers.mixing.shuffled import ShuffledEpoch
from recordfmt.samplers.orders import places_by_key

_WORD_BITS = 64


class Leftovers:
    """The turns of one source that remain. It keeps two bits for each turn up to the last that does not.

    Args:
        first_turn: The source's place when the epoch began.
        size: Its rows.
        deliveries: How often each row was delivered, from that of `first_turn` on. The last rows may be left out.
    """

    def __init__(self, first_turn: int, size: int, deliveries: NDArray[np.unsignedinteger]) -> None:
        most = int(deliveries.max(initial=0))
        turns = (most - 1) * size + len(deliveries) if most else 0
        self._words = np.empty((turns // _WORD_BITS + 1, _WORD_BITS // 8), np.uint8)
        self._remaining_before = np.zeros(len(self._words) + 1, np.int64)  # each word, and last in all of them
        for bits in chunks(len(self._words) * _WORD_BITS):
            remains = np.ones(len(bits), bool)
            passes, rows = np.divmod(bits[bits < turns], max(size, 1))
            remains[: len(rows)] = deliveries[rows] <= passes
            words = bits[::_WORD_BITS] // _WORD_BITS
            self._words[words] = np.packbits(remains).reshape(len(words), -1)
            self._remaining_before[words + 1] = remains.reshape(len(words), -1).sum(axis=1)
        np.cumsum(self._remaining_before, out=self._remaining_before)
        self._first_turn = first_turn

    def turns(self, numbers: Integers) -> Integers:
        """Return the remaining turns that have these numbers among the remaining ones."""
        words = np.searchsorted(self._remaining_before, numbers, side="right") - 1
        bits, is_listed = numbers - self._remaining_before[words], words < len(self._words)
        remaining_so_far = np.unpackbits(self._words[words[is_listed]], axis=1).cumsum(axis=1, dtype=np.uint8)
        bits[is_listed] = (remaining_so_far > bits[is_listed, None].astype(np.uint8)).argmax(axis=1)
        return np.asarray(self._first_turn + words * _WORD_BITS + bits)


def leftovers_of(epoch: ShuffledEpoch, sizes: tuple[int, ...], position: int) -> list[Leftovers]:
    """Return what remains of each source after an epoch's first positions, which it takes time to go through."""
    deliveries = [
        np.zeros(min(count, size) if position else 0, np.min_scalar_type(count // max(size, 1) + 1))
        for count, size in zip(epoch.counts.tolist(), sizes, strict=True)
    ]
    for positions in chunks(position):
        sources, turns = epoch.draw(positions)
        for source, indices in places_by_key(sources):
            own = deliveries[source]
            np.add.at(own, turns[indices] % sizes[source], own.dtype.type(1))
    return list(map(Leftovers, epoch.first_turns.tolist(), sizes, deliveries))
