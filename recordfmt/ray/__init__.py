"""The adapter for Ray.

`read` makes a `ray.data.Dataset` of a dataset, and `write` does the reverse. `add_fields` computes fields on a cluster.
"""

from recordfmt.extras import needs_extra

with needs_extra("ray"):
    from recordfmt.ray.computed import add_fields
    from recordfmt.ray.datasink import write
    from recordfmt.ray.datasource import read

__all__ = ["add_fields", "read", "write"]
