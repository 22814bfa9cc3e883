import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from recordfmt.kernel.contract import SYNC, ZSTD_MAGIC, Bytes, Converter, Integers, Kind, Layout, Slot, value_at
from recordfmt.kernel.twin.checksum import crc32c

_CODES = {2: "H", 4: "I", 8: "Q"}


class Encoder:
    """Gathers records in a buffer. They get their row numbers, and so their heads' checksums, from `stamp`.

    `converters` turn users' values into stored ones. For the fields that `direct` marks, a kernel may do without the
    converter when a value already has the right type.
    """

    def __init__(self, slots: Sequence[Slot], converters: Sequence[Converter], direct: Sequence[bool]) -> None:
        self._slots, self._converters, self._layout = slots, converters, Layout(slots)
        self._buffer, self._bounds = bytearray(), [0]
        self.row_limit = self.size_limit = 1 << 62
        self.reached = 0  # the row that `extend` or `check` began last, and so the one at fault if it raised

    @property
    def rows(self) -> int:
        return len(self._bounds) - 1

    @property
    def size(self) -> int:
        return len(self._buffer)

    def add(self, values: tuple[Any, ...]) -> bool:
        """Append a record, whole or not at all, from its values in schema order. True once a limit is reached."""
        self._append(self._convert(values))
        return self.rows >= self.row_limit or self.size >= self.size_limit

    def add_record(self, record: dict[Any, Any]) -> bool | None:
        """The same for a dict. None, with nothing added, unless its keys are just the fields' names."""
        if record.keys() != {slot.name for slot in self._slots}:
            return None
        return self.add(tuple(record[slot.name] for slot in self._slots))

    def extend(self, columns: tuple[Any, ...], start: int, stop: int, size: int) -> int:
        """Append rows from `start` until `stop`, or until `size` bytes are held, and give the first row left.

        A column is a tuple of users' values, or a `Column` of contiguous values that have the field's dtype already.
        """
        for row in range(start, stop):
            if self.size >= size:
                return row
            self._append(self._convert_row(columns, row))
        return stop

    def check(self, columns: tuple[Any, ...], start: int, stop: int) -> None:
        """Raise what `extend` would, and keep nothing."""
        for row in range(start, stop):
            self._convert_row(columns, row)

    def contents(self, buffer: Bytes, starts: Integers, position: int, planes: int) -> tuple[Bytes, Integers]:
        """One field of uncompressed records: all contents, each split into `planes` byte planes, and their bounds."""
        values = [self._stored_at(buffer, start)[position] for start in starts.tolist()]
        contents = [b"" if value is None else value[1].reshape(-1, planes).T.tobytes() for value in values]
        return np.frombuffer(b"".join(contents), np.uint8), np.cumsum([0, *map(len, contents)], dtype=np.int64)

    def add_compressed(self, buffer: Bytes, starts: Integers, compressed: Sequence[tuple[int, int, Any]]) -> None:
        """Append uncompressed records again, with zstd frames in place of the values that are larger.

        `compressed` has a field's position, its codec, and a whole frame for each record.
        """
        for at, start in enumerate(starts.tolist()):
            stored = self._stored_at(buffer, start)
            for position, codec, frames in compressed:
                frame, value = bytes(frames[at])[len(ZSTD_MAGIC) :], stored[position]
                if value is not None and len(frame) < len(value[1]):
                    stored[position] = codec, frame, value[2]
            self._append(stored)

    def truncate(self, rows: int) -> None:
        """Forget all but the first `rows` records."""
        if not 0 <= rows <= self.rows:
            raise IndexError(rows)
        del self._bounds[rows + 1 :]
        del self._buffer[self._bounds[-1] :]

    def drain(self) -> tuple[Bytes, Integers]:
        """Give up the buffer, with each record's start and then the last one's end."""
        drained = np.frombuffer(self._buffer, np.uint8), np.array(self._bounds, np.int64)
        self._buffer, self._bounds = bytearray(), [0]
        return drained

    def stamp(self, buffer: Bytes, starts: Integers, first_row: int) -> None:
        """Number the records at `starts` from `first_row`, and write their heads' checksums."""
        data = buffer.data
        for row, start in enumerate(starts.tolist(), first_row):
            end = start + self._layout.head_size(self._width_at(buffer, start))
            struct.pack_into("<I", data, start + 4, row)
            struct.pack_into("<I", data, end - 4, crc32c(data[start : end - 4]))

    def _convert_row(self, columns: tuple[Any, ...], row: int) -> list[Any]:
        self.reached = row
        return self._convert([value_at(column, row) for column in columns])

    def _convert(self, values: Sequence[Any]) -> list[Any]:
        return [convert(value) for convert, value in zip(self._converters, values, strict=True)]

    def _stored_at(self, buffer: Bytes, start: int) -> list[Any]:
        """A record's values, as converters give them."""
        record, width = buffer[start:], self._width_at(buffer, start)
        stored: list[Any] = []
        used = self._layout.head_size(width)
        for position, slot in enumerate(self._slots):
            place, bit = self._layout.place(position, width), self._layout.null_bits.get(position)
            if bit is not None and record[8 + width + bit // 8] >> bit % 8 & 1:
                stored.append(None)
            elif slot.kind == Kind.SCALAR:
                stored.append(record[place : place + slot.dtype.itemsize].tobytes())
            else:
                codec, size, *extents = struct.unpack_from(f"<B{1 + slot.extents}{_CODES[width]}", record.data, place)
                if used + size > len(record):
                    raise ValueError("no record there")
                stored.append((codec, record[used : used + size], extents))
                used += size
        return stored

    def _width_at(self, buffer: Bytes, start: int) -> int:
        width: int = buffer.item(start + 3) if 0 <= start <= len(buffer) - 4 else 0
        if width not in _CODES or start + self._layout.head_size(width) > len(buffer):
            raise ValueError("no head there")
        return width

    def _append(self, stored: list[Any]) -> None:
        bodies = {
            position: bytes(value[1])
            for position, value in enumerate(stored)
            if value is not None and self._slots[position].kind != Kind.SCALAR
        }
        body = sum(map(len, bodies.values()))
        widest = max((extent for position in bodies for extent in stored[position][2]), default=0)
        width = next(w for w in _CODES if max(widest, self._layout.head_size(w) + body) < 1 << 8 * w)
        head = bytearray(self._layout.head_size(width))
        struct.pack_into(f"<3sBI{_CODES[width]}", head, 0, SYNC, width, 0, len(head) + body)
        for position, value in enumerate(stored):
            place = self._layout.place(position, width)
            if value is None:
                bit = self._layout.null_bits[position]
                head[8 + width + bit // 8] |= 1 << bit % 8
            elif position in bodies:
                data, form = bodies[position], f"<B{1 + self._slots[position].extents}{_CODES[width]}I"
                struct.pack_into(form, head, place, value[0], len(data), *value[2], crc32c(data))
            else:
                head[place : place + len(value)] = value
        self._buffer += b"".join([head, *bodies.values()])
        self._bounds.append(len(self._buffer))
