"""Repacking the pixels of decoded images."""

from recordfmt.kernel.contract import Bytes


def pack_pixels(to: Bytes, padded: Bytes) -> None:
    """Copy RGB pixels from `padded`, which has four bytes for each as Pillow does, into `to`, which has three."""
    if len(padded) % 4 or len(to) != len(padded) // 4 * 3:
        raise ValueError("expected room for three bytes of every four")
    for channel in range(3):
        to[channel::3] = padded[channel::4]
