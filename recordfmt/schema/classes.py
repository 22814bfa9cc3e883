"""Class names: the lists in a dataset's metadata that say what each integer label means."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from recordfmt.schema.fields import Field

# For each metadata key that holds class names, the fields that they may belong to, with the likeliest first.
_LABEL_FIELDS = {
    "classes": ("label", "labels", "fine_label", "class", "class_id", "category", "target", "y"),
    "coarse_classes": ("coarse_label",),
}


def class_names(fields: list[Field], metadata: Mapping[str, object]) -> dict[str, dict[int, str]]:
    """Return the name of each label, by field.

    A list of names in the metadata belongs to the likeliest integer field, such as "label" in any letter case.
    """
    integers = {field.name.lower(): field.name for field in fields if field.is_integer}
    found = {}
    for key, candidates in _LABEL_FIELDS.items():
        names = _names_under(metadata, key)
        field = next((integers[candidate] for candidate in candidates if candidate in integers), None)
        if field and names:
            found[field] = dict(enumerate(names))
    return found


def class_difference(datasets: Iterable[tuple[str, Mapping[str, object]]]) -> str | None:
    """Return in words the first label that two datasets name differently, or None if they agree.

    A dataset owner list only goes on beyond another's agrees with it.

    Args:
        datasets: For each dataset, what the words call it, and its metadata.
    """
    longest: dict[str, tuple[str, list[str]]] = {}
    for (owner, metadata), key in itertools.product(datasets, _LABEL_FIELDS):
        names = _names_under(metadata, key)
        known_owner, known = longest.setdefault(key, (owner, names))
        if names[: len(known)] != known[: len(names)]:
            label = next(label for label, name in enumerate(names) if name != known[label])
            where = f"{known[label]!r} in {known_owner} and {names[label]!r} in {owner}"
            return f"the classes differ: by metadata[{key!r}], label {label} is {where}"
        if len(names) > len(known):
            longest[key] = owner, names
    return None


def all_classes(datasets: Sequence[Mapping[str, object]]) -> dict[str, list[str]]:
    """Return the longest list of class names under each key in these datasets' metadata."""
    longest = {key: max((_names_under(metadata, key) for metadata in datasets), key=len) for key in _LABEL_FIELDS}
    return {key: names for key, names in longest.items() if names}


def _names_under(metadata: Mapping[str, object], key: str) -> list[str]:
    """Return the class names under a key, or an empty list if it holds anything but a list of strings."""
    names = metadata.get(key)
    return names if isinstance(names, list) and all(isinstance(name, str) for name in names) else []
