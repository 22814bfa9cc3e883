"""The journal, in which a job records its progress until it has published: see "Publishing" in spec/manifest.md."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from recordfmt import kernel
from recordfmt.errors import CorruptError
from recordfmt.format.manifest import Manifest, ShardEntry
from recordfmt.format.versions import check_requires, check_version

JOURNAL = ".pending"
_CHECKSUM_SIZE = 9  # eight hexadecimal digits and a space


@dataclass
class Journal:
    """What a job has done so far, which is all that a later job needs to resume or discard it.

    Attributes:
        kind: A writer's mode, or "merge", "reindex" or "repair".
        base: The digest of the manifest that the job started from, or None if it creates the dataset.
        settings: The manifest that the job will publish, less its shards.
        keeps_base: Whether the base's shards come before the job's own.
        earlier_rows: The number of the job's rows that the base has already. A job has some if it was resumed after
            it had published.
        shards: The shards that the job has added. The last may have been recorded but never renamed into place.
        published: The digest of the manifest that the job was about to publish, if it came that far.
        obsolete: The entries whose files are to be deleted, unless a live snapshot keeps them.
    """

    kind: str
    base: str | None
    settings: Manifest
    keeps_base: bool
    earlier_rows: int = 0
    shards: list[ShardEntry] = field(default_factory=list)
    published: str | None = None
    obsolete: list[ShardEntry] = field(default_factory=list)

    @property
    def rows(self) -> int:
        """The number of rows that the job has added."""
        return self.earlier_rows + sum(shard.rows for shard in self.shards)

    @property
    def is_empty(self) -> bool:
        """Whether deleting the journal would lose nothing."""
        return not (self.shards or self.rows or self.obsolete or self.published)

    def pack(self) -> bytes:
        """Return the lines that a job's journal starts with. It appends the others as it goes."""
        job = {"kind": self.kind, "base": self.base, "keeps_base": self.keeps_base, "earlier_rows": self.earlier_rows}
        first = {"job": job | {"settings": self.settings.stored()}, "obsolete": _stored(self.obsolete)}
        return _line(first) + b"".join(map(shard_line, self.shards))


def _stored(shards: list[ShardEntry]) -> list[dict[str, object]]:
    return [shard._asdict() for shard in shards]


def _line(content: Mapping[str, object]) -> bytes:
    """Return a line of the journal: a checksum, a space and a JSON object."""
    text = json.dumps(content).encode()
    return b"%08x %s\n" % (kernel.crc32c(text), text)


def shard_line(shard: ShardEntry) -> bytes:
    """Return the line that records a shard, before its files get their names."""
    return _line({"shard": shard._asdict()})


def writer_line(token: str) -> bytes:
    """Return the line of random text that makes a journal in an object store differ from any other job's."""
    return _line({"writer": token})


def publish_line(digest: str, obsolete: list[ShardEntry]) -> bytes:
    """Return the line that records the manifest about to be published, and the entries that it drops."""
    return _line({"publish": digest, "obsolete": _stored(obsolete)})


def parse_journal(data: bytes, path: str) -> Journal:
    """Return the journal that a file holds, without a last line that was cut short. `path` is for messages."""
    *lines, _torn_line = data.split(b"\n")
    try:
        for number, line in enumerate(lines, 1):
            if line[:_CHECKSUM_SIZE] != b"%08x " % kernel.crc32c(line[_CHECKSUM_SIZE:]):
                raise ValueError(f"line {number} fails its checksum")
        first, *entries = (json.loads(line[_CHECKSUM_SIZE:]) for line in lines)
        job = first["job"]
        check_version(job["settings"]["version"], path)
        check_requires(job["settings"]["requires"], path)
        settings = Manifest.from_stored(job["settings"])
        journal = Journal(job["kind"], job["base"], settings, job["keeps_base"], int(job["earlier_rows"]))
        for entry in [first, *entries]:
            if "shard" in entry:
                journal.shards.append(ShardEntry.from_stored(entry["shard"]))
            journal.published = entry.get("publish")
            journal.obsolete += map(ShardEntry.from_stored, entry.get("obsolete", ()))
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise CorruptError(
            f"{path}, the journal of an unfinished job, is damaged: {error}; `recordfmt repair` can save the "
            "shards that the job sealed, and deleting the journal gives the job up"
        ) from None
    return journal
