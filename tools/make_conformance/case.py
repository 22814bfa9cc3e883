"""What the modules of refused cases share."""

from typing import Any, NamedTuple

from .build import frame

FEATURE = "feature-from-the-future"
VERSION = 77
ZEROS_64_MIB = [2**17] * 512
SIXTEEN = frame([bytes(16)], 16)
# A frame of one compressed block, with no literals and one match of the 8 bytes before its start.
FROM_DICTIONARY = bytes.fromhex("2008 3d0000 00 01 54 00 03 05 0b")


class Case(NamedTuple):
    """`data` is a lone shard, or the files of a folder. The attributes after it are keys of `cases.json`."""

    name: str
    reason: str
    data: Any
    kind: str = "damaged"
    mentions: str | None = None
    version: int | str | None = None
