"""A long rising sequence of integers, held in about three bits more for each than its gaps need."""

from typing import Self

import numpy as np

from recordfmt import cache, kernel
from recordfmt.kernel.contract import ELIAS_FANO_BLOCK, Integers

_NONE: Integers = np.empty(0, np.int64)
_ARRAYS = ("words", "offsets", "firsts")
_PENDING_VALUES = 1 << 16


class SortedIntegers:
    """An immutable sequence of integers that never fall, in Elias-Fano coding. `SortedIntegersBuilder` writes one.

    Attributes:
        reader: The kernel's object that reads and searches it. Unlike this one, it cannot be pickled.
    """

    def __init__(self, words: Integers, offsets: Integers, firsts: Integers, length: int) -> None:
        self._state = words, offsets, firsts, length
        self.reader = kernel.EliasFano(*self._state)

    @classmethod
    def mapped(cls, entry: cache.Entry, name: str) -> Self:
        """Return the sequence that was written to an entry of the cache under this name."""
        words, offsets, firsts = (entry[f"{name} {array}"].whole() for array in _ARRAYS)
        return cls(words, offsets, firsts, entry.notes[name])

    def __len__(self) -> int:
        return self._state[-1]

    def __reduce__(self) -> tuple[type["SortedIntegers"], tuple[Integers, Integers, Integers, int]]:
        return SortedIntegers, self._state


class SortedIntegersBuilder:
    """A builder that codes a `SortedIntegers` into an entry of the cache as its values come."""

    def __init__(self, draft: cache.Draft, name: str) -> None:
        self._draft, self._name, self._words = draft, name, 0
        draft.append(f"{name} offsets", np.zeros(1, np.int64))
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

    def finish(self) -> None:
        """End the sequence."""
        pending = np.concatenate(self._pending)
        self._code(np.concatenate([pending, np.repeat(pending[-1:], -len(pending) % ELIAS_FANO_BLOCK)]))
        self._draft.notes[self._name] = self._length

    def _code(self, values: Integers) -> None:
        words, block_sizes = kernel.elias_fano_blocks(values)
        arrays = words, np.cumsum(block_sizes, dtype=np.int64) + self._words, values[::ELIAS_FANO_BLOCK]
        for array, items in zip(_ARRAYS, arrays, strict=True):
            self._draft.append(f"{self._name} {array}", items)
        self._coded, self._words = self._coded + len(values), self._words + len(words)
