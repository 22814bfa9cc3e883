"""The column of a transform's results: allocating it, and having each image written straight into its place."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.format.record import masked
from recordfmt.images.picture import blaming
from recordfmt.media.transform import BadFile
from recordfmt.ragged import Ragged
from recordfmt.schema import Field

# Takes a row's place in the batch, an image's place in the row's list (0 if it is no list), its file, and the array.
Write = Callable[[int, int, bytes, NDArray[Any]], None]
SizeOf = Callable[[int, int, bytes], tuple[int, int]]  # takes the first three of those, and gives a width and a height


def result_field(stored: Field, item_type: str, shape: tuple[int, ...]) -> Field:
    """Return the type of a field once each of its images is an array. The images of a list are stacked."""
    return Field(stored.name, item_type, (*(stored.shape or ()), *shape), stored.nullable)


def images_of(value: bytes | list[bytes] | None) -> list[bytes]:
    """Return the files in one row's value of an image field."""
    return [] if value is None else [value] if isinstance(value, bytes) else value


def fill_column(result: Field, stored: Field, values: Sequence[Any], size_of: SizeOf, write: Write) -> Any:
    """Return the column of a batch for `result`, in which `write` has filled in each image.

    Args:
        result: The column's type.
        stored: The field of images.
        values: Each row's value of that: a file, a list of files, or None.
        size_of: Gives the size of one image's result, where that varies.
        write: Decodes one image.
    """
    assert result.shape is not None
    nulls = np.array([value is None for value in values], bool) if result.nullable else None
    places: Sequence[NDArray[Any]] | NDArray[Any]
    column: Any
    if result.varies:
        shapes = [_row_shape(at, result.shape, stored, value, size_of) for at, value in enumerate(values)]
        offsets = np.cumsum([0, *map(math.prod, shapes)], dtype=np.int64)
        flat = np.empty(offsets[-1], result.dtype)
        places = [flat[offsets[at] : offsets[at + 1]].reshape(shape) for at, shape in enumerate(shapes)]
        table = np.array(shapes, np.int64).reshape(len(values), len(result.shape))
        column = Ragged(flat, offsets, table, nulls, result.shape)
    else:
        places = (np.empty if nulls is None else np.zeros)((len(values), *result.shape), result.dtype)
        column = places if nulls is None else masked(places, nulls)
    for at, value in enumerate(values):
        with blaming(at):
            for item, file in enumerate(images_of(value)):
                write(at, item, file, places[at][item] if stored.shape else places[at])
    return column


def _row_shape(at: int, declared: tuple[int, ...], stored: Field, value: Any, size_of: SizeOf) -> list[int]:
    """Return the shape of one row's result."""
    shape, files = [max(size, 0) for size in declared], images_of(value)
    first_side = 1 if stored.shape else 0
    if stored.shape:
        shape[0] = len(files)
    if declared[first_side] < 0 and files:
        with blaming(at):
            sizes = {size_of(at, item, file) for item, file in enumerate(files)}
        if len(sizes) > 1:
            problem = "a list of images of different sizes, which cannot be stacked; resize them with images.Resize"
            raise BadFile(at, problem, is_damage=False)
        shape[first_side + 1], shape[first_side] = sizes.pop()
    return shape
