"""Building indexes again, from shards that stay as they are."""

import dataclasses
from collections.abc import Iterable

from recordfmt.errors import ArgumentError, NotFoundError
from recordfmt.format.index import choose_index
from recordfmt.format.parts import Part, find_part
from recordfmt.maintenance import Progress, Tally
from recordfmt.storage import Location
from recordfmt.writing.job import open_job


def reindex(path: Location, index: Iterable[str] | None = None, progress: Progress | None = None) -> dict[str, str]:
    """Rebuild each index that is missing or wrong, or all if `index` names other fields. Gives why, for each."""
    found = find_part(path)
    if found.is_lone:
        raise ArgumentError(f"{found} is a lone shard; `recordfmt merge` makes a dataset of it, with an index")
    with open_job(found.folder) as job:
        if job.base is None:
            raise NotFoundError(f"{found} was deleted meanwhile")
        part, base = Part(job.folder, job.base), job.base
        fields = base.index if index is None else choose_index(base.schema, index)
        problems = [part.index_problem(entry) for entry in base.shards]
        if fields == base.index and not any(problems) and not (job.earlier and job.earlier.kind == "reindex"):
            return {}
        job.refuse_to_discard()
        job.begin("reindex", dataclasses.replace(base, index=fields), keeps_base=False)
        shards, rebuilt, first_row = [], {}, 0
        tally = Tally(progress, sum(entry.bytes for entry in base.shards))
        for entry, problem in zip(base.shards, problems, strict=True):
            if problem or fields != base.index:
                rebuilt[entry.index_path] = problem or "the indexed fields changed"
                built = part.build_index(entry, fields, first_row).save(entry.id, job.folder)
                entry = job.replace_index(entry, built, old_is_intact=not problem)
            shards.append(entry)
            first_row += entry.rows
            tally.finish(entry.bytes)
        job.publish(shards)
    return rebuilt
