"""The one place that decides which of a dataset's files may be deleted.

A file may go only if a journal names it, and neither the latest version nor one that the history keeps lists it. Files
that no manifest or journal ever listed may be the user's own, so they are never candidates.
"""

from collections.abc import Iterable, Sequence

from recordfmt.format.entries import ShardEntry
from recordfmt.format.history import History, version_file
from recordfmt.table.history import read_versions
from recordfmt.table.snapshot import Snapshot


def deletable_files(candidates: Iterable[str], live: Sequence[Snapshot], history: History | None) -> list[str]:
    """Return those of some files that nothing needs any more, each once.

    Args:
        candidates: The files' names.
        live: The latest version, if there is one, and then any that a job is still making.
        history: The latest version's history, if it has one. Its manifests are read only while candidates are left.
    """
    left = dict.fromkeys(candidates)

    def keep(names: Iterable[str]) -> None:
        for name in names:
            left.pop(name, None)

    for snapshot in live:
        keep(snapshot.files() if left else ())
    if history is not None and left:
        folder, latest = live[0].folder, live[0].manifest
        versions = history.versions(latest.generation)
        keep(map(version_file, versions))
        for manifest in read_versions(folder, latest, versions[::-1]):
            if not left:
                break
            keep(manifest.files())
    return list(left)


def obsolete_entries(
    entries: Sequence[ShardEntry], live: Sequence[Snapshot], history: History | None
) -> list[ShardEntry]:
    """Return the entries that have a file which nothing needs, for a journal to name before that is deleted.

    The entry's other file may still be in use, as a shard is that got a new index.
    """
    deletable = set(deletable_files(files_of(entries), live, history))
    return [entry for entry in entries if not deletable.isdisjoint(entry.files())]


def files_of(entries: Iterable[ShardEntry]) -> list[str]:
    """Return the names of the files of some entries."""
    return [name for entry in entries for name in entry.files()]
