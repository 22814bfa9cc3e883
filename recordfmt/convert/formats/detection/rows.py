"""Make a row of a picture and its annotation. This is the slow part of a conversion, which workers share."""

import math
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.formats.detection.annotation import Annotation, Instance
from recordfmt.convert.formats.detection.frame import Frame, frame_of
from recordfmt.convert.formats.detection.masks import box_around, class_png, draw_mask, instance_png
from recordfmt.convert.formats.detection.voc_masks import read_numbers, split_objects
from recordfmt.convert.source import BadInput, Record
from recordfmt.schema.images import Undecodable, open_lazily
from recordfmt.schema.numbers import Array

# The fields that have a value for each box, with their types, and the value for an object that gives none.
OBJECT_FIELDS: dict[str, tuple[str, object]] = {
    "annotation_ids": ("int64[-1]", -1),
    "iscrowd": ("bool[-1]", False),
    "area": ("float32[-1]", math.nan),
    "scores": ("float32[-1]", math.nan),
    "difficult": ("bool[-1]", False),
    "truncated": ("bool[-1]", False),
    "occluded": ("bool[-1]", False),
    "pose": ("string[-1]", "Unspecified"),
    "attributes": ("msgpack", {}),
}


class RowForm(NamedTuple):
    """What all the rows of a source have in common.

    Attributes:
        fields: The names of the fields.
        keypoints: The number of keypoints of each object.
        draws_masks: Whether `masks` is drawn for pictures that have no file of them.
    """

    fields: Collection[str]
    keypoints: int
    draws_masks: bool


def load_row(annotation: Annotation, labels: list[int], form: RowForm) -> Record:
    """Read a picture, and return its record, with all coordinates in the pixels of the picture as it is stored."""
    image = _read_picture(annotation.picture)
    try:
        frame = frame_of(open_lazily(image), annotation.size)
    except Undecodable as error:
        raise BadInput(f"{annotation.picture} is {error}") from None
    scale = np.array(frame.size if annotation.is_normalised else (1, 1))
    instances = annotation.instances
    boxes = np.array([_box(instance, frame, scale) for instance in instances], float).reshape(-1, 4)
    row: dict[str, Any] = {
        **annotation.values,
        "image": image,
        "file": annotation.name,
        "boxes": frame.stored_boxes(boxes),
        "labels": np.array(labels, np.int64),
    }
    for name in OBJECT_FIELDS.keys() & form.fields:
        row[name] = [instance.values.get(name, OBJECT_FIELDS[name][1]) for instance in instances]
    if "keypoints" in form.fields:
        row["keypoints"] = _keypoints(instances, form.keypoints, frame, scale)
    if "corners" in form.fields:
        row["corners"] = frame.stored_points(np.reshape([one.polygons for one in instances], (-1, 4, 2)) * scale)
    files = annotation.mask_files
    if "masks" in form.fields and (files.objects or form.draws_masks or not instances):
        if files.objects:
            masks = split_objects(files.objects, boxes, frame)
        else:
            masks = (draw_mask(instance, frame, scale) for instance in instances)
        row["masks"] = [instance_png(frame.stored_mask(mask)) for mask in masks]
    if "class_mask" in form.fields and files.classes:
        row["class_mask"] = class_png(frame.stored_mask(read_numbers(files.classes, frame, files.class_colours)))
    return {name: row.get(name) for name in form.fields}


def _read_picture(path: Path) -> bytes:
    if not path.is_file():
        raise BadInput(f"{path} is not a plain file, or is a link that leads nowhere")
    with reading(path):
        return path.read_bytes()


def _box(instance: Instance, frame: Frame, scale: Array) -> Array:
    """Return an object's box in the pixels of its annotation's frame."""
    if instance.run_lengths and instance.box is None:
        return np.array(box_around(draw_mask(instance, frame, scale)))
    if instance.box is None:
        points = np.concatenate(instance.polygons).reshape(-1, 2)
        corners = np.array([points.min(axis=0), points.max(axis=0)])
    else:
        corners = np.reshape(instance.box, (2, 2))
    return np.reshape(corners * scale, 4)


def _keypoints(instances: list[Instance], count: int, frame: Frame, scale: Array) -> Array:
    """Return the keypoints of all the objects, as [objects, count, 3]. One that is not marked is all 0."""
    keypoints = np.zeros((len(instances), count, 3))
    for own, instance in zip(keypoints, instances, strict=True):
        own[: len(instance.keypoints) // 3] = np.reshape(instance.keypoints, (-1, 3))
    is_placed = keypoints.any(axis=2)
    keypoints[is_placed, :2] = frame.stored_points(keypoints[is_placed, :2] * scale)
    return keypoints
