"""Resize all the pictures of a row together: photos with antialiasing, and masks so that they still fit them."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from recordfmt.arguments import suggestion
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.layout.splits import words_of
from recordfmt.convert.resizing.annotations import Annotations, Scaling, overlays
from recordfmt.convert.resizing.pictures import Picture, Size
from recordfmt.convert.source import BadValue, Record
from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.schema import Field, Schema, images
from recordfmt.schema.refusal import Refusal

# A word in the name of a field whose pixels are classes or measurements, which must not be blended.
_MASK_WORD = re.compile(
    r"(seg(mentation)?)?(mask|label)s?|seg(mentation)?maps?|annotations?|anns?|segs?|segmentations?(class|object)?"
    r"|trimaps?|semantic|panoptic|depths?(maps?)?|disparity"
)
# Encoding a file again loses detail, so at its old size it is only worth it if no more than this share is left.
_WORTHWHILE_SHARE = 0.9


@dataclass(frozen=True)
class ResizeOptions:
    """The options of `convert` that change pictures. It documents each of them."""

    resize: int | None = None
    quality: int | None = None
    masks: tuple[str, ...] | None = None
    unscaled: tuple[str, ...] = ()

    @property
    def changes_pictures(self) -> bool:
        return self.resize is not None or self.quality is not None


class RowResizer:
    """The change that `--resize` and `--quality` make to each row. It can be pickled.

    Args:
        schema: The dataset's schema, which has an `image` field.
        metadata: Its metadata, which describes any masks, boxes and keypoints.
        options: What the user has asked for.

    Attributes:
        masks: The fields of masks.
        annotations: The fields that hold no pictures.
    """

    def __init__(self, schema: Schema, metadata: Mapping[str, Any], options: ResizeOptions) -> None:
        for option, names in (("--masks", options.masks or ()), ("--unscaled", options.unscaled)):
            for name in names:
                if name not in schema.positions:
                    raise SchemaError(f"{option}: there is no field {name!r}; {suggestion(name, schema.positions)}")
                if (schema[name].type == "image") != (option == "--masks"):
                    wanted = "images" if option == "--masks" else "values other than images"
                    raise SchemaError(f"{option} is for fields of {wanted}, and {name!r} is {schema[name]}")
        pictures = [field for field in schema if field.type == "image"]
        self.masks = _mask_fields(pictures, metadata, options.masks)
        self._fields = sorted(pictures, key=lambda field: field.name in self.masks)  # the photos first
        self._options = options
        self.annotations = Annotations(schema, metadata, options.unscaled)

    def resize(self, record: Record, counts: Counter[str]) -> Record:
        """Return a record with its pictures resized, and add to `counts` what became of them.

        Raises:
            BadValue: A picture that has to be changed cannot be decoded.
            ArgumentError: Another value would no longer fit the pictures.
        """
        pictures: dict[str, list[Picture]] = {}
        for field in self._fields:
            with _blaming(field.name):
                if own := _open_pictures(field, record.get(field.name)):
                    pictures[field.name] = own
        sizes = self._new_sizes(pictures)
        # One picture that must stay as it is holds back the others, so that all still fit each other.
        if any(self._would_lose_data(name, own, sizes[name]) for name, own in pictures.items()):
            counts["unchanged"] += sum(map(len, pictures.values()))
            counts["held back"] += self._options.resize is not None
            return record
        result = dict(record)
        scalings = {name: Scaling(own[0].size, sizes[name][0]) for name, own in pictures.items()}
        if any(old != new for old, new in scalings.values()):
            result |= self.annotations.follow(record, scalings)
        for field in self._fields:
            if (name := field.name) in pictures:
                with _blaming(name):
                    files = [
                        self._new_file(name, *one, counts) for one in zip(pictures[name], sizes[name], strict=True)
                    ]
                result[name] = files if field.shape else files[0]
        return result

    def _new_sizes(self, pictures: Mapping[str, list[Picture]]) -> dict[str, list[Size]]:
        """Return the size that each picture is to have. A mask shrinks by the factor of its photo."""
        photos = [one.size for name, own in pictures.items() if name not in self.masks for one in own]

        def new_size(name: str, size: Size) -> Size:
            leader = photos[0] if name in self.masks and photos and size not in photos else size
            factor = min(Fraction(self._options.resize or min(leader), min(leader)), Fraction(1))
            return max(round(size[0] * factor), 1), max(round(size[1] * factor), 1)

        return {name: [new_size(name, one.size) for one in own] for name, own in pictures.items()}

    def _is_to_change(self, name: str, picture: Picture, size: Size) -> bool:
        if self._options.resize is None:
            return name not in self.masks and picture.may_be_jpeg()
        return picture.size != size

    def _would_lose_data(self, name: str, pictures: list[Picture], sizes: list[Size]) -> bool:
        with _blaming(name):
            pairs = zip(pictures, sizes, strict=True)
            return any(self._is_to_change(name, one, size) and one.would_lose_data() for one, size in pairs)

    def _new_file(self, name: str, picture: Picture, size: Size, counts: Counter[str]) -> bytes:
        if self._is_to_change(name, picture, size):
            data = picture.as_mask(size) if name in self.masks else picture.as_photo(size, self._options.quality)
            if size != picture.size or len(data) <= _WORTHWHILE_SHARE * len(picture.data):
                counts["resized" if size != picture.size else "recompressed"] += 1
                counts.update(bytes_before=len(picture.data), bytes_after=len(data))
                return data
        counts["unchanged"] += 1
        return picture.data


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Turn the failure of a picture within the block into a bad value of a field."""
    try:
        yield
    except (images.Undecodable, Refusal) as error:
        raise BadValue(name, f"field {name!r} holds {error}") from None


def _mask_fields(pictures: list[Field], metadata: Mapping[str, Any], given: tuple[str, ...] | None) -> list[str]:
    """Return the fields of masks: those that the metadata describes, and those that the user or their names tell."""
    names, described = [field.name for field in pictures], overlays(metadata, "masks")
    if given is not None:
        return [name for name in names if name in described or name in given]
    masks = [name for name in names if name in described or any(map(_MASK_WORD.fullmatch, words_of(name)))]
    if len(photos := [repr(name) for name in names if name not in masks]) > 1:
        raise ArgumentError(
            f"the fields {short_list(photos)} all hold pictures, and a mask must not be blended or compressed as a "
            "photo is; --masks NAMES says which fields are masks, and --masks '' that none is"
        )
    return masks


def _open_pictures(field: Field, value: Any) -> list[Picture]:
    """Return the pictures in a field's value. Pixels become a file, as they would in the writer."""
    if value is None:
        return []
    if field.shape and not (isinstance(value, list | tuple) or getattr(value, "ndim", None) == 4):
        raise Refusal("one value in place of a list")
    items = value if field.shape else [value]
    return [Picture(item if type(item) is bytes else images.encode(item)[0]) for item in items]
