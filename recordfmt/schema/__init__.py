"""Field types, and the conversion between users' values and what a field stores. spec/schema.md defines the types.

`fields.py` holds `Field` and `Schema`. `content.py` turns a value into its stored bytes and back, with the help of
`numbers.py`, `images.py` and `nested.py`. `infer.py` works out a schema from records.
"""

from recordfmt.schema.fields import Field, Schema

__all__ = ["Field", "Schema"]
