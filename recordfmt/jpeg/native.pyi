from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

def link(addresses: Sequence[int]) -> bool:
    """Use the libjpeg-turbo whose functions have these addresses. Return whether its ABI is a known one."""

def read_header(file: bytes, own_huffman: bool) -> Jpeg | None:
    """Return a grey or colour JPEG, ready to be decoded. Return None for any other file, and for one with no end.

    With `own_huffman`, compiled/huffman.h takes the place of the library's first stage where it can.
    """

class Jpeg:
    """A JPEG file whose header has been read. It can be decoded once, to RGB, which releases the GIL."""

    width: int
    height: int
    is_grey: bool

    def decode_into(self, pixels: NDArray[np.uint8]) -> bool:
        """Decode the whole image into a flat array, exactly as Pillow does. Return False if the file is irregular."""

    def decode_region(
        self, reduction: int, left: int, top: int, right: int, bottom: int
    ) -> tuple[bytes, int, int] | None:
        """Decode a region of the image at 1/1, 1/2, 1/4 or 1/8 of its size. The edges are in those reduced pixels.

        Return bytes that start with the pixels, the column at which they begin, which may be further left, and their
        width. Return None if the file is irregular.
        """

def copy_pixels(to: NDArray[np.uint8], view: NDArray[np.uint8]) -> None:
    """Copy a view of RGB pixels, which may be mirrored or turned, into a contiguous array of its shape."""
