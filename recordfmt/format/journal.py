"""The journal, in which a job records its progress until it has published: see "Publishing" in spec/manifest.md."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from recordfmt import kernel
from recordfmt.errors import CorruptError
from recordfmt.format.checked_json import member
from recordfmt.format.entries import ShardEntry, are_paths
from recordfmt.format.manifest import Manifest
from recordfmt.format.versions import HISTORY, check_requires, check_version

JOURNAL = ".pending"
_CHECKSUM_SIZE = 9  # eight hexadecimal digits and a space
_DELETABLE = re.compile(r".*\.(rec|side|patch|rows|db)|versions/[0-9]+\.json")


@dataclass
class Journal:
    """What a job has done so far, which is all that a later job needs to resume or discard it.

    Attributes:
        kind: A writer's mode, or the name of another job, such as "merge" or "delete".
        base: The digest of the manifest that the job started from, or None if it creates the dataset.
        settings: The manifest that the job will publish, less its shards.
        keeps_base: Whether the base's shards come before the job's own.
        earlier_rows: The number of the job's rows that the base has already. A job has some if it was resumed after
            it had published.
        shards: The shards that the job has added. The last may have been recorded but never renamed into place.
        published: The digest of the manifest that the job was about to publish, if it came that far.
        obsolete: The entries whose files are to be deleted, unless a live snapshot keeps them.
        files: The names of other files that are to be deleted unless one does: an edit's own, or an expired version's.
        has_history: Whether the dataset has a history, or gets one. Release 1 then refuses the journal.
        is_contested: Whether a job that this one took over from may still replace the manifest.
    """

    kind: str
    base: str | None
    settings: Manifest
    keeps_base: bool
    earlier_rows: int = 0
    shards: list[ShardEntry] = field(default_factory=list)
    published: str | None = None
    obsolete: list[ShardEntry] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    has_history: bool = False
    is_contested: bool = False

    @property
    def rows(self) -> int:
        """The number of rows that the job has added."""
        return self.earlier_rows + sum(shard.rows for shard in self.shards)

    @property
    def is_empty(self) -> bool:
        """Whether deleting the journal would lose nothing."""
        return not (self.shards or self.rows or self.obsolete or self.files or self.published or self.is_contested)

    def pack(self) -> bytes:
        """Return the lines that a job's journal starts with. It appends the others as it goes."""
        job: dict[str, object] = {"kind": self.kind, "base": self.base}
        job |= {"keeps_base": self.keeps_base, "earlier_rows": self.earlier_rows}
        job["settings"] = self.settings.stored() | {"requires": [HISTORY] if self.has_history else []}
        if self.is_contested:
            job["contested"] = True
        first = _line({"job": job, "obsolete": _stored(self.obsolete)})
        return first + files_line(self.files) + b"".join(map(shard_line, self.shards))


def _stored(shards: list[ShardEntry]) -> list[dict[str, object]]:
    return [shard.stored() for shard in shards]


def _line(content: Mapping[str, object]) -> bytes:
    """Return a line of the journal: a checksum, a space and a JSON object."""
    text = json.dumps(content).encode()
    return b"%08x %s\n" % (kernel.crc32c(text), text)


def shard_line(shard: ShardEntry) -> bytes:
    """Return the line that records a shard, before its files get their names."""
    return _line({"shard": shard.stored()})


def files_line(names: list[str]) -> bytes:
    """Return the line that names files to delete unless a kept version lists them, or nothing if there are none."""
    return _line({"files": names}) if names else b""


def done_line() -> bytes:
    """Return the line that ends a journal which stays in place."""
    return _line({"done": True})


def writer_line(token: str) -> bytes:
    """Return the line of random text that makes a journal in an object store differ from any other job's."""
    return _line({"writer": token})


def publish_line(digest: str, obsolete: list[ShardEntry]) -> bytes:
    """Return the line that records the manifest about to be published, and the entries that it drops."""
    return _line({"publish": digest, "obsolete": _stored(obsolete)})


def parse_journal(data: bytes, path: str) -> Journal | None:
    """Return the journal that a file holds, without a last line that was cut short, or None if its job is done.

    `path` is for messages.
    """
    *lines, _torn_line = data.split(b"\n")
    try:
        for number, line in enumerate(lines, 1):
            if line[:_CHECKSUM_SIZE] != b"%08x " % kernel.crc32c(line[_CHECKSUM_SIZE:]):
                raise ValueError(f"line {number} fails its checksum")
        first, *entries = (json.loads(line[_CHECKSUM_SIZE:]) for line in lines)
        job = first["job"]
        check_version(job["settings"]["version"], path)
        check_requires(job["settings"]["requires"], path, [HISTORY])
        if entries and entries[-1] == {"done": True}:
            return None
        settings = Manifest.from_stored(job["settings"])
        journal = Journal(job["kind"], job["base"], settings, job["keeps_base"], int(job["earlier_rows"]))
        journal.has_history, journal.is_contested = HISTORY in job["settings"]["requires"], "contested" in job
        for entry in [first, *entries]:
            if "files" in entry:
                journal.files += member(entry, "files", list)
            if "shard" in entry:
                journal.shards.append(ShardEntry.from_stored(entry["shard"]))
            journal.published = entry.get("publish")
            journal.obsolete += map(ShardEntry.from_stored, entry.get("obsolete", ()))
        if not all(are_paths([name], "") and _DELETABLE.fullmatch(name) for name in journal.files):
            raise ValueError("it names a file that is none of a dataset's")
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise CorruptError(
            f"{path}, the journal of an unfinished job, is damaged: {error}; `recordfmt repair` can save the "
            "shards that the job sealed, and deleting the journal gives the job up"
        ) from None
    return journal
