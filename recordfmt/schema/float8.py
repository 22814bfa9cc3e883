"""The 8-bit floats of ml_dtypes, and rounding to them. spec/schema.md defines their bits.

Their own casts cannot be trusted with users' values. A number that is out of range becomes NaN in most of them, and
before ml_dtypes 0.7 a float64 is rounded twice. So values are rounded and checked here, and cast only once exact.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Float8(NamedTuple):
    """The numbers that an 8-bit float holds. Each also holds NaN."""

    fraction_bits: int
    least_exponent: int  # of a normal number
    greatest: float
    has_infinity: bool = False
    has_sign: bool = True
    has_zero: bool = True  # and subnormal numbers


FLOAT8_TYPES = {
    "float8_e3m4": Float8(4, -2, 15.5, has_infinity=True),
    "float8_e4m3": Float8(3, -6, 240, has_infinity=True),
    "float8_e4m3fn": Float8(3, -6, 448),
    "float8_e4m3fnuz": Float8(3, -7, 240),
    "float8_e4m3b11fnuz": Float8(3, -10, 30),
    "float8_e5m2": Float8(2, -14, 57344, has_infinity=True),
    "float8_e5m2fnuz": Float8(2, -15, 57344),
    "float8_e5m3fnu": Float8(3, -14, 114688, has_sign=False),
    "float8_e8m0fnu": Float8(0, -127, 2.0**127, has_sign=False, has_zero=False),
}


def is_float8(dtype: np.dtype[Any]) -> bool:
    """Return whether a dtype is one of `FLOAT8_TYPES`."""
    return dtype.type.__name__ in FLOAT8_TYPES  # as `dtype.name` is slow


def nearest_float8(values: NDArray[Any], dtype: np.dtype[Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Round real numbers to an 8-bit float, with ties to even.

    Return them in a wide float, and a mask of those that are out of the type's range, which are left as they were.
    """
    kind = FLOAT8_TYPES[dtype.type.__name__]
    with np.errstate(all="ignore"):
        wide = values.astype(np.result_type(values.dtype, np.float64))
        exponents = np.frexp(wide)[1] - 1
        if kind.has_zero:
            exponents = np.maximum(exponents, kind.least_exponent)
        steps = exponents - kind.fraction_bits  # neighbouring values of the type are 2 ** steps apart
        nearest = np.ldexp(np.rint(np.ldexp(wide, -steps)), steps)
        outside = np.abs(nearest) > kind.greatest
        if kind.has_infinity:
            outside &= np.isfinite(wide)
        if not kind.has_sign:
            outside |= wide < 0
            nearest = np.abs(nearest)  # for -0.0
        if not kind.has_zero:
            outside |= nearest < 2.0**kind.least_exponent
        return np.where(outside, wide, nearest), np.asarray(outside)
