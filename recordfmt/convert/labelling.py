"""Give a field of labels the class names that the user has listed, as `--classes` asks."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from recordfmt.arguments import suggestion
from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.source import BadInput
from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.schema import Field, Schema
from recordfmt.schema.classes import LABEL_FIELDS
from recordfmt.storage import LocalPath

_CLASS_FILE = re.compile(r"(classes|.*names|label.*map|categories)\.(txt|json)", re.IGNORECASE)

# A list of names, or a file with one on each line.
Names = Sequence[str] | LocalPath
# For each field, its names. None stands for the field that is named like a label.
GivenClasses = Mapping[str | None, list[str]]


def read_given_classes(classes: Names | Mapping[str, Names] | None) -> GivenClasses:
    """Return the argument `classes` of `convert` as lists of names."""
    if classes is None:
        return {}
    if isinstance(classes, Mapping):
        return {field: _read_names(names) for field, names in classes.items()}
    return {None: _read_names(classes)}


def _read_names(given: Names) -> list[str]:
    if isinstance(given, str | bytes | os.PathLike):
        names = _read_file(Path(os.fsdecode(given)).expanduser())
    else:
        names = list(given)
    if not names or not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"--classes takes one or more names, as text, not {names!r:.80}")
    return [str(name) for name in names]


def _read_file(path: Path) -> list[str]:
    """Return the names in a file: one on each line, or as JSON in a list or under their numbers."""
    try:
        with reading(path):
            text = path.read_text("utf-8-sig")
        names = json.loads(text) if path.suffix.lower() == ".json" else list(map(str.strip, text.strip().splitlines()))
    except ValueError as error:
        raise BadInput(
            f"{path}: class names must be saved as UTF-8, and be valid if they are JSON ({error})"
        ) from error
    if isinstance(names, dict) and names.keys() == set(map(str, range(len(names)))):
        names = [names[str(label)] for label in range(len(names))]
    if not isinstance(names, list):
        raise BadInput(f'{path}: expected a list of class names, or an object like {{"0": "cat", "1": "dog"}}')
    if "" in names:  # leaving it out would shift every later label
        raise BadInput(f"{path}: name number {names.index('') + 1} is empty, and each line must name a class")
    return names


class Labelling:
    """The way in which one field's values become labels that count into the user's list of names.

    Text is looked up in the list. Numbers are kept, unless the source has names for them that the list also has: then
    they are renumbered.

    Attributes:
        field: The field, with the type that it gets.
        names: The name of each label.
        notes: Sentences for the user.
    """

    def __init__(
        self, name: str | None, names: list[str], schema: Schema, own_classes: Mapping[str, Sequence[str]]
    ) -> None:
        own = schema[_label_field(schema, own_classes) if name is None else _known_field(name, schema)]
        if not (own.is_integer or own.type == "string"):
            raise SchemaError(f"--classes needs whole numbers or text, and field {own.name!r} is {own}", field=own.name)
        self.field = own if own.is_integer else replace(own, type="int64")
        self.names = names
        self.notes: list[str] = []
        self._labels = {name: label for label, name in reversed(list(enumerate(names)))}
        self._renumbered = self._renumbering(own, own_classes[own.name]) if own.name in own_classes else None

    def label(self, value: Any) -> Any:
        """Return the label or labels for a value, or raise `BadInput`. A negative number means no label, and stays."""
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if isinstance(value, list):
            return list(map(self.label, value))
        if isinstance(value, str):
            if (label := self._labels.get(value.strip())) is None:
                raise BadInput(f"field {self.field.name!r}: {value!r:.80} is no class; {suggestion(value, self.names)}")
            return label
        if not isinstance(value, int) or value < 0:
            return value
        if value >= len(self._renumbered or self.names):
            count = len(self._renumbered or self.names)
            if value == count and not self._renumbered:  # no bad row, as skipping it would misname all the others
                raise ArgumentError(
                    f"field {self.field.name!r} has the label {value}, but the {count:,} names of --classes count from "
                    "0; if the labels count from 1, put a name for 0 first, and otherwise add the missing name"
                )
            raise BadInput(f"field {self.field.name!r} is {value}, but the {count:,} classes count from 0")
        return self._renumbered[value] if self._renumbered else value

    def _renumbering(self, field: Field, own: Sequence[str]) -> list[int] | None:
        """Return the new label for each of the source's own, or None if they stay as they are."""
        if all(name in self._labels for name in own):
            return [self._labels[name] for name in own]
        by_lower_case = {name.casefold(): label for name, label in self._labels.items()}
        if len(by_lower_case) == len(self._labels) and all(name.casefold() in by_lower_case for name in own):
            return [by_lower_case[name.casefold()] for name in own]
        if all(name.isdecimal() for name in own):  # folders named by their labels, which may count from 1
            first = 1 if sorted(map(int, own)) == list(range(1, len(self.names) + 1)) else 0
            if max(map(int, own)) - first < len(self.names):
                return [int(name) - first for name in own]
        has_moved = any(self._labels.get(name, label) != label for label, name in enumerate(own))
        if len(own) != len(self.names) or has_moved:
            missing = short_list([repr(name) for name in own if name not in self._labels])
            raise BadInput(
                f"--classes lacks classes that the source has for {field.name!r}: {missing}; list all {len(own):,} in "
                "any order, or give as many new names in the source's order"
            )
        renamed = [f"{old!r} to {new!r}" for old, new in zip(own, self.names, strict=True) if old != new]
        self.notes.append(f"renamed the classes by their order: {short_list(renamed)}")
        return None


def class_file_notes(left_out: Sequence[Path]) -> list[str]:
    """Return a note if a file that was left out is named like a list of classes."""
    files = (file for file in left_out if _CLASS_FILE.fullmatch(file.name))
    return [f"if {file} names the classes, --classes {file} stores those names" for file in islice(files, 1)]


def _known_field(name: str, schema: Schema) -> str:
    if name not in schema.positions:
        raise SchemaError(f"--classes: there is no field {name!r}; {suggestion(name, schema.positions)}", field=name)
    return name


def _label_field(schema: Schema, own_classes: Mapping[str, Sequence[str]]) -> str:
    """Return the field that class names belong to if the user has not said."""
    by_lower_case = {field.name.lower(): field.name for field in schema}
    likely = [by_lower_case[name] for name in (*LABEL_FIELDS, "cls") if name in by_lower_case] or list(own_classes)
    if not likely:
        raise SchemaError("--classes: no field is named like a label, so say which is meant, as in --classes FIELD=a,b")
    return likely[0]
