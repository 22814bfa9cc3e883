"""Read TFRecord files of `tf.train.Example` messages as records.

Each record in a file is a 64-bit length and its checksum, which make its header, and then the data and its checksum.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from recordfmt.convert.common.binary_files import first_bytes, open_binary, read_exactly
from recordfmt.convert.common.indexing import file_name_and_label_fields
from recordfmt.convert.formats.tfrecord.example import Feature, SequenceExampleError, parse_example
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import BadInput, Item, Part, Record, Source, SourceOptions
from recordfmt.kernel import crc32c
from recordfmt.schema import Field, Schema

_FILE_NAME = re.compile(r"\.tfrec(ords?)?(-[0-9]+-of-[0-9]+)?(\.gz)?$")
_LENGTH_BYTES = 8
_CHECKSUM_BYTES = 4
_HEADER_BYTES = _LENGTH_BYTES + _CHECKSUM_BYTES


@dataclass
class _FeatureProfile:
    """A summary of one feature in all the examples so far.

    Attributes:
        type: The type of the first list that was not empty.
        length: The length of the lists, or -1 if it varies.
        examples: The number of examples that have the feature.
    """

    type: str | None = None
    length: int | None = None
    examples: int = 0

    def add(self, feature: Feature) -> None:
        """Take the feature of one more example into account."""
        length = feature.length()
        if length and self.type is None:  # an empty list fits any type
            self.type = feature.type
        self.length = length if self.length in (None, length) else -1
        self.examples += 1

    def spelling(self, all_examples: int) -> str:
        """Return the field's type: a list unless it always has one value, and nullable if an example lacks it."""
        spelling = self.type or "bytes"
        if self.length not in (None, 1):
            spelling += "[-1]" if spelling == "bytes" else f"[{self.length}]"
        return f"{spelling}?" if self.examples < all_examples else spelling


class TfRecordSource(Source):
    """TFRecord files, plain or gzipped. They are read twice, as any example may add a feature or change its shape."""

    name = "tfrecord"
    description = "TFRecord"

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        self.parts, self._files = layout.parts, layout.files
        schema, self.total = self._scan()
        self.schema = options.override(schema)
        self._fields = Schema.parse(self.schema)
        self.index = file_name_and_label_fields(self.schema)

    @staticmethod
    def reads(file: Path) -> bool:
        return _is_tfrecord(file)

    def read(self, part: Part) -> Iterator[Item]:
        for place, data, checksum in self._encoded_records([part.path]):
            yield Item(place, partial(self._load, data, checksum))

    def _scan(self) -> tuple[dict[str, str], int]:
        """Parse every record, and return the features' types and the number of records, bad ones included."""
        profiles: dict[str, _FeatureProfile] = {}
        records = good_records = 0
        why_no_fields = f"{self._files[0]}: no record has any feature"
        for place, data, checksum in self._encoded_records(self._files):
            records += 1
            try:
                features = _verify_and_parse(data, checksum)
            except SequenceExampleError as error:
                raise BadInput(f"{place}: {error}") from None
            except BadInput as error:  # it is raised again when the record is loaded
                if records == 1:
                    why_no_fields = f"{place}: {error}"
                continue
            good_records += 1
            for name, feature in features.items():
                profile = profiles.setdefault(name, _FeatureProfile())
                if feature is not None:
                    profile.add(feature)
        if not profiles:
            raise BadInput(why_no_fields)
        return {name: profiles[name].spelling(good_records) for name in sorted(profiles)}, records

    def _encoded_records(self, files: list[Path]) -> Iterator[tuple[str, bytes, bytes]]:
        """Yield each record's place, its data, and the data's checksum, which has not been verified yet."""
        for path in files:
            # A first length can look like gzip's magic number, so a valid header is trusted over that.
            with open_binary(path, may_be_gzip=not _is_header(first_bytes(path, _HEADER_BYTES))) as file:
                for row in count():
                    place = f"{path}, record {row}"
                    if not (first_byte := file.read(1)):
                        break
                    header = first_byte + read_exactly(file, _HEADER_BYTES - 1, place)
                    if not _is_header(header):
                        other_cause = ", or is no TFRecord, plain or gzipped" if row == 0 else ""
                        raise BadInput(f"{place}: the length fails its checksum, so the file is damaged{other_cause}")
                    data = read_exactly(file, int.from_bytes(header[:_LENGTH_BYTES], "little"), place)
                    yield place, data, read_exactly(file, _CHECKSUM_BYTES, place)

    def _load(self, data: bytes, checksum: bytes) -> Record:
        """Return an example's record, with None for each feature that it lacks."""
        features = _verify_and_parse(data, checksum)
        record = {}
        for field in self._fields:
            feature = features.get(field.name)
            try:
                record[field.name] = None if feature is None else _field_value(feature, field)
            except ValueError as error:
                raise BadInput(f"field {field.name!r}: expected {field}: {error}") from error
        return record


def _masked_checksum(data: bytes) -> bytes:
    """Return the checksum that TFRecord stores: a CRC-32C, rotated by 15 bits and added to a constant."""
    crc = crc32c(data)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(_CHECKSUM_BYTES, "little")


def _is_header(header: bytes) -> bool:
    return _masked_checksum(header[:_LENGTH_BYTES]) == header[_LENGTH_BYTES:]


def _is_tfrecord(path: Path) -> bool:
    if _FILE_NAME.search(path.name) or _is_header(first_bytes(path, _HEADER_BYTES)):
        return True
    with open_binary(path) as file:  # it may be gzipped
        return _is_header(file.read(_HEADER_BYTES))


def _verify_and_parse(data: bytes, checksum: bytes) -> dict[str, Feature | None]:
    if _masked_checksum(data) != checksum:
        raise BadInput("the record fails its checksum")
    return parse_example(data)


def _field_value(feature: Feature, field: Field) -> object:
    """Return a feature's list as the single value, list or array that its field holds, or raise `ValueError`."""
    values: Any = feature.values()
    if feature.type == "bytes" and field.type == "string":
        values = [value.decode() for value in values]
    if field.type == "msgpack":
        return values
    if field.shape is None:
        if len(values) == 1:
            return values[0]
        if len(values) == 0 and field.nullable:
            return None
        raise ValueError(f"got {len(values):,} values")
    if len(values) == 0:
        return []
    return values if feature.type == "bytes" else values.reshape(field.shape)
