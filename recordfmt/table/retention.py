"""The one place that decides which of a dataset's files may be deleted.

A file may go only if a journal names it as obsolete and no live snapshot keeps it. Files that no manifest or journal
ever listed may be the user's own, so they are never candidates.
"""

from collections.abc import Iterable, Sequence

from recordfmt.format.manifest import ShardEntry
from recordfmt.table.snapshot import Snapshot


def obsolete_entries(candidates: Iterable[ShardEntry], live: Sequence[Snapshot]) -> list[ShardEntry]:
    """Return the candidates that no live snapshot lists, for a journal to name before their files are deleted."""
    listed = {entry for snapshot in live for entry in snapshot.manifest.shards}
    return [entry for entry in candidates if entry not in listed]


def deletable_files(obsolete: Iterable[ShardEntry], live: Sequence[Snapshot]) -> list[str]:
    """Return the names of those files of obsolete entries that no live snapshot keeps, each once.

    An obsolete entry may share a file with a live one: a shard that got a new index is still in use.
    """
    kept = {name for snapshot in live for name in snapshot.files_to_keep()}
    return list(dict.fromkeys(name for entry in obsolete for name in entry.files() if name not in kept))
