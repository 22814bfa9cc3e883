"""Where the SQL of a condition finds each field: in one index, or in several that are joined record by record."""

from collections.abc import Mapping, Sequence

from recordfmt.index.connections import database_name
from recordfmt.index.names import IndexNames, Subject, field_of
from recordfmt.schema import Field


class Scope:
    """The tables that a condition runs on, and the SQL for each field in them.

    Args:
        files: The names in each index, in the order in which the indexes are attached.
        places: By a field's name, the place in `files` of the index that has it. A field that is left out is None in
            all rows. By default the first index has every field.

    Attributes:
        tables: What follows FROM.
        row: The SQL for a record's number, which is the same in all the indexes.
    """

    def __init__(self, files: Sequence[IndexNames], places: Mapping[str, int] | None = None) -> None:
        self._files, self._places = files, places
        self.tables, self.row = "records", "_row"
        if len(files) > 1:
            joins = (
                f" JOIN {database_name(place)}.records AS r{place} ON r{place}._row = r0._row"
                for place in range(1, len(files))
            )
            self.tables, self.row = "main.records AS r0" + "".join(joins), "r0._row"

    @property
    def is_one_table(self) -> bool:
        """Whether every field is a column or table of the same index."""
        return len(self._files) == 1 and self._places is None

    def column(self, subject: Subject) -> str:
        """Return the SQL for a length, a path's cell, or a field that is no list."""
        if (place := self.place(field_of(subject))) is None:
            return "NULL"
        name = self._files[place].column(subject)
        return f"r{place}.{name}" if len(self._files) > 1 else name

    def items(self, subject: Subject) -> str:
        """Return the SQL for the table with the items of a list."""
        if (place := self.place(field_of(subject))) is None:
            return "(SELECT 0 AS _row, NULL AS value)"  # in which no comparison finds a row
        return self._table(place, self._files[place].items_table(subject))

    def is_nan(self, field: Field) -> str:
        """Return the SQL for whether a field is or contains NaN."""
        if not field.is_float or (place := self.place(field)) is None:
            return f"({self.row} = -1)"
        nans = f"{self._table(place, 'nans')} WHERE field = {self._files[place].nan_key(field)}"
        return f"({self.row} IN (SELECT _row FROM {nans}))"

    def place(self, field: Field) -> int | None:
        """Return the place of the index that has a field, or None if the field is None in all rows."""
        return 0 if self._places is None else self._places.get(field.name)

    def _table(self, place: int, name: str) -> str:
        return f"{database_name(place)}.{name}" if len(self._files) > 1 else name
