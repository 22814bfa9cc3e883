"""Reading some fields of a catalog's stored rows, each of which is one record or, after edits, joins several."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from recordfmt import kernel
from recordfmt.errors import Error
from recordfmt.format.record import RecordReader, Unreadable
from recordfmt.io.shard_set import ShardSet
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field
from recordfmt.schema.images import ImageModes

if TYPE_CHECKING:
    from recordfmt.io.prefetched import PrefetchedRecords

T = TypeVar("T")


def open_rows(
    shards: ShardSet, fields: Sequence[Field], images: ImageModes, skips_other_values: bool = False
) -> "RowReader":
    """Return a reader of some of the catalog's fields.

    `images` is as for `rf.open`, and `skips_other_values` as for `ShardSet.read`.
    """
    return (_JoiningRowReader if shards.catalog.is_edited else RowReader)(shards, fields, images, skips_other_values)


class RowReader:
    """Finds the bytes of stored rows in a shard set, for its `RecordReader` to decode.

    Attributes:
        names: The names of the fields that it reads.
        value_names: Those of them that lie beyond a record's head, as they are not scalars.
        reader: Decodes the spans that `read` finds.
    """

    def __init__(self, shards: ShardSet, fields: Sequence[Field], images: ImageModes, skips_other_values: bool) -> None:
        self._shards, self.names = shards, tuple(field.name for field in fields)
        self.value_names = tuple(field.name for field in fields if not field.is_scalar)
        self._skips_other_values = skips_other_values
        self.reader = RecordReader(shards.catalog.schema, fields, images, shards.decompressor, shards.sources)

    def read(
        self,
        rows: Integers,
        decode: Callable[[kernel.Spans], T],
        prefetched: "PrefetchedRecords | None" = None,
        heads_only: bool = False,
    ) -> T:
        """Return what `decode` makes of some rows. An error names the file, the row and the field.

        Args:
            rows: Stored rows, known to be in range.
            decode: A method of `reader`, or any function that raises `Unreadable` as those do.
            prefetched: Remote records that need not be fetched again.
            heads_only: Whether `decode` reads no value beyond the records' heads, even of a field that has them.
        """
        names = () if heads_only else self.value_names
        return self._shards.read(rows, decode, names, prefetched, None, self._skips_other_values)

    def records_of(self, rows: Integers) -> Integers:
        """Return the numbers of the records that reading some rows needs."""
        return rows

    def row_error(self, row: int, unreadable: Unreadable) -> Error:
        """Return the error that users get for a stored row that cannot be read."""
        return self._shards.record_error(row, row, unreadable)


class _JoiningRowReader(RowReader):
    """The reader of an edited catalog, which routes each row to its records and has the kernel join them."""

    def read(
        self,
        rows: Integers,
        decode: Callable[[kernel.Spans], T],
        prefetched: "PrefetchedRecords | None" = None,
        heads_only: bool = False,
    ) -> T:
        records, bounds = self._router.route(rows)

        def decode_joined(spans: kernel.Spans) -> T:
            try:
                return decode(spans.grouped(bounds))
            except Unreadable as unreadable:
                first, end = bounds[unreadable.at : unreadable.at + 2].tolist()
                unreadable.at = first + self._record_at_fault(records[first:end], unreadable)
                raise

        def row_at(at: int) -> int:
            return int(rows[np.searchsorted(bounds, at, side="right") - 1])

        names = () if heads_only else self.value_names
        return self._shards.read(records, decode_joined, names, prefetched, row_at, self._skips_other_values)

    def records_of(self, rows: Integers) -> Integers:
        return self._router.route(rows)[0]

    def row_error(self, row: int, unreadable: Unreadable) -> Error:
        records = self.records_of(np.array([row], np.int64))
        return self._shards.record_error(int(records[self._record_at_fault(records, unreadable)]), row, unreadable)

    @functools.cached_property
    def _router(self) -> kernel.Router:
        """The routes to the fields. They need the sets of deleted and updated rows, so they wait for the first read."""
        from recordfmt.table.routes import find_routes

        catalog = self._shards.catalog
        router = kernel.Router(*find_routes(catalog, {catalog.schema.positions[name] for name in self.names}))
        self.reader.decoder.router = router
        return router

    def _record_at_fault(self, records: Integers, unreadable: Unreadable) -> int:
        """Return which of one row's records has the head or the value that cannot be read."""
        if unreadable.field is None:
            return unreadable.record
        catalog = self._shards.catalog
        files = map(catalog.file, catalog.files_of(records).tolist())
        position = catalog.schema.positions[unreadable.field]
        return max(at for at, file in enumerate(files) if position in file.positions())
