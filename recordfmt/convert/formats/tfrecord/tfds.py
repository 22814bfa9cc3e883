"""Read what TensorFlow Datasets (TFDS) says about the features, in files beside its TFRecord files.

`features.json` is a tree of features. Each is either {"pythonClassName": CLASS, KIND: CONTENT} or, from older releases,
{"type": CLASS, "content": CONTENT}. The names of a `ClassLabel` are in a text file of their own.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from recordfmt.schema import Field
from recordfmt.schema.fields import ITEM_SIZES

FEATURES_FILE = "features.json"


@dataclass
class Declared:
    """What a TFDS folder says about its features, by their names in the examples.

    Attributes:
        arrays: The type and shape of each feature of numbers.
        classes: The name of each label, for each feature of labels.
    """

    arrays: dict[str, Field] = field(default_factory=dict)
    classes: dict[str, list[str]] = field(default_factory=dict)


def read_declared(folder: Path) -> Declared:
    """Return what a folder's `features.json` and its files of labels say, or raise `ValueError`."""
    declared = Declared()
    try:
        for keys, outer_shape, kind, content in _leaves(json.loads((folder / FEATURES_FILE).read_bytes()), (), ()):
            name = "/".join(keys)
            if kind == "ClassLabel":
                labels = folder / f"{'-'.join(key.replace('/', '.') for key in keys)}.labels.txt"
                if labels.is_file():
                    declared.classes[name] = list(filter(None, map(str.strip, labels.read_text("utf-8").split("\n"))))
            elif "shape" in content and content.get("dtype") in ITEM_SIZES:
                shape = (*outer_shape, *_shape(content["shape"]))
                declared.arrays[name] = Field(name, content["dtype"], shape or None)
    except (OSError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{type(error).__name__}: {error}") from error
    return declared


def _leaves(
    feature: Any, keys: tuple[str, ...], shape: tuple[int, ...]
) -> Iterator[tuple[tuple[str, ...], tuple[int, ...], str, Any]]:
    """Yield each innermost feature: its keys, the shape of the sequences around it, its class and its content."""
    if "pythonClassName" in feature:
        kind = feature["pythonClassName"]
        content = next((value for value in feature.values() if isinstance(value, dict)), {})
    else:
        kind, content = feature["type"], feature["content"]
    kind = kind.rpartition(".")[2]
    if kind == "FeaturesDict":
        is_protobuf = "pythonClassName" in feature or "proto_cls" in feature
        for key, child in (content["features"] if is_protobuf else content).items():
            yield from _leaves(child, (*keys, key), shape)
    elif kind in ("Sequence", "Dataset"):
        yield from _leaves(content["feature"], keys, (*shape, int(content.get("length") or -1)))
    else:
        yield keys, shape, kind, content


def _shape(given: Any) -> list[int]:
    sizes = given.get("dimensions", []) if isinstance(given, dict) else given
    return [-1 if size is None else int(size) for size in sizes]
