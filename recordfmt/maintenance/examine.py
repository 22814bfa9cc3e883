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
    OFFSET_SIZE,
    TRAILER_SIZE,
    UNHASHED_SIZE,
    Header,
    Trailer,
    read_header,
    read_trailer,
    stated_trailer,
)
from recordfmt.io.runs import read_run, runs, split_run
from recordfmt.kernel.contract import Bytes, Integers
from recordfmt.maintenance.problems import DamagedRows
from recordfmt.maintenance.scan import RecordScanner, find_all
from recordfmt.storage import Readable
from recordfmt.storage.files import BLOCK

_BATCH_ROWS = 256  # records decoded at once, which may be far larger than they are stored
_NO_HEAD = "no intact head was found"


class IntactRecords(NamedTuple):
    """Consecutive records of a shard that pass every check."""

    buffer: Bytes
    bounds: Integers  # where in `buffer` each record starts, and the last one ends
    file_offset: int  # how far the shard has been read, for reporting progress


class ShardExaminer:
    """Finds what is left of a shard's header, footer and records.

    Attributes:
        header: The header or its copy, or None if neither is intact.
        stated_trailer: The trailer if it passes its checksum, whether or not it fits the rest of the file.
        problems: What is wrong with the file as a whole. `check_file` completes the list.
    """

    def __init__(self, file: Readable) -> None:
        self._file = file
        self.problems: list[str] = []
        self.stated_trailer = stated_trailer(file)
        self.header: Header | None = None
        self._trailer: Trailer | None = None  # set only if it fits the file
        self._records_start: int | None = None  # set only if the first header is intact
        with self._recording_problems():
            self._trailer = read_trailer(file)
        self._find_header()

    @property
    def stated_rows(self) -> int | None:
        """The number of rows that the trailer gives, or None if the trailer is lost."""
        return self.stated_trailer.rows if self.stated_trailer else None

    def records(self, header: Header, rows: int | None) -> Iterator[IntactRecords | DamagedRows]:
        """Yield every row of the shard in order, as intact or as damaged.

        Args:
            header: The header to decode with, which is the caller's guess if the shard's own is lost.
            rows: The number of rows that the shard had, if that is known.
        """
        checker, next_row = _RecordChecker(header), 0
        for first_row, offsets in self.find_runs(header, rows):
            if first_row > next_row:
                yield DamagedRows(next_row, first_row - next_row, None, _NO_HEAD)
            yield from checker.classify(*read_run(self._file, offsets), first_row, int(offsets[-1]))
            next_row = first_row + len(offsets) - 1
        if rows is None:
            reason = "with no footer or manifest, any rows from here on cannot be counted"
            yield DamagedRows(next_row, None, None, reason)
        elif next_row < rows:
            yield DamagedRows(next_row, rows - next_row, None, _NO_HEAD)

    def check_file(self) -> None:
        """Add to `problems` what is wrong with the footer, and any damage that only the shard's id shows."""
        trailer, file = self._trailer, self._file
        if trailer is not None:
            if not self._table_is_intact:
                self.problems.append("its offset table fails its checksum")
            if self._records_start is not None:
                copy = file.read(trailer.header_copy_offset, trailer.header_size)
                if copy != file.read(0, self._records_start):
                    self.problems.append("the copy of its header is damaged")
            if file.sha256(file.size - UNHASHED_SIZE) != trailer.id:
                self.problems.append("its content does not match its id")
        if file.bad_blocks:
            self.problems.append(f"the disk cannot read {len(file.bad_blocks) * BLOCK:,} of its bytes")

    @contextlib.contextmanager
    def _recording_problems(self) -> Iterator[None]:
        """Turn a CorruptError into one of `problems`."""
        try:
            yield
        except CorruptError as error:
            self.problems.append(str(error).removeprefix(f"{self._file.path}: "))

    def _find_header(self) -> None:
        """Read the header, or else its copy. An unknown version counts as damage if the copy can be read."""
        try:
            with self._recording_problems():
                self.header, self._records_start = read_header(self._file)
        except UnsupportedError:
            self.header = self._find_header_copy()
            if self.header is None:
                raise
            self.problems.append("its header is damaged")
        if self.header is None:
            self.header = self._find_header_copy()

    def _find_header_copy(self) -> Header | None:
        """Return the header in the footer, if it is intact."""
        file, stated, found = self._file, self.stated_trailer, None
        if stated is not None:
            with contextlib.suppress(CorruptError, UnsupportedError):
                found, _ = read_header(file, max(file.size - TRAILER_SIZE - stated.header_size, 0))
            return found
        # With no trailer to say where the copy is, it is the last header, unless the file was cut short as well.
        for offset in find_all(file, MAGIC, max(file.size - limits.HEADER_BYTES, 1)):
            with contextlib.suppress(CorruptError, UnsupportedError):
                header, size = read_header(file, offset)
                if offset + size + TRAILER_SIZE >= file.size and self._follows_own_table(offset, size):
                    found = header
        return found

    def _follows_own_table(self, header_offset: int, header_size: int) -> bool:
        """Return whether this shard's offset table comes just before a header.

        The header of a shard that is stored inside a value follows a table that counts from another start, or none.
        """
        table_offset = int.from_bytes(self._file.read(max(header_offset - OFFSET_SIZE, 0), OFFSET_SIZE), "little")
        first_record = int.from_bytes(self._file.read(table_offset, OFFSET_SIZE), "little")
        return table_offset < header_offset and first_record == header_size

    @functools.cached_property
    def _table_is_intact(self) -> bool:
        if self._trailer is None:
            return False
        crc = 0
        for chunk in self._file.chunks(self._trailer.table_offset, self._trailer.header_copy_offset):
            crc = kernel.crc32c(chunk, crc)
        return crc == self._trailer.table_crc

    @property
    def usable_trailer(self) -> Trailer | None:
        """The trailer, if it leads to an intact offset table."""
        return self._trailer if self._table_is_intact else None

    def find_runs(self, header: Header, rows: int | None) -> Iterator[tuple[int, Integers]]:
        """Yield the first row and the offsets of each run of records: from the offset table, or else by scanning."""
        if self.usable_trailer is not None:
            yield from runs(self._file, self.usable_trailer)
            return
        checker = _RecordChecker(header)

        def is_intact(row: int, offsets: Integers) -> bool:
            return checker.are_intact(*read_run(self._file, offsets), row)

        max_rows = limits.SHARD_ROWS if rows is None else rows
        scanner = RecordScanner(self._file, header.schema)
        for first_row, offsets in scanner.chains(self._records_start, max_rows, is_intact):
            yield from split_run(first_row, offsets)


class _RecordChecker:
    """Checks records by decoding them, and says which field of a damaged one is at fault."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self._chunked = header.schema.pick(header.chunks or ())  # whose chunks need not be joined to be checked
        self._reader = header.reader([field for field in header.schema if field not in self._chunked])
        self._chunked_reader = header.reader(self._chunked)

    def are_intact(self, buffer: Bytes, bounds: Integers, first_row: int) -> bool:
        """Return whether all the records between `bounds` can be read."""
        try:
            self._reader.batch(spans := spans_of(buffer, bounds, first_row))
            if self._chunked:
                self._chunked_reader.stored_records(spans)
        except Unreadable:
            return False
        return True

    def classify(
        self, buffer: Bytes, bounds: Integers, first_row: int, file_offset: int
    ) -> Iterator[IntactRecords | DamagedRows]:
        """Yield the records between `bounds` in order, as intact or as damaged."""
        count, done = len(bounds) - 1, 0
        for start in range(0, count, _BATCH_ROWS):
            if self.are_intact(buffer, bounds[start : start + _BATCH_ROWS + 1], first_row + start):
                continue
            for at in range(start, min(start + _BATCH_ROWS, count)):
                row, own_bounds = first_row + at, bounds[at : at + 2]
                if not self.are_intact(buffer, own_bounds, row):
                    if at > done:
                        yield IntactRecords(buffer, bounds[done : at + 1], file_offset)
                    yield from self._damaged_fields(spans_of(buffer, own_bounds, row), row)
                    done = at + 1
        if count > done:
            yield IntactRecords(buffer, bounds[done:], file_offset)

    def _damaged_fields(self, spans: kernel.Spans, row: int) -> Iterator[DamagedRows]:
        """Yield a finding for each damaged field of one record, or a single one if its head is damaged."""
        for reader in self._field_readers:
            try:
                reader.record(spans)
            except Unreadable as unreadable:
                yield DamagedRows(row, 1, unreadable.field, str(unreadable))
                if unreadable.field is None:
                    return

    @functools.cached_property
    def _field_readers(self) -> list[RecordReader]:
        """One reader for all scalars, which fail together with the head, and then one for each other field."""
        schema = self._header.schema
        groups = [[field for field in schema if field.is_scalar], *([field] for field in schema if not field.is_scalar)]
        return list(map(self._header.reader, groups))
