"""TFRecord files of Examples. Each record is a length and its checksum, then the data and its checksum."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from recordfmt.convert.common.binary_files import first_bytes, gather, holds, opened, read_exactly, with_types
from recordfmt.convert.common.table_files import names_and_labels
from recordfmt.convert.formats.tfrecord import example as tf_example
from recordfmt.convert.formats.tfrecord.example import Feature
from recordfmt.convert.source import BadInput, Item, Source, SourceOptions
from recordfmt.kernel import crc32c
from recordfmt.schema import Field, Schema

_NAME = re.compile(r"\.tfrec(ords?)?(-[0-9]+-of-[0-9]+)?(\.gz)?$")


@dataclass
class _Seen:
    kind: str | None = None
    length: int | None = None  # -1 if it varies
    records: int = 0

    def add(self, feature: Feature) -> None:
        length = feature.length()
        if length and self.kind is None:  # an empty list fits any kind
            self.kind = feature.kind
        self.length = length if self.length in (None, length) else -1
        self.records += 1

    def type(self, records: int) -> str:
        kind = self.kind or "bytes"
        shape = "" if self.length in (None, 1) else "[-1]" if kind == "bytes" else f"[{self.length}]"
        return kind + shape + "?" * (self.records < records)


class TfRecordSource(Source):
    name = "tfrecord"

    def __init__(self, paths: Sequence[Path], options: SourceOptions) -> None:
        self._files, self.notes = gather(paths, _is_tfrecord, "TFRecord")
        seen: dict[str, _Seen] = {}
        self.total, sound, problem = 0, 0, f"{self._files[0]}: no record has any feature"
        for place, data, checksum in self._records():
            self.total += 1
            try:
                features = _parse(data, checksum)
            except tf_example.HasSequences as error:
                raise BadInput(f"{place}: {error}") from None
            except BadInput as error:  # it is raised again when the record is loaded
                problem = f"{place}: {error}" if self.total == 1 else problem
                continue
            sound += 1
            for name, feature in features.items():
                seen.setdefault(name, _Seen())
                if feature is not None:
                    seen[name].add(feature)
        if not seen:
            raise BadInput(problem)
        self.schema = with_types({name: seen[name].type(sound) for name in sorted(seen)}, options)
        self._fields = Schema.parse(self.schema)
        self.index = names_and_labels(self.schema)

    @staticmethod
    def recognises(path: Path) -> bool:
        return holds(path, _is_tfrecord)

    def items(self) -> Iterator[Item]:
        for place, data, checksum in self._records():
            yield Item(place, partial(self._load, data, checksum))

    def _records(self) -> Iterator[tuple[str, bytes, bytes]]:
        for path in self._files:
            # A length can look like gzip's magic number.
            with opened(path, may_be_gzip=not _is_header(first_bytes(path, 12))) as file:
                for row in count():
                    place = f"{path}, record {row}"
                    if not (start := file.read(1)):
                        break
                    header = start + read_exactly(file, 11, place)
                    if not _is_header(header):
                        other = "" if row else ", or is no TFRecord, plain or gzipped"
                        raise BadInput(f"{place}: the length fails its checksum, so the file is damaged{other}")
                    data = read_exactly(file, int.from_bytes(header[:8], "little"), place)
                    yield place, data, read_exactly(file, 4, place)

    def _load(self, data: bytes, checksum: bytes) -> dict[str, Any]:
        features = _parse(data, checksum)
        row = {}
        for field in self._fields:
            try:
                feature = features.get(field.name)
                row[field.name] = None if feature is None else _value(feature, field)
            except ValueError as error:
                raise BadInput(f"field {field.name!r}: expected {field}: {error}") from error
        return row


def _checksum(data: bytes) -> bytes:
    crc = crc32c(data)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


def _is_header(header: bytes) -> bool:
    return _checksum(header[:8]) == header[8:]


def _is_tfrecord(path: Path) -> bool:
    if _NAME.search(path.name) or _is_header(first_bytes(path, 12)):
        return True
    with opened(path) as file:
        return _is_header(file.read(12))


def _parse(data: bytes, checksum: bytes) -> dict[str, Feature | None]:
    if _checksum(data) != checksum:
        raise BadInput("the record fails its checksum")
    return tf_example.parse(data)


def _value(feature: Feature, field: Field) -> Any:
    values = feature.values()
    if feature.kind == "bytes" and field.type == "string":
        values = [value.decode() for value in values]
    if field.type == "msgpack":
        return values
    if field.shape is None:
        if len(values) > 1 or not (len(values) or field.nullable):
            raise ValueError(f"got {len(values):,} values")
        return values[0] if len(values) else None
    if not len(values):
        return []
    return values if feature.kind == "bytes" else values.reshape(field.shape)
