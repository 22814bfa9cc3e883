"""Keep the entries that say which Arrow column each field came from, through appends, merges, maps and renames.

They lie in the manifest's metadata, where every release carries them along, under a key that users are not shown.
spec/manifest.md describes an entry, and `recordfmt/arrow/origin.py` makes and reads one.

Most entries are only a claim that an export checks against every value, such as that some text is a timestamp. An entry
with a `meaning` says what no value shows, such as a duration's unit, and so it is dropped whenever that is in doubt.
"""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from recordfmt.schema.fields import Field

ARROW_ORIGINS = "recordfmt.arrow"
ORDERED = "ordered categories"  # how a `meaning` starts to speak of a dictionary
Origins = dict[str, dict[str, Any]]  # an entry for each field that has one, by the field's name


def origins_in(metadata: Mapping[str, Any]) -> Origins:
    """Return the entries in a manifest's metadata."""
    entries = metadata.get(ARROW_ORIGINS)
    if not isinstance(entries, dict):
        return {}
    return {name: entry for name, entry in entries.items() if isinstance(entry, dict)}


def with_origins(metadata: Mapping[str, Any], origins: Origins) -> dict[str, Any]:
    """Return the metadata with these entries in place of its own."""
    return users_metadata(metadata) | ({ARROW_ORIGINS: origins} if origins else {})


def users_metadata(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Return a manifest's metadata as users see it."""
    return {key: value for key, value in metadata.items() if key != ARROW_ORIGINS}


def stored_type(field: Field) -> str:
    """Return the type that a field must still have for its entry to count. Allowing None changes no value."""
    return str(dataclasses.replace(field, nullable=False))


def origins_of_fields(origins: Origins, fields: Iterable[Field]) -> Origins:
    """Return the entries that belong to these fields, by both name and type."""
    return {one.name: origins[one.name] for one in fields if origins.get(one.name, {}).get("field") == stored_type(one)}


def checkable_origins(origins: Origins) -> Origins:
    """Return the entries that may stay when a function has made new values of the old ones."""
    return {name: entry for name, entry in origins.items() if not entry.get("meaning")}


def joined_origins(parts: Sequence[Origins]) -> Origins:
    """Return the entries for the rows of several datasets: the first one's, unless another may mean something else."""
    first, *others = parts
    return {
        name: entry
        for name, entry in first.items()
        if not entry.get("meaning") or all(other.get(name, {}).get("meaning") == entry["meaning"] for other in others)
    }


def appended_origins(own: Origins, added: Origins) -> Origins:
    """Return a dataset's entries after an append. Rows that came from no Arrow column are in the dataset's terms."""
    return joined_origins([own, own | added])


def unit_difference(own: Origins, other: Origins) -> tuple[str, str, str] | None:
    """Return a field whose stored values mean one thing here and another there, with both meanings, if there is one.

    Categories do not count, as they are stored by their values and only their order would be lost.
    """
    for name, entry in own.items():
        meanings = [str(one.get("meaning", "")) for one in (entry, other.get(name, {}))]
        first, second = ([fact for fact in one.split(", ") if fact and ORDERED not in fact] for one in meanings)
        if first and second and first != second:
            return name, ", ".join(first), ", ".join(second)
    return None


def renamed_origins(origins: Origins, new_names: Mapping[str, str | None]) -> Origins:
    """Return the entries once the fields have these names. None stands for a field that is dropped."""
    return {
        new: entry | {"paths": new_names.get(entry["paths"])} if isinstance(entry.get("paths"), str) else entry
        for name, entry in origins.items()
        if (new := new_names.get(name)) is not None
    }
