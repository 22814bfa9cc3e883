"""What a conversion does to each row's images, audio and video: resize them, and check that they decode."""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.recordings import is_empty_recording, refuse_text
from recordfmt.convert.resizing import ResizeOptions, RowResizer
from recordfmt.convert.source import BadValue, Item, Record
from recordfmt.display import counted
from recordfmt.errors import ArgumentError
from recordfmt.maintenance.media_check import MEDIA_TYPES, why_undecodable
from recordfmt.schema import Field, Schema

_TYPE_ADVICE = "--schema NAME=TYPE gives a field of bytes that type"


@dataclass(frozen=True)
class MediaOptions(ResizeOptions):
    """The options of `convert` for the files in its rows. It documents each of them."""

    check: bool = False


class CountedRecord(dict[str, Any]):
    """A record, with counts of what was done to its files. They count only if the record is written."""

    def __init__(self, record: Record, counts: Counter[str]) -> None:
        super().__init__(record)
        self.counts = counts


class MediaPass:
    """The work on each row's files. It can be pickled.

    Args:
        schema: The dataset's schema.
        metadata: Its metadata.
        options: What the user has asked for.

    Attributes:
        has_work: Whether any row has to go through `prepare`.
        is_cpu_bound: Whether that work is on pictures, for which Pillow keeps the GIL much of the time.
    """

    def __init__(self, schema: Schema, metadata: Mapping[str, Any], options: MediaOptions) -> None:
        self._fields = [field for field in schema if field.type in MEDIA_TYPES]
        types = {field.type for field in self._fields}
        if options.changes_pictures and "image" not in types:
            raise ArgumentError(f"--resize and --quality are for fields of the type image, and none is; {_TYPE_ADVICE}")
        if options.check and not types:
            raise ArgumentError(
                f"--check is for fields of the types image, audio and video, and none is; {_TYPE_ADVICE}"
            )
        if not options.changes_pictures and (options.masks is not None or options.unscaled):
            raise ArgumentError("--masks and --unscaled go with --resize or --quality")
        self._resizer = RowResizer(schema, metadata, options) if options.changes_pictures else None
        self._options = options
        self.has_work = options.changes_pictures or options.check or bool(types - {"image"})
        self.is_cpu_bound = self.has_work and types == {"image"}

    def prepare(self, item: Item) -> Item:
        """Return an item that loads the row as it is to be stored, or finds it bad."""
        return Item(item.place, partial(self._load, item.load), item.files)

    def summary(self, counts: Counter[str]) -> dict[str, int]:
        """Return the counts that the user gets as `Conversion.media`."""
        keys = ["resized", "recompressed", "unchanged", "bytes_before", "bytes_after"] if self._resizer else []
        return {key: counts[key] for key in ([*keys, "checked"] if self._options.check else keys)}

    def notes(self, counts: Counter[str]) -> list[str]:
        """Return the sentences on how the fields were treated, given the counts of the rows that were written."""
        notes = [
            f"field {field.name!r} has {counted(empty, 'recording')} with no samples; a query on frames() finds them"
            for field in self._fields
            if (empty := counts[f"empty {field.name}"])
        ]
        if self._resizer is None or not counts["resized"]:
            return notes
        if masks := list(map(repr, self._resizer.masks)):
            notes.append(f"resized as masks, by nearest neighbour and without loss: {short_list(masks)}; see --masks")
        if scaled := list(map(repr, self._resizer.annotations.scaled_fields)):
            notes.append(f"scaled with their pictures: {short_list(scaled)}")
        return notes

    def warnings(self, counts: Counter[str]) -> list[str]:
        """Return a sentence if some rows are larger than the user asked for."""
        if not counts["held back"]:
            return []
        return [
            f"--resize left {counted(counts['held back'], 'row')} at full size, since a picture is animated or has "
            "colours of more than 8 bits, which resizing would lose"
        ]

    def _load(self, load: Callable[[], Record]) -> Record:
        own, counts = load(), Counter[str]()
        record = own if self._resizer is None else self._resizer.resize(own, counts)
        for field in self._fields:
            for position, (file, before) in enumerate(zip(_files(field, record), _files(field, own), strict=True)):
                refuse_text(field, file)
                if is_empty_recording(field, file):
                    counts[f"empty {field.name}"] += 1
                if self._options.check and isinstance(file, bytes | os.PathLike):
                    counts["checked"] += 1
                    if file is before:  # a new file was made by decoding the old one
                        _check(field, position, file)
        return CountedRecord(record, counts) if counts else record


def _files(field: Field, record: Record) -> list[Any]:
    """Return the files in a field of a record, whether that holds one or a list."""
    value: Any = record.get(field.name)
    if field.shape and (isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0):
        return list(value)
    return [] if value is None else [value]


def _check(field: Field, position: int, file: bytes | os.PathLike[str]) -> None:
    """Raise `BadValue` unless a file decodes in full."""
    if isinstance(file, bytes):
        cause = why_undecodable(field.type, file)
    else:
        with reading(file), open(file, "rb") as opened:
            cause = why_undecodable(field.type, opened)
    if cause is not None:
        item = f", as item {position}," if field.shape else ""
        raise BadValue(field.name, f"field {field.name!r} holds{item} {cause}")
