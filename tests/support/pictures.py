"""Image files cut from real photographs, and what a transform should make of them according to Pillow."""

import functools
import io

import numpy as np
from PIL import Image, ImageOps

import recordfmt as rf
from recordfmt.dataset.random_key import RandomKey
from support.media import PHOTOGRAPHS


@functools.cache
def photograph(number, reduction=4):
    """One of the photographs, at a fraction of its size, which gives it fine detail."""
    files = sorted(PHOTOGRAPHS.glob("*.jpg"))
    with Image.open(files[number % len(files)]) as image:
        image.draft("RGB", (image.width // reduction, image.height // reduction))
        return image.convert("RGB")


def piece(number, width, height, reduction=4):
    """The middle of a photograph."""
    whole = photograph(number, reduction)
    left, top = (whole.width - width) // 2, (whole.height - height) // 2
    assert min(left, top) >= 0
    return whole.crop((left, top, left + width, top + height))


def saved(image, kind="JPEG", orientation=None, **options):
    if orientation is not None:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def write_images(path, files):
    rf.write(path, [{"image": file, "n": n} for n, file in enumerate(files)], {"image": "image", "n": "int64"})


def opened(file, exif=False):
    image = Image.open(io.BytesIO(file))
    return ImageOps.exif_transpose(image) if exif else image


def crop_of(transform, size, position, seed=0, epoch=0):
    """The crop that a transform chooses for an image of this size, at a position of an epoch."""
    return transform.crop(*size, RandomKey(seed, epoch, np.array([position])).uniforms(transform.draws)[0].tolist())


def by_pillow(transform, image, position, resample=Image.Resampling.BILINEAR):
    """A crop with whole pixels for edges, cut out, resized and flipped by Pillow alone."""
    box, is_flipped = crop_of(transform, image.size, position)
    result = image.crop(box).resize(transform.shape[::-1], resample)
    return np.asarray(ImageOps.mirror(result) if is_flipped else result)


def psnr(got, expected):
    """In decibels, and 60 for anything better than that, so that exact results cannot carry an average."""
    assert got.shape == expected.shape
    error = np.mean((got.astype(float) - expected) ** 2)
    return min(10 * np.log10(255**2 / max(error, 1e-9)), 60)
