"""What the modules of refused cases share."""

from typing import Any, NamedTuple

FEATURE = "feature-from-the-future"
VERSION = 77


class Case(NamedTuple):
    """`data` is a lone shard, or the files of a folder. The attributes after it are keys of `cases.json`."""

    name: str
    reason: str
    data: Any
    kind: str = "damaged"
    mentions: str | None = None
    version: int | str | None = None
