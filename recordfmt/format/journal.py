"""The record of an unfinished job: see "Publishing" in spec/manifest.md."""

import json
from dataclasses import dataclass, field
from typing import Any

from recordfmt import kernel
from recordfmt.errors import CorruptError
from recordfmt.format.manifest import Manifest, ShardEntry
from recordfmt.format.versions import check_requires, check_version

JOURNAL = ".pending"


@dataclass
class Journal:
    kind: str  # a writer's mode, or "merge", "reindex" or "repair"
    base: str | None  # the digest of the manifest that the job started from
    settings: Manifest  # what the job will publish, less the shards
    keeps_base: bool  # whether the base's shards come first
    earlier_rows: int = 0  # rows of this job that the base already has
    shards: list[ShardEntry] = field(default_factory=list)
    published: str | None = None  # the digest of the manifest that the job was about to publish
    obsolete: list[ShardEntry] = field(default_factory=list)  # to delete, unless the manifest or `shards` has them

    @property
    def rows(self) -> int:
        return self.earlier_rows + sum(shard.rows for shard in self.shards)

    @property
    def is_empty(self) -> bool:
        """Whether deleting it would lose nothing."""
        return not (self.shards or self.rows or self.obsolete or self.published)

    def pack(self) -> bytes:
        job = {"kind": self.kind, "base": self.base, "keeps_base": self.keeps_base, "earlier_rows": self.earlier_rows}
        first = {"job": job | {"settings": self.settings.stored()}, "obsolete": _stored(self.obsolete)}
        return _line(first) + b"".join(map(shard_line, self.shards))


def _stored(shards: list[ShardEntry]) -> list[dict[str, Any]]:
    return [shard._asdict() for shard in shards]


def _line(content: dict[str, Any]) -> bytes:
    text = json.dumps(content).encode()
    return b"%08x %s\n" % (kernel.crc32c(text), text)


def shard_line(shard: ShardEntry) -> bytes:
    return _line({"shard": shard._asdict()})


def writer_line(token: str) -> bytes:
    return _line({"writer": token})


def publish_line(digest: str, obsolete: list[ShardEntry]) -> bytes:
    return _line({"publish": digest, "obsolete": _stored(obsolete)})


def parse_journal(data: bytes, path: str) -> Journal:
    """Return the journal that a file holds, without a last line that was cut short. `path` is for messages."""
    *lines, _torn = data.split(b"\n")
    try:
        for number, line in enumerate(lines, 1):
            if line[:9] != b"%08x " % kernel.crc32c(line[9:]):
                raise ValueError(f"line {number} fails its checksum")
        first, *entries = (json.loads(line[9:]) for line in lines)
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
