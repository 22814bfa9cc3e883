"""Reading rows as they are stored."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from recordfmt import kernel
from recordfmt.dataset.dataset import Dataset
from recordfmt.dataset.draws import Draws
from recordfmt.dataset.source import Source
from recordfmt.errors import ArgumentError
from recordfmt.format.record import Batch, Record, RecordReader, Unreadable
from recordfmt.kernel.contract import Damage, Integers
from recordfmt.schema import Schema

T = TypeVar("T")


class Stored(Dataset):
    _is_whole = True

    def __init__(self, source: Source, schema: Schema, images: str) -> None:
        self._source, self._schema, self._images, self._length = source, schema, images, source.length
        self._reader = RecordReader(source.schema, schema.fields, images, source.decompressor)
        self._get, self._mapped, self._unpacks = self._reader.decoder.get, source.mapped, bool(self._reader.unpackers)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._source, self._schema, self._images)

    @property
    def schema(self) -> dict[str, str]:
        return self._schema.spelling()

    def __getitem__(self, key: Any) -> Any:
        """The commonest case without a second call, which would take a tenth of its time."""
        if type(key) is int and 0 <= key < self._length and not self._unpacks:
            try:
                return self._get(self._mapped, key) or self._record(key)
            except Damage:
                pass
        return super().__getitem__(key)

    def _record(self, row: int) -> Record:
        try:
            record = self._get(self._mapped, row)
        except Damage:
            record = None  # the general way says where and why
        if record is None:
            return self._decode(self._reader.record, np.array([row], np.int64))
        try:
            return self._reader.unpack(record) if self._unpacks else record
        except Unreadable as unreadable:
            raise self._source.placed(row, unreadable) from unreadable.__cause__

    def _records(self, rows: Integers, draws: Draws | None) -> list[Record]:
        return self._decode(self._reader.records, rows)

    def _batch(self, rows: Integers, draws: Draws | None) -> Batch:
        return self._decode(self._reader.batch, rows)

    def _decode(self, decode: Callable[[kernel.Spans], T], rows: Integers) -> T:
        try:
            return decode(self._source.spans(rows, self._reader.heads_only))
        except Unreadable as unreadable:
            raise self._source.placed(int(rows[unreadable.at]), unreadable) from unreadable.__cause__

    def _reads(self, rows: Integers) -> Iterator[tuple[Dataset, Integers]]:
        yield self, rows

    def _project(self, columns: str | Iterable[str] | None, images: str | None) -> Dataset:
        if columns is None and images is None:
            return self
        fields = self._schema.fields if columns is None else self._schema.pick(columns)
        if not fields:
            raise ArgumentError("select at least one field")
        return type(self)(self._source, Schema(fields), images or self._images)

    def _recipe(self, maps: bool) -> str:
        return f"data({self._source.fingerprint})"

    def _stored_rows(self, rows: Integers, field: str | None = None) -> Integers:
        return rows

    def _pictures(self) -> Collection[str]:
        return [field.name for field in self._reader.pictures]

    def _part_sizes(self) -> list[int] | None:
        return [part.manifest.rows for part in self._source.parts]
