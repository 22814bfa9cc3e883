"""The names of a label's classes, which converters leave in a dataset's metadata."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from recordfmt.schema.fields import Field

_LABEL_NAMES = {
    "classes": ("label", "labels", "fine_label", "class", "class_id", "category", "target", "y"),
    "coarse_classes": ("coarse_label",),
}


def class_names(fields: list[Field], metadata: Mapping[str, Any]) -> dict[str, dict[int, str]]:
    """A list of names in the metadata belongs to the first integer field that is named like its label."""
    integers = {field.name.lower(): field.name for field in fields if "int" in field.type}
    found = {}
    for key, labels in _LABEL_NAMES.items():
        names, field = _names(metadata, key), next((integers[label] for label in labels if label in integers), None)
        if field and names:
            found[field] = dict(enumerate(names))
    return found


def class_difference(datasets: Iterable[tuple[str, Mapping[str, Any]]]) -> str | None:
    """The first label that the metadata of these named datasets give two names. One may only have more classes."""
    longest: dict[str, tuple[str, list[str]]] = {}
    for (whose, metadata), key in itertools.product(datasets, _LABEL_NAMES):
        names = _names(metadata, key)
        known_whose, known = longest.setdefault(key, (whose, names))
        if names[: len(known)] != known[: len(names)]:
            label = next(at for at, name in enumerate(names) if name != known[at])
            where = f"{known[label]!r} in {known_whose} and {names[label]!r} in {whose}"
            return f"the classes differ: by metadata[{key!r}], label {label} is {where}"
        if len(names) > len(known):
            longest[key] = whose, names
    return None


def all_classes(datasets: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    """The longest lists in these datasets' metadata."""
    longest = {key: max((_names(metadata, key) for metadata in datasets), key=len) for key in _LABEL_NAMES}
    return {key: names for key, names in longest.items() if names}


def _names(metadata: Mapping[str, Any], key: str) -> list[str]:
    names = metadata.get(key)
    return names if isinstance(names, list) and all(isinstance(name, str) for name in names) else []
