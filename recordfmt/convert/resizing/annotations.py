"""Keep the values that are measured in a picture's pixels true when the picture shrinks.

Those that the metadata describes are scaled, and so are a stored width and height. Any other that looks like a
measurement in pixels is refused, as only the user knows its meaning.
"""

import json
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from recordfmt.convert.layout.splits import words_of
from recordfmt.convert.resizing.pictures import Size
from recordfmt.errors import ArgumentError
from recordfmt.schema import Schema

# For each format that the metadata may name, how many numbers a point has. The first two are its x and y.
_NUMBERS_OF_A_POINT = {"xyxy": 2, "xywh": 2, "corners": 2, "xyv": 3}
_AREA = "area"  # of each box's object, as COCO has it
# The last word of a name whose numbers probably lie on the picture.
_GEOMETRY_WORD = re.compile(
    r"b?box(es)?|bndbox|rects?|rois?|corners|[xy](min|max)|(key)?points?|kpts|landmarks?|joints|poly(gon)?s?|contours?"
    r"|segmentations?|masks?|rles?|pixels|areas?|coord(inate)?s|intrinsics?|focal"
)
_COUNTING_WORDS = ("n", "num", "has")  # as in num_keypoints
_SIZE_WORDS = ("size", "shape", "resolution")
_PICTURE_WORDS = ("image", "img")
_NUMBER = re.compile(r"\d+\.?\d*(?:[eE][-+]?\d+)?")
_WORD_IN_TEXT = re.compile(r"[^\W\d_eE]")
_MOST_AS_A_FRACTION = 1.5  # coordinates from 0 to 1 need no scaling, and a box may reach beyond the picture
_MOST_DEPTH = 32


class Scaling(NamedTuple):
    """A picture's size before and after it was resized."""

    old: Size
    new: Size


class _UnknownGeometry(Exception):
    """A value seems to be in pixels. The message names its place within its field."""


class Annotations:
    """The fields of a schema that hold no pictures, and how each follows the pictures of its row.

    Args:
        schema: The dataset's schema.
        metadata: Its metadata, which describes any boxes and keypoints.
        unscaled: The fields that the user has said are to stay as they are.
    """

    def __init__(self, schema: Schema, metadata: Mapping[str, Any], unscaled: Collection[str]) -> None:
        names = [field.name for field in schema if field.type != "image" and field.name not in unscaled]
        described = {**overlays(metadata, "boxes"), **overlays(metadata, "keypoints")}
        in_pixels = {name: entry for name, entry in described.items() if entry.get("units") == "pixels"}
        # For each field that can be scaled: the numbers of a point, or None for areas, and the picture that it lies on.
        self._scaled: dict[str, tuple[int | None, object]] = {}
        for name in names:
            if schema[name].is_float and name in in_pixels:
                if numbers := _NUMBERS_OF_A_POINT.get(str(in_pixels[name].get("format"))):
                    self._scaled[name] = numbers, in_pixels[name].get("image")
            elif schema[name].is_float and name == _AREA and "boxes" in in_pixels:
                self._scaled[name] = None, in_pixels["boxes"].get("image")
        self._others = [name for name in names if name not in self._scaled]
        self._known_geometry = in_pixels.keys() - self._scaled.keys()

    @property
    def scaled_fields(self) -> list[str]:
        """The fields of coordinates and areas that are scaled."""
        return list(self._scaled)

    def follow(self, record: Mapping[str, Any], scalings: Mapping[str, Scaling]) -> dict[str, Any]:
        """Return a record's values that are no pictures, given what became of the picture of each field.

        Raises:
            ArgumentError: A value seems to be in pixels, and nothing says how to scale it.
        """
        first = next(iter(scalings.values()))
        values = {}
        for name, (numbers, picture) in self._scaled.items():
            values[name] = _scale(record.get(name), numbers, scalings.get(str(picture), first))
        others = {name: record.get(name) for name in self._others}
        for name, value in others.items():
            try:
                if name in self._known_geometry and value is not None:
                    raise _UnknownGeometry(name)
                _refuse_geometry(name, value, others.keys(), first.old, 0)
            except _UnknownGeometry as place:
                holder = f"the field {name!r}" + ("" if str(place) == name else f", under {str(place)!r:.80},")
                raise ArgumentError(
                    f"--resize: {holder} seems to be measured in a picture's pixels, and would no longer fit it; "
                    f"--drop {shlex.quote(name)} leaves it out, and --unscaled {shlex.quote(name)} keeps it as it is"
                ) from None
        values.update(_with_new_sizes(others, scalings, 0))
        return values


def overlays(metadata: Mapping[str, Any], key: str) -> dict[str, Mapping[str, Any]]:
    """Return the metadata's description of each field of "boxes", "masks" or "keypoints"."""
    entries = metadata.get(key)
    return {name: one for name, one in entries.items() if isinstance(one, dict)} if isinstance(entries, dict) else {}


def _scale(value: Any, numbers_of_a_point: int | None, scaling: Scaling) -> Any:
    """Return points or areas as they lie on the resized picture."""
    factors = np.divide(scaling.new, scaling.old)
    with suppress(ValueError, TypeError):  # the writer says what is wrong with it
        if value is not None:
            numbers = np.array(value, np.float64, order="C")
            if numbers_of_a_point is None:
                return numbers * factors.prod()
            numbers.reshape(-1, numbers_of_a_point)[:, :2] *= factors
            return numbers
    return value


def _refuse_geometry(name: str, value: Any, siblings: Collection[object], size: Size, depth: int) -> None:
    """Raise `_UnknownGeometry` if a value, or any within it, seems to be in the pixels of a picture of this size."""
    if isinstance(value, np.ndarray) and size[::-1] in (value.shape[:2], value.shape[-2:]):
        raise _UnknownGeometry(name)
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if _is_named_as_geometry(name, siblings) and _has_pixels(value, depth):
        raise _UnknownGeometry(name)
    if isinstance(value, Mapping) and depth < _MOST_DEPTH:
        for key, member in value.items():
            _refuse_geometry(str(key), member, value.keys(), size, depth + 1)
    elif isinstance(value, list | tuple) and depth < _MOST_DEPTH:
        for item in value:
            if isinstance(item, Mapping | list | tuple):
                _refuse_geometry("", item, (), size, depth + 1)


def _is_named_as_geometry(name: str, siblings: Collection[object]) -> bool:
    words = words_of(name)
    if not words or words[0] in _COUNTING_WORDS:
        return False
    if "x" in words:  # as in x1, center_x and x_min, but not where x is a model's input and has no y
        as_y = ["y" if word == "x" else word for word in words]
        return any(words_of(str(sibling)) == as_y for sibling in siblings)
    if words == ["left"]:
        return any(words_of(str(sibling)) == ["top"] for sibling in siblings)
    return "bbox" in words or _GEOMETRY_WORD.fullmatch(words[-1]) is not None


def _has_pixels(value: Any, depth: int) -> bool:
    """Return whether a value holds a number that is too large for a fraction of a side, or bytes that may."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return depth < _MOST_DEPTH and any(_has_pixels(item, depth + 1) for item in value)
    if isinstance(value, str):  # text with letters is a name, such as the path of a mask
        return not _WORD_IN_TEXT.search(value) and _has_pixels(list(map(float, _NUMBER.findall(value))), depth)
    if isinstance(value, bytes):
        return bool(value)
    return isinstance(value, int | float | np.number | np.ndarray) and bool(np.any(np.abs(value) > _MOST_AS_A_FRACTION))


def _with_new_sizes(value: Any, scalings: Mapping[str, Scaling], depth: int) -> Any:
    """Return a value in which each width and height that were those of a picture are its new ones."""
    if isinstance(value, list) and depth < _MOST_DEPTH and any(isinstance(item, dict) for item in value[:1]):
        return [_with_new_sizes(item, scalings, depth + 1) for item in value]
    if not isinstance(value, dict) or depth >= _MOST_DEPTH:
        return value
    result = {key: _with_new_sizes(member, scalings, depth + 1) for key, member in value.items()}
    keys = {tuple(words_of(str(key))): key for key in value}
    for words, key in keys.items():
        if not words or words[-1] not in ("width", *_SIZE_WORDS):
            continue
        meant = _scalings_named(words[:-1], scalings)
        if (height := keys.get((*words[:-1], "height"))) is not None and words[-1] == "width":
            result[key], result[height] = _new_sides([value[key], value[height]], meant)
        elif isinstance(sides := value[key], list) or getattr(sides, "shape", None) in ((2,), (3,)):
            result[key] = [*_new_sides(sides[:2], meant), *sides[2:]]  # a third number is the channels
    return result


def _scalings_named(prefix: Sequence[str], scalings: Mapping[str, Scaling]) -> list[Scaling]:
    """Return the scalings of the pictures that the start of a name may mean: none for that of original_width."""
    named = [scaling for name, scaling in scalings.items() if words_of(name) == list(prefix)]
    return named or (list(scalings.values()) if set(prefix) <= set(_PICTURE_WORDS) else [])


def _new_sides(sides: Sequence[Any], scalings: Sequence[Scaling]) -> list[Any]:
    """Return two numbers as a picture's new sides, in the same order and types, if they are its old sides."""
    for old, new in scalings:
        for step in (1, -1):
            if all(_is_number(side, own) for side, own in zip(sides, old[::step], strict=False)) and len(sides) == 2:
                return [type(side)(own) for side, own in zip(sides, new[::step], strict=True)]
    return list(sides)


def _is_number(value: object, number: int) -> bool:
    return bool(value == number) if isinstance(value, int | float | np.number) else str(value) == str(number)
