"""Images to and from their encoded files."""

import io
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from recordfmt import kernel
from recordfmt.schema.numbers import Array, as_array, is_array, is_pil_image, load_image
from recordfmt.schema.refusal import Refusal, describe

if TYPE_CHECKING:
    from PIL.Image import Image

MODES = ("rgb", "raw", "pil", "bytes")

# Formats that Pillow decodes by itself. It would hand EPS to Ghostscript, which runs what the file holds.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "JPEG2000", "AVIF")
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_TIFF_MODES = ("I", "F", "CMYK", "LAB")


class Undecodable(Exception):
    pass


class NoRgbForm(Exception):
    """The image is intact, but not to be had in the form asked for."""


def encode(value: Any) -> tuple[bytes, int, int]:
    """An image's file, height and width. Bytes stay as they are, and pixels are encoded without loss."""
    data = bytes(value) if isinstance(value, bytes | bytearray | memoryview) else _encode_pixels(value)
    try:
        width, height = open_lazily(data).size
    except Undecodable as error:
        raise Refusal(f"{len(data):,} bytes that are {error}") from None
    return data, height, width


def _encode_pixels(value: Any) -> bytes:
    if not is_array(value) or isinstance(value, str):
        raise Refusal(f"{describe(value)}; pass an image file's bytes, a PIL image or an array")
    image = value if is_pil_image(value) and not value.mode.startswith("I;16") else from_array(as_array(value))
    load_image(image)
    if image.mode not in _PNG_MODES + _TIFF_MODES:
        raise Refusal(f"a PIL image in mode {image.mode}; convert it to RGB first")
    file = io.BytesIO()
    try:
        if image.mode == "P" and np.asarray(image).max() >= len(image.getpalette() or ()) // 3:
            # PNG takes its bit depth from the palette, and would cut the indexes beyond it.
            image = image.copy()
            image.putpalette([*(image.getpalette() or ()), *bytes(768)][:768])
        image.save(file, "PNG" if image.mode in _PNG_MODES else "TIFF")
    except (OSError, ValueError, TypeError, SystemError) as error:
        raise Refusal(f"an image of {image.height} by {image.width} that cannot be encoded: {error}") from error
    return file.getvalue()


def from_array(array: Array) -> "Image":
    from PIL import Image

    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    gray = array.ndim == 2 and array.dtype.name in ("bool", "uint8", "uint16")
    if not array.size or not (gray or (array.ndim == 3 and array.shape[2] in (2, 3, 4) and array.dtype == np.uint8)):
        raise Refusal(
            f"{describe(array)}; an image's array is uint8 [height, width, 1 to 4 channels], or [height, width] of "
            "uint8, uint16 or bool"
        )
    return Image.fromarray(np.ascontiguousarray(array, array.dtype.newbyteorder("<")))


def open_lazily(data: bytes) -> "Image":
    from PIL import Image, UnidentifiedImageError

    Image.init()
    try:
        return Image.open(io.BytesIO(data), formats=[name for name in _FORMATS if name in Image.OPEN])
    except UnidentifiedImageError:
        raise Undecodable(f"no image in a known format ({', '.join(_FORMATS)})") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise Undecodable(f"an image that cannot be opened: {error}") from error


def decode(data: bytes, mode: str) -> Any:
    """The image in one of MODES but "bytes"."""
    image = open_lazily(data)
    if mode == "pil" or not _is_colour_jpeg(image):
        return _load(image, mode)
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    _write_jpeg(image, data, pixels.reshape(-1))
    return pixels


def plan_rgb(data: bytes) -> tuple[tuple[int, ...], Callable[[Array], None]]:
    """The image's shape as RGB, and what writes its pixels to a flat array. A JPEG is decoded only then."""
    image = open_lazily(data)
    if _is_colour_jpeg(image):
        return (image.height, image.width, 3), partial(_write_jpeg, image, data)
    pixels = _load(image, "rgb")
    return pixels.shape, lambda to: np.copyto(to, pixels.reshape(-1))


def _is_colour_jpeg(image: "Image") -> bool:
    return image.format == "JPEG" and image.mode == "RGB"


def _write_jpeg(image: "Image", data: bytes, to: Array) -> None:
    """Has Pillow decode into an array, as getting pixels out of its own memory takes as long again, with the GIL."""
    from PIL import Image

    padded = np.zeros(4 * image.height * image.width, np.uint8)
    try:
        canvas = Image.frombuffer("RGBX", image.size, padded, "raw", "RGBX", 0, 1)
        canvas.frombytes(data, "jpeg", "RGB", "")
    except (OSError, ValueError):
        pass  # the usual way says why, or makes do if Pillow was told to accept truncated files
    else:
        if canvas.readonly:  # or else it has left the array for a copy
            kernel.pack_pixels(to, padded)
            return
    to[:] = _load(image, "rgb").reshape(-1)


def _load(image: "Image", mode: str) -> Any:
    try:
        image.load()
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise Undecodable(f"an image that cannot be decoded: {error}") from error
    if mode == "pil":
        return image
    if mode == "raw" or image.mode == "RGB":
        pixels = np.array(image)
        return pixels.view(np.uint8) != 0 if pixels.dtype == bool else pixels  # Pillow's True is the byte 255
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):  # Pillow would clip these at 255
        return np.repeat((np.asarray(image) >> 8).astype(np.uint8)[:, :, None], 3, axis=2)
    if image.mode in ("I", "F", "LAB"):
        raise NoRgbForm(f"an image in mode {image.mode}, which has no RGB form; open with images='raw'")
    image.info.pop("transparency", None)
    return np.array(image.convert("RGB"))


def caption(data: bytes) -> str:
    try:
        image = open_lazily(data)
    except Undecodable as error:
        return str(error)
    return f"{image.format} {image.width}x{image.height} {image.mode}"
