"""Bilinear resizing with antialiasing: by the SIMD code of cykooz.resizer, or else by Pillow."""

from importlib.util import find_spec
from typing import Protocol

from recordfmt import jpeg
from recordfmt.images.picture import Region
from recordfmt.runtime.caller import warn_caller

_HAS_SIMD = find_spec("cykooz_resizer") is not None


class Resizer(Protocol):
    """Resizes the box of a region, and returns RGB pixels. One serves one thread."""

    def __call__(self, region: Region, width: int, height: int) -> bytes: ...


def make_resizer() -> Resizer:
    """Return the quickest resizer that is installed."""
    return _SimdResizer() if _HAS_SIMD else _resize_by_pillow


def warn_if_slow() -> None:
    """Warn if decoding or resizing must fall back on Pillow."""
    reasons = [] if _HAS_SIMD else ["the SIMD resizer is missing (install recordfmt with its extra `images`)"]
    if obstacle := jpeg.obstacle():
        reasons.append(f"whole JPEGs must be decoded, as {obstacle}")
    if reasons:
        warn_caller(f"recordfmt.images falls back on Pillow, which is slower: {'; '.join(reasons)}")


class _SimdResizer:
    """A resizer that releases the GIL, and keeps its buffers from one image to the next."""

    def __init__(self) -> None:
        import cykooz_resizer

        self._library, self._resizer = cykooz_resizer, cykooz_resizer.Resizer()
        bilinear = cykooz_resizer.ResizeAlg.convolution(cykooz_resizer.FilterType.bilinear)
        self._options = cykooz_resizer.ResizeOptions(bilinear, use_alpha=False)
        self._result = cykooz_resizer.ImageData(1, 1, cykooz_resizer.PixelType.U8x3)

    def __call__(self, region: Region, width: int, height: int) -> bytes:
        library, box = self._library, region.box
        if (self._result.width, self._result.height) != (width, height):
            self._result = library.ImageData(width, height, library.PixelType.U8x3)
        left, top = max(box.left, 0), max(box.top, 0)
        self._options.crop_box = library.CropBox(
            left, top, _fitting(left, box.width, region.width), _fitting(top, box.height, region.height)
        )
        source = library.ImageData(region.width, region.height, library.PixelType.U8x3, region.pixels)
        self._resizer.resize(source, self._result, self._options)
        pixels: bytes = self._result.get_buffer()
        return pixels


def _fitting(start: float, length: float, end: int) -> float:
    """Return a box's length, less any rounding error by which it passes the end, which the library refuses."""
    return length if start + length <= end else end - start - 1e-9


def _resize_by_pillow(region: Region, width: int, height: int) -> bytes:
    from PIL import Image

    left, top, right, bottom = region.box
    box = max(left, 0), max(top, 0), min(right, region.width), min(bottom, region.height)
    image = Image.frombytes("RGB", (region.width, region.height), region.pixels)
    return image.resize((width, height), Image.Resampling.BILINEAR, box).tobytes()
