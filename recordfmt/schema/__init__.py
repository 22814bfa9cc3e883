"""Types, and how users' values become the content of a field: see spec/schema.md."""

from recordfmt.schema.fields import Field, Schema

__all__ = ["Field", "Schema"]
