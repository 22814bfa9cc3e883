"""Mapping the pixels of decoded images through a table for each channel, which normalises them."""

from typing import Any

from numpy.typing import NDArray

from recordfmt.kernel.contract import Bytes, check_look_up


def look_up_pixels(to: NDArray[Any], pixels: Bytes, tables: NDArray[Any]) -> None:
    """Set `to[image, y, x, channel]` to `tables[channel, pixels[image, y, x, channel]]`.

    `to` and `pixels` may have any strides, so the same pass can reorder the channels or fill a part of a larger array.
    """
    check_look_up(to, pixels, tables)
    for target, image in zip(to, pixels, strict=True):
        for channel, table in enumerate(tables):
            target[..., channel] = table.take(image[..., channel])
