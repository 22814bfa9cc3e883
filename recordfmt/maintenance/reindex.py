"""Building indexes again, from shards that stay as they are."""

import dataclasses
from collections.abc import Iterable

from recordfmt.errors import ArgumentError, NotFoundError
from recordfmt.format.index import choose_index
from recordfmt.maintenance.progress import Progress, ProgressCounter
from recordfmt.storage import Location
from recordfmt.table.opening import open_snapshot
from recordfmt.table.transaction import open_transaction
from recordfmt.writer.fragment_writer import write_index


def reindex(path: Location, index: Iterable[str] | None = None, progress: Progress | None = None) -> dict[str, str]:
    """Rebuild each index of a dataset that is missing or wrong, or all of them if other fields are to be indexed.

    Args:
        path: The dataset's folder or URL.
        index: The names of the fields to index from now on. None keeps the present ones.
        progress: A function to call from time to time with the bytes done and the bytes in all.

    Returns:
        The reason for each rebuild, by the name that the index file had. It is empty if nothing needed rebuilding.
    """
    opened = open_snapshot(path)
    if opened.is_lone:
        raise ArgumentError(f"{opened} is a lone shard; `recordfmt merge` makes a dataset of it, with an index")
    with open_transaction(opened.folder) as transaction:
        base = transaction.base  # read under the lock, so it may be later than `opened`
        if base is None:
            raise NotFoundError(f"{opened} was deleted meanwhile")
        fields = base.manifest.index if index is None else choose_index(base.manifest.schema, index)
        fields_changed = fields != base.manifest.index
        fragments = base.fragments()
        problems = [fragment.index_problem() for fragment in fragments]
        was_interrupted = transaction.unfinished is not None and transaction.unfinished.kind == "reindex"
        if not (fields_changed or any(problems) or was_interrupted):
            return {}

        transaction.refuse_to_discard()
        transaction.begin("reindex", dataclasses.replace(base.manifest, index=fields), keeps_base=False)
        entries, reasons = [], {}
        counter = ProgressCounter(progress, base.shard_bytes)
        for fragment, problem in zip(fragments, problems, strict=True):
            entry = fragment.entry
            if problem or fields_changed:
                reasons[entry.index_path] = problem or "the indexed fields changed"
                rebuilt = write_index(transaction, fragment, fields)
                entry = transaction.replace_index(entry, rebuilt, old_is_intact=not problem)
            entries.append(entry)
            counter.finish_file(entry.bytes)
        transaction.commit(dataclasses.replace(base.manifest, index=fields, shards=tuple(entries)))
    return reasons
