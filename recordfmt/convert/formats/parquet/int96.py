"""Read Parquet's INT96 timestamps, which Spark, Hive and Impala write, in any year and to the nanosecond.

pyarrow reads them as 64 bits of nanoseconds, which wrap round outside the years 1678 to 2261. Asking it for a coarser
unit drops digits, and moves by 584 years the times before 1970 that its own older releases wrote, whose time of day is
negative. So pyarrow is told that the values are 12 plain bytes, which are stored alike, and they are decoded here.
"""

import io
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recordfmt.arrow.nesting import LeafPath, leaf_types, map_leaves
from recordfmt.arrow.times import timestamp_text

_INT96 = np.dtype([("nanoseconds", "<i8"), ("julian_day", "<i4")])
_JULIAN_DAY_OF_1970 = 2_440_588
_NANOSECONDS_PER_DAY = 86_400 * 10**9
_DAYS_IN_64_BITS = 2**63 // _NANOSECONDS_PER_DAY - 1

# The start of a SchemaElement in Thrift's compact encoding: type INT96, perhaps a length, its repetition, its name.
_INT96_ELEMENT = re.compile(rb"\x15\x06(?:\x25|\x15[\x80-\xff]*[\x00-\x7f]\x15)([\x00\x02\x04]\x18)")
_BYTES_ELEMENT = b"\x15\x0e\x15\x18\x15\\1"  # type FIXED_LEN_BYTE_ARRAY, length 12
# The start of a column chunk's ColumnMetaData, which repeats the type.
_INT96_CHUNK, _BYTES_CHUNK = b"\x1c\x15\x06\x19", b"\x1c\x15\x0e\x19"


def with_int96_as_bytes(footer: pq.FileMetaData) -> pq.FileMetaData | None:
    """Return a file's footer with each INT96 column declared as 12 bytes, or None if it has no such column."""
    count = sum(column.physical_type == "INT96" for column in footer.schema)
    if not count:
        return None
    footer.write_metadata_file(written := io.BytesIO())
    thrift = written.getvalue()[4:-8]  # between "PAR1", and its length and "PAR1" again
    thrift = _INT96_ELEMENT.sub(_BYTES_ELEMENT, thrift, count).replace(_INT96_CHUNK, _BYTES_CHUNK)
    return pq.read_metadata(io.BytesIO(b"PAR1" + thrift + len(thrift).to_bytes(4, "little") + b"PAR1"))


class Int96Decoder:
    """Turns the INT96 values that were read as bytes into text.

    Args:
        schema: The file's true schema, in which they are timestamps.

    Attributes:
        met_far_date: Whether some value so far would have wrapped round in 64 bits.
    """

    def __init__(self, schema: pa.Schema) -> None:
        self.met_far_date = False
        self._timestamps = {
            path
            for field in schema
            for path, leaf in leaf_types(field.type, (field.name,))
            if leaf == pa.timestamp("ns")
        }

    def decode(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return a batch with its INT96 values as text, at any depth."""
        for number, field in enumerate(batch.schema):
            if any(self._is_int96(path, leaf) for path, leaf in leaf_types(field.type, (field.name,))):
                batch = batch.set_column(number, field.name, map_leaves(batch[number], self._as_text, (field.name,)))
        return batch

    def _is_int96(self, path: LeafPath, leaf_type: pa.DataType) -> bool:
        return path in self._timestamps and leaf_type == pa.binary(_INT96.itemsize)

    def _as_text(self, path: LeafPath, leaves: pa.Array) -> pa.Array:
        if not self._is_int96(path, leaves.type):
            return leaves
        stored = np.frombuffer(leaves.buffers()[1] or b"", _INT96, len(leaves), leaves.offset * _INT96.itemsize)
        days, nanoseconds = np.divmod(stored["nanoseconds"], _NANOSECONDS_PER_DAY)
        days += stored["julian_day"].astype(np.int64) - _JULIAN_DAY_OF_1970
        is_null = np.asarray(leaves.is_null())
        near = pa.array(days * _NANOSECONDS_PER_DAY + nanoseconds, pa.timestamp("ns"), mask=is_null)
        is_far = (abs(days) > _DAYS_IN_64_BITS) & ~is_null
        self.met_far_date |= bool(is_far.any())
        far = map(_far_text, days[is_far].tolist(), nanoseconds[is_far].tolist())
        return pc.replace_with_mask(near.cast(pa.large_string()), is_far, pa.array(far, pa.large_string()))


def _far_text(days: int, nanoseconds: int) -> str:
    count = days * _NANOSECONDS_PER_DAY + nanoseconds
    # Spark holds 64 bits of microseconds, and its latest ones overflow when it counts them from Julian day 0.
    if count < -(2**63) * 1000:
        count += 2**64 * 1000
    return timestamp_text(count, "ns")
