"""The steps of a transaction, which are the same wherever the dataset lies."""

import contextlib
import dataclasses
import functools
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Self

from recordfmt.errors import CorruptError, Error, ExistsError, NotFoundError, StorageError, UnfinishedError
from recordfmt.format.entries import INDEX, PATCH, SEARCH, SHARD, SUMMARY, ShardEntry, StoredSearchFile
from recordfmt.format.history import HISTORY_FILE, MARKER, History, version_file
from recordfmt.format.journal import Journal, files_line, publish_line
from recordfmt.format.manifest import MANIFEST, Manifest, parse_manifest
from recordfmt.format.shard import history_marker
from recordfmt.format.versions import HISTORY, WRITER_FEATURES, check_requires
from recordfmt.storage import Folder
from recordfmt.storage.remote.staged import StagedFolder
from recordfmt.table.files import MODES, IndexFile, SealedFile, read_journal, read_manifest_bytes
from recordfmt.table.history import history_up_to, read_stored_history
from recordfmt.table.retention import deletable_files, files_of, obsolete_entries
from recordfmt.table.snapshot import Snapshot
from recordfmt.table.stamping import next_version, with_stamp
from recordfmt.table.transaction.leftovers import Rebuild, check_for_shards, is_of_this_dataset, recover_checkpoints

if TYPE_CHECKING:
    from recordfmt.table.summaries.job import FromIndex, JobSummaries


class Transaction(ABC):
    """One job's change of a dataset, from one snapshot to the next.

    A job takes these steps:

    1. `open_transaction` locks the dataset and reads what it holds.
    2. `begin` or `resume` stores the journal. Nothing may be written to the folder before that.
    3. `add_fragment`, `add_record_file` and the like give finished files their names, once the journal has those.
    4. `commit` replaces the manifest, which publishes the change, and deletes the files that became obsolete. A job
       that only tags or expires versions calls `commit_history` instead.
    5. `close` unlocks the dataset. Without a commit, the fragments stay as checkpoints for a later job to resume.

    Attributes:
        folder: The dataset's folder, in which the job makes its temporary files.
        base: The snapshot that was published when the transaction was opened, or None for a new dataset. If there is a
            history, its manifest has a stamp and ids.
        history: The dataset's history, or None if it has none.
        unfinished: The journal that an earlier job left behind, if there is one.
        source: What the journal is to say about where the records come from. Set it before `begin` or `resume`.
    """

    _journal: Journal

    def __init__(self, folder: Folder | StagedFolder) -> None:
        self.folder = folder
        self.history: History | None = None
        self.source: dict[str, object] | None = None
        self._keeps_journal = False
        self._stored_history: History | None = None  # what `history.json` holds
        self._added_files: list[str] = []  # those that are no checkpoints
        try:
            self._base_bytes, path = read_manifest_bytes(folder), folder.describe(MANIFEST)
            self.base = None if self._base_bytes is None else Snapshot(folder, parse_manifest(self._base_bytes, path))
            self._base_digest = self.base.manifest.digest if self.base else None
            self._kept_files = self.base.files() if self.base else {}
            if self.base is not None:
                check_requires(list(self.base.manifest.writer_requires), f"changing {folder}", WRITER_FEATURES)
            self.unfinished = read_journal(folder)
            if self.base is not None:
                self._stored_history = read_stored_history(folder)
                self._use_history(history_up_to(folder, self.base.manifest, self._stored_history))
            self._must_stay_fenced = self.history is not None or bool(self._base_index_features)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def resumable(self) -> Journal | None:
        """An earlier writer's journal, if it has rows to go on from. Other jobs are simply run again."""
        unfinished = self.unfinished
        if unfinished is not None and unfinished.kind in MODES and unfinished.rows:
            return unfinished
        return None

    @property
    def settings(self) -> Manifest:
        """The manifest that `commit` will publish, less its shards."""
        return self._journal.settings

    @property
    def rows(self) -> int:
        """The number of rows that the job has added, those from before a resume included."""
        return self._journal.rows

    @property
    def shards(self) -> tuple[ShardEntry, ...]:
        """The shards that `commit` will publish."""
        return (*self._inherited_entries, *self._journal.shards)

    @functools.cached_property
    def summaries(self) -> "JobSummaries":
        """What the job knows of the values in its record files, and writes to summaries."""
        from recordfmt.table.summaries.job import JobSummaries

        return JobSummaries(self.folder, functools.partial(self._add_temporary, SUMMARY))

    def keep_journal(self) -> None:
        """Have `close` leave the journal of an unfinished job even with no checkpoint, as it has results elsewhere."""
        self._keeps_journal = True

    def check_mode(self, mode: str) -> None:
        """Raise, or warn, if a writer's mode would hide rows that the folder holds."""
        if mode == "create" and self.base is not None:
            raise ExistsError(
                f"{self.folder} already holds a dataset of {self.base.manifest.rows:,} rows; "
                "mode='append' (--mode append) adds to it, and mode='overwrite' replaces it"
            )
        first_job_is_unfinished = self.unfinished is not None and self.unfinished.base is None
        if mode != "overwrite" and self.base is None and not first_job_is_unfinished:
            check_for_shards(self.folder, mode)

    def refuse_to_discard(self) -> None:
        """Raise UnfinishedError if `begin` would discard an earlier writer's checkpoints."""
        unfinished = self.resumable
        if unfinished is not None and unfinished.shards and not self._unfinished_was_published:
            raise UnfinishedError(
                f"{self.folder} holds an unfinished job (mode={unfinished.kind!r}) with {unfinished.rows:,} rows "
                "checkpointed; open a writer there with resume=True to go on from them, or resume=False to discard them"
            )

    def start_history(self, history: History) -> None:
        """Have a dataset that has no history keep its versions from now on. Nothing is stored before the commit."""
        self._use_history(history)

    def begin(self, kind: str, settings: Manifest, keeps_base: bool) -> None:
        """Start a new job, and discard any unfinished one.

        Args:
            kind: A writer's mode, or the name of another job. A history shows it as the version's operation.
            settings: The manifest to publish. Only its schema, index, compression, chunks and metadata count.
            keeps_base: Whether the base's fragments come before the job's own.
        """
        self._start(Journal(kind, self._base_digest, settings.settings(), keeps_base))

    def resume(self, settings: Manifest, rebuild_index: Rebuild, rebuild_search_file: Rebuild) -> None:
        """Go on with the `resumable` job from its last checkpoint.

        Args:
            settings: The manifest to publish, with no shards.
            rebuild_index: Builds a new index for a checkpoint whose own is missing or damaged.
            rebuild_search_file: Does the same for its search file.
        """
        unfinished = self.resumable
        assert unfinished is not None
        settings = settings.settings()
        journal = Journal(unfinished.kind, self._base_digest, settings, unfinished.keeps_base, unfinished.earlier_rows)
        if self._unfinished_was_published:  # it ended between publishing and cleaning up, so the base has its rows
            journal.keeps_base, journal.earlier_rows = True, unfinished.rows
        elif unfinished.base != self._base_digest:
            raise UnfinishedError(
                f"cannot resume the job in {self.folder}, as the manifest it started from was replaced or deleted; "
                "`recordfmt repair` can save its shards, and resume=False starts afresh"
            )
        else:
            journal.shards = list(recover_checkpoints(self.folder, unfinished, rebuild_index, rebuild_search_file))
        self._start(journal)

    def add_fragment(self, sealed: SealedFile) -> None:
        """Make a checkpoint of a shard with new rows. The commit puts it after the earlier ones."""
        number = len(self._inherited_entries) + len(self._journal.shards)
        entry, renames = self._named(sealed, f"{number:05d}", SHARD)
        self._checkpoint(entry, renames)
        self._note_summary(entry, sealed.index_file)

    def add_record_file(self, sealed: SealedFile, suffix: str) -> ShardEntry:
        """Add a file of an edit or a compaction with its index, and return its entry, for the caller's manifest."""
        entry, renames = self._named(sealed, self._version_prefix, suffix)
        self._add_files(renames)
        self._note_summary(entry, sealed.index_file)
        return entry

    def add_file(self, data: bytes, suffix: str) -> str:
        """Add a small file, and return its name, for the caller's manifest."""
        return self._add_temporary(suffix, self.folder.write_temporary(data), hashlib.sha256(data).hexdigest())

    def replace_index(self, entry: ShardEntry, index: IndexFile, old_is_intact: bool) -> ShardEntry:
        """Give one of the base's record files another index, and return its entry, for the caller's manifest.

        An intact index may have readers, so it stays until the commit. A damaged one is overwritten at once,
        unless there is a history: another version may list that file with the content that it has.
        """
        name = entry.index_path
        if old_is_intact or "/" in name or self.history is not None:
            name = self._choose_name(PurePosixPath(entry.path).stem, INDEX, index.sha256)
        entry = entry._replace(index_path=name, index_sha256=index.sha256, index_bytes=index.size)
        if self.history is None:
            self._checkpoint(entry, {index.name: name})  # a journal that release 1 can clean up after
        else:
            self._add_files({index.name: name})
        self._note_summary(entry, index)
        return entry

    def replace_search_file(self, entry: ShardEntry, search: IndexFile) -> ShardEntry:
        """Give one of the base's record files another search file, and return its entry, for the caller's manifest.

        A damaged one that comes out with the bytes that it had keeps its name, and so is mended for all versions.
        """
        name = self._choose_name(PurePosixPath(entry.path).stem, SEARCH, search.sha256)
        self._add_files({search.name: name})
        return entry._replace(search=StoredSearchFile(name, search.sha256, search.size))

    def wait_for_checkpoints(self) -> None:  # noqa: B027
        """Wait until every fragment that was added would survive a crash. On a file system it does at once."""

    def commit(
        self, manifest: Manifest | None = None, removes: bool = False, from_index: "FromIndex | None" = None
    ) -> Manifest:
        """Publish the next version, delete the files that it makes obsolete, and return its manifest.

        Args:
            manifest: What to publish, less its generation and stamp. By default it has the job's settings, any
                fragments that the job keeps, and then its own.
            removes: Whether the given manifest lacks any row or value of the base.
            from_index: What summarises a record file whose index this job did not build. Without it, that gets none.
        """
        if manifest is None:
            manifest, removes = self._manifest_with_own_shards(), not self._journal.keeps_base
        base = self.base.manifest if self.base else None
        manifest = dataclasses.replace(manifest, generation=base.generation + 1 if base else 1)
        if base is not None and self.history is not None:
            manifest = next_version(manifest, base, self._journal.kind, removes)
        manifest, replaced = self._with_summaries(manifest, from_index)
        data = manifest.pack()
        if manifest.stamp is not None:
            _check_readable(data)
        committed = Snapshot(self.folder, dataclasses.replace(manifest, digest=hashlib.sha256(data).hexdigest()))
        obsolete = obsolete_entries(base.shards, [committed], None) if base and self.history is None else []
        self._replace_manifest(data, committed, obsolete)
        self._must_stay_fenced = self.history is not None or bool(manifest.index_features)
        with _adding_to_failure(
            "the new rows are published already, so do not write them again"
            if self._adds_rows
            else f"the change is published already, as version {manifest.generation}"
        ):
            self._clean_up(committed, files_of(obsolete) + replaced)
        return committed.manifest

    def commit_history(self, history: History | None, given_up: list[str]) -> None:
        """Store other tags or kept versions, and then delete the files `given_up` that no kept version lists.

        For a dataset that has no history and gets none, this only deletes what an earlier job has left.
        """
        assert self.base is not None
        self._record_files(given_up)
        self.history = history
        self._store_history(self._history_files(keeps_base=False))
        with _adding_to_failure("the versions and tags are changed already, and the next job deletes what is left"):
            self._clean_up(self.base, given_up)

    @abstractmethod
    def close(self) -> None:
        """End the transaction, committed or not, and unlock the dataset. Checkpoints stay."""

    @property
    def _unfinished_was_published(self) -> bool:
        """Whether the earlier job replaced the manifest, and only failed to clean up after that."""
        return self.unfinished is not None and self.base is not None and self.unfinished.published == self._base_digest

    @property
    def _journal_is_idle(self) -> bool:
        """Whether ending the journal would lose nothing."""
        return self._journal.is_empty and not self._keeps_journal

    @property
    def _base_index_features(self) -> tuple[str, ...]:
        return self.base.manifest.index_features if self.base else ()

    @property
    def _adds_rows(self) -> bool:
        """Whether running the job a second time would give the dataset its rows twice."""
        return self._journal.kind in (*MODES, "merge")

    @property
    def _inherited_entries(self) -> tuple[ShardEntry, ...]:
        """The entries of the base that come before the job's own."""
        return self.base.manifest.shards if self.base and self._journal.keeps_base else ()

    @property
    def _version_prefix(self) -> str:
        """The start of the name of an edit's file: the version that it is made for."""
        return f"v{self.base.manifest.generation + 1 if self.base else 1}"

    def _add_temporary(self, suffix: str, temporary: str, digest: str) -> str:
        """Add a synced temporary file that has this SHA-256, and return the name that it gets."""
        name = self._choose_name(f"{self._version_prefix}-{digest[:8]}", suffix, digest)
        self._add_files({temporary: name})
        return name

    def _note_summary(self, entry: ShardEntry, index: IndexFile) -> None:
        if index.summary is not None and not entry.path.endswith(PATCH):
            self.summaries.add(entry.id, entry.rows, index.summary)

    def _with_summaries(self, manifest: Manifest, from_index: "FromIndex | None") -> tuple[Manifest, list[str]]:
        """Add the next version's summaries. Return its manifest, and the names of those that will then be obsolete."""
        self.wait_for_checkpoints()  # as their indexes may be read
        manifest = self.summaries.complete(manifest, self.base, from_index)
        earlier = self.base.manifest.summaries if self.base and self.history is None else ()
        listed = {entry.path for entry in manifest.summaries}
        replaced = [
            name for name in (*(entry.path for entry in earlier), *self.summaries.written) if name not in listed
        ]
        self.wait_for_checkpoints()  # an upload writes to the journal too
        self._record_files(replaced)
        return manifest, replaced

    def _use_history(self, history: History | None) -> None:
        if history is not None and self.base is not None:
            self.history, self.base = history, Snapshot(self.folder, with_stamp(self.base.manifest, history))

    def _named(self, sealed: SealedFile, prefix: str, suffix: str) -> tuple[ShardEntry, dict[str, str]]:
        """Choose names for a record file and its index. Return its entry, and the final name of each temporary one."""
        temporary, trailer, index, search = sealed
        stem = f"{prefix}-{trailer.id[:8]}"
        path, index_path = self._choose_name(stem, suffix, trailer.id), self._choose_name(stem, INDEX, index.sha256)
        entry = ShardEntry(path, trailer.id, trailer.rows, trailer.file_size, index_path, index.sha256, index.size)
        renames = {temporary: path, index.name: index_path}
        if search is not None:
            renames[search.name] = self._choose_name(stem, SEARCH, search.sha256)
            entry = entry._replace(search=StoredSearchFile(renames[search.name], search.sha256, search.size))
        return entry, renames

    def _manifest_with_own_shards(self) -> Manifest:
        manifest = dataclasses.replace(self.settings, shards=self.shards)
        if self.base is None or not self._journal.keeps_base:
            return manifest
        base = self.base.manifest
        return dataclasses.replace(
            manifest, patches=base.patches, stored_field_ids=base.stored_field_ids, summaries=base.summaries
        )

    def _own_snapshot(self) -> Snapshot:
        """Return the fragments that this job has added so far."""
        manifest = dataclasses.replace(self.settings, shards=tuple(self._journal.shards), digest=None)
        return Snapshot(self.folder, manifest, is_published=False)

    def _live_snapshots(self) -> list[Snapshot]:
        """Return the snapshots whose files are needed until the commit."""
        own = self._own_snapshot()
        return [self.base, own] if self.base else [own]

    def _start(self, journal: Journal) -> None:
        """Store the job's journal, which names as obsolete whatever it does not take over from an earlier job."""
        self._journal, unfinished = journal, self.unfinished
        if unfinished is not None and is_of_this_dataset(unfinished, self.base, self.history):
            live = self._live_snapshots()
            journal.obsolete = obsolete_entries(unfinished.shards + unfinished.obsolete, live, self.history)
            journal.files = deletable_files(unfinished.files, live, self.history)
        self._discarded_files = files_of(journal.obsolete) + journal.files
        used = {*self._base_index_features, *journal.settings.index_features, *([HISTORY] if self.history else [])}
        journal.requires = tuple(feature for feature in WRITER_FEATURES if feature in used)
        journal.source = self.source
        self._create_journal()

    def _check_own_files(self, have: Callable[[list[str]], Iterable[bool]]) -> None:
        """Raise NotFoundError if a file of this job is gone. `have` says of each name whether the folder has it."""
        names = [*self._own_snapshot().files(), *self._added_files]
        for name, is_there in zip(names, have(names), strict=True):
            if not is_there:
                raise NotFoundError(f"{self.folder.describe(name)} vanished during this job; nothing was published")

    def _record_files(self, names: list[str]) -> None:
        """Name files in the journal, so that a later job deletes those that no kept version lists."""
        if names:
            self._journal.files += names
            self._append_to_journal(files_line(names))

    def _journal_commit(self, committed: Snapshot, obsolete: list[ShardEntry], lines_before: bytes = b"") -> None:
        """Record the manifest that is about to be published, so that after a crash the next job can tell if it was."""
        digest = committed.manifest.digest
        assert digest is not None
        self._journal.published = digest
        self._append_to_journal(lines_before + publish_line(digest, obsolete))

    def _history_files(self, keeps_base: bool) -> dict[str, bytes]:
        """Return the files that a history still needs, by name: its own, the marker, and the manifest to replace."""
        files: dict[str, bytes] = {}
        if self.history is not None and self.base is not None and self._base_bytes is not None:
            self._must_stay_fenced = True
            if self.history != self._stored_history:
                files[HISTORY_FILE] = self.history.pack()
            if not self.folder.has(MARKER):
                files[MARKER] = history_marker()
            if keeps_base:
                files[version_file(self.base.manifest.generation)] = self._base_bytes
        return files

    @abstractmethod
    def _create_journal(self) -> None:
        """Store the journal in place of any earlier one."""

    @abstractmethod
    def _append_to_journal(self, lines: bytes) -> None:
        """Add lines to the stored journal, durably."""

    @abstractmethod
    def _checkpoint(self, entry: ShardEntry, renames: dict[str, str]) -> None:
        """Record an entry in the journal, and then rename its files. `renames` maps temporary names to final ones."""

    @abstractmethod
    def _add_files(self, renames: dict[str, str]) -> None:
        """As `_checkpoint`, for files that need their names only by the commit, as no job can resume from them."""

    @abstractmethod
    def _choose_name(self, stem: str, suffix: str, digest: str) -> str:
        """Return a name for a file with this digest: one that is free, or that the base has for the same content."""

    @abstractmethod
    def _replace_manifest(self, data: bytes, committed: Snapshot, obsolete: list[ShardEntry]) -> None:
        """Record the commit in the journal and put the manifest `data` in place, unless another job came between."""

    @abstractmethod
    def _store_history(self, files: dict[str, bytes]) -> None:
        """Write the result of `_history_files` in its order, unless another job came between."""

    @abstractmethod
    def _clean_up(self, latest: Snapshot, candidates: list[str]) -> None:
        """Once the job is committed, delete those of some files that nothing needs, and then end the journal.

        With a history, paths or search the journal is marked as done and stays, as the fence that keeps release 1 out.
        """


def _check_readable(data: bytes) -> None:
    """Raise if readers would refuse a manifest. The parts of an edited one depend on each other in many ways."""
    try:
        parse_manifest(data, "the new manifest")
    except CorruptError as error:
        problem = str(error).partition("; `recordfmt repair`")[0]
        raise Error(f"nothing was published, because of a bug in recordfmt: {problem}") from None


@contextlib.contextmanager
def _adding_to_failure(consequence: str) -> Iterator[None]:
    """Add to the message of a StorageError what it means for a job that is committed."""
    try:
        yield
    except StorageError as error:
        failure = StorageError(f"{error}; {consequence}")
        failure.errno = error.errno
        raise failure from error
