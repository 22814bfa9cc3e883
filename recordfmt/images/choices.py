"""The `images` argument of `rf.open`: which mode or transform each image field gets."""

import reprlib
from collections.abc import Mapping

from recordfmt.arguments import choice
from recordfmt.errors import ArgumentError
from recordfmt.images.masks import Follow
from recordfmt.images.resizing import warn_if_slow
from recordfmt.images.transforms import ImageTransform
from recordfmt.media.transform import FileTransform
from recordfmt.schema import Schema
from recordfmt.schema.images import MODES

ImageForm = str | ImageTransform | Follow
ImagesArgument = ImageForm | Mapping[str, ImageForm]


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
            forms[name] = form.transform(schema[name], schema[form.photo], images.get(form.photo))
        else:
            forms[name] = form
    if any(isinstance(form, ImageTransform) and -1 not in form.shape for form in forms.values()):
        warn_if_slow()
    return forms


def for_fields(images: ImagesArgument, schema: Schema) -> ImagesArgument:
    """Return the argument without what it says of fields that are not images of this schema."""
    pictures = {field.name for field in schema if field.type == "image"}
    if not isinstance(images, Mapping):
        return images if pictures else "rgb"
    lost_photos = (name for name, form in images.items() if isinstance(form, Follow) and form.photo not in pictures)
    return {name: form for name, form in images.items() if name in pictures} | dict.fromkeys(
        pictures.intersection(lost_photos), "raw"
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
