"""What one index calls the dataset's fields, which may have been renamed or moved since it was built."""

from collections.abc import Iterable
from typing import TypeAlias

from recordfmt.errors import SchemaError
from recordfmt.format.index import NULL_MEASURE, IndexLayout, LengthColumn, PathColumn, quote
from recordfmt.schema import Field, Schema

# What an index is asked about: a field's values, one of their sizes, or what a path into them leads to.
Subject: TypeAlias = Field | LengthColumn | PathColumn


def field_of(subject: Subject) -> Field:
    """Return the field whose values, sizes or parts these are."""
    return subject if isinstance(subject, Field) else subject.field


def is_list(subject: Subject) -> bool:
    """Return whether a subject's values are in a table of items, and not in a column of `records`."""
    if isinstance(subject, PathColumn):
        return subject.of_items
    return isinstance(subject, Field) and subject.shape is not None


class IndexNames:
    """Translates the dataset's fields and length columns to the SQL names that they have in one index.

    Args:
        layout: The index's own tables and columns.
        schema: The dataset's fields.
        positions: The position in `schema` of each of the layout's fields, or -1 for one that was dropped.
    """

    def __init__(self, layout: IndexLayout, schema: Schema, positions: Iterable[int]) -> None:
        self.layout = layout
        pairs = zip(positions, layout.schema, strict=True)
        self._own_fields = {schema.fields[position].name: own for position, own in pairs if position >= 0}
        self._lengths = {(column.field.name, column.measure): column for column in layout.lengths}

    def has_field_of(self, subject: Subject) -> bool:
        """Return whether the index's record file has a subject's field, indexed or not."""
        return field_of(subject).name in self._own_fields

    def own(self, subject: Subject) -> Subject:
        """Return a subject under the name that its field has in the index's record file."""
        own = self._own_fields[field_of(subject).name]
        if isinstance(subject, Field):
            return own
        if isinstance(subject, PathColumn):
            return subject._replace(field=own)
        return self._own_length(own, subject)

    def indexes(self, subject: Subject) -> bool:
        """Return whether the index has a subject."""
        own = self.own(subject)
        if isinstance(own, Field):
            return own in self.layout.indexed
        if isinstance(own, PathColumn):
            return own._replace(of_items=False) in self.layout.paths
        return own.measure != NULL_MEASURE

    def column(self, subject: Subject) -> str:
        """Return the column of `records` that holds a subject which is no list."""
        own = self._own_fields[field_of(subject).name]
        if isinstance(subject, Field):
            return quote(self.layout.columns[own.name])
        if isinstance(subject, PathColumn):
            return quote(self.layout.path_column(subject._replace(field=own)))
        return quote(self._own_length(own, subject).name)

    def items_table(self, subject: Subject) -> str:
        """Return the table with the items of a subject that is a list."""
        own = self._own_fields[field_of(subject).name]
        return quote(self.layout.items_table(subject._replace(field=own) if isinstance(subject, PathColumn) else own))

    def nan_key(self, field: Field) -> int:
        """Return the number that stands for a field in the table `nans`."""
        return self.layout.schema.positions[self._own_fields[field.name].name]

    def _own_length(self, own: Field, length: LengthColumn) -> LengthColumn:
        if length.measure == NULL_MEASURE:
            return self.layout.null_column(own)
        if (column := self._lengths.get((own.name, length.measure))) is None:
            raise no_room_for_lengths(length.field)
        return column


def no_room_for_lengths(field: Field) -> SchemaError:
    """Return the error for a field that comes after the last column that a table can have."""
    message = f"field {field.name!r} has no lengths, as an index has no room for so many fields' lengths"
    return SchemaError(message, field=field.name)
