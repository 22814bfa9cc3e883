import bisect
import itertools
import os
import weakref
from typing import NamedTuple

from recordfmt.kernel.contract import EVERYTHING, Bytes, File, Integers
from recordfmt.kernel.twin.spans import Span, Spans
from recordfmt.storage import mapping

_ANNOUNCED_BYTES = 1 << 20
_MARK_BYTES = 64
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0)  # a FIFO would block


class _Mapped(NamedTuple):
    data: memoryview
    address: int
    table: int

    def offset(self, row: int) -> int:
        return min(int.from_bytes(self.data[self.table + 8 * row :][:8], "little"), self.table)


class _Plain(NamedTuple):
    file: "weakref.ref[File]"
    path: str
    table: int
    mark_at: int
    mark: bytes


class Shards:
    """The shards of a dataset that have been opened. `starts` holds each one's first row, and last the total."""

    def __init__(self, starts: Integers) -> None:
        self._starts: list[int] = starts.tolist()
        self._mapped: dict[int, _Mapped] = {}
        self._plain: dict[int, _Plain] = {}
        self.reopened_rows = 0  # counts those for which a file had to be opened again

    def attach(self, shard: int, buffer: Bytes, table: int) -> None:
        """Hand over a shard's bytes, whose offset table is at `table`. The first buffer given stays."""
        self._check(shard, len(buffer), table)
        self._mapped.setdefault(shard, _Mapped(buffer.data, buffer.ctypes.data, table))

    def attach_file(self, shard: int, file: File, table: int, mark: bytes) -> None:
        """Lend a shard's file, which must stay open for as long as its object lives, for plain reads.

        Once it is gone, each call that needs it opens its path, and accepts a file that still ends with `mark`.
        """
        self._check(shard, file.size, table)
        if len(mark) > min(_MARK_BYTES, file.size):
            raise ValueError("the mark is too long")
        if file.fileno() < 0:
            raise ValueError("the file is closed")
        self._plain[shard] = _Plain(weakref.ref(file), str(file.path), table, file.size - len(mark), mark)

    def _check(self, shard: int, size: int, table: int) -> None:
        if not 0 <= shard < len(self._starts) - 1:
            raise IndexError(shard)
        if not 0 <= table <= size - 8 * (self._starts[shard + 1] - self._starts[shard]):
            raise ValueError("the offset table lies outside the buffer")

    def locate(self, rows: Integers, reach: int = EVERYTHING) -> Spans | None:
        """The spans of these rows, of which at most the first `reach` bytes are wanted.

        None if one is in a shard that is not attached, or if a plain read fails in any way. Scattered records are
        announced to the system before they are read: here always, and in the compiled kernel only while reads are slow.
        """
        places = list(map(self._find, rows.tolist()))
        if not all(shard in self._mapped or shard in self._plain for shard, _ in places):
            return None
        is_scattered = len(rows) > 1 and rows[-1] - rows[0] != len(rows) - 1
        spans: dict[tuple[int, int], Span] = {}
        for shard, group in itertools.groupby(sorted(places), lambda place: place[0]):
            own = [row for _, row in group]
            try:
                read = self._view if shard in self._mapped else self._read
                pieces = read(shard, own, reach, is_scattered)
            except (OSError, EOFError):
                return None
            spans |= {(shard, row): Span(piece, row, shard) for row, piece in zip(own, pieces, strict=True)}
        found = Spans.__new__(Spans)
        found.spans = [spans[place] for place in places]
        return found

    def span(self, row: int) -> Span | None:
        shard, row = self._find(row)
        return Span(self._view(shard, [row], 0, False)[0], row, shard) if shard in self._mapped else None

    def _find(self, row: int) -> tuple[int, int]:
        if not 0 <= row < self._starts[-1]:
            raise IndexError(row)
        shard = bisect.bisect_right(self._starts, row) - 1
        return shard, row - self._starts[shard]

    def _view(self, shard: int, rows: list[int], reach: int, announces: bool) -> list[memoryview]:
        mapped = self._mapped[shard]
        starts = list(map(mapped.offset, rows))
        for row, start in zip(rows, starts, strict=True) if announces else ():
            mapping.announce(mapped.address + start, min(mapped.offset(row + 1) - start, reach, _ANNOUNCED_BYTES))
        return [mapped.data[start : mapped.table] for start in starts]

    def _read(self, shard: int, rows: list[int], reach: int, announces: bool) -> list[memoryview]:
        plain = self._plain[shard]
        file = plain.file()
        descriptor = os.open(plain.path, _OPEN_FLAGS) if file is None else file.fileno()
        try:
            if file is None:
                self.reopened_rows += len(rows)
                if _read_fully(descriptor, plain.mark_at, len(plain.mark)) != plain.mark:
                    raise EOFError
            ranges = []
            for row in rows:
                offsets = _read_fully(descriptor, plain.table + 8 * row, 16)
                start, end = (min(int.from_bytes(half, "little"), plain.table) for half in (offsets[:8], offsets[8:]))
                ranges.append((start, size := min(max(end - start, 0), reach)))
                if announces and size and hasattr(os, "posix_fadvise"):
                    os.posix_fadvise(descriptor, start, min(size, _ANNOUNCED_BYTES), os.POSIX_FADV_WILLNEED)
            return [_read_fully(descriptor, start, size) for start, size in ranges]
        finally:
            if file is None:
                os.close(descriptor)


def _read_fully(descriptor: int, start: int, size: int) -> memoryview:
    data = os.pread(descriptor, size, start) if hasattr(os, "pread") else b""
    if len(data) < size:
        raise EOFError
    return memoryview(data)
