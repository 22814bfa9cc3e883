"""The handles that `rf.open(lazy=...)` gives in place of large values, which read only the parts that are touched."""

from recordfmt.lazy.array import LazyArray
from recordfmt.lazy.file import LazyFile

__all__ = ["LazyArray", "LazyFile"]
