"""The `datasets` features of rows: from a schema where there is one, and else from a value."""

from typing import Any

import datasets
import numpy as np
import pyarrow as pa
from PIL import Image

from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.schema import Field
from recordfmt.schema.classes import class_names
from recordfmt.schema.images import mode_of

Feature = Any  # `datasets` has no base class for its features


def declared_features(dataset: Dataset) -> dict[str, Feature]:
    """Return the feature of each field in a dataset's schema, with `ClassLabel` where the metadata names classes."""
    properties = plan_of(dataset).properties
    fields = list(properties.schema or ())
    classes = class_names(fields, dataset.metadata)
    features = {}
    for field in fields:
        names = list(classes.get(field.name, {}).values())
        if names and len(set(names)) == len(names):  # `ClassLabel` refuses a name that comes twice
            feature = datasets.ClassLabel(names=names)
        elif field.type == "image":
            feature = (
                datasets.Value("binary") if mode_of(properties.images, field.name) == "bytes" else datasets.Image()
            )
        else:
            feature = _item_feature(field)
        for size in reversed(field.shape or ()):
            feature = datasets.List(feature, length=size)
        features[field.name] = feature
    return features


def _item_feature(field: Field) -> Feature:
    if field.type == "msgpack" or field.is_complex:
        return datasets.Json()
    if field.is_float and field.dtype.kind != "f":  # bfloat16 and float8, which Arrow lacks
        return datasets.Value("float32")
    return datasets.Value("binary" if field.type == "bytes" or field.is_recording else field.type)


def feature_of(value: object) -> Feature:
    """Return the feature that one value suggests, or `Json` if Arrow has no type for it."""
    if isinstance(value, Image.Image):
        return datasets.Image()
    try:
        if hasattr(value, "__array__"):
            array = np.asarray(value)
            kind = pa.from_numpy_dtype(array.dtype)
            for _ in array.shape:
                kind = pa.list_(kind)
        else:
            kind = pa.array([value]).type
    except (pa.ArrowException, TypeError, OverflowError):
        return datasets.Json()
    return datasets.Features.from_arrow_schema(pa.schema({"value": kind}))["value"]
