"""rf.merge."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from recordfmt.arguments import choice
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.format.index import choose_index
from recordfmt.format.manifest import Manifest
from recordfmt.index.builder import IndexFile, build_index
from recordfmt.maintenance import Progress, Tally
from recordfmt.schema.classes import all_classes, class_difference
from recordfmt.storage import Location, StorageOptions, folder_at
from recordfmt.table.files import has_unpublished_rows
from recordfmt.table.opening import open_snapshot
from recordfmt.table.snapshot import Snapshot, check_same_schema
from recordfmt.writer.job import MODES, Job, open_job
from recordfmt.writer.options import check_metadata


def merge(
    parts: Iterable[Location],
    path: Location,
    *,
    mode: str = "create",
    metadata: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
    storage_options: StorageOptions = None,
) -> int:
    """Join datasets of one schema into one at `path`, in the order given, and give the number of rows joined.

    No record is rewritten: shards are hard-linked where the file system allows, and else copied, within one
    bucket by the store itself. The parts stay as they are, and may be deleted afterwards. `mode` is that of
    `rf.Writer`. `metadata` overrides the parts' own. `storage_options` are for all the URLs.
    """
    choice("mode", mode, MODES)
    overrides = check_metadata(metadata)
    if isinstance(parts, str | os.PathLike) or not isinstance(parts, Iterable):
        raise ArgumentTypeError(f"parts must be a list of paths, not {parts!r}")
    found = [open_snapshot(folder_at(part, storage_options)) for part in parts]
    if not found:
        raise ArgumentError("there are no parts to merge")
    check_same_schema(found)
    folder = folder_at(path, storage_options)
    for part in found:
        if not part.is_lone and str(part.folder) == str(folder):
            raise ArgumentError(
                f"{part} is both a part and the result; to add to it, list only the others, with mode append"
            )
        if not part.is_lone and has_unpublished_rows(part.folder):
            warnings.warn(f"{part} has an unfinished job, whose rows are not merged", RuntimeWarning, stacklevel=2)
    with open_job(folder) as job:
        job.refuse_to_discard()
        job.check_mode(mode)
        base = [Snapshot(job.folder, job.base)] if mode == "append" and job.base else []
        check_same_schema(base + found[:1])
        job.begin("merge", _settings(base, found, overrides), keeps_base=bool(base))
        tally = Tally(progress, sum(entry.bytes for part in found for entry in part.manifest.shards))
        for part in found:
            _adopt(job, part, tally)
        job.publish()
    return job.journal.rows


def _settings(base: list[Snapshot], parts: list[Snapshot], overrides: dict[str, Any]) -> Manifest:
    manifests = [part.manifest for part in base + parts]
    indexed = [name for part in base or parts for name in part.manifest.index]
    own = [{key: value for key, value in one.metadata.items() if key not in overrides} for one in manifests]
    if difference := class_difference(zip(map(str, base + parts), own, strict=True)):
        raise SchemaError(f"{difference}; if only the names differ, pass the right ones to rf.merge as `metadata`")
    metadata: dict[str, Any] = {}
    disputed = {key for one in own for key, value in one.items() if metadata.setdefault(key, value) != value}
    classes = all_classes(own)
    if keys := sorted(disputed - set(classes)):
        warnings.warn(f"the parts' metadata differ in {keys}; the first value is kept", RuntimeWarning, stacklevel=3)
    first, metadata = manifests[0], metadata | classes | overrides
    return Manifest(first.schema, choose_index(first.schema, indexed), first.compression, metadata)


def _adopt(job: Job, part: Snapshot, tally: Tally) -> None:
    fields = job.journal.settings.index
    for fragment in part.fragments():
        entry = fragment.entry
        file, _, trailer = fragment.open_shard()
        file.close()
        if part.manifest.index == fields and fragment.index_problem() is None:
            adopted = job.folder.adopt_temporary(part.folder, entry.index_path)
            index = IndexFile(adopted, entry.index_sha256, entry.index_bytes)
        else:
            index = build_index(fragment, fields).save(entry.id, job.folder)
        job.seal(job.folder.adopt_temporary(part.folder, entry.path), trailer, index)
        tally.finish(entry.bytes)
