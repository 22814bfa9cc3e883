"""Reading a field's present values or lengths from whichever indexes hold them, a bounded number of rows at a time."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from recordfmt.format.index import LengthColumn
from recordfmt.index.file_column import Chunk as Chunk
from recordfmt.index.file_column import FileColumn, array_dtype
from recordfmt.index.holders import Holders, Located
from recordfmt.index.names import Subject, field_of, is_list
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.schema import Field

if TYPE_CHECKING:
    from recordfmt.index.indexes import Indexes

Step = TypeVar("Step")

NUMBER_CHUNK_ROWS = 1 << 16  # single numbers come as arrays
OTHER_CHUNK_ROWS = 1 << 13  # any other value comes as a Python object
_EDITED_CHUNK_ROWS = 1 << 14  # routing rows takes a dozen arrays, whose memory the allocator then keeps
_FIRST_ROWS = 64  # of a chunk of values whose sizes are not known yet
_GROWTH = 8  # from one chunk's rows to the next, at most
_NUMBER_BYTES = 32  # the memory that holding and sorting takes for a number
_OBJECT_BYTES = 96  # and for a Python object, besides its characters


class IndexColumn:
    """One field or length across all of a dataset's indexes. Of a list, it gives each row's distinct items.

    Its arrays have the field's type, except that every float is a float64, and strings and bytes are objects.
    """

    def __init__(self, holders: Holders, subject: Subject) -> None:
        self._catalog, self._files, self._holders = holders.catalog, holders.files, holders.of(field_of(subject))
        self._subject, self.is_list, self.dtype = subject, is_list(subject), array_dtype(subject)
        self._chunk_size = NUMBER_CHUNK_ROWS if self.dtype.kind != "O" and not self.is_list else OTHER_CHUNK_ROWS
        self._recent: dict[int, FileColumn] = {}  # the next rows are likely in the same files, whose NaNs these know

    @classmethod
    def of_field(cls, indexes: "Indexes", field: Field) -> Self:
        """Return the values of an indexed field."""
        return cls(indexes.holders, field)

    @classmethod
    def of_length(cls, indexes: "Indexes", column: LengthColumn) -> Self:
        """Return one size of a field's values, such as their lengths or their heights."""
        return cls(indexes.holders, column)

    def chunks(self) -> Iterator[Chunk]:
        """Yield the values of all stored rows, in order. The owners of a list's items are stored rows."""
        if not self._catalog.is_edited:
            for shard in self.ahead(range(len(self._catalog)), lambda shard: shard):
                start = self._catalog.starts.item(shard)
                for chunk in self.in_file(shard).chunks():
                    yield chunk if chunk.owners is None else chunk._replace(owners=chunk.owners + start)
        elif self.is_list:
            yield from (chunk for chunk in in_chunks(self._catalog.rows, self.take_items) if len(chunk.values))
        else:
            size = min(self._chunk_size, _EDITED_CHUNK_ROWS)
            for first in range(0, self._catalog.rows, size):
                yield self.take(np.arange(first, min(first + size, self._catalog.rows)))

    def pick(self, rows: Integers) -> Iterator[tuple[Integers, Chunk]]:
        """Yield the values of some stored rows, in chunks, each with the position in `rows` of every value's row.

        The rows may repeat and be in any order. Only the files that hold some are read.
        """
        for column, (_, records, positions) in self.locate(rows):
            if column is not None:
                for places, chunk in column.pick(records):
                    yield positions[places], chunk
            elif not self.is_list:
                values = np.full(len(records), None if self.dtype.kind == "O" else 0, self.dtype)
                yield positions, Chunk(values, np.ones(len(records), bool))

    def take(self, rows: Integers) -> Chunk:
        """Return the value of each of some stored rows. The field must not be a list."""
        values, nulls = np.empty(len(rows), self.dtype), np.empty(len(rows), bool)
        for positions, chunk in self.pick(rows):
            values[positions], nulls[positions] = chunk.values, chunk.nulls
        return Chunk(values, nulls)

    def take_items(self, rows: Integers) -> Chunk:
        """Return the distinct items of some stored rows' lists in order. Their owners are positions in `rows`."""
        parts = [chunk._replace(owners=positions) for positions, chunk in self.pick(rows)]
        return by_owner(join_chunks(parts or [Chunk(np.empty(0, self.dtype), np.empty(0, bool), rows[:0])]))

    def locate(self, rows: Integers) -> Iterator[tuple[FileColumn | None, Located]]:
        """Yield the column in each file that holds some of these stored rows. Rows that no file holds get None."""
        earlier, self._recent = self._recent, {}
        for located in self.ahead(self._holders.locate(rows), lambda located: located.number):
            if located.number == NOWHERE:
                yield None, located
                continue
            column = earlier.get(located.number) or self.in_file(located.number)
            if len(rows) <= self._chunk_size:  # a larger request is no step of a walk, and may meet every file
                self._recent[located.number] = column
            yield column, located

    def ahead(self, steps: Iterable[Step], number_of: Callable[[Step], int]) -> Iterator[Step]:
        """Yield the steps of a loop that each read one file or NOWHERE, and download remote indexes a few at a time."""
        return self._files.covering([self._subject]).ahead(steps, lambda step: {number_of(step)} - {NOWHERE})

    def in_file(self, number: int) -> FileColumn:
        """Return the column as one file has it, with the values that were deleted or replaced since."""
        return FileColumn(self._files, number, self._subject, self._chunk_size)


def in_chunks(length: int, take: Callable[[Integers], Chunk]) -> Iterator[Chunk]:
    """Yield the values of `length` rows in order, so many rows at a time that a chunk takes a few megabytes.

    Args:
        length: The number of rows.
        take: Gives the values of some of them. Its owners are positions among those, and are yielded as rows.
    """
    first, count = 0, min(_FIRST_ROWS, OTHER_CHUNK_ROWS)
    while first < length:
        chunk = take(np.arange(first, min(first + count, length)))
        yield chunk if chunk.owners is None else chunk._replace(owners=chunk.owners + first)
        first += count
        fitting = count * _NUMBER_BYTES * NUMBER_CHUNK_ROWS // max(memory_of(chunk.values), 1)
        count = max(min(_GROWTH * count, fitting, NUMBER_CHUNK_ROWS), 1)


def memory_of(values: NDArray[Any]) -> int:
    """Return about how many bytes it takes to hold and sort some values."""
    if values.dtype.kind != "O":
        return _NUMBER_BYTES * len(values)
    return _OBJECT_BYTES * len(values) + sum(map(operator.length_hint, values.tolist()))


def join_chunks(parts: Sequence[Chunk]) -> Chunk:
    """Return the values of one or more chunks, end to end. Either all have owners, or none has."""
    if len(parts) == 1:
        return parts[0]
    owners = [part.owners for part in parts if part.owners is not None]
    return Chunk(
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.nulls for part in parts]),
        np.concatenate(owners) if owners else None,
    )


def by_owner(chunk: Chunk) -> Chunk:
    """Return a chunk's values in the order of their owners. Those of one owner keep their order."""
    assert chunk.owners is not None
    order = np.argsort(chunk.owners, kind="stable")
    return Chunk(chunk.values[order], chunk.nulls[order], chunk.owners[order])
