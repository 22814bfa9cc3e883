"""One version of a dataset, and the fragments that it is made of."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from recordfmt.errors import CorruptError, Error, NotFoundError, ReplacedError, SchemaError
from recordfmt.format.manifest import MANIFEST, Manifest, ShardEntry
from recordfmt.format.record import Unreadable
from recordfmt.format.shard import Header, Trailer, read_ends
from recordfmt.storage import AnyFolder, Readable, RemoteFolder
from recordfmt.table.files import read_manifest

if TYPE_CHECKING:
    from recordfmt.format.journal import Journal

INDEX_MISSING = "it is missing"
INDEX_WRONG = "it is damaged, stale or another shard's"


@dataclass(frozen=True)
class Snapshot:
    """One version of a dataset: a folder, and the manifest that it had at some moment. It holds no open file.

    A lone shard, opened by its own path, gets a manifest that was never stored and lists no index.
    """

    folder: AnyFolder
    manifest: Manifest
    is_published: bool = True  # False for what an unfinished job has written so far

    @property
    def is_lone(self) -> bool:
        """Whether this is a single `.rec` file, with no manifest of its own."""
        return self.is_published and self.manifest.digest is None

    @property
    def is_remote(self) -> bool:
        """Whether the folder is a URL."""
        return isinstance(self.folder, RemoteFolder)

    @property
    def identity(self) -> str:
        """Text that is equal for snapshots with the same shards, wherever they lie. Saved loader states hash it."""
        return "".join(entry.id for entry in self.manifest.shards)

    @property
    def requires(self) -> tuple[str, ...]:
        """The features beyond the format's first version that a reader of this snapshot must have."""
        return self.manifest.requires

    @property
    def shard_bytes(self) -> int:
        """The size of all shards, without their indexes."""
        return sum(entry.bytes for entry in self.manifest.shards)

    def __str__(self) -> str:
        return self.folder.describe(self.manifest.shards[0].path) if self.is_lone else str(self.folder)

    def fragments(self) -> list["Fragment"]:
        """Return the fragments, in the order of their rows."""
        fragments, first_row = [], 0
        for entry in self.manifest.shards:
            fragments.append(Fragment(self, entry, first_row))
            first_row += entry.rows
        return fragments

    def files(self) -> dict[str, str]:
        """Return the name and digest of each file that holds this version's rows or indexes."""
        return {name: digest for entry in self.manifest.shards for name, digest in entry.files().items()}

    def files_to_keep(self) -> dict[str, str]:
        """Return the name and digest of each file that no job may delete or change while this snapshot is live.

        A dataset keeps no earlier versions, so these are the snapshot's own files.
        """
        return self.files()

    def was_replaced(self, name: str) -> bool:
        """Return whether a later version has been published that does not keep this file of the snapshot."""
        current = published_snapshot(self.folder) if self.manifest.digest else None
        return current is not None and current.files_to_keep().get(name) != self.files()[name]


class Fragment(NamedTuple):
    """Consecutive rows of a snapshot, and the files that hold them: one shard and its index.

    It checks that those files are the ones that the manifest lists, and words the errors when they are not.
    """

    snapshot: Snapshot
    entry: ShardEntry  # the files' names, sizes and digests, as the manifest has them
    first_row: int  # the number of the fragment's first row in the dataset, for errors to name

    @property
    def folder(self) -> AnyFolder:
        """The folder that holds the files."""
        return self.snapshot.folder

    @property
    def shard_path(self) -> str:
        """The shard's path or URL, for messages."""
        return self.folder.describe(self.entry.path)

    def open_shard(self) -> tuple[Readable, Header, Trailer]:
        """Open the shard, check that it is the one listed, and return the file with its header and trailer."""
        try:
            file = self.folder.open(self.entry.path)
            self.check_size(file.size)
            header, trailer = read_ends(file)
            self.check_shard(header, trailer)
        except (NotFoundError, CorruptError) as error:
            raise self.explain(error) from None
        return file, header, trailer

    def check_size(self, size: int) -> None:
        """Raise CorruptError unless the shard should have `size` bytes."""
        if size != self.entry.bytes:
            raise self.damaged(f"it has {size:,} bytes where the manifest says {self.entry.bytes:,}")

    def check_shard(self, header: Header, trailer: Trailer) -> None:
        """Raise CorruptError unless these are the header and trailer of the shard that is listed."""
        if mismatch := self.mismatch(header, trailer):
            raise self.damaged(mismatch)

    def mismatch(self, header: Header | None, trailer: Trailer | None) -> str | None:
        """Return how a header or trailer contradicts the manifest, or None. One that was lost contradicts nothing."""
        if trailer is not None and (trailer.id, trailer.rows) != (self.entry.id, self.entry.rows):
            return "it is another shard than the manifest lists under this name"
        if header is not None:
            return header.schema.difference(self.snapshot.manifest.schema, "the shard", "the manifest")
        return None

    def index_problem(self) -> str | None:
        """Return why the index cannot be used, or None if it is the file that is listed."""
        if self.snapshot.is_lone:
            return "no manifest vouches for it"
        try:
            with self.folder.open(self.entry.index_path) as file:
                if file.size != self.entry.index_bytes or file.sha256() != self.entry.index_sha256:
                    return INDEX_WRONG
        except NotFoundError:
            return INDEX_MISSING
        return None

    def damaged(self, problem: str) -> CorruptError:
        """Return the error for damage to the shard as a whole."""
        return CorruptError(f"{self.shard_path}: {problem}", shard=self.shard_path)

    def row_error(self, shard_row: int, unreadable: Unreadable) -> Error:
        """Return the error for a record that cannot be read. `shard_row` counts from the shard's first row."""
        path, row = self.shard_path, self.first_row + shard_row
        place = f"row {row} (row {shard_row} of this shard)" if self.first_row else f"row {row}"
        if not unreadable.is_damage:
            return SchemaError(f"{path}, {place}: {unreadable}", row=row, field=unreadable.field)
        return CorruptError(f"{path}, {place}: {unreadable}", shard=path, row=row, field=unreadable.field)

    def explain(self, error: Error, was_intact: bool = False) -> Error:
        """Return the real cause of an error in opening the shard: the dataset may have been overwritten or moved.

        `was_intact` says that the shard has been read before, so that other bytes are a replacement and not damage.
        """
        snapshot = self.snapshot
        if snapshot.was_replaced(self.entry.path):
            return ReplacedError(
                f"{snapshot} was overwritten after it was opened, and {self.entry.path} is gone; open it again"
            )
        if not isinstance(error, NotFoundError):
            return ReplacedError(f"{self.shard_path} was replaced after it was opened") if was_intact else error
        if snapshot.is_lone or (snapshot.is_published and not self.folder.has(MANIFEST)):
            return NotFoundError(f"{snapshot} was moved or deleted after it was opened")
        return self.damaged("the shard is missing")


def published_snapshot(folder: AnyFolder) -> Snapshot | None:
    """Return the version that a folder's manifest describes, or None if it has no manifest."""
    manifest = read_manifest(folder)
    return None if manifest is None else Snapshot(folder, manifest)


def checkpointed_snapshot(folder: AnyFolder, journal: "Journal") -> Snapshot:
    """Return the fragments that an unfinished job has made checkpoints of."""
    entries = journal.shards
    if entries and not folder.has(entries[-1].path):  # the job ended after recording the shard, before renaming it
        entries = entries[:-1]
    return Snapshot(folder, replace(journal.settings, shards=tuple(entries)), is_published=False)


def check_same_schema(snapshots: list[Snapshot]) -> None:
    """Raise SchemaError unless all snapshots have the same fields and types."""
    first = snapshots[0]
    for other in snapshots[1:]:
        if difference := first.manifest.schema.difference(other.manifest.schema, str(first), str(other)):
            raise SchemaError(f"the schemas differ: {difference}")
