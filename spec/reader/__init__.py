"""A reader of recordfmt version 1, written from the pages beside it. It is meant to be read, and is slow.

`Dataset(path).row(0)` gives a dict. A numeric value is a `Numbers`; the others are None, str, bytes, lists of those,
or what a MessagePack object holds. Each module says which page it follows.
"""

from . import search
from .conventions import Refused, crc32c
from .dataset import Dataset
from .history import History
from .index import check_index
from .journal import discarded_files
from .order import Chance, shuffled_row
from .packing import packed_rows
from .samplers import Data, epoch_of
from .schema import Numbers
from .shard import Shard

__all__ = [
    "Chance", "Data", "Dataset", "History", "Numbers", "Refused", "Shard", "check_index", "crc32c", "discarded_files",
    "epoch_of", "packed_rows", "search", "shuffled_row",
]  # fmt: skip
