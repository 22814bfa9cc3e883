"""The machine's cache: arrays and files that are derived from datasets, built by one process and mapped by all.

An entry is a pure function of its `Key`, which has the digests of what it derives from. So none can be stale, and any
may be evicted or found damaged, and is then built again. docs/cache.md is the page for users.

- `entries` has `arrays`, `find` and `file`, which find or build an entry.
- `drafts` has what a builder writes to, and `checked_array` what a reader gets.
- `folder` has the entries' places on disk, their locks and the size limit, and `keys` their names.
"""

from recordfmt.cache.checked_array import CheckedArray
from recordfmt.cache.drafts import Draft
from recordfmt.cache.entries import Entry, arrays, detached, file, find
from recordfmt.cache.folder import clear, usage
from recordfmt.cache.keys import Key

LEAST_ROWS = 1 << 16  # for fewer, building in memory is quicker than going to the disk, and takes little room

__all__ = [
    "LEAST_ROWS",
    "CheckedArray",
    "Draft",
    "Entry",
    "Key",
    "arrays",
    "clear",
    "detached",
    "file",
    "find",
    "usage",
]
