"""The transform of a mask, which follows its photo's crop."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.arguments import choice, integer
from recordfmt.errors import ArgumentError, ArgumentTypeError
from recordfmt.images import columns
from recordfmt.images.picture import Picture, blaming
from recordfmt.images.transforms import ImageTransform
from recordfmt.media.transform import BadFile, Files, FileTransform, Uniforms
from recordfmt.schema import Field
from recordfmt.schema.fields import numeric_dtype
from recordfmt.schema.numbers import to_numbers
from recordfmt.schema.refusal import Refusal

_TYPES = ("uint8", "uint16", "int16", "int32", "int64", "float32")


@dataclass(frozen=True)
class Follow:
    """The same crop and flip as another field gets, with each pixel taken from the nearest one: for masks and depth.

    The values are the file's own, as with the mode "raw", so a palette PNG gives its class ids.

    Args:
        photo: The name of the image field whose transform to follow.
        dtype: The type of the result. A value that it cannot hold is an error.
        channels: How many values each pixel has, as 3 for a mask of colours. By default it has one, and no axis for it.
        drawn_on: For a mask whose EXIF orientation is not its photo's: whether the two agree as they are "stored", or
            once each is turned "upright". By default their shapes decide, and it is an error if they cannot.
    """

    photo: str
    dtype: str = field(default="uint8", kw_only=True)
    channels: int | None = field(default=None, kw_only=True)
    drawn_on: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.photo, str):
            raise ArgumentTypeError(f"Follow takes the name of an image field, not {self.photo!r}")
        choice("dtype", self.dtype, _TYPES)
        choice("drawn_on", self.drawn_on, (None, "stored", "upright"))
        if self.channels is not None:
            integer("channels", self.channels, 1)

    def transform(self, mask: Field, photo: Field, photo_form: object) -> "MaskTransform":
        """Return the transform for the field `mask`, given what `rf.open` was told to do with `photo`."""
        if not isinstance(photo_form, ImageTransform):
            raise ArgumentError(
                f"field {mask.name!r} is to follow {photo.name!r}, which is not read as a photo; give it a transform, "
                f"as in images={{{photo.name!r}: images.CenterCrop(224), {mask.name!r}: images.Follow({photo.name!r})}}"
            )
        if photo.shape and not mask.shape:
            raise ArgumentError(
                f"field {mask.name!r} is one image, and cannot follow the list of them in {photo.name!r}"
            )
        return MaskTransform(self, photo_form)


@dataclass(frozen=True)
class MaskTransform(FileTransform):
    """A `Follow` together with the transform that it follows. It reads only the header of the photo."""

    settings: Follow
    leader: ImageTransform

    @property
    def draws(self) -> int:
        return self.leader.draws

    def inputs(self, name: str) -> tuple[str, ...]:
        return name, self.settings.photo

    def result_field(self, stored: Field) -> Field:
        channels = () if self.settings.channels is None else (self.settings.channels,)
        return columns.result_field(stored, self.settings.dtype, (*self.leader.shape, *channels))

    def column(self, stored: Field, files: Files, uniforms: Uniforms) -> Any:
        numbers, masks, photos = uniforms.tolist(), files[stored.name], files[self.settings.photo]

        def photo_of(at: int, item: int, mask_file: bytes) -> Picture:
            """Return a mask's photo. If the row has none, the mask stands in for it."""
            photo = photos[at]
            if isinstance(photo, list):
                if len(photo) != len(masks[at]):
                    problem = f"{len(masks[at])} images for the {len(photo)} of field {self.settings.photo!r}"
                    raise BadFile(at, problem, is_damage=False)
                photo = photo[item]
            with blaming(at, None if photo is None else self.settings.photo):
                return Picture(mask_file if photo is None else photo, exif=True)

        def size_of(at: int, item: int, file: bytes) -> tuple[int, int]:
            return self._size_as_read(photo_of(at, item, file))

        def write(at: int, item: int, file: bytes, values: NDArray[Any]) -> None:
            mask, photo = Picture(file, exif=True), photo_of(at, item, file)
            try:
                pixels = self._laid_over(mask, photo)
                values[...] = self._sampled(pixels, self._size_as_read(photo), numbers[at], values.shape)
            except Refusal as refusal:
                raise BadFile(at, str(refusal), is_damage=False) from None

        return columns.fill_column(self.result_field(stored), stored, masks, size_of, write)

    def _size_as_read(self, photo: Picture) -> tuple[int, int]:
        return photo.size if self.leader.exif else photo.stored_size

    def _laid_over(self, mask: Picture, photo: Picture) -> NDArray[Any]:
        """Return all of a mask's values, turned to lie as its photo is read. Raise `Refusal` if it is not clear how."""
        fits = {"stored": _have_one_shape(mask.stored_size, photo.stored_size)}
        if mask.orientation != photo.orientation:
            fits["upright"] = _have_one_shape(mask.size, photo.size)
            fits = {way: fit for way, fit in fits.items() if self.settings.drawn_on in (None, way)}
        ways, name = [way for way, fit in fits.items() if fit], self.settings.photo
        if not ways:
            own, other = ("x".join(map(str, picture.stored_size)) for picture in (mask, photo))
            raise Refusal(f"an image of {own}, which does not have the shape of its {other} photo in field {name!r}")
        if len(ways) > 1:
            raise Refusal(
                f"an image with another EXIF orientation than its photo in field {name!r}; give images.Follow "
                "drawn_on='upright' if masks were drawn on photos as a viewer shows them, or drawn_on='stored' if "
                "they match the stored pixels, as those do that `convert` makes of COCO, YOLO and VOC annotations"
            )
        upright = mask.whole("raw")
        if ways == ["stored"]:
            upright = photo.orientation.upright(mask.orientation.stored(upright))
        return upright if self.leader.exif else photo.orientation.stored(upright)

    def _sampled(
        self, mask: NDArray[Any], photo_size: tuple[int, int], uniforms: Sequence[float], shape: tuple[int, ...]
    ) -> NDArray[Any]:
        """Return the mask's values at the centres of the result's pixels, or raise `Refusal`."""
        (height, width), (photo_width, photo_height) = mask.shape[:2], photo_size
        box, is_flipped = self.leader.crop(photo_width, photo_height, uniforms)
        rows = _nearest(box.top, box.height, shape[0], height / photo_height, height)
        across = _nearest(box.left, box.width, shape[1], width / photo_width, width)
        values = mask[rows].take(across[::-1] if is_flipped else across, axis=1)
        if values.size != np.prod(shape):
            channels = values.shape[2] if values.ndim == 3 else None
            advice = f"images.Follow({self.settings.photo!r}, channels={channels})"
            raise Refusal(f"an image with {channels or 1} channel(s); to read it, pass {advice}")
        try:
            return to_numbers(values.view(np.uint8) if values.dtype == bool else values, self._dtype).reshape(shape)
        except Refusal as refusal:
            raise Refusal(f"an image with {refusal}; give images.Follow a dtype that holds its values") from None

    @property
    def _dtype(self) -> np.dtype[Any]:
        return numeric_dtype(self.settings.dtype)


def _have_one_shape(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """Return whether two images have the same proportions, but for the rounding of their sides."""
    return abs(size[0] * other[1] - size[1] * other[0]) < max(*size, *other)


def _nearest(start: float, length: float, count: int, zoom: float, limit: int) -> NDArray[np.intp]:
    """Return the mask's pixel at the centre of each of `count` equal parts of a stretch of the photo."""
    centres = (start + (np.arange(count) + 0.5) * (length / count)) * zoom
    return np.minimum(centres.astype(np.intp), limit - 1)
