"""Which values are pictures, and their pixels encoded anew. A stored file never reaches a browser."""

import io
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from recordfmt.schema import images

_LEAST_SIDE = 8  # a narrower array is more likely a table of numbers


class Picture(NamedTuple):
    item: int  # its place in a list, or 0
    source: bytes | Image.Image
    width: int
    height: int

    def encode(self, side: int) -> tuple[bytes, str]:
        """A file of at most `side` pixels each way, and its media type. Raises `images.Undecodable`."""
        image = _displayable(images.decode(self.source, "pil") if isinstance(self.source, bytes) else self.source)
        is_reduced = max(image.size) > side
        image.thumbnail((side, side))
        kind, file = "JPEG" if is_reduced and image.mode != "RGBA" else "PNG", io.BytesIO()
        image.save(file, kind, quality=88)
        return file.getvalue(), f"image/{kind.lower()}"


def pictures_in(value: Any, most: int, is_image: bool = False) -> list[Picture]:
    """Among a value or the first items of a list. With `is_image`, an array of any size is one."""
    items = value[:most] if isinstance(value, list) else [value]
    return [picture for at, item in enumerate(items) if (picture := _picture(at, item, is_image))]


def _picture(item: int, value: Any, is_image: bool) -> Picture | None:
    if isinstance(value, bytes):
        try:
            return Picture(item, value, *images.open_lazily(value).size)
        except images.Undecodable:
            return None
    if isinstance(value, np.ndarray) and value.dtype == np.uint8:
        if value.ndim == 3 and value.shape[2] not in (1, 3, 4) and value.shape[0] in (1, 3):
            value = value.transpose(1, 2, 0)
        has_channels = value.ndim == 2 or value.shape[2:] in ((1,), (3,), (4,))
        if has_channels and min(value.shape[:2]) >= (1 if is_image else _LEAST_SIDE):
            value = images.from_array(value)
    return Picture(item, value, *value.size) if isinstance(value, Image.Image) and min(value.size) else None


def _displayable(image: Image.Image) -> Image.Image:
    """A copy with 8 bits a channel, and none of the file's metadata."""
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):  # stretched, as these rarely fill their range
        levels = np.nan_to_num(np.asarray(image, np.float64), posinf=0, neginf=0)
        return Image.fromarray(((levels - levels.min()) / (np.ptp(levels) or 1) * 255).astype(np.uint8))
    if image.mode == "LAB":
        image = image.getchannel("L")
    shown = image.convert("RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB")
    shown.info = {}
    return shown
