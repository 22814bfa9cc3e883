"""Warn when images that `read` decoded are about to be written again.

Writing pixels does not give the stored files back. As RGB, a mask's class ids have become colours and 16-bit depth has
8 bits, and in any form a JPEG becomes a large PNG. `rf.write` keeps the file of each image that a map left unchanged,
but here the pixels pass through Ray's tasks, which cannot say where a value came from.

So `read` notes which fields it decoded, and `write` warns. The note is in the Ray dataset's own `DataContext`, which
its transformations inherit. Arrow's field metadata would not do: a function over rows or NumPy batches drops it.
"""

import ray.data

from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.runtime.caller import warn_caller
from recordfmt.schema import Schema
from recordfmt.schema.images import mode_of

_CONTEXT_KEY = "recordfmt.decoded_images"


def note_decoded_images(ray_dataset: ray.data.Dataset, dataset: Dataset) -> None:
    """Note on a Ray dataset which image fields of `dataset`, which it reads, come from decoded files."""
    names = []
    if plan_of(dataset).decodes_images():
        pictures = [field.name for field in Schema.parse(dataset.schema) if field.type == "image"]
        names = [name for name in pictures if mode_of(plan_of(dataset).properties.images, name) != "bytes"]
    ray_dataset.context.set_config(_CONTEXT_KEY, names)


def warn_of_decoded_images(ray_dataset: ray.data.Dataset, schema: Schema, is_derived: bool) -> None:
    """Warn if writing a Ray dataset with this schema would store pixels that `read` decoded.

    Any `image` field counts, since a column may have been renamed. An array counts only if its type was derived:
    whoever gives an array's type in a schema means to store pixels.
    """
    decoded = ray_dataset.context.get_config(_CONTEXT_KEY)
    if not decoded:
        return
    names = [field.name for field in schema if field.type == "image" or (is_derived and field.name in decoded)]
    if names:
        warn_caller(
            f"{names} will be written from decoded pixels, not from the stored image files: a JPEG grows, and as RGB "
            "a mask's class ids become colours and 16-bit depth loses 8 bits. To keep the files, pass images='bytes' "
            "to rf.ray.read, or to rf.open for a view with a map, and decode only the images that you change"
        )
