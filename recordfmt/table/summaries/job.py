"""Deciding which summaries a job's version has, and writing the new ones.

A manifest's summaries describe only record files that it lists. A bound is one of the file's values, so this is what
lets `rf.purge` erase it with the file.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from recordfmt.errors import StorageError
from recordfmt.format.entries import SummaryEntry
from recordfmt.format.manifest import Manifest
from recordfmt.format.summary.bounds import KNOWN, ColumnKey, summarised_columns
from recordfmt.runtime.caller import warn_caller
from recordfmt.runtime.executor import gather
from recordfmt.storage import Folder
from recordfmt.table.files import summary_problem
from recordfmt.table.record_file import RecordFile
from recordfmt.table.snapshot import Snapshot
from recordfmt.table.summaries.packing import pack_summary
from recordfmt.table.summaries.reader import LEAST_FILES, SummaryReader, UnusableSummary, open_summary
from recordfmt.table.summaries.spool import ColumnSummary, FileSummary, Spool

if TYPE_CHECKING:
    from recordfmt.storage.remote.staged import StagedFolder

MOST_FILES, MOST_ROWS = 4096, 1 << 27  # in one summary, which bound the cost of writing it again
_MOST_SPOOLED_BYTES, _MOST_SPOOLED_COLUMNS = 2 << 30, 1 << 17  # after which a job writes what it has so far
_TAKES_IN = 2  # a new summary takes in the latest one unless that has more than so many times its files

FromIndex = Callable[[RecordFile, Spool], FileSummary]


def summarised_files(snapshot: Snapshot) -> dict[str, RecordFile]:
    """Return the record files that a version's summaries are to describe, by their ids: all but the few patches."""
    fragments = snapshot.fragments()
    sides = (side for fragment in fragments for side in fragment.sides())
    return {file.entry.id: file for file in (*fragments, *sides)}


def in_groups(files: Iterable[RecordFile]) -> Iterator[list[RecordFile]]:
    """Yield some record files in groups, each as large as one summary may be."""
    group, rows = list[RecordFile](), 0
    for file in files:
        if len(group) == MOST_FILES or (rows >= MOST_ROWS and len(group) >= LEAST_FILES):
            yield group
            group, rows = [], 0
        group.append(file)
        rows += file.entry.rows
    if group:
        yield group


def column_keys(files: Iterable[RecordFile]) -> list[ColumnKey]:
    """Return the keys of all columns that a summary of some files has."""
    alike = {file.layout: file for file in files}.values()
    return sorted({key for file in alike for key in summarised_columns(file.index_layout)})


def summaries_to_mend(snapshot: Snapshot) -> dict[SummaryEntry, str]:
    """Return a version's summaries that are missing, damaged or lack an indexed field, each with the reason."""
    files, reasons = summarised_files(snapshot), {}
    for entry in snapshot.manifest.summaries:
        try:
            problem = summary_problem(snapshot.folder, entry) or _gap_in(open_summary(snapshot.folder, entry), files)
        except UnusableSummary as error:
            problem = str(error)
        if problem:
            reasons[entry] = problem
    return reasons


def lacks_summaries(snapshot: Snapshot) -> bool:
    """Return whether a version has record files that no summary describes, and enough to need one."""
    files = summarised_files(snapshot)
    described = sum(entry.files for entry in snapshot.manifest.summaries)
    return len(files) >= LEAST_FILES and described < len(files) and bool(column_keys(files.values()))


def _gap_in(reader: SummaryReader, files: dict[str, RecordFile]) -> str | None:
    own = [files.get(one) for one in reader.footer.hex_ids()]
    alike: dict[object, list[int]] = {}
    for number, file in enumerate(own):
        if file is None:
            return "it describes other files"
        alike.setdefault(file.layout, []).append(number)
    for numbers in alike.values():
        for key in column_keys(filter(None, [own[numbers[0]]])):
            bounds = reader.bounds(key)
            if bounds is None or not (bounds.flags[numbers] & KNOWN).all():
                return "it lacks an indexed field"
    return None


class JobSummaries:
    """What one job knows of the values in record files, until it has written that to summaries.

    Args:
        folder: The dataset's folder.
        add_file: What gives a synced temporary file with this digest to the transaction, and returns its name.

    Attributes:
        spool: Where the hashes of a new record file are to go.
        is_thorough: Whether the commit describes all record files, and not just those that the job has added.
    """

    def __init__(self, folder: "Folder | StagedFolder", add_file: Callable[[str, str], str]) -> None:
        self._folder, self._add_file = folder, add_file
        self.spool, self.is_thorough = Spool(), False
        self._spooled: dict[str, FileSummary] = {}
        self._spooled_rows = self._spooled_columns = 0
        self._written: dict[SummaryEntry, list[str]] = {}  # with the ids of their files
        self._adopted: dict[str, RecordFile] = {}
        self._readers: dict[str, SummaryReader] = {}  # for a file's id, a summary to take it from

    @property
    def written(self) -> list[str]:
        """The names of the summaries that the job has written."""
        return [entry.path for entry in self._written]

    def add(self, file_id: str, rows: int, summary: FileSummary) -> None:
        """Note what the index of a new record file holds. A long job writes a summary from time to time."""
        self._spooled[file_id] = summary
        self._spooled_rows += rows
        self._spooled_columns += len(summary)
        is_large = (
            self._spooled_rows >= MOST_ROWS
            or self.spool.size >= _MOST_SPOOLED_BYTES
            or self._spooled_columns >= _MOST_SPOOLED_COLUMNS
        )
        if len(self._spooled) >= (LEAST_FILES if is_large else MOST_FILES):
            ids, summaries = list(self._spooled), list(self._spooled.values())
            keys = sorted({key for one in summaries for key in one})
            self._write(ids, keys, lambda number, key: summaries[number].get(key), [])
            self._clear_spool()

    def adopt(self, part: Snapshot) -> None:
        """Note a dataset whose shards the job may take over, so that its summaries or indexes are read in place."""
        self._adopted |= summarised_files(part)
        self._note_readers([open_summary(part.folder, entry) for entry in part.manifest.summaries])

    def complete(self, manifest: Manifest, base: Snapshot | None, from_index: FromIndex | None) -> Manifest:
        """Return the manifest that is about to be published, with the summaries that it is to have.

        Args:
            manifest: It lists the summaries that it has inherited.
            base: The version before it.
            from_index: What summarises a record file that the job knows nothing of. Without it, that stays unknown.
        """
        files = summarised_files(Snapshot(self._folder, dataclasses.replace(manifest, digest=None), is_published=False))
        earlier = summarised_files(base) if base else {}
        if len(files) < LEAST_FILES:
            return dataclasses.replace(manifest, summaries=())
        is_inherited = base is not None and manifest.summaries == base.manifest.summaries
        if is_inherited and files.keys() == earlier.keys() and not (self._spooled or self._written or self.is_thorough):
            return manifest
        listed = self._note_readers([open_summary(self._folder, entry) for entry in manifest.summaries])
        rewritten = {one for ids in self._written.values() for one in ids}
        listed = {entry: ids for entry, ids in listed.items() if rewritten.isdisjoint(ids)}
        kept = {entry: ids for entry, ids in (listed | self._written).items() if files.keys() >= set(ids)}
        described = {one for ids in kept.values() for one in ids}
        wanted = [one for one in files if one not in described]
        neglected = {one for one in wanted if one in earlier and one not in self._readers and one not in self._spooled}
        if len(neglected) >= LEAST_FILES and not self.is_thorough:  # reading so many indexes is left to `reindex`
            wanted = [one for one in wanted if one not in neglected]
        while wanted and kept and self._may_take_in(last := next(reversed(kept)), kept[last], wanted, files):
            wanted = kept.pop(last) + wanted
        for group in in_groups(files[one] for one in wanted):
            kept |= self._write_group(group, from_index)
        self._clear_spool()
        return dataclasses.replace(manifest, summaries=tuple(kept))

    def _clear_spool(self) -> None:
        self.spool, self._spooled, self._spooled_rows, self._spooled_columns = Spool(), {}, 0, 0

    def _note_readers(self, readers: Sequence[SummaryReader]) -> dict[SummaryEntry, list[str]]:
        """Note some summaries to take from, and return the ids in each that can be read."""

        def ids_in(reader: SummaryReader) -> list[str]:
            with contextlib.suppress(UnusableSummary):
                return reader.footer.hex_ids()
            return []

        found = gather(ids_in, readers) if any(one.is_remote for one in readers) else list(map(ids_in, readers))
        self._readers |= {one: reader for reader, ids in zip(readers, found, strict=True) for one in ids}
        return {reader.entry: ids for reader, ids in zip(readers, found, strict=True) if ids}

    def _may_take_in(self, last: SummaryEntry, ids: list[str], wanted: list[str], files: dict[str, RecordFile]) -> bool:
        """Return whether a new summary should replace the latest one, so that a dataset has only a few."""
        if last in self._written or len(ids) > _TAKES_IN * len(wanted) or len(ids) + len(wanted) > MOST_FILES:
            return False
        return sum(files[one].entry.rows for one in ids + wanted) <= MOST_ROWS

    def _write_group(self, group: list[RecordFile], from_index: FromIndex | None) -> dict[SummaryEntry, list[str]]:
        """Write one summary of some files, and return it with their ids, unless there is nothing to say."""
        ids, spool = [file.entry.id for file in group], Spool()
        keys_of = functools.cache(lambda layout: set(column_keys(file for file in group if file.layout == layout)))

        @functools.cache
        def read_index(number: int) -> FileSummary:
            own, adopted = group[number], self._adopted.get(ids[number])
            file = adopted if adopted is not None and adopted.layout.indexed == own.layout.indexed else own
            return from_index(file, spool) if from_index else {}

        def summarise(number: int, key: ColumnKey) -> ColumnSummary | None:
            if (spooled := self._spooled.get(ids[number])) is not None:
                return spooled.get(key)
            return read_index(number).get(key) if key in keys_of(group[number].layout) else None

        others = dict.fromkeys(self._readers[one] for one in ids if one in self._readers and one not in self._spooled)
        while True:
            try:
                return self._write(ids, column_keys(group), summarise, list(others))
            except UnusableSummary as error:
                del others[error.reader]

    def _write(
        self,
        ids: list[str],
        keys: list[ColumnKey],
        summarise: Callable[[int, ColumnKey], ColumnSummary | None],
        others: Sequence[SummaryReader],
    ) -> dict[SummaryEntry, list[str]]:
        if not keys:
            return {}
        try:
            with self._folder.create_temporary() as file:
                entry = pack_summary(ids, keys, summarise, others, file.write)
                file.sync()
        except StorageError:
            raise
        except OSError as error:  # of the spool, which is no reason to give up the rows
            warn_caller(f"cannot summarise the indexes in TMPDIR ({error}); look-ups need `recordfmt reindex`")
            return {}
        entry = entry._replace(path=self._add_file(file.path.name, entry.sha256))
        self._written[entry] = ids
        return {entry: ids}
