"""A record's bytes, which are a head and then the values: see spec/record.md.

The kernel does the work for each record, and these modules tell it the schema and finish what it returns. `layout`
describes the bytes, `reader` turns them into values with `decompressor` and `columns`, and `encoder` turns values into
bytes. Only writers import `encoder`.
"""

from recordfmt.format.record.columns import image_column, masked
from recordfmt.format.record.decompressor import Decompressor
from recordfmt.format.record.layout import layout_of, slots_of, spans_of
from recordfmt.format.record.reader import Batch, Record, RecordReader, Unreadable

__all__ = [
    "Batch",
    "Decompressor",
    "Record",
    "RecordReader",
    "Unreadable",
    "image_column",
    "layout_of",
    "masked",
    "slots_of",
    "spans_of",
]
