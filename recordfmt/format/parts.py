"""From a path to the shards that it stands for."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from recordfmt.errors import CorruptError, Error, NotFoundError, ReplacedError, SchemaError, UnfinishedError
from recordfmt.format.index import IndexLayout
from recordfmt.format.manifest import MANIFEST, Manifest, ShardEntry, read_manifest
from recordfmt.format.record import Unreadable, spans_of
from recordfmt.format.shard import MAGIC, Header, Trailer, read_ends, read_run, runs
from recordfmt.storage import AnyFolder, Location, Readable, RemoteFolder, folder_at

if TYPE_CHECKING:
    from recordfmt.format.index_builder import IndexBuilder

INDEX_MISSING = "it is missing"
INDEX_WRONG = "it is damaged, stale or another shard's"


@dataclass(frozen=True)
class Part:
    """A dataset as it was when opened. A lone shard gets a manifest that was never stored, and lists no index."""

    folder: AnyFolder
    manifest: Manifest
    is_published: bool = True  # or else the manifest is that of an unfinished job

    @property
    def is_lone(self) -> bool:
        return self.is_published and self.manifest.digest is None

    @property
    def is_remote(self) -> bool:
        return isinstance(self.folder, RemoteFolder)

    def __str__(self) -> str:
        return self.folder.describe(self.manifest.shards[0].path) if self.is_lone else str(self.folder)

    def open_shard(self, entry: ShardEntry) -> tuple[Readable, Header, Trailer]:
        """The file, once it is known to be the one listed."""
        try:
            file = self.folder.open(entry.path)
            self.check_size(entry, file.size)
            header, trailer = read_ends(file)
            self.check_shard(entry, header, trailer)
        except (NotFoundError, CorruptError) as error:
            raise self.explain(entry, error) from None
        return file, header, trailer

    def check_size(self, entry: ShardEntry, size: int) -> None:
        if size != entry.bytes:
            raise self.damaged(entry, f"it has {size:,} bytes where the manifest says {entry.bytes:,}")

    def check_shard(self, entry: ShardEntry, header: Header, trailer: Trailer) -> None:
        if (trailer.id, trailer.rows) != (entry.id, entry.rows):
            raise self.damaged(entry, "it is another shard than the manifest lists under this name")
        if difference := header.schema.difference(self.manifest.schema, "the shard", "the manifest"):
            raise self.damaged(entry, difference)

    def damaged(self, entry: ShardEntry, problem: str) -> CorruptError:
        path = self.folder.describe(entry.path)
        return CorruptError(f"{path}: {problem}", shard=path)

    def index_problem(self, entry: ShardEntry) -> str | None:
        """Why a shard's index cannot be used, if it cannot."""
        if self.is_lone:
            return "no manifest vouches for it"
        try:
            with self.folder.open(entry.index_path) as file:
                if file.size != entry.index_bytes or file.sha256() != entry.index_sha256:
                    return INDEX_WRONG
        except NotFoundError:
            return INDEX_MISSING
        return None

    def build_index(self, entry: ShardEntry, index: tuple[str, ...], first_row: int) -> "IndexBuilder":
        """From the shard's records. `first_row` is its place in the dataset, for an error to name."""
        from recordfmt.format.index_builder import IndexBuilder

        file, header, trailer = self.open_shard(entry)
        builder = IndexBuilder(header, IndexLayout(header.schema, index))
        with file:
            for row, offsets in runs(file, trailer):
                try:
                    builder.add(spans_of(*read_run(file, offsets), row), offsets[:-1])
                except Unreadable as unreadable:
                    builder.close()
                    raise self.placed(entry, first_row, row + unreadable.at, unreadable) from None
        return builder

    def placed(self, entry: ShardEntry, first_row: int, row: int, unreadable: Unreadable) -> Error:
        """`row` counts within the shard."""
        path = self.folder.describe(entry.path)
        place = f"row {first_row + row}" + (f" (row {row} of this shard)" if first_row else "")
        if not unreadable.is_damage:
            return SchemaError(f"{path}, {place}: {unreadable}", row=first_row + row, field=unreadable.field)
        return CorruptError(f"{path}, {place}: {unreadable}", shard=path, row=first_row + row, field=unreadable.field)

    def was_replaced(self, name: str) -> bool:
        """Whether the manifest now in force has dropped one of this one's files."""
        now = read_manifest(self.folder) if self.manifest.digest else None
        return now is not None and now.files().get(name) != self.manifest.files()[name]

    def explain(self, entry: ShardEntry, error: Error, was_intact: bool = False) -> Error:
        """Why a shard is not as listed. `was_intact` says that it has been."""
        path = self.folder.describe(entry.path)
        if self.was_replaced(entry.path):
            return ReplacedError(f"{self} was overwritten after it was opened, and {entry.path} is gone; open it again")
        if not isinstance(error, NotFoundError):
            return ReplacedError(f"{path} was replaced after it was opened") if was_intact else error
        if self.is_lone or (self.is_published and not self.folder.has(MANIFEST)):
            return NotFoundError(f"{self} was moved or deleted after it was opened")
        return self.damaged(entry, "the shard is missing")


def find_part(location: Location) -> Part:
    folder = folder_at(location)
    if folder.name == MANIFEST and folder.parent.has(MANIFEST) and not folder.has(MANIFEST):
        return find_part(folder.parent)
    manifest = read_manifest(folder)  # before all else, so that a URL opens with one request
    if manifest is not None:
        return Part(folder, manifest)
    if not folder.exists():
        return _lone_shard(folder.parent, folder.name)
    from recordfmt.format.journal import JOURNAL

    if folder.has(JOURNAL):
        raise UnfinishedError(
            f"{folder} is unfinished: its writer is still at work, or it stopped before close(); "
            "to go on from its last checkpoint, write again with resume=True or convert with --resume; "
            "a merge or a repair is simply run again"
        )
    if folder.has(MANIFEST):  # published a moment ago, unless it is a link to nothing
        manifest = read_manifest(folder)
        if manifest is not None:
            return Part(folder, manifest)
    names = folder.names()
    tried = names[: 10 if isinstance(folder, RemoteFolder) else 1000]
    inner = [name for name in tried if folder.has(f"{name}/{MANIFEST}")]
    if any(name.endswith(".rec") for name in names):
        advice = "; it has shards, from which `recordfmt repair` can make one"
    else:
        advice = f"; did you mean {folder.describe(inner[0])}?" if inner else ""
    raise NotFoundError(f"{folder} is not a dataset, as it has no {MANIFEST}{advice}")


def _lone_shard(folder: AnyFolder, name: str) -> Part:
    if not name or not folder.has(name):
        raise NotFoundError(f"there is no dataset at {folder.describe(name)}: no such file or folder")
    with folder.open(name) as file:
        if not name.endswith(".rec") and file.read(0, len(MAGIC)) != MAGIC:
            raise NotFoundError(
                f"{file.path} is no dataset and not a recordfmt shard; `recordfmt convert` makes one of other formats"
            )
        header, trailer = read_ends(file)
    entry = ShardEntry(name, trailer.id, trailer.rows, file.size, "", "", 0)
    return Part(folder, Manifest(header.schema, header.index, shards=(entry,)))


def check_same_schema(parts: list[Part]) -> None:
    for part in parts[1:]:
        if difference := parts[0].manifest.schema.difference(part.manifest.schema, str(parts[0]), str(part)):
            raise SchemaError(f"the schemas differ: {difference}")
