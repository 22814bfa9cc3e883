"""Whole columns by stored row, which are built once for a machine and mapped by all its processes."""

from collections.abc import Callable

from recordfmt import cache
from recordfmt.index.class_column import Classes
from recordfmt.index.class_sorting import write_classes
from recordfmt.index.column_reader import ColumnReader
from recordfmt.index.indexes import Indexes
from recordfmt.index.names import Subject
from recordfmt.index.number_column import Numbers, write_numbers


class StoredColumn:
    """The two forms in which the cache keeps a column of one or more catalogs.

    Args:
        reader: The column in the indexes.
        verb: What its numbers are for, such as "weigh", for the error if a path has text.
    """

    def __init__(self, reader: ColumnReader, verb: str = "measure") -> None:
        self._reader, self._verb = reader, verb

    def numbers(self) -> Numbers:
        """Return the column as numbers. It must be a length, a path, or a numeric field that is no list."""
        return Numbers(cache.arrays(self._reader.key("numbers"), self._write_numbers, self._reader.rows))

    def cached_numbers(self) -> Numbers | None:
        """Return `numbers`, if they are in the cache already."""
        entry = self._find("numbers", self._write_numbers)
        return None if entry is None else Numbers(entry)

    def classes(self) -> Classes:
        """Return the column as classes."""
        return Classes(cache.arrays(self._reader.key("classes"), self._write_classes, self._reader.rows))

    def cached_classes(self) -> Classes | None:
        """Return `classes`, if they are in the cache already."""
        entry = self._find("classes", self._write_classes)
        return None if entry is None else Classes(entry)

    def _find(self, form: str, write: Callable[[cache.Draft], None]) -> cache.Entry | None:
        return None if self._reader.rows < cache.LEAST_ROWS else cache.find(self._reader.key(form), write)

    def _write_numbers(self, draft: cache.Draft) -> None:
        reader = self._reader
        write_numbers(draft, reader.as_numbers(reader.chunks(), reader.rows, self._verb), reader.dtype)

    def _write_classes(self, draft: cache.Draft) -> None:
        write_classes(draft, self._reader.chunks(), self._reader.rows, self._reader.heap)


def stored_numbers(indexes: Indexes, subject: Subject) -> Numbers:
    """Return each stored row's number in a length, at a path, or in a numeric field that is no list."""
    return StoredColumn(ColumnReader([(indexes, subject)])).numbers()


def cached_numbers(indexes: Indexes, subject: Subject) -> Numbers | None:
    """Return what `stored_numbers` gives, if it is in the cache already."""
    return StoredColumn(ColumnReader([(indexes, subject)])).cached_numbers()


def stored_classes(indexes: Indexes, subject: Subject) -> Classes:
    """Return each stored row's classes in a field, in a length or at a path."""
    return StoredColumn(ColumnReader([(indexes, subject)])).classes()


def cached_classes(indexes: Indexes, subject: Subject) -> Classes | None:
    """Return what `stored_classes` gives, if it is in the cache already."""
    return StoredColumn(ColumnReader([(indexes, subject)])).cached_classes()
