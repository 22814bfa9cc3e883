"""Find the values that can be shown as images, and encode them for display.

Pixels are always encoded anew, so a stored file, which anyone may have made, never reaches a browser.
"""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image

from recordfmt.schema import images

_LEAST_SIDE = 8  # a narrower array is more likely a table of numbers


class Preview(NamedTuple):
    """A value that can be shown as an image: an image's file, a PIL image, or an array that looks like pixels."""

    item: int  # its position in a list, or 0
    content: bytes | Image.Image  # a stored file, or pixels
    width: int
    height: int

    def encode(self, side: int) -> tuple[bytes, str]:
        """Return a file of at most `side` pixels each way, and its media type. It may raise `images.Undecodable`."""
        image = _displayable(images.decode(self.content, "pil") if isinstance(self.content, bytes) else self.content)
        is_reduced = max(image.size) > side
        image.thumbnail((side, side))
        kind = "JPEG" if is_reduced and image.mode != "RGBA" else "PNG"
        file = io.BytesIO()
        image.save(file, kind, quality=88)
        return file.getvalue(), f"image/{kind.lower()}"


def previews_in(value: object, most: int, is_image: bool = False) -> list[Preview]:
    """Return the previews of a value, or of a list's first `most` items. With `is_image`, tiny arrays count too."""
    items = value[:most] if isinstance(value, list) else [value]
    return [preview for number, item in enumerate(items) if (preview := _preview_of(number, item, is_image))]


def _preview_of(item: int, value: object, is_image: bool) -> Preview | None:
    """Return the preview of one value, or None if it does not look like an image."""
    if isinstance(value, bytes):
        try:
            return Preview(item, value, *images.open_lazily(value).size)
        except images.Undecodable:
            return None
    if isinstance(value, np.ndarray) and value.dtype == np.uint8:
        if value.ndim == 3 and value.shape[2] not in (1, 3, 4) and value.shape[0] in (1, 3):
            value = value.transpose(1, 2, 0)  # it had its channels first
        has_channels = value.ndim == 2 or value.shape[2:] in ((1,), (3,), (4,))
        if has_channels and min(value.shape[:2]) >= (1 if is_image else _LEAST_SIDE):
            value = images.from_array(value)
    return Preview(item, value, *value.size) if isinstance(value, Image.Image) and min(value.size) else None


def _displayable(image: Image.Image) -> Image.Image:
    """Return a copy of an image with 8 bits a channel, and none of the file's metadata."""
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):  # stretched, as these rarely fill their range
        levels = np.nan_to_num(np.asarray(image, np.float64), posinf=0, neginf=0)
        return Image.fromarray(((levels - levels.min()) / (np.ptp(levels) or 1) * 255).astype(np.uint8))
    if image.mode == "LAB":
        image = image.getchannel("L")
    shown = image.convert("RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB")
    shown.info = {}
    return shown
