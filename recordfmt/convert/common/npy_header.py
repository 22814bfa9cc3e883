"""Read the header of NumPy's .npy format, without loading or unpickling the array."""

import tokenize
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy


class NpyHeader(NamedTuple):
    """The shape, the memory order and the dtype of the array in an .npy file."""

    shape: tuple[int, ...]
    is_fortran_order: bool
    dtype: np.dtype[Any]


def read_npy_header(file: IO[bytes]) -> NpyHeader:
    """Read a header and leave the file at the array's first byte. Raise `ValueError` if the header is damaged."""
    try:
        version, _ = npy.read_magic(file)
        read_header = npy.read_array_header_1_0 if version == 1 else npy.read_array_header_2_0
        shape, is_fortran_order, dtype = read_header(file)
    except (SyntaxError, TypeError, tokenize.TokenError) as error:
        raise ValueError(f"the header is damaged: {error}") from error
    if version > 3 or min(shape, default=0) < 0:
        raise ValueError("the header is damaged")
    if version == 3:
        _decode_names_as_utf8(dtype)
    return NpyHeader(shape, is_fortran_order, dtype)


def _decode_names_as_utf8(dtype: np.dtype[Any]) -> None:
    """Mend, in place, the names in a structured dtype that were decoded as Latin-1.

    NumPy has no public reader for version 3 of the header, which differs from version 2 only in being UTF-8.
    """
    if dtype.base.names:
        for name in dtype.base.names:
            _decode_names_as_utf8(dtype.base[name])
        dtype.base.names = tuple(name.encode("latin1").decode() for name in dtype.base.names)
