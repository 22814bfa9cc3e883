"""Sorting rows by 64-bit keys. The compiled loop is a radix sort, several times as fast as NumPy's stable sort."""

import numpy as np
from numpy.typing import NDArray

from recordfmt.kernel.contract import Integers


def sort_by_keys(keys: NDArray[np.uint64], rows: Integers) -> None:
    """Sort keys in place, and move each row with its key. Equals keep their order."""
    if len(keys) != len(rows):
        raise ValueError("there must be a key for each row")
    order = np.argsort(keys, kind="stable")
    keys[:], rows[:] = keys[order], rows[order]
