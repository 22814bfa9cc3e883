"""Read Hugging Face's "features": its description of a table's columns, as JSON or in a dataset card's YAML."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

# The features that are stored as a struct of a file's `bytes` and its `path`.
_FILE_KINDS = ("Image", "Audio", "Video", "Pdf", "Nifti", "Mesh", "BioSequence", "BioStructure")
_LIST_KINDS = ("List", "LargeList", "Sequence")
_KEYS_OF_A_TYPE_IN_A_CARD = ("dtype", "struct", "list", "large_list", "sequence")


class Feature(NamedTuple):
    """What Hugging Face says of the values at one place in a column.

    Attributes:
        path: The column's name, and those of the struct members that lead to the values. Lists add nothing to it.
        kind: The name of the feature's class, such as "Image" or "ClassLabel".
        names: The class names of a `ClassLabel`.
        described: The feature with all its settings, as Hugging Face has it in JSON, if that is known.
    """

    path: tuple[str, ...]
    kind: str
    names: list[str] | None = None
    described: dict[str, Any] | None = None

    @property
    def is_file(self) -> bool:
        """Whether each value is a file's bytes, its path or both."""
        return self.kind in _FILE_KINDS


def read_features(described: Any, path: tuple[str, ...] = ()) -> Iterator[Feature]:
    """Yield the features at every depth of a description in JSON. What is malformed in it is passed over."""
    if isinstance(described, list):  # the oldest spelling of a list: [feature]
        for item in described[:1]:
            yield from read_features(item, path)
    elif isinstance(described, dict):
        kind = described.get("_type")
        if not isinstance(kind, str):  # a struct, one of whose members may be called "_type"
            for name, member in described.items():
                yield from read_features(member, (*path, name))
        elif kind in _LIST_KINDS:
            yield from read_features(described.get("feature"), path)
        elif path:
            names = described.get("names") if kind == "ClassLabel" else None
            yield Feature(path, kind, [str(name) for name in names] if isinstance(names, list) else None, described)


def read_card_features(described: Any, path: tuple[str, ...] = ()) -> Iterator[Feature]:
    """Yield the features at every depth of a card's description, in which kinds are spelled like `class_label`."""
    if isinstance(described, list):
        for member in described:
            if isinstance(member, dict) and "name" in member:
                yield from read_card_features(member, (*path, str(member["name"])))
    elif isinstance(described, dict):
        if inner := next((key for key in _KEYS_OF_A_TYPE_IN_A_CARD if key in described), None):
            yield from read_card_features(described[inner], path)
        elif described and path:
            kind, settings = next(iter(described.items()))
            yield _card_feature(path, str(kind), settings)
    elif isinstance(described, str) and path:
        yield _card_feature(path, described, {})


def _card_feature(path: tuple[str, ...], kind: str, settings: Any) -> Feature:
    feature = Feature(path, kind.title().replace("_", ""), _card_names(settings) if kind == "class_label" else None)
    if not (feature.is_file and isinstance(settings, dict)):
        return feature
    simple = {key: _card_setting(text) for key, text in settings.items() if isinstance(text, str)}
    return feature._replace(described=simple | {"_type": feature.kind})


def _card_setting(text: str) -> object:
    """Return the value of a setting such as `sampling_rate: 16000` or `decode: false`. A card is read as all text."""
    try:
        return json.loads(text.lower())
    except (ValueError, RecursionError):
        return text


def _card_names(settings: Any) -> list[str] | None:
    """Return the names of a `class_label`, which a card has as a list or by their labels."""
    names = settings.get("names") if isinstance(settings, dict) else None
    if isinstance(names, dict):
        names = [names.get(str(label)) for label in range(len(names))]
    return names if isinstance(names, list) and all(isinstance(name, str) for name in names) else None
