"""Read TFRecord files of `tf.train.Example` messages as records."""

import contextlib
import itertools
import re
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path

from recordfmt import kernel
from recordfmt.convert.common.binary_files import first_bytes, open_binary
from recordfmt.convert.common.indexing import file_name_and_label_fields
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.formats.tfrecord import tfds
from recordfmt.convert.formats.tfrecord.advice import type_advice
from recordfmt.convert.formats.tfrecord.blocks import Block, read_blocks
from recordfmt.convert.formats.tfrecord.profile import Profile, features_that_do_not_fit, parse_around_bad_records
from recordfmt.convert.formats.tfrecord.values import field_column, field_value
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.parallel import map_in_processes, map_in_threads
from recordfmt.convert.source import BadInput, Batch, Columns, Item, Part, Record, Source, SourceOptions
from recordfmt.kernel.twin.examples import HEADER_BYTES, BadExample, Feature, is_header, parse_record
from recordfmt.schema import Field, Schema

_FILE_NAME = re.compile(r"\.tfrec(ords?)?(-[0-9]+-of-[0-9]+)?(\.gz)?$")
_CELLS_IN_A_BATCH = 1 << 19  # bounds the memory of examples that each have only a few of many features


class TfRecordSource(Source):
    """TFRecord files, plain or gzipped. They are read twice, as any example may add a feature or change its shape."""

    name = "tfrecord"
    description = "TFRecord"
    is_cpu_bound = kernel.NAME == "python"  # the compiled kernel parses without the GIL, so threads do better

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        self.parts, self._files = layout.parts, layout.files
        self.notes: list[str] = []
        self.warnings: list[str] = []
        profile = self._scan(options.workers)
        self.total = profile.records
        settled = {*options.types, *options.drop}
        self._mixed = {
            name: one.types for name, one in profile.features.items() if one.types[1:] and name not in settled
        }
        self.schema = options.override(self._own_schema(profile))
        fields = Schema.parse(self.schema)
        self._fields = [field for field in fields if field.name not in options.drop]
        self.index = file_name_and_label_fields(self.schema)
        declared = self._read_tfds()
        self.classes = {
            name: names for name, names in declared.classes.items() if name in self.schema and fields[name].is_integer
        }
        open_fields = [field for field in fields if field.name not in settled and field.name not in self._mixed]
        with contextlib.closing(self._blocks()) as blocks:
            self.notes += type_advice(open_fields, blocks, declared.arrays)

    @staticmethod
    def reads(file: Path) -> bool:
        if _FILE_NAME.search(file.name) or is_header(first_bytes(file, HEADER_BYTES)):
            return True
        with open_binary(file) as content:  # it may be gzipped
            return is_header(content.read(HEADER_BYTES))

    def read(self, part: Part) -> Iterator[Item]:
        for block in read_blocks(part.path):
            yield from map(self._item, block.cut(1))

    def read_batches(self, part: Part) -> Iterator[Batch]:
        for block in read_blocks(part.path):
            yield from map(self._batch, block.cut(_CELLS_IN_A_BATCH // len(self.schema)))

    def _blocks(self) -> Generator[Block, None, None]:
        for file in self._files:
            yield from read_blocks(file)

    def _scan(self, workers: int) -> Profile:
        """Verify and parse every record."""
        profile = Profile()
        map_in_workers = map_in_processes if self.is_cpu_bound else map_in_threads
        with contextlib.closing(map_in_workers(parse_around_bad_records, self._blocks(), workers)) as parsed:
            for block, features in itertools.chain.from_iterable(parsed):
                profile.add(block, features)
        if not profile.features:
            raise BadInput(profile.first_fault or f"{self._files[0]}: no record has any feature")
        return profile

    def _own_schema(self, profile: Profile) -> dict[str, str]:
        """Return each feature's type. That is its first, unless that cannot hold numbers that come later."""
        numbers = {name: types[0] for name, types in self._mixed.items() if "bytes" not in types}
        widened = features_that_do_not_fit(numbers, self._blocks())
        if widened:
            names = short_list([repr(name) for name in sorted(widened)])
            self.notes.append(f"these features hold both integers and floats, and become float64: {names}")
        schema = {}
        for name, feature in sorted(profile.features.items()):
            item_type = "float64" if name in widened else next(iter(feature.types), "bytes")
            schema[name] = feature.spelling(item_type, profile.good_records)
        return schema

    def _read_tfds(self) -> tfds.Declared:
        """Return what TFDS says about the features, if it wrote the files and says the same of all."""
        folders = dict.fromkeys(file.parent for file in self._files)
        found = {}
        for folder in folders:
            if (folder / tfds.FEATURES_FILE).is_file():
                try:
                    found[folder] = tfds.read_declared(folder)
                except ValueError as error:
                    self.notes.append(f"{folder / tfds.FEATURES_FILE} was not used, as it cannot be read: {error}")
        if len(found) > 1:
            self.warnings.append(
                "several datasets, versions or configurations of TFDS were joined, so rows may repeat: "
                f"{short_list([str(folder) for folder in found])}; name one folder to convert it alone"
            )
        first = next(iter(found.values()), tfds.Declared())
        return first if all(found.get(folder) == first for folder in folders) else tfds.Declared()

    def _batch(self, block: Block) -> Batch:
        return Batch(str(block), block.rows, partial(self._load_columns, block), partial(self._pieces, block))

    def _pieces(self, block: Block) -> Iterator[Item | Batch]:
        for piece in block.pieces():
            yield self._item(piece) if piece.rows == 1 else self._batch(piece)

    def _item(self, block: Block) -> Item:
        return Item(str(block), partial(self._load_record, block))

    def _load_columns(self, block: Block) -> Columns:
        features = block.parse(decode=True)
        if features is None:
            raise BadInput("the records cannot be parsed together")
        try:
            return {field.name: field_column(features.get(field.name), field, block.rows) for field in self._fields}
        except ValueError as error:
            raise BadInput(str(error)) from error

    def _load_record(self, block: Block) -> Record:
        """Return the record of a block's one example, with None for each feature that it lacks."""
        try:
            features = parse_record(block.record())
            return {field.name: self._value(features.get(field.name), field) for field in self._fields}
        except BadExample as error:
            raise BadInput(str(error)) from None

    def _value(self, feature: Feature | None, field: Field) -> object:
        if feature is None:
            return None
        if field.name in self._mixed and feature.length() and (feature.type == "bytes") == field.is_numeric:
            raise BadInput(
                f"field {field.name!r}: expected {field}, as in earlier records, got a list of {feature.type}; the "
                "type msgpack in --schema keeps both, and --drop leaves the field out"
            )
        try:
            return field_value(feature.values(), field)
        except ValueError as error:
            raise BadInput(f"field {field.name!r}: expected {field}: {error}") from error
