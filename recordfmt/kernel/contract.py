"""The types that both kernels take, return and raise. The terms are those of spec/record.md.

A record is a head, which has the scalars and a descriptor of each other value, and then those values' bytes. A field's
position is its number in the schema. An extent is a size in a descriptor, such as the length of a varying axis.
"""

import enum
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]
Buffer: TypeAlias = bytes | bytearray | memoryview | NDArray[np.generic]  # must be contiguous

SYNC = b"\xf5\x52\x9c"  # the first bytes of every record
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # the first bytes of a zstd frame, which a record leaves out
RAW, ZSTD, ZSTD_PLANES, CHUNKED = range(4)  # the codecs
ELIAS_FANO_BLOCK = 256  # the values that are coded together
TAIL = -1  # as the start of a document's piece: what is left of it after as many whole packed rows as it fills
EVERYTHING = 2**63 - 1  # as the `reach` of `Shards.locate`: all the bytes of each record
EXACT_INTEGERS = 2**53  # a float64 holds every integer up to this size


class Kind(enum.IntEnum):
    """How the kernel stores a field's values, and what it decodes them to."""

    SCALAR = 0
    ARRAY = 1
    BYTES = 2
    TEXT = 3


class Slot(NamedTuple):
    """A field of the schema, reduced to what the kernel needs. Bytes and text have the dtype uint8 and the shape (-1,).

    `extents` is how many each value has: one for each -1 of the shape, and then any that only describe the value, such
    as an image's height.
    """

    name: str
    kind: Kind
    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]
    extents: int
    nullable: bool


# A value that is not a scalar, as it goes into a record: its codec, its stored bytes and its extents.
EncodedValue = tuple[int, Buffer, Sequence[int]]

# Checks a user's value for one field and encodes it: a scalar as its bytes, and a null as None.
Converter = Callable[[object], bytes | EncodedValue | None]


class ChunkedValue(NamedTuple):
    """A value with the codec `CHUNKED` as it is stored, of which nothing is checked yet: see spec/chunks.md.

    Attributes:
        stored: All its stored bytes.
        checksum: The checksum in its descriptor, which is that of its directory.
        dtype: The dtype of its items, or uint8 for a field that is not numeric.
        shape: Its shape or, for such a field, the size of its content.
        extents: The extents in its descriptor.
    """

    stored: Bytes
    checksum: int
    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]
    extents: tuple[int, ...]


class ChunkDamage(Exception):
    """A part of a chunked value was refused. The message names it, and completes the sentence "the field ..."."""


class Decompress(Protocol):
    """The decompressor that a `Decoder` calls: once for each field with zstd frames, and for each chunked value."""

    def join_chunks(self, value: ChunkedValue, content: memoryview, /) -> None:
        """Check a chunked value and write its content into a buffer of that size, or raise `ChunkDamage`."""

    def __call__(
        self, position: int, frames: Bytes, bounds: Integers, sizes: Integers, shards: Integers, /
    ) -> Sequence[Buffer | None]:
        """Return the content of each frame, or None for one that cannot be decompressed.

        Args:
            position: The field's position.
            frames: Whole zstd frames, end to end. Number `i` is `frames[bounds[i]:bounds[i + 1]]`.
            bounds: The start of each frame, and then the end of the last.
            sizes: The size that each frame's content must have.
            shards: The shard that each frame comes from, which decides its dictionary.
        """


class Sources(NamedTuple):
    """The files that a `Decoder` joins rows from, in a dataset whose files do not all have just its fields.

    Attributes:
        layouts: For each kind of file, its own fields, and the position of each in the decoder's schema or -1.
        layout_of_file: The number among those of each file's layout. A span's shard is such a file's number.
    """

    layouts: Sequence[tuple[Sequence[Slot], Sequence[int]]]
    layout_of_file: Sequence[int]


def wanted_of_layout(
    slots: Sequence[Slot], wanted: Sequence[int], own_slots: Sequence[Slot], positions: Sequence[int]
) -> list[int]:
    """Return where one layout of `Sources` has those of a decoder's `slots` that are `wanted`."""
    wanted_positions = set(wanted)
    found = [own for own, position in enumerate(positions) if position in wanted_positions]
    if any(own_slots[own][1:] != slots[positions[own]][1:] for own in found):
        raise ValueError("a field must have the same type in every layout")
    return found


class OpenFile(Protocol):
    """What the kernel needs of a file that it is lent: a descriptor to read, and a path by which to open it again."""

    path: Path
    size: int

    def fileno(self) -> int: ...


class Fault(enum.IntEnum):
    """The reason why a record was refused."""

    OUTSIDE = 1  # it runs past the bytes that it may take
    NO_SYNC = 2  # it does not start as a record does
    HEAD_CHECKSUM = 3  # its head fails its checksum
    WRONG_ROW = 4  # it is intact, but has another row's number
    LENGTHS = 5  # its values' lengths do not add up to its own
    CODEC = 6  # a value has an unknown codec
    SIZE = 7  # a value's extents do not fit its stored length, or exceed the limit
    CHECKSUM = 8  # a value fails its checksum
    FRAME = 9  # a value cannot be decompressed to its size
    CONTENT = 10  # text is not UTF-8, or a boolean is neither 0 nor 1
    CHUNK = 11  # a part of a chunked value was refused, and the `ChunkDamage` that is the cause says which


class Damage(Exception):
    """A record was refused. The caller, which knows its row and file, turns this into a CorruptError.

    Attributes:
        at: The record's number among those of the call, or the row's if the spans are grouped.
        position: The position of the field at fault, or -1 for the head. In a row of several records, -2 is for the
            head of the second, and so on.
        fault: The reason.
    """

    def __init__(self, at: int, position: int, fault: int) -> None:
        super().__init__(at, position, fault)
        self.at = at
        self.position = position
        self.fault = Fault(fault)


class ValuePlace(NamedTuple):
    """Where a value's stored bytes lie, and what its record's head says of them."""

    file: int  # the shard of the record's span
    record: int  # the record's row within that file
    offset: int  # from the record's start
    stored: int  # the stored length
    codec: int
    crc: int
    shape: tuple[int, ...]  # for bytes, their number
    extents: tuple[int, ...]


class Column(NamedTuple):
    """One numeric column of a batch that takes more than one array, because its shape varies or it is nullable.

    Attributes:
        values: For a fixed shape, the rows stacked. Otherwise the numbers of all rows, flat.
        offsets: Where each row starts in `values`, and then where the last ends. None for a fixed shape.
        shapes: The shape of each row. None for a fixed shape.
        nulls: True for each row that is null. None unless the field is nullable.
    """

    values: NDArray[Any]
    offsets: Integers | None
    shapes: Integers | None
    nulls: NDArray[np.bool_] | None


def value_at(column: Column | tuple[object, ...], row: int) -> object:
    """Return one row's value from a `Column`, or from a plain tuple of values."""
    if not isinstance(column, Column):
        return column[row]
    if column.nulls is not None and column.nulls[row]:
        return None
    if column.offsets is None or column.shapes is None:
        return column.values[row]
    return column.values[column.offsets[row] : column.offsets[row + 1]].reshape(column.shapes[row])


class FeatureColumn(NamedTuple):
    """One feature of some `tf.train.Example` messages.

    Attributes:
        type: "bytes", "float32" or "int64", or None if there is no value.
        rows: The numbers of the examples that have a list under the feature's name, in order.
        lengths: The length of each of those lists.
        values: The lists end to end, or None if there is no value or they were not asked for.
    """

    type: str | None
    rows: Integers
    lengths: Integers
    values: NDArray[Any] | list[bytes] | None


class Layout:
    """Where each field lies in a record's head.

    A head stores all its lengths and extents with the same width, of 2, 4 or 8 bytes. So an offset is kept as two
    counts, of fixed bytes and of lengths, from the end of the record's own length.

    Attributes:
        null_bits: For the position of each nullable field, the number of its bit in the null bitmap.
        places: For each position, the fixed bytes and the lengths that come before the field.
        fixed: The fixed bytes of all fields, and of the null bitmap.
        lengths: The lengths and extents of all fields.
    """

    def __init__(self, slots: Sequence[Slot]) -> None:
        nullable = [position for position, slot in enumerate(slots) if slot.nullable]
        self.null_bits = {position: bit for bit, position in enumerate(nullable)}
        self.places: dict[int, tuple[int, int]] = {}
        self.fixed, self.lengths = (len(nullable) + 7) // 8, 0
        for position, slot in sorted(enumerate(slots), key=lambda pair: pair[1].kind != Kind.SCALAR):
            self.places[position] = (self.fixed, self.lengths)
            if slot.kind == Kind.SCALAR:
                self.fixed += slot.dtype.itemsize
            else:
                self.fixed += 5  # the codec and the checksum
                self.lengths += 1 + slot.extents

    def place(self, position: int, width: int) -> int:
        """Return the offset of a field's scalar or descriptor in a head of this width."""
        fixed, lengths = self.places[position]
        return 8 + width + fixed + lengths * width

    def head_size(self, width: int) -> int:
        """Return the size of a head of this width, with its checksum."""
        return 8 + width + self.fixed + self.lengths * width + 4


def check_look_up(to: NDArray[Any], pixels: Bytes, tables: NDArray[Any]) -> None:
    """Raise ValueError unless these are arguments of `look_up_pixels` with which it stays within its arrays."""
    if pixels.dtype != np.uint8 or pixels.ndim != 4 or to.shape != pixels.shape or not to.flags.writeable:
        raise ValueError("expected uint8 [images, height, width, channels], and room for as many items")
    if tables.shape != (pixels.shape[3], 256) or not tables.flags.c_contiguous:
        raise ValueError("expected a table of 256 items for each channel")
    if tables.dtype not in (np.int16, np.int32) or to.dtype != tables.dtype:
        raise ValueError("expected tables and room of one type, int16 or int32")
