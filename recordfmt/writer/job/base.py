"""What a job does wherever the dataset lies."""

import dataclasses
import hashlib
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Self

from recordfmt.errors import CorruptError, ExistsError, NotFoundError, StorageError, UnfinishedError
from recordfmt.format.journal import Journal, publish_line
from recordfmt.format.manifest import MANIFEST, Manifest, ShardEntry
from recordfmt.format.shard import Trailer
from recordfmt.index.builder import IndexFile, build_index
from recordfmt.storage import Folder
from recordfmt.storage.remote.staged import StagedFolder
from recordfmt.table.files import read_journal, read_manifest
from recordfmt.table.snapshot import Fragment, Snapshot

_SHARD = re.compile(r"[0-9]{5,}-[0-9a-f]{8}(-[0-9]+)?\.rec")
MODES = ("create", "append", "overwrite")


class Job(ABC):
    """Has the dataset from its creation until `release`. `begin` or `resume` comes before any other change."""

    journal: Journal

    def __init__(self, folder: Folder | StagedFolder) -> None:
        self.folder = folder
        try:
            self.base = read_manifest(self.folder)
            self._base_digest = self.base.digest if self.base else None
            self._listed = self.base.files() if self.base else {}
            self.earlier = read_journal(self.folder)
        except BaseException:
            self.release()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def check_mode(self, mode: str) -> None:
        if mode == "create" and self.base is not None:
            raise ExistsError(
                f"{self.folder} already holds a dataset of {self.base.rows:,} rows; "
                "mode='append' (--mode append) adds to it, and mode='overwrite' replaces it"
            )
        is_first_job = self.earlier is not None and self.earlier.base is None
        if mode == "overwrite" or self.base is not None or is_first_job:
            return
        if any(map(_SHARD.fullmatch, self.folder.names())):
            problem = f"{self.folder} has shards but no {MANIFEST}"
            advice = "`recordfmt repair` can make a dataset of them"
            if mode == "append":
                raise NotFoundError(f"{problem}, so an append would leave their rows out; {advice}")
            fate = "they stay, but are no part of the new dataset"
            warnings.warn(f"{problem}; {fate}. In a folder of their own, {advice}", RuntimeWarning, stacklevel=2)

    @property
    def _earlier_was_published(self) -> bool:
        return self.earlier is not None and self.base is not None and self.earlier.published == self.base.digest

    @property
    def resumable(self) -> Journal | None:
        """An earlier writer's journal, if it has work to go on from. Other jobs are simply run again."""
        earlier = self.earlier
        return earlier if earlier is not None and earlier.kind in MODES and earlier.rows else None

    def refuse_to_discard(self) -> None:
        earlier = self.resumable
        if earlier is not None and earlier.shards and not self._earlier_was_published:
            raise UnfinishedError(
                f"{self.folder} holds an unfinished job (mode={earlier.kind!r}) with {earlier.rows:,} rows "
                "checkpointed; open a writer there with resume=True to go on from them, or resume=False to discard them"
            )

    def begin(self, kind: str, settings: Manifest, keeps_base: bool) -> None:
        """Start afresh, discarding any earlier job."""
        self._start(Journal(kind, self._base_digest, dataclasses.replace(settings, shards=()), keeps_base))

    def resume(self, settings: Manifest) -> None:
        """Go on with the earlier job, from its last checkpoint."""
        earlier = self.resumable
        assert earlier is not None
        journal = Journal(earlier.kind, self._base_digest, settings, earlier.keeps_base, earlier.earlier_rows)
        if self._earlier_was_published:  # it ended between publishing and tidying up, so the base has its rows
            journal.keeps_base, journal.earlier_rows = True, earlier.rows
        elif earlier.base != self._base_digest:
            raise UnfinishedError(
                f"cannot resume the job in {self.folder}, as the manifest it started from was replaced or deleted; "
                "`recordfmt repair` can save its shards, and resume=False starts afresh"
            )
        else:
            journal.shards = list(self._checkpoints(earlier))
        self._start(journal)

    def _checkpoints(self, earlier: Journal) -> Iterator[ShardEntry]:
        snapshot, first_row = Snapshot(self.folder, earlier.settings, is_published=False), 0
        for entry in earlier.shards:
            if entry is earlier.shards[-1] and not self.folder.has(entry.path):
                return  # noted, but never renamed
            try:
                fragment = Fragment(snapshot, entry, first_row)
                fragment.open_shard()[0].close()
                if fragment.index_problem():
                    index = build_index(fragment, earlier.settings.index).save(entry.id, self.folder)
                    self.folder.rename(index.name, entry.index_path)
                    entry = entry._replace(index_sha256=index.sha256, index_bytes=index.size)
            except CorruptError as error:
                raise CorruptError(
                    f"cannot resume: {error}; `recordfmt repair` can save the rest, and resume=False starts afresh",
                    shard=error.shard,
                ) from None
            yield entry
            first_row += entry.rows

    def _start(self, journal: Journal) -> None:
        earlier = self.earlier
        # Under a manifest that the earlier job never saw, its files may be all that is left of a dataset.
        if earlier is not None and (earlier.base == self._base_digest or self._earlier_was_published):
            kept = set(journal.shards) | set(self.base.shards if self.base else ())
            journal.obsolete = [entry for entry in earlier.shards + earlier.obsolete if entry not in kept]
        self.journal = journal
        self._open_journal()

    @property
    def shards(self) -> list[ShardEntry]:
        """Those that publishing now would list."""
        return [*(self.base.shards if self.base and self.journal.keeps_base else ()), *self.journal.shards]

    def seal(self, temporary: str, trailer: Trailer, index: IndexFile) -> None:
        """Make a checkpoint of a shard and its index, both synced under temporary names."""
        number = len(self.journal.shards) + (len(self.base.shards) if self.base and self.journal.keeps_base else 0)
        stem = f"{number:05d}-{trailer.id[:8]}"
        path, index_path = self._free_name(stem, ".rec", trailer.id), self._free_name(stem, ".db", index.sha256)
        entry = ShardEntry(path, trailer.id, trailer.rows, trailer.file_size, index_path, index.sha256, index.size)
        self._add(entry, {temporary: path, index.name: index_path})

    def replace_index(self, entry: ShardEntry, index: IndexFile, old_is_intact: bool) -> ShardEntry:
        """Give one of the base's shards another index, which comes into force with the next manifest."""
        name = entry.index_path
        if old_is_intact or "/" in name:
            name = self._free_name(PurePosixPath(entry.path).stem, ".db", index.sha256)
        entry = entry._replace(index_path=name, index_sha256=index.sha256, index_bytes=index.size)
        self._add(entry, {index.name: name})
        return entry

    def publish(self, shards: list[ShardEntry] | None = None) -> None:
        """Put in force a manifest of the job's shards, or of those given."""
        shards = self.shards if shards is None else shards
        generation = self.base.generation + 1 if self.base else 1
        manifest = dataclasses.replace(self.journal.settings, shards=tuple(shards), generation=generation)
        data, kept = manifest.pack(), set(shards)
        obsolete = [entry for entry in (self.base.shards if self.base else ()) if entry not in kept]
        self._replace_manifest(data, obsolete)
        try:
            self._tidy(obsolete, set(manifest.files()))
        except StorageError as error:
            failure = StorageError(f"{error}; the new rows are published already, so do not write them again")
            failure.errno = error.errno
            raise failure from error

    def _own_files(self) -> list[str]:
        return [name for entry in self.journal.shards for name in entry.files()]

    def _check_present(self, found: Iterable[bool]) -> None:
        for name, is_there in zip(self._own_files(), found, strict=True):
            if not is_there:
                raise NotFoundError(f"{self.folder.describe(name)} vanished during this job; nothing was published")

    def _announce(self, manifest: bytes, obsolete: list[ShardEntry]) -> None:
        self.journal.published = hashlib.sha256(manifest).hexdigest()
        self._note(publish_line(self.journal.published, obsolete))

    def settle(self) -> None:  # noqa: B027
        """Wait until all that was sealed is a checkpoint."""

    @abstractmethod
    def release(self) -> None:
        """End the job, published or not. Checkpoints stay."""

    @abstractmethod
    def _open_journal(self) -> None:
        """Store `journal` in place of any earlier one."""

    @abstractmethod
    def _note(self, line: bytes) -> None:
        """Add to the stored journal, durably."""

    @abstractmethod
    def _add(self, entry: ShardEntry, renames: dict[str, str]) -> None:
        """Note a shard, and then give its temporary files their names."""

    @abstractmethod
    def _free_name(self, stem: str, suffix: str, digest: str) -> str: ...

    @abstractmethod
    def _replace_manifest(self, data: bytes, obsolete: list[ShardEntry]) -> None: ...

    @abstractmethod
    def _tidy(self, obsolete: list[ShardEntry], spared: set[str]) -> None:
        """After publishing."""
