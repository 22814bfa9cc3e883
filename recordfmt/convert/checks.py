"""Notice a result that is almost surely wrong because so much of it is None."""

from collections.abc import Collection

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.source import Record
from recordfmt.display import counted
from recordfmt.schema import Schema

_LEAST_ROWS_FOR_HALF_EMPTY = 4
_SPARSE_SHARE = 0.1  # of the rows have a value
_MANY_FIELDS = 100


class EmptinessCheck:
    """Counts of the Nones in the rows that a conversion has read.

    Args:
        schema: The dataset's schema.
        passed_over: The fields that say nothing of how well the files were read, such as those from their names.
    """

    def __init__(self, schema: Schema, passed_over: Collection[str]) -> None:
        fields = [field for field in schema if field.name not in passed_over]
        self._nones = {field.name: 0 for field in fields if field.nullable}
        self._half = max(len(fields) // 2, 1)
        self._rows = self._half_empty_rows = 0

    def add(self, record: Record) -> None:
        """Take one more row into account."""
        self._rows += 1
        if self._nones:
            empty = [name for name in self._nones if record[name] is None]
            for name in empty:
                self._nones[name] += 1
            if len(empty) >= self._half:
                self._half_empty_rows += 1

    def warnings(self) -> list[str]:
        """Return a sentence for each sign that the source was misread."""
        rows = self._rows
        if not rows:
            return []
        always = [repr(name) for name, nones in self._nones.items() if nones == rows]
        sometimes = [repr(name) for name, nones in self._nones.items() if 0 < nones < rows]
        sparse = [repr(name) for name, nones in self._nones.items() if rows - nones <= max(_SPARSE_SHARE * rows, 1)]
        checked = f"of the {counted(rows, 'row')} checked"
        warnings = []
        if always:
            warnings.append(f"these fields are None in all {checked}: {short_list(always)}; --drop leaves a field out")
        if len(sparse) >= _MANY_FIELDS and sometimes:
            warnings.append(
                f"{len(sparse):,} fields are None in nearly all {checked}, so values may have been taken for the names "
                f"of fields: {short_list(sparse)}"
            )
        elif rows >= _LEAST_ROWS_FOR_HALF_EMPTY and len(sometimes) > 1 and 2 * self._half_empty_rows > rows:
            warnings.append(
                f"{self._half_empty_rows:,} {checked} are about half empty or more, so different tables may have been "
                f"joined, or samples torn apart; the fields with gaps are {short_list(sometimes)}"
            )
        return warnings
