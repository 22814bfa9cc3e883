"""Building indexes again, from shards that stay as they are."""

import dataclasses
from collections.abc import Iterable

from recordfmt.errors import ArgumentError, NotFoundError
from recordfmt.format.index import choose_index
from recordfmt.index.builder import build_index
from recordfmt.maintenance import Progress, Tally
from recordfmt.storage import Location
from recordfmt.table.opening import open_snapshot
from recordfmt.table.snapshot import Snapshot
from recordfmt.writer.job import open_job


def reindex(path: Location, index: Iterable[str] | None = None, progress: Progress | None = None) -> dict[str, str]:
    """Rebuild each index that is missing or wrong, or all if `index` names other fields. Gives why, for each."""
    found = open_snapshot(path)
    if found.is_lone:
        raise ArgumentError(f"{found} is a lone shard; `recordfmt merge` makes a dataset of it, with an index")
    with open_job(found.folder) as job:
        if job.base is None:
            raise NotFoundError(f"{found} was deleted meanwhile")
        fragments, base = Snapshot(job.folder, job.base).fragments(), job.base
        fields = base.index if index is None else choose_index(base.schema, index)
        problems = [fragment.index_problem() for fragment in fragments]
        if fields == base.index and not any(problems) and not (job.earlier and job.earlier.kind == "reindex"):
            return {}
        job.refuse_to_discard()
        job.begin("reindex", dataclasses.replace(base, index=fields), keeps_base=False)
        shards, rebuilt = [], {}
        tally = Tally(progress, sum(entry.bytes for entry in base.shards))
        for fragment, problem in zip(fragments, problems, strict=True):
            entry = fragment.entry
            if problem or fields != base.index:
                rebuilt[entry.index_path] = problem or "the indexed fields changed"
                built = build_index(fragment, fields).save(entry.id, job.folder)
                entry = job.replace_index(entry, built, old_is_intact=not problem)
            shards.append(entry)
            tally.finish(entry.bytes)
        job.publish(shards)
    return rebuilt
