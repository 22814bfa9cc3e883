"""A long rising sequence of integers, held in about three bits more for each than its gaps need."""

import numpy as np

from recordfmt import kernel
from recordfmt.kernel.contract import ELIAS_FANO_BLOCK, Integers

_NONE: Integers = np.empty(0, np.int64)
_PENDING_VALUES = 1 << 16


class SortedIntegers:
    """An immutable sequence of integers that never fall, in Elias-Fano coding. `SortedIntegersBuilder` makes one.

    Attributes:
        reader: The kernel's object that reads and searches it. Unlike this one, it cannot be pickled.
    """

    def __init__(self, words: Integers, offsets: Integers, firsts: Integers, length: int) -> None:
        self._state = words, offsets, firsts, length
        self.reader = kernel.EliasFano(*self._state)

    def __reduce__(self) -> tuple[type["SortedIntegers"], tuple[Integers, Integers, Integers, int]]:
        return SortedIntegers, self._state


class SortedIntegersBuilder:
    """A builder that codes a `SortedIntegers` as its values come, so that they are never all held as int64."""

    def __init__(self) -> None:
        self._words, self._block_sizes, self._firsts = [_NONE], [np.zeros(1, np.int64)], [_NONE]
        self._pending = [_NONE]
        self._length = self._coded = 0

    def __len__(self) -> int:
        return self._length

    def extend(self, values: Integers) -> None:
        """Append values, of which none is negative or less than an earlier one."""
        self._pending.append(values)
        self._length += len(values)
        if self._length - self._coded >= _PENDING_VALUES:
            pending = np.concatenate(self._pending)
            whole = len(pending) - len(pending) % ELIAS_FANO_BLOCK
            self._code(pending[:whole])
            self._pending = [pending[whole:]]

    def finish(self) -> SortedIntegers:
        """Return the sequence."""
        pending = np.concatenate(self._pending)
        self._code(np.concatenate([pending, np.repeat(pending[-1:], -len(pending) % ELIAS_FANO_BLOCK)]))
        offsets = np.cumsum(np.concatenate(self._block_sizes))
        return SortedIntegers(np.concatenate(self._words), offsets, np.concatenate(self._firsts), self._length)

    def _code(self, values: Integers) -> None:
        words, block_sizes = kernel.elias_fano_blocks(values)
        self._words.append(words)
        self._block_sizes.append(block_sizes)
        self._firsts.append(values[::ELIAS_FANO_BLOCK].copy())
        self._coded += len(values)
