"""Class names: the lists in a dataset's metadata that say what each integer label means."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from recordfmt.schema.fields import Field

# The fields that metadata["classes"] may belong to, with the likeliest first.
LABEL_FIELDS = ("label", "labels", "fine_label", "class", "class_id", "category", "target", "y")
_FIELDS_BY_KEY = {"classes": LABEL_FIELDS, "coarse_classes": ("coarse_label",)}
# Under this key, the metadata has a list of names for any other field, by that field's name.
CLASSES_BY_FIELD = "field_classes"


def class_names(fields: list[Field], metadata: Mapping[str, object]) -> dict[str, dict[int, str]]:
    """Return the name of each label, by field.

    A list that does not name its field belongs to the likeliest integer one, such as "label" in any letter case.
    """
    found = {field: _names_under(metadata, key) for key, field in _likeliest_fields(fields).items()}
    integers = {field.name for field in fields if field.is_integer}
    found |= {field: names for field, names in lists_by_field(metadata).items() if field in integers}
    return {field: dict(enumerate(names)) for field, names in found.items() if names}


def classes_metadata(
    fields: list[Field], classes: Mapping[str, Sequence[str]], metadata: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the metadata with these fields' class names in it, each where `class_names` finds it."""
    keys = {field: key for key, field in _likeliest_fields(fields).items()}
    result = dict(metadata) | {keys[field]: list(names) for field, names in classes.items() if field in keys}
    by_field = lists_by_field(metadata)
    if others := {field: list(names) for field, names in classes.items() if field not in keys or field in by_field}:
        result[CLASSES_BY_FIELD] = by_field | others
    return result


def without_misplaced_classes(metadata: Mapping[str, Any], before: list[Field], after: list[Field]) -> dict[str, Any]:
    """Return the metadata without a list of names that would pass from a field that is gone to another that stays."""
    old_owners, old_names = _likeliest_fields(before), {field.name for field in before}
    misplaced = {
        key
        for key, owner in _likeliest_fields(after).items()
        if owner in old_names and old_owners.get(key, owner) != owner and _names_under(metadata, key)
    }
    return {key: value for key, value in metadata.items() if key not in misplaced}


def classes_after_renaming(
    metadata: Mapping[str, Any], before: list[Field], new_names: Mapping[str, str | None]
) -> dict[str, Any]:
    """Return the metadata with each list that does not name its field still belonging to the same labels.

    Args:
        metadata: The metadata, whose other lists have their fields' new names already.
        before: The fields under their old names.
        new_names: The new name of each, or None if it is dropped.
    """
    after = [dataclasses.replace(one, name=name) for one in before if (name := new_names[one.name]) is not None]
    result, new_owners = dict(metadata), _likeliest_fields(after)
    for key, owner in _likeliest_fields(before).items():
        names, new_name = _names_under(metadata, key), new_names[owner]
        if not names or new_name == owner or new_name == new_owners.get(key):
            continue
        if new_name is not None:
            result[CLASSES_BY_FIELD] = {new_name: names} | lists_by_field(result)
        if key in new_owners:  # the list would pass to another field
            del result[key]
    return result


def class_difference(datasets: Iterable[tuple[str, Mapping[str, object]]]) -> str | None:
    """Return in words the first label that two datasets name differently, or None if they agree.

    A dataset whose list only goes on beyond another's agrees with it.

    Args:
        datasets: For each dataset, what the words call it, and its metadata.
    """
    longest: dict[str, tuple[str, list[str]]] = {}
    for owner, metadata in datasets:
        lists = {f"[{key!r}]": _names_under(metadata, key) for key in _FIELDS_BY_KEY}
        lists |= {f"[{CLASSES_BY_FIELD!r}][{field!r}]": names for field, names in lists_by_field(metadata).items()}
        for keys, names in lists.items():
            known_owner, known = longest.setdefault(keys, (owner, names))
            if names[: len(known)] != known[: len(names)]:
                label = next(label for label, name in enumerate(names) if name != known[label])
                where = f"{known[label]!r} in {known_owner} and {names[label]!r} in {owner}"
                return f"the classes differ: by metadata{keys}, label {label} is {where}"
            if len(names) > len(known):
                longest[keys] = owner, names
    return None


def all_classes(datasets: Sequence[Mapping[str, object]]) -> dict[str, Any]:
    """Return the metadata that holds the longest of each list of class names in these datasets' metadata."""
    longest: dict[str, Any] = {
        key: max((_names_under(metadata, key) for metadata in datasets), key=len) for key in _FIELDS_BY_KEY
    }
    by_field = (entry for metadata in datasets for entry in lists_by_field(metadata).items())
    # Of two lists for a field, the later one stays.
    longest[CLASSES_BY_FIELD] = dict(sorted(by_field, key=lambda entry: len(entry[1])))
    return {key: names for key, names in longest.items() if names}


def _likeliest_fields(fields: list[Field]) -> dict[str, str]:
    """Return the field that each of the keys "classes" and "coarse_classes" belongs to, if it has one."""
    integers = {field.name.lower(): field.name for field in fields if field.is_integer}
    likely = {key: [integers[name] for name in names if name in integers] for key, names in _FIELDS_BY_KEY.items()}
    return {key: candidates[0] for key, candidates in likely.items() if candidates}


def lists_by_field(metadata: Mapping[str, object]) -> dict[str, list[str]]:
    """Return the lists of class names that name their field, or a place in one such as "objects.category"."""
    lists = metadata.get(CLASSES_BY_FIELD)
    if not isinstance(lists, dict):
        return {}
    return {field: names for field in lists if (names := _names_under(lists, field))}


def _names_under(metadata: Mapping[str, object], key: str) -> list[str]:
    """Return the class names under a key, or an empty list if it holds anything but a list of strings."""
    names = metadata.get(key)
    return names if isinstance(names, list) and all(isinstance(name, str) for name in names) else []
