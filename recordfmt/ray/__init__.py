"""Reading and writing with Ray Data."""

from recordfmt.extras import needs_extra

with needs_extra("ray"):
    from recordfmt.ray.sink import write
    from recordfmt.ray.source import read

__all__ = ["read", "write"]
