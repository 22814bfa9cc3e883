"""The adapter for Ray Data: `read` makes a `ray.data.Dataset` of a dataset, and `write` does the reverse."""

from recordfmt.extras import needs_extra

with needs_extra("ray"):
    from recordfmt.ray.datasink import write
    from recordfmt.ray.datasource import read

__all__ = ["read", "write"]
