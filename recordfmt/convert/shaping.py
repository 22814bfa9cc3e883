"""Turn a reader's rows into the dataset's: add the fields that names give, drop fields, and apply class names."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, TypeVar, cast

from recordfmt.arguments import suggestion
from recordfmt.convert.common.text_cells import cell_reader
from recordfmt.convert.labelling import GivenClasses, Labelling, class_file_notes
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import BadInput, Batch, Columns, Item, Part, Record, Source, SourceOptions
from recordfmt.dataset.columns import column_values
from recordfmt.errors import SchemaError
from recordfmt.format.key_paths import path_named
from recordfmt.schema import Field, Schema
from recordfmt.schema.classes import LABEL_FIELDS, classes_metadata

_SPLIT = "split"
_SPLIT_IF_TAKEN = "file_split"
_ROWS_TO_TRY = 10

Piece = TypeVar("Piece", bound=Item | Batch)


@dataclass(frozen=True)
class Shaping:
    """What decides the dataset's fields, besides the source.

    Attributes:
        classes: The class names that the user has given.
        dataset_fields: The fields of the dataset that is appended to, if there is one.
    """

    classes: GivenClasses = field(default_factory=dict)
    dataset_fields: Collection[str] | None = None

    def reader_types(self, types: Mapping[str, str]) -> dict[str, str]:
        """Return the required types without those of labels, which the reader may have to hand over as text."""

        def is_label(name: str, spelling: str) -> bool:
            has_names = name in self.classes or (None in self.classes and name.lower() in LABEL_FIELDS)
            return has_names and Field.parse(name, spelling).is_integer

        return {name: spelling for name, spelling in types.items() if not is_label(name, spelling)}


@dataclass(frozen=True)
class _Reshaper:
    """The change to the rows of one part. It is apart from the source, as it may be sent to other processes.

    Attributes:
        kept: The dataset's fields, or None if none of the reader's is dropped.
        from_names: The values that the names of the part's file and folders give.
        labellings: The changes to fields of labels.
    """

    kept: list[str] | None
    from_names: Mapping[str, object]
    labellings: list[Labelling]

    def reshape(self, piece: Piece) -> Piece:
        """Return an item or a batch that loads the dataset's rows in place of the reader's."""
        if isinstance(piece, Batch):
            load, pieces = partial(self._load_columns, piece.load, piece.rows), partial(self._pieces, piece.pieces)
            return cast(Piece, Batch(piece.place, piece.rows, load, pieces))
        return cast(Piece, Item(piece.place, partial(self._load_record, piece.load), piece.files))

    def _pieces(self, pieces: Callable[[], Iterable[Item | Batch]]) -> Iterable[Item | Batch]:
        return map(self.reshape, pieces())

    def _load_record(self, load: Callable[[], Record]) -> Record:
        own = load()
        record: dict[str, Any] = dict(own) if self.kept is None else {name: own.get(name) for name in self.kept}
        for name, value in self.from_names.items():
            if record.get(name) is None:  # a file may also store its partition as a column
                record[name] = value
        for labelling in self.labellings:
            record[labelling.field.name] = labelling.label(record[labelling.field.name])
        return record

    def _load_columns(self, load: Callable[[], Columns], rows: int) -> Columns:
        own = load()
        columns = dict(own) if self.kept is None else {name: own[name] for name in self.kept if name in own}
        for name, value in self.from_names.items():
            if name in columns:
                columns[name] = [value if stored is None else stored for stored in column_values(columns[name])]
            else:
                columns[name] = [value] * rows
        for labelling in self.labellings:
            name = labelling.field.name
            columns[name] = list(map(labelling.label, column_values(columns[name])))
        return columns


class ShapedSource:
    """A reader and its layout, as the dataset's schema and rows. The attributes are as in `Source`.

    Attributes:
        reader: The reader of the format.
        layout: What was decided about the files.
        split_field: The field that is added for the rows' split, if there is one.
        given_classes: The class names that the user has given.
        added_fields: The fields that come from the names of files and folders.
    """

    def __init__(self, reader: Source, layout: Layout, options: SourceOptions, shaping: Shaping) -> None:
        self.reader, self.layout = reader, layout
        self.name, self.parts, self.total = reader.name, reader.parts, reader.total
        self.given_classes = dict(shaping.classes)
        self._types = options.types
        self._notes: list[str] = []
        self._warnings: list[str] = []

        self.split_field = self._choose_split_field(shaping) if layout.options.finds_splits else None
        added = self._partition_types()
        if self.split_field:
            own_type = "string" if all(part.split for part in self.parts) else "string?"
            added[self.split_field] = options.types.get(self.split_field, own_type)
        self.schema = reader.schema | added
        self._drop(options.drop)
        if shaping.dataset_fields is not None:
            self._drop_what_the_dataset_lacks(added, shaping.dataset_fields)
        self.added_fields = [name for name in added if name in self.schema]
        if self.split_field not in self.schema:
            self.split_field = None
        self._note_splits()

        schema = Schema.parse(self.schema)
        integers = {field.name for field in schema if field.is_integer}
        self.classes = {name: names for name, names in layout.classes.items() if name in integers}
        self.classes |= {name: list(names) for name, names in reader.classes.items() if name not in options.drop}
        self._labellings = [Labelling(name, names, schema, self.classes) for name, names in shaping.classes.items()]
        for labelling in self._labellings:
            self.schema[labelling.field.name] = str(labelling.field)
            self.classes[labelling.field.name] = labelling.names
            self._notes += labelling.notes
        if integers and not self.classes:
            self._notes += class_file_notes(layout.left_out.first_paths)
        self.metadata = classes_metadata(list(Schema.parse(self.schema)), self.classes, reader.metadata)
        suggested = [*(name for name in added if name not in reader.index), *reader.index]
        fields = Schema.parse(self.schema)
        self.index = [name for name in suggested if name in self.schema or path_named(fields, name)]
        self._drops_fields = not reader.schema.keys() <= self.schema.keys()

    @property
    def notes(self) -> list[str]:
        return [*self.layout.left_out.notes(), *self.layout.notes, *self.reader.notes, *self._notes]

    @property
    def warnings(self) -> list[str]:
        return [*self.layout.left_out.warnings(), *self.layout.warnings, *self.reader.warnings, *self._warnings]

    def items(self) -> Iterator[Item]:
        for part in self.parts:
            yield from self.read(part)

    def read(self, part: Part) -> Iterator[Item]:
        """Yield an item for each row of a part."""
        return self._reshaped(part, self.reader.read(part))

    def read_batches(self, part: Part) -> Iterator[Item | Batch]:
        """Yield the rows of a part, as batches where the reader has them."""
        return self._reshaped(part, self.reader.read_batches(part))

    def _reshaped(self, part: Part, pieces: Iterator[Piece]) -> Iterator[Piece | Item]:
        try:
            from_names = self.values_from_names(part)
        except BadInput as error:
            reason = str(error)
            return (Item.bad(item.place, reason) for item in self.reader.read(part))
        if not (from_names or self._labellings or self._drops_fields):
            return pieces
        kept = list(self.schema) if self._drops_fields else None
        return map(_Reshaper(kept, from_names, self._labellings).reshape, pieces)

    def values_from_names(self, part: Part) -> dict[str, object]:
        """Return the value that the names of a part's file and folders give each field, in the field's type."""
        texts = dict.fromkeys(self.added_fields) | dict(part.partitions)
        if self.split_field:
            texts[self.split_field] = part.split
        values: dict[str, object] = {}
        for name in texts.keys() & self.schema.keys():
            text, typed = texts[name], Field.parse(name, self._types.get(name, self.schema[name]))
            is_labelled = any(labelling.field.name == name for labelling in self._labellings)
            try:
                values[name] = text if text is None or is_labelled else cell_reader(typed, None)(text)
            except ValueError:
                if name in self.added_fields:
                    raise BadInput(f"field {name!r}: expected {typed}, got {text!r:.80}") from None
        return values

    def _choose_split_field(self, shaping: Shaping) -> str | None:
        """Return the name of the field that is to hold the parts' splits, or None if none is needed."""
        splits = {part.split for part in self.parts}
        is_wanted = self.layout.keeps_lone_split or _SPLIT in (shaping.dataset_fields or ())
        if not any(splits) or (len(splits) == 1 and not is_wanted):
            return None
        if any(name == _SPLIT for part in self.parts for name, _ in part.partitions):
            return None
        if _SPLIT not in self.reader.schema:
            return _SPLIT
        if _SPLIT_IF_TAKEN in self.reader.schema or (not self.layout.options.splits and self._own_field_tells_splits()):
            self._notes.append("the files have a field 'split' of their own, which is kept as it is")
            return None
        return _SPLIT_IF_TAKEN

    def _own_field_tells_splits(self) -> bool:
        """Return whether the reader's own field `split` starts with a different text in each split."""
        first_parts = {part.split: part for part in reversed(self.parts)}
        values = [self._first_splits(part) for part in first_parts.values()]
        return all(len(own) == 1 and None not in own for own in values) and len(set().union(*values)) == len(values)

    def _first_splits(self, part: Part) -> set[str | None]:
        """Return the texts in the reader's own field `split` in a part's first rows, with None for any other value."""
        values = set()
        for item in islice(self.reader.read(part), _ROWS_TO_TRY):
            with suppress(BadInput):
                values.add(value if isinstance(value := item.load()[_SPLIT], str) else None)
        return values

    def _partition_types(self) -> dict[str, str]:
        """Return the type of each field that only folders' names hold. It is nullable if some part has no value."""
        partitions = [dict(values) for values in dict.fromkeys(part.partitions for part in self.parts)]
        names = dict.fromkeys(name for values in partitions for name in values if name not in self.reader.schema)
        return {
            name: "string?" if any(values.get(name) is None for values in partitions) else "string" for name in names
        }

    def _drop(self, names: Collection[str]) -> None:
        for name in dict.fromkeys(names):
            if name not in self.schema and name not in self.reader.dropped:
                raise SchemaError(f"--drop: there is no field {name!r}; {suggestion(name, self.schema)}", field=name)
            self.schema.pop(name, None)
        if not self.schema:
            raise SchemaError("--drop leaves no field")

    def _drop_what_the_dataset_lacks(self, added: Collection[str], dataset_fields: Collection[str]) -> None:
        """Leave out the fields from names that an append cannot store, so that it works as it did without them."""
        for name in added:
            if name in self.schema and name not in dataset_fields:
                del self.schema[name]
                self._warnings.append(
                    f"the dataset has no field {name!r}, so the new rows lose what their files' names say of it; "
                    "--include picks some of the files"
                )

    def _note_splits(self) -> None:
        if self.split_field:
            splits = ", ".join(dict.fromkeys(part.split for part in self.parts if part.split))
            self._notes.append(f"converted the splits {splits}: the field {self.split_field!r} tells them apart")
