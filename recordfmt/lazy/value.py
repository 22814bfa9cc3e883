"""Reading parts of one stored value: finding its chunks, fetching them, and putting any damage into words."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from recordfmt.errors import CorruptError
from recordfmt.format.chunks import ChunkDamage
from recordfmt.format.record import Unreadable
from recordfmt.io.row_reader import RowReader, open_rows
from recordfmt.io.shard_set import ShardSet
from recordfmt.io.value_bytes import value_bytes
from recordfmt.kernel.contract import CHUNKED, ValuePlace
from recordfmt.lazy.chunk_reader import ChunkReader
from recordfmt.lazy.indexing import AxisRange
from recordfmt.schema import Field

T = TypeVar("T")
_KEPT_TABLES = 128  # for each field


class LazyField:
    """What the handles of one field share: the files that they read, and the tables of the last few values.

    Attributes:
        chunk_reader: Returns the reader of the chunked value at a place.
    """

    def __init__(self, shards: ShardSet, field: Field) -> None:
        self.shards, self.field, self.dtype = shards, field, field.dtype
        self.chunk_reader = functools.lru_cache(_KEPT_TABLES)(functools.partial(_open_chunks, shards, self.dtype))

    def __reduce__(self) -> tuple[type["LazyField"], tuple[ShardSet, Field]]:
        return LazyField, (self.shards, self.field)

    @functools.cached_property
    def rows(self) -> RowReader:
        """The reader of whole values, for those that are not chunked."""
        return open_rows(self.shards, [self.field], "bytes", skips_other_values=True)


def _open_chunks(shards: ShardSet, dtype: np.dtype[Any], place: ValuePlace, fresh: bool = False) -> ChunkReader:
    stored = value_bytes(shards, place, fresh)
    if stored.start + place.stored > shards.reader(place.file).trailer.table_offset:
        raise ChunkDamage("runs past the end of the records")
    return ChunkReader(stored, place, dtype)


class StoredValue:
    """One value of a lazy field, of which only the record's head has been read. Threads may share it.

    Args:
        source: Its field, and the files that hold it.
        row: Its stored row.
        place: Where it lies.
    """

    __slots__ = ("_chunks", "_items", "_place", "_row", "_source", "dtype", "extents", "field", "shape")

    def __init__(self, source: LazyField, row: int, place: ValuePlace) -> None:
        self._source, self._row, self._place = source, row, place
        self.field, self.dtype, self.shape, self.extents = source.field, source.dtype, place.shape, place.extents
        self._chunks: ChunkReader | None = None
        self._items: NDArray[Any] | None = None

    def __reduce__(self) -> tuple[type["StoredValue"], tuple[LazyField, int, ValuePlace]]:
        return StoredValue, (self._source, self._row, self._place)

    def __str__(self) -> str:
        return f"field {self.field.name!r} of row {self._row}"

    def check_size(self) -> None:
        """Raise CorruptError unless the file can hold a value of this shape. Call it before allocating for a part."""
        if self.chunks() is None:
            self.unchunked_items()

    def chunks(self) -> ChunkReader | None:
        """Return the reader of the value's chunks, or None if it is not chunked."""
        if self._chunks is None and self._is_chunked():
            self._chunks = self._with_chunks(lambda chunks: chunks)
        return self._chunks

    def read_into(self, result: NDArray[Any], ranges: list[AxisRange]) -> None:
        """Fill a contiguous array with the items that these ranges select, of which none is empty."""
        if self._is_chunked():
            self._with_chunks(lambda chunks: chunks.read_into(result.ravel().view(np.uint8), ranges))
        else:
            slices = tuple(slice(first, first + step * count, step) for first, step, count in ranges)
            result[...] = self.unchunked_items()[slices]

    def unchunked_items(self) -> NDArray[Any]:
        """Return all items of a value that is not chunked, which are read once and must not be changed."""
        if self._items is None:
            rows = self._source.rows
            (value,) = rows.read(np.array([self._row], np.int64), rows.reader.record).values()
            self._items = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
        return self._items

    def _is_chunked(self) -> bool:
        return self._place.codec == CHUNKED and bool(self.shape)  # one with no axes has a single chunk

    def _with_chunks(self, use: Callable[[ChunkReader], T]) -> T:
        """Return what a function makes of the chunks, or raise an error that names the file, the row and the field.

        What fails a check after it came from a store is fetched once more, as the way may have damaged it.
        """
        shards, place = self._source.shards, self._place
        try:
            try:
                self._chunks = self._chunks or self._source.chunk_reader(place)
                return use(self._chunks)
            except ChunkDamage:
                if not shards.catalog.file(place.file).snapshot.is_remote:
                    raise
            self._chunks = None
            self._source.chunk_reader.cache_clear()  # as what it has kept may be the damaged part
            return use(_open_chunks(shards, self.dtype, place, fresh=True))
        except ChunkDamage as damage:
            name = self.field.name
            unreadable = Unreadable(0, name, f"field {name!r} {damage}")
            raise shards.catalog.file(place.file).row_error(place.record, unreadable, self._row) from None
        except CorruptError as error:
            raise CorruptError(f"cannot read row {self._row}: {error}", shard=error.shard, row=self._row) from None
