"""Going through every byte of one shard, however damaged, to tell what is intact."""

import contextlib
import functools
from collections.abc import Iterator
from typing import NamedTuple

from recordfmt import kernel, limits
from recordfmt.errors import CorruptError, UnsupportedError
from recordfmt.format.record import RecordReader, Unreadable, spans_of
from recordfmt.format.shard import (
    MAGIC,
    TRAILER_SIZE,
    Header,
    Trailer,
    read_header,
    read_run,
    read_trailer,
    runs,
    split_run,
    stated_trailer,
)
from recordfmt.kernel.contract import Bytes, Integers
from recordfmt.maintenance.scan import Scanner, find
from recordfmt.storage import Readable
from recordfmt.storage.files import BLOCK

_BATCH = 256  # records decoded at once, which may be far larger than they are stored


class Intact(NamedTuple):
    buffer: Bytes
    bounds: Integers
    reached: int  # how far into the file


class Damaged(NamedTuple):
    """Rows of the shard from `row` on. `rows` is None if nothing says where the shard ended."""

    row: int
    rows: int | None
    field: str | None
    problem: str


class Examination:
    """`problems` are those of the file as a whole. `header` is None if no copy of it is intact."""

    def __init__(self, file: Readable) -> None:
        self.file = file
        self.problems: list[str] = []
        self.stated = stated_trailer(file)
        self._trailer: Trailer | None = None  # if it fits the file
        self._start: int | None = None  # of the records
        self.header: Header | None = None
        with self._noting():
            self._trailer = read_trailer(file)
        self._find_header()

    @contextlib.contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except CorruptError as error:
            self.problems.append(str(error).removeprefix(f"{self.file.path}: "))

    def _find_header(self) -> None:
        unsupported = None
        try:
            with self._noting():
                self.header, self._start = read_header(self.file)
            if self.header is not None:
                return
        except UnsupportedError as error:
            unsupported = error
        # With no trailer to say where the copy is, it is the last header, unless the file was cut short as well.
        places = [self.file.size - TRAILER_SIZE - self.stated.header_size] if self.stated else []
        for place in places or find(self.file, MAGIC, max(self.file.size - limits.HEADER_BYTES, 1)):
            with contextlib.suppress(CorruptError, UnsupportedError):
                header, size = read_header(self.file, max(place, 0))
                if self.stated or (place + size + TRAILER_SIZE >= self.file.size and self._ends_own_table(place)):
                    self.header = header
        if unsupported is not None:
            if self.header is None:
                raise unsupported
            self.problems.append("its header is damaged")

    def _ends_own_table(self, place: int) -> bool:
        """A header inside a value comes after a table that counts from another start, or after none."""
        table = int.from_bytes(self.file.read(max(place - 8, 0), 8), "little")
        first = int.from_bytes(self.file.read(table, 8), "little")
        return table < place and first == read_header(self.file, place)[1]

    def check_footer(self) -> None:
        """Note what is wrong outside the records, and anything that only the id shows."""
        trailer, file = self._trailer, self.file
        if trailer is not None:
            if not self._table_is_intact:
                self.problems.append("its offset table fails its checksum")
            if self._start is not None and file.read(0, self._start) != file.read(
                trailer.header_copy, trailer.header_size
            ):
                self.problems.append("the copy of its header is damaged")
            if file.sha256(file.size - 40) != trailer.id:
                self.problems.append("its content does not match its id")
        if file.bad_blocks:
            self.problems.append(f"the disk cannot read {len(file.bad_blocks) * BLOCK:,} of its bytes")

    @functools.cached_property
    def _table_is_intact(self) -> bool:
        if self._trailer is None:
            return False
        crc = 0
        for chunk in self.file.chunks(self._trailer.table, self._trailer.header_copy):
            crc = kernel.crc32c(chunk, crc)
        return crc == self._trailer.table_crc

    def records(self, header: Header, rows: int | None) -> Iterator[Intact | Damaged]:
        """Account for every row, in order. `rows` is how many the shard had, if that is known."""
        checker, next_row = _Checker(header), 0
        for first_row, offsets in self._runs(header, rows, checker):
            if first_row > next_row:
                yield Damaged(next_row, first_row - next_row, None, "no intact head was found")
            yield from checker.sift(*read_run(self.file, offsets), first_row, int(offsets[-1]))
            next_row = first_row + len(offsets) - 1
        if rows is None:
            yield Damaged(next_row, None, None, "with no footer or manifest, any rows from here on cannot be counted")
        elif next_row < rows:
            yield Damaged(next_row, rows - next_row, None, "no intact head was found")

    def _runs(self, header: Header, rows: int | None, checker: "_Checker") -> Iterator[tuple[int, Integers]]:
        if self._trailer is not None and self._table_is_intact:
            yield from runs(self.file, self._trailer)
            return

        def is_whole(row: int, offsets: Integers) -> bool:
            return checker.passes(*read_run(self.file, offsets), row)

        most = limits.SHARD_ROWS if rows is None else rows
        for first_row, offsets in Scanner(self.file, header.schema).chains(self._start, most, is_whole):
            yield from split_run(first_row, offsets)


class _Checker:
    def __init__(self, header: Header) -> None:
        self._header = header
        self._reader = header.reader(header.schema.fields)

    @functools.cached_property
    def _field_readers(self) -> list[RecordReader]:
        """The first reads all scalars, which fail together with the head."""
        schema = self._header.schema
        groups = [[field for field in schema if field.is_scalar], *([field] for field in schema if not field.is_scalar)]
        return list(map(self._header.reader, groups))

    def passes(self, buffer: Bytes, bounds: Integers, first_row: int) -> bool:
        try:
            self._reader.batch(spans_of(buffer, bounds, first_row))
        except Unreadable:
            return False
        return True

    def sift(self, buffer: Bytes, bounds: Integers, first_row: int, reached: int) -> Iterator[Intact | Damaged]:
        count, done = len(bounds) - 1, 0
        for start in range(0, count, _BATCH):
            if self.passes(buffer, bounds[start : start + _BATCH + 1], first_row + start):
                continue
            for at in range(start, min(start + _BATCH, count)):
                if not self.passes(buffer, bounds[at : at + 2], first_row + at):
                    if at > done:
                        yield Intact(buffer, bounds[done : at + 1], reached)
                    yield from self._explain(spans_of(buffer, bounds[at : at + 2], first_row + at), first_row + at)
                    done = at + 1
        if count > done:
            yield Intact(buffer, bounds[done:], reached)

    def _explain(self, spans: kernel.Spans, row: int) -> Iterator[Damaged]:
        for reader in self._field_readers:
            try:
                reader.record(spans)
            except Unreadable as unreadable:
                yield Damaged(row, 1, unreadable.field, str(unreadable))
                if unreadable.field is None:
                    return
