"""The file that says which of a dataset's earlier versions are kept, and holds its tags: see spec/history.md."""

from dataclasses import dataclass, field

from recordfmt.errors import CorruptError
from recordfmt.format import checked_json
from recordfmt.format.checked_json import member, natural, naturals
from recordfmt.format.edits import parse_time
from recordfmt.format.versions import VERSION, check_requires, check_version

VERSIONS = "versions"
HISTORY_FILE = f"{VERSIONS}/history.json"
MARKER = "recordfmt-history.rec"  # a shard with no rows, which keeps release 1 from repairing the folder
_FORMAT = "recordfmt-history"


def version_file(version: int) -> str:
    """Return the name of an earlier version's manifest."""
    return f"{VERSIONS}/{version:08d}.json"


@dataclass(frozen=True)
class History:
    """The content of `versions/history.json`.

    Attributes:
        origin: The digest of the manifest with which the history started.
        origin_time: When that was published.
        kept_from: Every version from this one on is kept.
        kept: The earlier versions that are kept too, in rising order.
        tags: The version that each name stands for.
        purged: The version up to which all that was removed has been erased, or 0.
    """

    origin: str
    origin_time: str
    kept_from: int
    kept: tuple[int, ...] = ()
    tags: dict[str, int] = field(default_factory=dict)
    purged: int = 0

    def versions(self, latest: int) -> list[int]:
        """Return the kept versions up to the latest, in rising order."""
        return [
            *(version for version in self.kept if version < latest),
            *range(min(self.kept_from, latest), latest + 1),
        ]

    def keeps(self, version: int) -> bool:
        """Return whether a version that was published has not been expired."""
        return version >= self.kept_from or version in self.kept

    def tags_of(self, version: int) -> tuple[str, ...]:
        """Return the names of a version, sorted."""
        return tuple(sorted(name for name, tagged in self.tags.items() if tagged == version))

    def pack(self) -> bytes:
        """Return the file's bytes."""
        return checked_json.pack({"format": _FORMAT, "version": VERSION, "requires": [], **vars(self)})


def parse_history(data: bytes, path: str) -> History:
    """Return the history that a file holds. `path` is for messages."""
    try:
        if not checked_json.passes_checksum(checked_json.with_lf(data)):
            raise ValueError("it fails its checksum")
        stored = checked_json.load(data)
        if stored["format"] != _FORMAT:
            raise ValueError("it is not recordfmt's")
        check_version(stored["version"], path)
        check_requires(stored["requires"], path)
        tags = member(stored, "tags", dict)
        history = History(
            member(stored, "origin", str),
            member(stored, "origin_time", str),
            natural(stored, "kept_from"),
            naturals(stored, "kept"),
            {name: natural(tags, name) for name in tags},
            natural(stored, "purged"),
        )
        parse_time(history.origin_time)
        if list(history.kept) != sorted({version for version in history.kept if version < history.kept_from}):
            raise ValueError("the kept versions do not rise")
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else error
        raise CorruptError(
            f"{path} is damaged: {problem}; if you delete it, the earlier versions stay, and only the tags are lost"
        ) from None
    return history
