"""Find the class names that belong to a view's fields."""

import numpy as np

from recordfmt.dataset import probe
from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.schema import Field, Schema
from recordfmt.schema.classes import class_names, lists_by_field

# The class names within one field: under its name for its own labels, or under one like "objects.category".
Classes = dict[str, list[str]]


def classes_by_field(dataset: Dataset, schema: Schema) -> dict[str, Classes]:
    """Return the class names within each field that has any, and whose stored labels the view gives as they are."""
    plan, metadata = plan_of(dataset), dataset.metadata
    if plan.properties.packs:  # padding and separators are no labels
        return {}
    # Which field a list belongs to depends on all the stored ones, and not on those that the view has kept.
    stored = [one.catalog.schema for one in plan.properties.catalogs]
    of_integers = {name: list(names.values()) for name, names in class_names(list(stored[0]), metadata).items()}
    found = {}
    for field in schema:
        classes = _classes_within(field, of_integers, lists_by_field(metadata))
        if not classes or not all(field.name in one.positions for one in stored):
            continue
        no_rows = np.zeros(0, np.int64)
        if not (plan.properties.is_mapped and probe.is_changed(plan, stored[0][field.name], "value", no_rows)):
            found[field.name] = classes
    return found


def _classes_within(field: Field, of_integers: Classes, by_place: Classes) -> Classes:
    if field.type == "msgpack":
        return {place: names for place, names in by_place.items() if f"{place}.".startswith(f"{field.name}.")}
    is_label = field.is_integer and len(field.shape or ()) <= 1  # a mask would take eight times the room as labels
    return {field.name: of_integers[field.name]} if is_label and field.name in of_integers else {}
