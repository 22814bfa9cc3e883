"""Direct use of libjpeg-turbo, to decode into any memory, and to decode only a region of an image.

The library is the copy that Pillow has loaded. So there is nothing more to install or to keep up to date, and a whole
image gets exactly Pillow's pixels. This is only a shortcut: it takes regular grey and colour JPEGs, and leaves every
other file, and the verdict on a damaged one, to Pillow.
"""

import functools
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from recordfmt.jpeg.native import Jpeg

FUNCTIONS = (
    "jpeg_std_error",
    "jpeg_CreateDecompress",
    "jpeg_destroy_decompress",
    "jpeg_mem_src",
    "jpeg_read_header",
    "jpeg_start_decompress",
    "jpeg_crop_scanline",
    "jpeg_skip_scanlines",
    "jpeg_read_scanlines",
)
# To add a series, check `jpeg_entropy_decoder` in its jpegint.h against compiled/libjpeg.h, and run tests/images on it.
_KNOWN_SERIES = ("3.0.", "3.1.", "3.2.")
_START = b"\xff\xd8\xff"


@functools.cache
def obstacle() -> str | None:
    """Return why libjpeg-turbo cannot be used directly, or None if it can."""
    import ctypes

    from PIL import _imaging

    try:
        from recordfmt.jpeg import native
    except ImportError:
        return "recordfmt was installed with no C compiler"
    # A name is looked up in this module and in the libraries that it needs, and so never in another package's copy.
    try:
        pillow = ctypes.CDLL(_imaging.__file__)
        addresses = [ctypes.cast(getattr(pillow, name), ctypes.c_void_p).value or 0 for name in FUNCTIONS]
    except (AttributeError, OSError):
        return "this build of Pillow has no shared libjpeg-turbo"
    return None if native.link(addresses) else "this build of Pillow has a libjpeg of an unknown version"


@functools.cache
def has_known_internals() -> bool:
    """Return whether Pillow's libjpeg-turbo is of a series in which replacing the Huffman stage has been tested."""
    from PIL import features

    return (features.version("libjpeg_turbo") or "").startswith(_KNOWN_SERIES)


def open_jpeg(file: bytes) -> "Jpeg | None":
    """Return a file ready to be decoded by libjpeg-turbo, or None if it is one for Pillow."""
    if not file.startswith(_START) or obstacle():
        return None
    from PIL import Image

    from recordfmt.jpeg import native

    jpeg = native.read_header(file, has_known_internals())
    if jpeg and Image.MAX_IMAGE_PIXELS and jpeg.width * jpeg.height > Image.MAX_IMAGE_PIXELS:
        return None  # for Pillow to warn of it or refuse it
    return jpeg


def copy_pixels(to: NDArray[np.uint8], view: NDArray[np.uint8]) -> None:
    """Copy a view of RGB pixels, which may be mirrored or turned, into a contiguous array of its shape."""
    if obstacle():
        np.copyto(to, view)
    else:
        from recordfmt.jpeg import native

        native.copy_pixels(to, view)
