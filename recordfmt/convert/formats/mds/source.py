"""The shards of MDS datasets as a source."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from recordfmt.convert.common.indexing import file_name_and_label_fields
from recordfmt.convert.common.json_values import json_value_reader
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.unifying import unified
from recordfmt.convert.common.value_profile import ValueProfile
from recordfmt.convert.formats.mds.encodings import DECODING_ERRORS, JSON_ENCODINGS, PICKLE, Encoding, encoding_named
from recordfmt.convert.formats.mds.shard_file import read_samples, split_sample
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.mds import Column, MdsLayout, Shard, find_mds_layout, holds_mds
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput, FolderSource, Item, Part, Record, SourceOptions
from recordfmt.schema import Field, Schema


class MdsSource(FolderSource):
    """MDS shards, with a field for each column. They are joined by column name."""

    name = "mds"
    description = "MDS"
    is_cpu_bound = True

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        self.parts = layout.parts
        self._shards = {path: cast(MdsLayout, layout).shards[path] for path in layout.files}
        self.total = sum(shard.rows for shard in self._shards.values())
        names = dict.fromkeys(column.name for shard in self._shards.values() for column in shard.columns)
        self.dropped = [name for name in options.drop if name in names]
        wanted = [name for name in names if name not in self.dropped]
        if not wanted:
            raise BadInput(f"{layout.files[0]}: there is no column to convert")
        found = self._find_types([name for name in wanted if name not in options.types])
        self.schema = options.override({name: found.get(name, "bytes") for name in wanted})
        self._fields = {field.name: field for field in Schema.parse(self.schema)}
        self.index = file_name_and_label_fields(self.schema)
        pickled = {one.name: None for shard in self._shards.values() for one in shard.columns if one.encoding == PICKLE}
        if kept := [repr(name) for name in pickled if name in wanted]:
            self.notes = [f"kept pickles as bytes, since loading one runs what it holds: {short_list(kept)}"]

    @classmethod
    def recognises(cls, tree: Tree) -> bool:
        return holds_mds(tree)

    @classmethod
    def find_layout(cls, tree: Tree) -> Layout:
        return find_mds_layout(tree)

    def read(self, part: Part) -> Iterator[Item]:
        shard = self._shards[part.path]
        decoders = {
            column.name: _decoder(shard, column, self._fields[column.name])
            for column in shard.columns
            if column.name in self._fields
        }
        load = partial(_load, shard.columns, decoders, dict.fromkeys(self._fields))
        for number, sample in enumerate(read_samples(shard)):
            yield Item(f"{part.path}, sample {number}", partial(load, sample))

    def _find_types(self, names: list[str]) -> dict[str, str]:
        """Return the types of these columns. The shards are scanned if an encoding does not tell one."""
        types: dict[str, dict[Field, None]] = {name: {} for name in names}
        profiles: dict[str, ValueProfile] = defaultdict(ValueProfile)
        nullable = set()
        for shard in self._shards.values():
            encodings = {column.name: _encoding(shard, column) for column in shard.columns if column.name in types}
            if shard.rows:
                nullable |= types.keys() - encodings.keys()
            for name, encoding in encodings.items():
                if encoding.type:
                    types[name][Field.parse(name, encoding.type)] = None
            for name, value in _values(shard, {name: one for name, one in encodings.items() if not one.type}):
                if isinstance(value, np.ndarray):
                    known = [field for field in types[name] if len(field.shape or ()) == value.ndim]
                    widened = unified([Field(name, value.dtype.name, value.shape), *known[:1]])
                    if widened and widened not in types[name]:  # one type for each number of axes is enough
                        types[name] = {widened: None} | {field: None for field in types[name] if field not in known[:1]}
                elif value is None:
                    nullable.add(name)
                else:
                    profiles[name].add(value)
        for name, profile in profiles.items():
            types[name][Field.parse(name, profile.spelling())] = None
        return {
            name: str(replace(_one_type(name, list(own)), nullable=name in nullable)) for name, own in types.items()
        }


def _one_type(name: str, fields: list[Field]) -> Field:
    if field := unified(fields or [Field(name, "msgpack")]):
        return field
    found = " and ".join(map(str, fields[:3]))
    raise BadInput(f"column {name!r} holds both {found}; --schema {name}=TYPE gives it one type, and msgpack holds any")


def _encoding(shard: Shard, column: Column) -> Encoding:
    try:
        return encoding_named(column.encoding)
    except ValueError as error:
        raise BadInput(f"{shard.path}, column {column.name!r}: {error}; --drop {column.name} leaves it out") from None


def _values(shard: Shard, encodings: Mapping[str, Encoding]) -> Iterator[tuple[str, object]]:
    """Yield the name and the value of these columns in each sample. A bad sample is left for the reading to report."""
    for sample in read_samples(shard) if encodings else ():
        with suppress(*DECODING_ERRORS):
            for column, data in zip(shard.columns, split_sample(sample, shard.columns), strict=True):
                if column.name in encodings:
                    yield column.name, encodings[column.name].decode(data)


def _decoder(shard: Shard, column: Column, field: Field) -> Callable[[bytes], Any]:
    """Return the function that makes a column's bytes a value of the field, whose type the user may have chosen."""
    if column.encoding in JSON_ENCODINGS:
        return partial(_json_for, field, _encoding(shard, column))
    if column.encoding == "bytes" and field.is_numeric and field.shape:
        return partial(_numbers, field)
    if (column.encoding, field.type) in (("bytes", "string"), ("str", "bytes")):
        return bytes.decode if field.type == "string" else bytes
    return _encoding(shard, column).decode


def _json_for(field: Field, encoding: Encoding, data: bytes) -> object:
    return json_value_reader(field)(encoding.decode(data))


def _numbers(field: Field, data: bytes) -> object:
    """Return bytes as the array that `tobytes` made them of, as is the custom for tokens."""
    return np.frombuffer(data, field.dtype).reshape(field.shape)


def _load(
    columns: tuple[Column, ...], decoders: Mapping[str, Callable[[bytes], Any]], blank: Record, sample: bytes
) -> Record:
    record = dict(blank)
    for column, data in zip(columns, split_sample(sample, columns), strict=True):
        if column.name in decoders:
            try:
                record[column.name] = decoders[column.name](data)
            except DECODING_ERRORS as error:
                raise BadInput(f"column {column.name!r} cannot be read as {column.encoding}: {error}") from None
    return record
