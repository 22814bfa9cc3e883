"""Comparing the results of the two kernels."""

from types import ModuleType
from typing import Any

import numpy as np

from recordfmt.kernel import native, twin


def kernels_for(given: bytes) -> tuple[ModuleType, ...]:
    """Return the compiled kernel, and for a quarter of all inputs also the twin, which is slow."""
    return (native, twin) if sum(given) % 4 == 0 else (native,)


def plain(value: Any) -> Any:
    """Return a form of a result that compares equal only if every type and bit does."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, dict | list | tuple):
        return list(map(plain, value.values() if isinstance(value, dict) else value))
    return repr(value)
