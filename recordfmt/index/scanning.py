"""Scanning a record file for some fields or paths, into a database with the tables of an index."""

import functools
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

import numpy as np

from recordfmt import kernel
from recordfmt.errors import NotFoundError
from recordfmt.format.index import Index, IndexLayout, LengthColumn, PathColumn
from recordfmt.format.key_paths import KeyPath
from recordfmt.format.shard import Header
from recordfmt.index.builder import IndexBuilder, add_all_records
from recordfmt.index.names import Subject
from recordfmt.io.shard_set import ShardSet
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field, Schema
from recordfmt.table.catalog import Catalog
from recordfmt.table.record_file import RecordFile

_SHORT_RECORD_BYTES = 256  # on average. A file of longer ones has few rows, or text that is slow to sort.
_MOST_SORTED_ROWS = 1 << 19  # sorting a column for its B-tree takes memory for each row
_LARGE_RECORD_BYTES = 16 << 10  # on average. From here on, it pays to read only a part of each record.
_BATCH_BYTES = 8 << 20
_BATCH_HEADS = 1024


class ScanLayout(IndexLayout):
    """The tables of a stand-in index, which has only some of a record file's fields, paths and lengths.

    Args:
        file: The record file.
        subjects: What the index has, under the file's own names for the fields.
    """

    def __init__(self, file: RecordFile, subjects: Collection[Subject]) -> None:
        schema = file.layout.schema
        super().__init__(schema, _entries(schema, subjects), has_offsets=False)
        self.lengths = sorted((one for one in subjects if isinstance(one, LengthColumn)), key=lambda one: one.name)
        self._has_trees = file.entry.bytes / _SHORT_RECORD_BYTES <= file.entry.rows <= _MOST_SORTED_ROWS

    def trees(self) -> dict[str, tuple[str, str]]:
        """Return the B-trees, if they are worth the second copy of every value."""
        return super().trees() if self._has_trees else {}


def _entries(schema: Schema, subjects: Collection[Subject]) -> Index:
    names = {one.name for one in subjects if isinstance(one, Field)}
    paths = {KeyPath(one.field.name, one.keys) for one in subjects if isinstance(one, PathColumn)}
    return (*sorted(names, key=schema.positions.__getitem__), *sorted(paths, key=lambda path: (path.field, path.keys)))


class _ScanBuilder(IndexBuilder):
    """A builder that can also note which values of a scalar are None, as it does those of a field with lengths."""

    def __init__(self, header: Header, layout: ScanLayout, rows: int) -> None:
        super().__init__(header, layout, rows)
        self._scalars = header.reader([column.field for column in layout.lengths if column.field.is_scalar])

    def describe(self, heads: kernel.Spans) -> dict[str, Integers]:
        scalars = self._scalars.batch(heads).items()
        codecs = {name: np.where(np.ma.getmaskarray(column), -1, 0)[:, None] for name, column in scalars}
        return super().describe(heads) | codecs


def scan(catalog: Catalog, number: int, layout: ScanLayout, path: Path) -> None:
    """Write a stand-in index of a catalog's record file to a local path. No other field is decoded."""
    record_file = catalog.file(number)
    try:
        file, header, trailer = record_file.open_shard()
        with file, closing(_ScanBuilder(header, layout, trailer.rows)) as builder:
            if file.size < _LARGE_RECORD_BYTES * trailer.rows:
                add_all_records(builder, record_file, file, trailer)
            else:
                _add_parts_of_records(builder, catalog, number, layout)
            builder.finish(record_file.entry.id, path)
    except NotFoundError as error:  # a file in a store can go while it is being read
        raise record_file.explain(error) from None


def _add_parts_of_records(builder: IndexBuilder, catalog: Catalog, number: int, layout: ScanLayout) -> None:
    """Give a builder all records of a file, reading only their heads and the values that it needs."""
    file, shards = catalog.file(number), ShardSet(catalog, mmap=False)
    wanted = {field.name for field in (*layout.indexed, *(path.field for path in layout.paths)) if not field.is_scalar}
    pairs = zip(layout.schema, file.positions(), strict=True)
    names = tuple(catalog.schema.fields[position].name for own, position in pairs if own.name in wanted)
    step = max(_BATCH_BYTES * file.entry.rows // file.entry.bytes, 1) if names else _BATCH_HEADS
    first, end = catalog.record_starts[number : number + 2].tolist()
    for start in range(first, end, step):
        records = np.arange(start, min(start + step, end))
        add = functools.partial(builder.add, offsets=records)  # which it only counts, as the layout has no offsets
        shards.read(records, add, names, row_at=lambda at: None, skips_other_values=True)
