"""Fetching only some fields of a large record."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from recordfmt import kernel
from recordfmt.format.record import Decompressor, RecordReader, Unreadable, layout_of
from recordfmt.io.layouts import find_layouts
from recordfmt.io.reader import MAX_GAP, Buffer
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Schema
from recordfmt.table.catalog import Catalog

_WIDTH_AT = 3  # the byte of a head that gives the width of its lengths


class RecordRanges(NamedTuple):
    """Where some distinct records, sorted by their numbers, lie in their files."""

    records: Integers
    shards: Integers
    starts: Integers
    ends: Integers


class Projector:
    """Reads a catalog's records without the values that are not wanted."""

    def __init__(self, catalog: Catalog, decompressor: Decompressor) -> None:
        self._catalog, self._decompressor = catalog, decompressor
        self._layouts, self._layout_of_file = find_layouts(catalog)
        self._projections: dict[tuple[int, tuple[str, ...]], Projection] = {}  # by layout and wanted fields

    def read(
        self, ranges: RecordRanges, names: tuple[str, ...], get: Callable[[Integers, Integers, Integers], list[Buffer]]
    ) -> dict[int, Buffer]:
        """Return each record by its number, or as much of it as the fields `names` need.

        `get` returns the bytes of some ranges, given their files, their starts and their ends.
        """
        records, shards, starts, ends = ranges
        layouts, first_ends, cuts = self._layout_of_file[shards], ends.copy(), []
        for layout in np.unique(layouts).tolist():
            projection = self._projection(layout, names)
            # Fetching a head and then its values takes two requests, which only a large record repays.
            min_size = MAX_GAP if projection.kept else 0
            cut = np.flatnonzero((layouts == layout) & (ends - starts > min_size) & bool(projection.left_out))
            first_ends[cut] = np.minimum(starts[cut] + projection.max_head_size, ends[cut])
            if projection.kept and len(cut):
                cuts.append((projection, cut))
        found = get(shards, starts, first_ends)
        for projection, cut in cuts:
            places, lows, highs = projection.find_values(found, cut, records - self._catalog.record_starts[shards])
            count = len(projection.kept)
            owners = np.repeat(places, count)
            values = get(shards[owners], *(np.minimum(starts[owners] + edge, ends[owners]) for edge in (lows, highs)))
            for number, at in enumerate(places.tolist()):
                found[at] = projection.shortened_record(found[at], values[number * count : (number + 1) * count])
        return dict(zip(records.tolist(), found, strict=True))

    def _projection(self, layout: int, names: tuple[str, ...]) -> "Projection":
        """Return what cuts the records of one layout down to some of the dataset's fields."""
        if (projection := self._projections.get((layout, names))) is None:
            (schema, positions), wanted = self._layouts[layout], {self._catalog.schema.positions[one] for one in names}
            own_names = [field.name for field, position in zip(schema, positions, strict=True) if position in wanted]
            projection = self._projections[layout, names] = Projection(schema, own_names, self._decompressor)
        return projection


class Projection:
    """Finds the wanted values in a record from its head, and puts the head and those values together again.

    Scalars lie in the head, so this concerns only the other fields. `kept` has the numbers, among those, of the wanted
    ones. `left_out` has the positions in the schema of the rest.
    """

    def __init__(self, schema: Schema, names: Sequence[str], decompressor: Decompressor) -> None:
        self._schema, self._decompressor, self._layout = schema, decompressor, layout_of(schema)
        self._fields = [field for field in schema if not field.is_scalar]
        self.kept = [number for number, field in enumerate(self._fields) if field.name in names]
        self.left_out = [schema.positions[field.name] for field in self._fields if field.name not in names]
        self.max_head_size = self._layout.head_size(8)

    def find_values(
        self, heads: list[Buffer], places: Integers, shard_rows: Integers
    ) -> tuple[Integers, Integers, Integers]:
        """Return those of `places` whose heads are intact, and where each kept value starts and ends in its record."""
        reader = RecordReader(self._schema, self._fields, "bytes", self._decompressor)
        while True:
            pieces = [heads[at] for at in places.tolist()]
            try:
                described = reader.describe(kernel.Spans.of_pieces(pieces, shard_rows[places], np.zeros_like(places)))
                break
            except Unreadable as unreadable:  # decoding will meet this damage again, and report it
                places = np.delete(places, unreadable.at)
        sizes = np.stack([described[field.name][:, 1] for field in self._fields], axis=1)
        head_sizes = np.array([self._layout.head_size(head[_WIDTH_AT]) for head in pieces], np.int64)
        ends = head_sizes[:, None] + np.cumsum(sizes, axis=1)
        return places, (ends - sizes)[:, self.kept].ravel(), ends[:, self.kept].ravel()

    def shortened_record(self, intact_head: Buffer, values: list[Buffer]) -> bytes:
        """Return a record in which the other values take no room. The kept ones still have their own checksums."""
        width = intact_head[_WIDTH_AT]
        head = bytearray(intact_head[: self._layout.head_size(width) - 4])
        length = int.from_bytes(head[8 : 8 + width], "little")
        for position in self.left_out:
            at = self._layout.place(position, width) + 1
            length -= int.from_bytes(head[at : at + width], "little")
            head[at : at + width] = bytes(width)
        head[8 : 8 + width] = length.to_bytes(width, "little")
        return b"".join([head, kernel.crc32c(head).to_bytes(4, "little"), *values])
