"""`rf.diff`, which says how two versions of a dataset differ."""

from dataclasses import dataclass

import numpy as np

from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.edit.comparing import differing_keys, differing_rows
from recordfmt.edit.target import Target
from recordfmt.errors import ArgumentError
from recordfmt.schema import Field
from recordfmt.schema.arrow_origins import users_metadata


@dataclass(frozen=True)
class Diff:
    """What `rf.diff` found. It is true if anything differs.

    Attributes:
        added: The rows that only the new version has, as a view of it.
        removed: The rows that only the old version has, as a view of it.
        changed: The rows that have another value in a field of both versions, as a view of the new one.
        changed_fields: For each such field, by its new name, the number of rows in which it changed.
        added_fields: The names of the fields that only the new version has, or has with another type.
        dropped_fields: The same for the old version.
        renamed_fields: The new name of each field that was renamed, by its old one.
        changed_metadata: The keys of the metadata that were added, removed or given another value.
    """

    added: Dataset
    removed: Dataset
    changed: Dataset
    changed_fields: dict[str, int]
    added_fields: list[str]
    dropped_fields: list[str]
    renamed_fields: dict[str, str]
    changed_metadata: list[str]

    def __bool__(self) -> bool:
        return any(map(len, vars(self).values()))

    def __repr__(self) -> str:
        parts = (
            f"{name}={len(one) if isinstance(one, Dataset) else one}" for name, one in vars(self).items() if len(one)
        )
        return f"<recordfmt.Diff: {', '.join(parts) or 'no difference'}>"


def diff(old: Dataset, new: Dataset) -> Diff:
    """Compare two versions of a dataset, whose rows are matched by their ids.

    A value is read only if the two versions have it in different files. So the cost is in proportion to the edits
    between them, unless one of those was a compaction.

    Args:
        old: One version, as from `rf.open(path, version=7)`, or a view that picks some of its rows or fields.
        new: The other.
    """
    before, after = Target(old, "diff"), Target(new, "diff")
    if plan_of(old).properties.is_mapped or plan_of(new).properties.is_mapped:
        raise ArgumentError("diff compares stored values; pass the views as they were before `map`")
    before.check_distinct()
    after.check_distinct()
    _, old_places, new_places = np.intersect1d(before.row_ids, after.row_ids, assume_unique=True, return_indices=True)
    old_rows, new_rows = before.rows[old_places], after.rows[new_places]
    old_fields, new_fields = _fields_by_id(before), _fields_by_id(after)
    pairs = _matching_fields(old_fields, new_fields, _share_ids(before, after))
    is_changed, changed_fields = np.zeros(len(old_rows), bool), {}
    for old_field, new_field in pairs.items():
        differs = differing_rows(before.opened, old_field, old_rows, after.opened, new_field, new_rows)
        is_changed |= differs
        if count := int(differs.sum()):
            changed_fields[new_field.name] = count
    return Diff(
        added=new.subset(np.delete(np.arange(len(new)), new_places)),
        removed=old.subset(np.delete(np.arange(len(old)), old_places)),
        changed=new.subset(np.sort(new_places[is_changed])),
        changed_fields=changed_fields,
        added_fields=[field.name for field in new_fields.values() if field not in pairs.values()],
        dropped_fields=[field.name for field in old_fields.values() if field not in pairs],
        renamed_fields={one.name: other.name for one, other in pairs.items() if one.name != other.name},
        changed_metadata=differing_keys(users_metadata(old.metadata), users_metadata(new.metadata)),
    )


def _fields_by_id(target: Target) -> dict[int, Field]:
    """Return the stored fields that a view has."""
    manifest, selected = target.snapshot.manifest, target.view.schema or {}
    pairs = zip(manifest.field_ids, manifest.schema, strict=True)
    return {field_id: field for field_id, field in pairs if field.name in selected}


def _share_ids(before: Target, after: Target) -> bool:
    """Return whether two versions are of one history, so that a field's id means the same in both."""
    old, new = before.snapshot, after.snapshot
    is_one_folder = str(old.folder) == str(new.folder) and bool(old.manifest.stamp) != bool(new.manifest.stamp)
    return old.manifest.origin == new.manifest.origin or is_one_folder


def _matching_fields(old: dict[int, Field], new: dict[int, Field], share_ids: bool) -> dict[Field, Field]:
    """Return the new field for each old one that has one of its type: by id, or else by name."""
    pairs = {old[field_id]: new[field_id] for field_id in old if share_ids and field_id in new}
    others = {field.name: field for field in new.values() if field not in pairs.values()}
    pairs |= {field: others[field.name] for field in old.values() if field not in pairs and field.name in others}
    return {one: other for one, other in pairs.items() if (one.type, one.shape) == (other.type, other.shape)}
