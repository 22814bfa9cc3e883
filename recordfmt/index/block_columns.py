"""The columns on which a condition is evaluated, a block of rows at a time: from the cache, or from the indexes."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from recordfmt.index import stored_columns
from recordfmt.index.class_column import Classes
from recordfmt.index.column_store import IndexColumn
from recordfmt.index.indexes import Indexes
from recordfmt.index.names import Subject, is_list
from recordfmt.index.number_column import Numbers
from recordfmt.index.predicate.domains import CodeDomain, Domain, NumberDomain, ObjectDomain
from recordfmt.index.rowset import Mask
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field
from recordfmt.table.catalog import ROW_ID, Catalog

_ITEMS_AT_ONCE = 1 << 16
_LISTS_AT_ONCE = 1 << 10  # of a sparse block, whose items are gathered


class Block(NamedTuple):
    """Some stored rows: all from `first` up to `end`, or only the rising `rows` among those."""

    first: int
    end: int
    rows: Integers | None = None

    @property
    def size(self) -> int:
        """The number of rows."""
        return self.end - self.first if self.rows is None else len(self.rows)

    def listed(self) -> Integers:
        """Return the rows."""
        return np.arange(self.first, self.end) if self.rows is None else self.rows


class Piece(NamedTuple):
    """The value of each row of a block or, of a list, some of the items."""

    values: NDArray[Any]
    nulls: Mask | None = None  # which are None, unless none can be
    owners: NDArray[np.integer[Any]] | None = None  # for items, the place of each one's row in the block


class BlockColumn(Protocol):
    """A field or measure that can be read by stored row."""

    block_rows: int  # the most that a block should span, so that reading it takes little memory

    @property
    def domain(self) -> Domain:
        """What its arrays mean."""

    def read(self, block: Block) -> Iterator[Piece]:
        """Yield one piece for a block or, of a list, any number. The pages of each are given up after its use."""


class _CachedNumbers:
    block_rows = 1 << 18

    def __init__(self, numbers: Numbers) -> None:
        self._arrays = [numbers.values] if numbers.nulls is None else [numbers.values, numbers.nulls]
        self.domain = NumberDomain(numbers.dtype)

    def read(self, block: Block) -> Iterator[Piece]:
        first, end, rows = block
        yield Piece(*[array.read(first, end) if rows is None else array.take(rows) for array in self._arrays])
        for array in self._arrays:
            array.release(first, end)


class _CachedClasses:
    block_rows = 1 << 18

    def __init__(self, classes: Classes, is_list: bool) -> None:
        self._classes, self._is_list = classes, is_list
        self.domain = CodeDomain(classes.distinct, classes.codes.dtype)

    def read(self, block: Block) -> Iterator[Piece]:
        return self._read_codes(block) if self._classes.offsets is None else self._read_items(block)

    def _read_codes(self, block: Block) -> Iterator[Piece]:
        (first, end, rows), distinct, column = block, self._classes.distinct, self._classes.codes
        codes = column.read(first, end) if rows is None else column.take(rows)
        if self._is_list:  # of which each happens to have one item
            yield Piece(codes, owners=np.arange(block.size))
        else:
            yield Piece(codes, codes == codes.dtype.type(len(distinct) - 1) if distinct.has_null else None)
        column.release(first, end)

    def _read_items(self, block: Block) -> Iterator[Piece]:
        codes, owners, offsets = self._classes.codes, self._classes.owners, self._classes.offsets
        assert owners is not None and offsets is not None
        if block.rows is None:
            start, stop = offsets.take(np.array([block.first, block.end])).tolist()
            for first in range(start, stop, _ITEMS_AT_ONCE):
                end = min(first + _ITEMS_AT_ONCE, stop)
                yield Piece(codes.read(first, end), owners=owners.read(first, end).astype(np.int64) - block.first)
                codes.release(first, end)
                owners.release(first, end)
        else:
            for at in range(0, block.size, _LISTS_AT_ONCE):
                items = self._classes.take(block.rows[at : at + _LISTS_AT_ONCE])
                assert items.owners is not None
                yield Piece(items.values, owners=items.owners + at)
                codes.release()
        offsets.release(block.first, block.end + 1)


class _IndexedValues:
    block_rows = 1 << 14

    def __init__(self, column: IndexColumn, subject: Subject) -> None:
        self._column = column
        self._blank = "" if isinstance(subject, Field) and subject.type == "string" else b""
        self.domain: Domain = ObjectDomain() if column.dtype.kind == "O" else NumberDomain(column.dtype)

    def read(self, block: Block) -> Iterator[Piece]:
        if self._column.is_list:
            yield from (Piece(chunk.values, owners=places) for places, chunk in self._column.pick(block.listed()))
            return
        values, nulls, _ = self._column.take(block.listed())
        if values.dtype.kind == "O":
            values[nulls] = self._blank
        yield Piece(values, nulls)


class _RowIds:
    block_rows = 1 << 16

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self.domain = catalog, NumberDomain(ROW_ID.dtype)

    def read(self, block: Block) -> Iterator[Piece]:
        yield Piece(self._catalog.row_ids(block.listed()))


def cached_column(indexes: Indexes, subject: Subject) -> BlockColumn | None:
    """Return a column that is in the machine's cache, or None if it is not there."""
    if subject is ROW_ID:
        return _RowIds(indexes.catalog)
    if is_kept_as_numbers(subject):
        numbers = stored_columns.cached_numbers(indexes, subject)
        return None if numbers is None else _CachedNumbers(numbers)
    classes = stored_columns.cached_classes(indexes, subject)
    return None if classes is None else _CachedClasses(classes, is_list(subject))


def built_column(indexes: Indexes, subject: Subject) -> BlockColumn:
    """Return a column in the machine's cache, which is built from all indexes if it is not there."""
    if subject is ROW_ID:
        return _RowIds(indexes.catalog)
    if is_kept_as_numbers(subject):
        return _CachedNumbers(stored_columns.stored_numbers(indexes, subject))
    return _CachedClasses(stored_columns.stored_classes(indexes, subject), is_list(subject))


def indexed_column(indexes: Indexes, subject: Subject) -> BlockColumn:
    """Return a column that reads only the rows it is asked for, from the indexes that hold them."""
    if subject is ROW_ID:
        return _RowIds(indexes.catalog)
    return _IndexedValues(IndexColumn(indexes.holders, subject), subject)


def is_kept_as_numbers(subject: Subject) -> bool:
    """Return whether a condition reads a field or measure from the cache as numbers, and not as codes of classes."""
    return not isinstance(subject, Field) or (subject.is_numeric and subject.shape is None)
