"""Feeds the compiled JPEG decoder and the image transforms mutated files, and compares whole images with Pillow's.

An input is a byte of choices, four bytes for the edges of a region, and a file. libjpeg-turbo itself is Pillow's copy,
whose own writes the sanitizer does not see, so a whole image is decoded between two guards.
"""

import contextlib
import io
import warnings
from collections.abc import Iterator
from unittest import mock

import numpy as np
from PIL import Image

from recordfmt import images
from recordfmt.jpeg import copy_pixels, obstacle, open_jpeg
from recordfmt.media.transform import BadFile
from recordfmt.schema import Field

GUARD, MOST_PIXELS = 256, 1 << 16
FIELD = Field.parse("photo", "image")
TRANSFORMS = [
    images.RandomResizedCrop(5, scale=(0.001, 1), flip=True, exif=True),
    images.RandomResizedCrop((2, 9), ratio=(0.1, 10)),
    images.CenterCrop(3, resize=7, exif=True),
    images.Resize((1, 4)),
]


def check_whole(file: bytes) -> None:
    jpeg = open_jpeg(file)
    guarded = np.full(3 * jpeg.width * jpeg.height + 2 * GUARD, 0xA5, np.uint8)
    went_well = jpeg.decode_into(guarded[GUARD:-GUARD])
    assert (guarded[:GUARD] == 0xA5).all() and (guarded[-GUARD:] == 0xA5).all()
    if went_well:
        pixels = guarded[GUARD:-GUARD].reshape(jpeg.height, jpeg.width, 3).copy()
        # Pillow parses the header by itself, and refuses some that libjpeg-turbo takes.
        with contextlib.suppress(OSError):
            assert np.array_equal(pixels, Image.open(io.BytesIO(file)).convert("RGB"))
        for view in (pixels[:, ::-1], pixels[::-1].swapaxes(0, 1)):
            copy_pixels(copy := np.empty(view.shape, np.uint8), view)
            assert np.array_equal(copy, view)


def check_region(file: bytes, reduction: int, shares: bytes) -> None:
    jpeg = open_jpeg(file)
    width, height = -(-jpeg.width // reduction), -(-jpeg.height // reduction)
    left, last = sorted(share * width // 256 for share in shares[:2])
    top, lowest = sorted(share * height // 256 for share in shares[2:])
    if region := jpeg.decode_region(reduction, left, top, last + 1, lowest + 1):
        pixels, first, decoded_width = region
        assert first <= left <= last < first + decoded_width <= width
        assert len(pixels) >= 3 * decoded_width * (lowest + 1 - top)


def check(given: bytes) -> None:
    if len(given) <= 5:
        return
    assert obstacle() is None, obstacle()
    choices, shares, file = given[0], given[1:5], given[5:]
    transform = TRANSFORMS[choices >> 2 & 3]
    uniforms = np.resize(np.frombuffer(shares, np.uint8) / 256, (1, transform.draws))
    with mock.patch.object(Image, "MAX_IMAGE_PIXELS", MOST_PIXELS), warnings.catch_warnings(action="ignore"):
        if open_jpeg(file):
            check_whole(file)
            check_region(file, 1 << (choices & 3), shares)
        with contextlib.suppress(BadFile):
            assert transform.column(FIELD, {"photo": [file]}, uniforms).shape == (1, *transform.shape, 3)


def seeds() -> Iterator[bytes]:
    rows, columns = np.mgrid[:35, :67]
    photo = Image.fromarray(np.dstack([rows * 7, columns * 3, rows + columns]).astype(np.uint8))
    turned = Image.Exif()
    turned[0x0112] = 6
    kinds = [
        *(("RGB", {"subsampling": subsampling}) for subsampling in range(3)),
        ("RGB", {"progressive": True}),
        ("RGB", {"restart_marker_blocks": 2, "exif": turned}),
        ("RGB", {"keep_rgb": True}),
        ("L", {}),
        ("CMYK", {}),
    ]
    for number, (mode, options) in enumerate(kinds):
        photo.convert(mode).save(file := io.BytesIO(), "JPEG", quality=40, optimize=True, **options)
        for choices in (number, number + 10):
            yield bytes([choices, 70, 200, 130, 250]) + file.getvalue()
