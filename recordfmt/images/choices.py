"""The `images` argument of `rf.open`: which mode or transform each image field gets."""

import dataclasses
import re
import reprlib
from collections.abc import Iterable, Mapping

from recordfmt.arguments import choice
from recordfmt.errors import ArgumentError
from recordfmt.images.masks import Follow
from recordfmt.images.resizing import warn_if_slow
from recordfmt.images.transforms import ImageTransform, Whole
from recordfmt.media.transform import FileTransform
from recordfmt.runtime.caller import warn_caller
from recordfmt.schema import Schema
from recordfmt.schema.images import MODES

ImageForm = str | ImageTransform | Follow
ImagesArgument = ImageForm | Mapping[str, ImageForm]
_MASK_NAME = re.compile(
    r"(?:^|[\W_])(?:masks?|labels?|seg(?:mentation|map)?s?|annotations?|trimaps?|depth)$", re.IGNORECASE
)


def forms_by_field(images: ImagesArgument, schema: Schema) -> dict[str, str | FileTransform]:
    """Return the mode or transform of each image field. One that a dict leaves out is "rgb"."""
    pictures = [field.name for field in schema if field.type == "image"]
    if not isinstance(images, Mapping):
        _check_form("images", images)
        if isinstance(images, Follow):
            raise ArgumentError(f"Follow is for one field, as in images={{{images.photo!r}: crop, 'mask': follow}}")
        if not pictures:
            raise ArgumentError(f"images={images} has no field to decode, as none has the type image{_advice(schema)}")
        images = dict.fromkeys(pictures, images)
    forms: dict[str, str | FileTransform] = dict.fromkeys(pictures, "rgb")
    for name, form in images.items():
        if schema[name].type != "image":
            raise ArgumentError(f"images names field {name!r}, which is {schema[name]} and not an image")
        _check_form(f"images[{name!r}]", form)
        if isinstance(form, Follow):
            photo, leader = schema[form.photo], images.get(form.photo, "rgb")
            if leader == "rgb" and photo.type == "image":
                forms[form.photo] = leader = Whole()  # which gives the same, and lets the mask see the file
            forms[name] = form.transform(schema[name], photo, leader)
        elif form != "rgb":
            forms[name] = form
    if any(isinstance(form, ImageTransform) and -1 not in form.shape for form in forms.values()):
        warn_if_slow()
    return forms


def for_fields(images: ImagesArgument, schema: Schema, new_names: Mapping[str, str]) -> ImagesArgument:
    """Return the argument for another version's schema, as `ValueForms.for_schema` describes."""
    pictures = {field.name for field in schema if field.type == "image"}
    if not isinstance(images, Mapping):
        return images if pictures else "rgb"
    remaining = {name: new_name for name, new_name in new_names.items() if new_name in pictures}
    forms: dict[str, ImageForm] = {}
    for name, form in images.items():
        if isinstance(form, Follow):
            form = dataclasses.replace(form, photo=remaining[form.photo]) if form.photo in remaining else "raw"
        if name in remaining:
            forms[remaining[name]] = form
    return forms


def warn_of_masks(names: Iterable[str]) -> None:
    """Warn if a transform that was given for all image fields will blend one that is named like a mask."""
    if masks := [name for name in names if _MASK_NAME.search(name)]:
        warn_caller(
            f"field {masks[0]!r} is named like a mask, and will be read as a photo: as RGB, with its values blended. "
            f"Give each field its form, as in images={{'image': crop, {masks[0]!r}: images.Follow('image')}}"
        )


def _check_form(argument: str, form: object) -> None:
    if isinstance(form, str):
        choice(argument, form, MODES)
    elif not isinstance(form, ImageTransform | Follow):
        raise ArgumentError(
            f"{argument} must be one of {', '.join(map(repr, MODES))} or a transform of recordfmt.images, such as "
            f"images.CenterCrop(224), not {reprlib.repr(form)}; any other function goes in `map` or `random_map`"
        )


def _advice(schema: Schema) -> str:
    if not any(field.type == "bytes" for field in schema):
        return ""
    return "; if a field of bytes holds image files, write it again with the type image"
