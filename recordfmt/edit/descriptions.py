"""The edits that change only the manifest: dropping and renaming fields, and changing the metadata."""

import dataclasses
import reprlib
from collections.abc import Iterable, Mapping

from recordfmt.arguments import suggestion
from recordfmt.dataset.dataset import Dataset
from recordfmt.edit.comparing import differing_keys
from recordfmt.edit.conflicts import Rebase
from recordfmt.edit.job import edit_job
from recordfmt.edit.target import Target
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.format.index import renamed_index
from recordfmt.format.manifest import Manifest
from recordfmt.schema import Schema
from recordfmt.schema.classes import classes_after_renaming
from recordfmt.schema.field_metadata import follow_fields
from recordfmt.writer.options import check_metadata


def drop_fields(dataset: Dataset, fields: str | Iterable[str]) -> Dataset:
    """Take fields out of a dataset, and return it at the new version.

    Their values stay in the files and in the earlier versions until `rf.purge` erases them.

    Args:
        dataset: The dataset, or a view with all of its rows.
        fields: The name of one field, or several.

    Raises:
        SchemaError: A field is unknown, or none would be left.
        ConflictError: Since the dataset was opened, another job has dropped one of the fields or overwritten it.
        LockedError: Another job is at work on the dataset.
    """
    target = Target(dataset, "drop_fields")
    target.check_whole()
    dropped = target.snapshot.manifest.schema.pick(fields)
    with edit_job(target.snapshot.folder, "drop_fields") as job:
        rebase, draft = Rebase(target, job), job.draft()
        names = {rebase.field(field.name).name for field in dropped}
        if len(names) == len(draft.schema):
            raise SchemaError(f"a dataset needs at least one field, and {job.base} has only {sorted(names)}")
        kept = {name: name for name in draft.schema.positions if name not in names}
        return target.reopened(job.publish(_with_fields(draft, kept), removes=True) if names else job.base.manifest)


def rename_fields(dataset: Dataset, names: Mapping[str, str]) -> Dataset:
    """Give fields other names, and return the dataset at the new version.

    Args:
        dataset: The dataset, or a view with all of its rows.
        names: The new name of each field to rename, by its present one. Two fields may swap their names.

    Raises:
        SchemaError: A field is unknown, or two would have one name.
        ConflictError: Since the dataset was opened, another job has renamed or dropped one of the fields.
        LockedError: Another job is at work on the dataset.
    """
    target = Target(dataset, "rename_fields")
    target.check_whole()
    if not isinstance(names, Mapping):
        raise ArgumentTypeError(f"names must be a dict such as {{'old': 'new'}}, not {reprlib.repr(names)}")
    with edit_job(target.snapshot.folder, "rename_fields") as job:
        rebase, draft = Rebase(target, job), job.draft()
        for old, new in names.items():
            if (now := rebase.field(old)).name != old:
                raise rebase.conflict(f"field {old!r} was renamed to {now.name!r} meanwhile")
            dataclasses.replace(now, name=new)  # refuses what is no name
        renamed = {name: names.get(name, name) for name in draft.schema.positions}
        for old, new in names.items():
            if other := [name for name, its_new in renamed.items() if its_new == new and name != old]:
                raise SchemaError(f"fields {old!r} and {other[0]!r} would both be named {new!r}", field=old)
        if all(old == new for old, new in names.items()):
            return target.reopened(job.base.manifest)
        return target.reopened(job.publish(_with_fields(draft, renamed), removes=False))


def _with_fields(draft: Manifest, names: Mapping[str, str]) -> Manifest:
    """Return the draft with only the fields in `names`, each under the name that it has there."""
    new_names = {name: names.get(name) for name in draft.schema.positions}
    pairs = [pair for pair in zip(draft.schema, draft.field_ids, strict=True) if pair[0].name in names]
    return dataclasses.replace(
        draft,
        schema=Schema(dataclasses.replace(field, name=names[field.name]) for field, _ in pairs),
        stored_field_ids=tuple(field_id for _, field_id in pairs),
        index=renamed_index(draft.index, names),
        compression={names[name]: codec for name, codec in draft.compression.items() if name in names},
        chunks=draft.chunks and {names[name]: one for name, one in draft.chunks.items() if name in names},
        metadata=classes_after_renaming(follow_fields(draft.metadata, new_names), list(draft.schema), new_names),
    )


def update_metadata(
    dataset: Dataset, values: Mapping[str, object] | None = None, *, remove: str | Iterable[str] = ()
) -> Dataset:
    """Change a dataset's metadata, and return it at the new version.

    Args:
        dataset: The dataset, or any view of it.
        values: Values that JSON can hold, by key. Each is added, or replaces the one with its key.
        remove: The key or keys to take out.

    Raises:
        ConflictError: Since the dataset was opened, another job has changed one of these keys.
        LockedError: Another job is at work on the dataset.
    """
    target, added = Target(dataset, "update_metadata"), check_metadata(values)
    if not isinstance(remove, Iterable):
        raise ArgumentTypeError(f"remove must be a key or a list of keys, not {reprlib.repr(remove)}")
    seen, removed = target.snapshot.manifest.metadata, [remove] if isinstance(remove, str) else list(remove)
    for key in removed:
        if not isinstance(key, str) or key not in seen:
            advice = suggestion(key, seen) if seen else "it is empty"
            raise ArgumentError(f"the metadata of {target.snapshot} has no key {key!r}; {advice}")
        if key in added:
            raise ArgumentError(f"the key {key!r} is both in values and in remove")
    with edit_job(target.snapshot.folder, "update_metadata") as job:
        rebase, draft = Rebase(target, job), job.draft()
        metadata = {key: value for key, value in (draft.metadata | added).items() if key not in removed}
        changed, changed_meanwhile = differing_keys(draft.metadata, metadata), differing_keys(seen, draft.metadata)
        if disputed := [key for key in changed if key in changed_meanwhile]:
            raise rebase.conflict(f"metadata[{disputed[0]!r}] was changed meanwhile")
        if not changed:
            return target.reopened(job.base.manifest)
        return target.reopened(job.publish(dataclasses.replace(draft, metadata=metadata), removes=False))
