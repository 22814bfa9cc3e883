"""The transforms of photos. Each only chooses a crop, and `ImageTransform` does the rest."""

import math
import reprlib
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from recordfmt.arguments import flag, integer
from recordfmt.errors import ArgumentError, ArgumentTypeError
from recordfmt.images.columns import fill_column, result_field
from recordfmt.images.geometry import Box, Crop
from recordfmt.images.picture import Picture
from recordfmt.images.resizing import Resizer, make_resizer
from recordfmt.jpeg import copy_pixels
from recordfmt.media.transform import Files, FileTransform, Uniforms
from recordfmt.schema import Field

Size = int | tuple[int, int]
_ATTEMPTS = 10  # at a random box that fits, as in torchvision
_LONGEST_SIDE = 1 << 16


class ImageTransform(FileTransform):
    """A transform that gives a crop of each image as RGB.

    Attributes:
        shape: The height and width of its results, or -1 for each if they keep the crop's own.
        exif: Whether an image is first turned upright by its EXIF orientation.
        has_margin: Whether the resizing filter sees the pixels around the crop.
    """

    shape: tuple[int, int]
    exif: bool
    has_margin: ClassVar[bool] = False

    @abstractmethod
    def crop(self, width: int, height: int, uniforms: Sequence[float]) -> Crop:
        """Return the crop of an upright image of this size, given the row's `draws` random numbers."""

    def result_field(self, stored: Field) -> Field:
        return result_field(stored, "uint8", (*self.shape, 3))

    def column(self, stored: Field, files: Files, uniforms: Uniforms) -> Any:
        numbers, resizer = uniforms.tolist(), make_resizer()

        def write(at: int, item: int, file: bytes, pixels: NDArray[np.uint8]) -> None:
            self._write(Picture(file, self.exif), numbers[at], resizer, pixels)

        def size_of(at: int, item: int, file: bytes) -> tuple[int, int]:
            return Picture(file, self.exif).size

        return fill_column(self.result_field(stored), stored, files[stored.name], size_of, write)

    def _write(self, picture: Picture, uniforms: Sequence[float], resizer: Resizer, pixels: NDArray[np.uint8]) -> None:
        """Decode a picture's crop into its place in the batch. It is turned and flipped last, when it is smallest."""
        crop, orientation = self.crop(*picture.size, uniforms), picture.orientation
        width, height = orientation.size(self.shape[1], self.shape[0])
        region = picture.region(orientation.stored_box(crop.box, *picture.size), width, height, self.has_margin)
        resized = np.frombuffer(resizer(region, width, height), np.uint8).reshape(height, width, 3)
        upright = orientation.upright(resized)
        copy_pixels(pixels, upright[:, ::-1] if crop.is_flipped else upright)

    def _settle(self, **values: object) -> None:
        """Set attributes of a frozen dataclass to their checked values."""
        vars(self).update(values, exif=flag("exif", self.exif))


@dataclass(frozen=True)
class RandomResizedCrop(ImageTransform):
    """A random part of each image, resized: the usual augmentation for classification, with torchvision's distribution.

    Its random numbers depend only on the seed, the epoch and the row's position in it, as those of `random_map` do.

    Args:
        size: The side of a square result, or its (height, width).
        scale: The least and the greatest share of the image's area.
        ratio: The least and the greatest width of the part, over its height.
        flip: Whether half of the results have left and right swapped.
        exif: Whether an image is first turned upright by its EXIF orientation.
    """

    size: Size
    scale: tuple[float, float] = (0.08, 1)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    flip: bool = False
    exif: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        scale, ratio, shape = _range("scale", self.scale), _range("ratio", self.ratio), _shape(self.size)
        if scale[1] > 1:
            raise ArgumentError(f"scale is a share of the image's area, and so at most 1, not {scale[1]}")
        self._settle(size=shape, shape=shape, scale=scale, ratio=ratio, flip=flag("flip", self.flip))

    @property
    def draws(self) -> int:
        return 3 + 2 * _ATTEMPTS

    def crop(self, width: int, height: int, uniforms: Sequence[float]) -> Crop:
        across, down, coin = uniforms[:3]
        is_flipped = self.flip and coin < 0.5
        (least_share, most_share), (narrowest, widest) = self.scale, self.ratio
        for at in range(3, len(uniforms), 2):
            area = width * height * (least_share + uniforms[at] * (most_share - least_share))
            ratio = narrowest * (widest / narrowest) ** uniforms[at + 1]
            columns, rows = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if 0 < columns <= width and 0 < rows <= height:
                left, top = int(across * (width - columns + 1)), int(down * (height - rows + 1))
                return Crop(Box(left, top, left + columns, top + rows), is_flipped)
        # None fits, as in a panorama. This is the largest central box with an allowed ratio.
        columns, rows = min(width, max(round(height * widest), 1)), min(height, max(round(width / narrowest), 1))
        left, top = (width - columns) // 2, (height - rows) // 2
        return Crop(Box(left, top, left + columns, top + rows), is_flipped)


@dataclass(frozen=True)
class CenterCrop(ImageTransform):
    """The middle of each image: the usual transform for validation. An image too small for it is first enlarged.

    Args:
        size: The side of a square result, or its (height, width).
        resize: The length to which the shorter side is first resized. By default the image keeps its size.
        exif: Whether an image is first turned upright by its EXIF orientation.
    """

    size: Size
    resize: int | None = None
    exif: bool = field(default=False, kw_only=True)
    has_margin: ClassVar[bool] = True

    def __post_init__(self) -> None:
        shape, resize = _shape(self.size), None if self.resize is None else integer("resize", self.resize, 1)
        if resize is not None and resize < min(shape):
            raise ArgumentError(f"resize must be at least the crop's shorter side, {min(shape)}, not {resize}")
        self._settle(size=shape, shape=shape, resize=resize)

    def crop(self, width: int, height: int, uniforms: Sequence[float]) -> Crop:
        rows, columns = self.shape
        shorter = min(width, height)
        # The size after resizing, and the place of the crop in that, are rounded as torchvision rounds them.
        new_width, new_height = (side * (self.resize or shorter) // shorter for side in (width, height))
        if new_width < columns or new_height < rows:
            factor = max(columns / width, rows / height)
            new_width, new_height = max(round(width * factor), columns), max(round(height * factor), rows)
        left, top = round((new_width - columns) / 2), round((new_height - rows) / 2)
        return Crop(
            Box(
                left * width / new_width,
                top * height / new_height,
                (left + columns) * width / new_width,
                (top + rows) * height / new_height,
            )
        )


@dataclass(frozen=True)
class Resize(ImageTransform):
    """The whole of each image, stretched to one size.

    Args:
        size: The result's (height, width), or the side of a square. Unlike torchvision's, it keeps no proportions.
        exif: Whether an image is first turned upright by its EXIF orientation.
    """

    size: Size
    exif: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        self._settle(size=_shape(self.size), shape=_shape(self.size))

    def crop(self, width: int, height: int, uniforms: Sequence[float]) -> Crop:
        return Crop(Box(0, 0, width, height))


@dataclass(frozen=True)
class Whole(ImageTransform):
    """The whole of each image at its own size, as the mode "rgb" gives it."""

    shape = (-1, -1)
    exif = False

    def crop(self, width: int, height: int, uniforms: Sequence[float]) -> Crop:
        return Crop(Box(0, 0, width, height))

    def _write(self, picture: Picture, uniforms: Sequence[float], resizer: Resizer, pixels: NDArray[np.uint8]) -> None:
        copy_pixels(pixels, picture.whole("rgb"))


@dataclass(frozen=True)
class Upright(Whole):
    """The whole of each image at its own size, as the mode "rgb" gives it, but turned by its EXIF orientation."""

    exif = True


def _shape(size: Any) -> tuple[int, int]:
    """Return the argument `size` as a height and a width."""
    sides = size if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2:
        raise ArgumentError(f"size must be one number or (height, width), not {reprlib.repr(size)}")
    height, width = (integer("size", side, 1) for side in sides)
    if max(height, width) > _LONGEST_SIDE:
        raise ArgumentError(f"size must be at most {_LONGEST_SIDE:,}, not {max(height, width):,}")
    return height, width


def _range(name: str, value: Any) -> tuple[float, float]:
    """Return an argument that is the least and the greatest of some positive numbers."""
    if not (isinstance(value, tuple | list) and len(value) == 2 and all(isinstance(end, Real) for end in value)):
        raise ArgumentTypeError(f"{name} must be two numbers, the least and the greatest, not {reprlib.repr(value)}")
    if not 0 < value[0] <= value[1] < math.inf:
        raise ArgumentError(f"{name} must be two positive numbers, the least and then the greatest, not {value}")
    return float(value[0]), float(value[1])
