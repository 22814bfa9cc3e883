"""Turn the annotations of a COCO file into objects."""

from collections.abc import Mapping
from typing import Any

from recordfmt.convert.formats.detection.annotation import Instance, RunLengths, numbers
from recordfmt.convert.source import BadInput

# `num_keypoints` is only a count of what `keypoints` holds.
_READ_KEYS = {
    "image_id",
    "category_id",
    "bbox",
    "segmentation",
    "keypoints",
    "num_keypoints",
    "iscrowd",
    "area",
    "score",
}


def id_text(value: object) -> str:
    """Return the text by which an id is looked up, which is the same for 7, 7.0 and "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def is_caption(entry: Mapping[str, Any]) -> bool:
    return isinstance(entry.get("caption"), str) and "bbox" not in entry and "segmentation" not in entry


def read_instance(entry: Mapping[str, Any], labels: Mapping[str, int]) -> Instance:
    """Return an annotation as an object. `labels` has the label of each category, by the text of its id."""
    label = labels.get(id_text(entry.get("category_id")))
    if label is None:
        raise BadInput(f"its category_id is {entry.get('category_id')!r:.40}, which 'categories' does not have")
    instance = Instance(label)
    _read_outline(entry.get("segmentation"), instance)
    if entry.get("bbox"):
        box = numbers(entry["bbox"], "bbox")
        if len(box) != 4 or min(box[2:]) < 0:
            raise BadInput(f"bbox should be x, y, width and height, not {entry['bbox']!r:.80}")
        instance.box = (box[0], box[1], box[0] + box[2], box[1] + box[3])
    elif not instance.has_outline:
        raise BadInput("it has neither bbox nor segmentation")
    if entry.get("keypoints"):
        instance.keypoints = numbers(entry["keypoints"], "keypoints")
        if len(instance.keypoints) % 3:
            raise BadInput(f"keypoints should be threes of x, y and visibility, not {len(instance.keypoints)} numbers")
    for key, name in (("iscrowd", "iscrowd"), ("area", "area"), ("score", "scores")):
        if entry.get(key) is not None:
            [value] = numbers([entry[key]], key)
            instance.values[name] = bool(value) if key == "iscrowd" else value
    rest = {key: value for key, value in entry.items() if key not in _READ_KEYS}
    if type(rest.get("id")) is int:
        instance.values["annotation_ids"] = rest.pop("id")
    if rest:
        instance.values["attributes"] = rest
    return instance


def _read_outline(segmentation: Any, instance: Instance) -> None:
    if not segmentation:
        return
    if isinstance(segmentation, dict):
        size, counts = numbers(segmentation.get("size"), "a mask's size"), segmentation.get("counts")
        are_lengths = isinstance(counts, list) and all(isinstance(count, int) for count in counts)
        if len(size) != 2 or not (are_lengths or isinstance(counts, str)):
            raise BadInput(
                "a run-length mask should have its height and width in 'size', and whole numbers in 'counts'"
            )
        instance.run_lengths = RunLengths((int(size[1]), int(size[0])), segmentation["counts"])
        return
    is_nested = isinstance(segmentation, list) and isinstance(segmentation[0], list)
    instance.polygons = [numbers(part, "a polygon") for part in (segmentation if is_nested else [segmentation]) if part]
    if any(len(polygon) % 2 for polygon in instance.polygons):
        raise BadInput("a polygon has an odd count of numbers, and should have an x and a y for each point")
    if is_nested and len(segmentation) >= 3 and all(len(polygon) == 2 for polygon in instance.polygons):
        instance.polygons = [[value for point in instance.polygons for value in point]]  # one polygon, point by point
