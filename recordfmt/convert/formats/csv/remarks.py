"""Word the notes and warnings about CSV files that the user may have meant to be read otherwise."""

import reprlib
from collections.abc import Collection, Iterator, Sequence

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.formats.csv.dialect import CsvRow
from recordfmt.convert.formats.csv.structure import Structure

_WORDS_FOR_TOTALS = ("total", "totals", "grand total", "sum")


class RowSurvey:
    """Counts of the odd rows in one file, which is shown each of its rows in turn."""

    def __init__(self, structure: Structure) -> None:
        self._structure = structure
        self._last_row: CsvRow | None = None
        self._last_line = structure.first_data_line - 1
        self._empty_rows = self._blank_lines = self._multiline_rows = self._joined_rows = 0
        self._first_joined_place = ""
        # The number of words that the header and all rows so far have, if the file seems to be one column.
        self._words = len(structure.headings[0].split()) if len(structure.headings) == 1 else None

    def add(self, row: CsvRow) -> None:
        """Take one more row into account."""
        self._blank_lines += row.lines[0].number - self._last_line - 1
        self._last_row, self._last_line = row, row.lines[-1].number
        if row.problem:
            return
        if not any(row.cells):
            self._empty_rows += 1
        if self._words is not None:
            words = len(row.cells[0].split())
            self._words = words if self._words in (0, words) else None
        if len(row.lines) > 1:
            self._multiline_rows += 1
            if self._has_whole_rows_as_lines(row):
                self._joined_rows += 1
                self._first_joined_place = self._first_joined_place or row.place(self._structure.path)

    def _has_whole_rows_as_lines(self, row: CsvRow) -> bool:
        """Return whether most of a row's lines would each be a row if quotes were plain text."""
        delimiter, width = self._structure.dialect.delimiter, len(self._structure.headings)
        whole = sum(line.text.count(delimiter) == width - 1 for line in row.lines)
        return width > 1 and 4 * whole > 3 * len(row.lines)

    def notes(self) -> Iterator[str]:
        path, width, last = self._structure.path, len(self._structure.headings), self._last_row
        if self._empty_rows and width > 1:
            yield f"{path}: rows of empty cells are kept, as all None: {self._empty_rows:,}"
        if self._blank_lines and width == 1:
            yield f"{path}: blank lines are left out, and not read as None: {self._blank_lines:,}"
        if last and not last.problem and last.cells[0].strip(" :").lower() in _WORDS_FOR_TOTALS:
            yield f"{last.place(path)} may be a row of totals, and is kept as a record"

    def warnings(self) -> Iterator[str]:
        # Some lines of real prose have the right number of delimiters by chance, but not most.
        if 2 * self._joined_rows > self._multiline_rows:
            yield (
                f"{self._first_joined_place} is read as one row because a quoted cell spans these lines, but they each "
                f"have the cells of a row (such rows in the file: {self._joined_rows:,}); if quotes are plain text, "
                "--quote '' reads the lines apart"
            )
        if self._last_row and self._words and self._words > 1 and self._structure.dialect.delimiter != " ":
            yield (
                f"{self._structure.path} is read as one column, but each line has {self._words:,} parts between "
                "spaces; if those are columns, use --delimiter ' '"
            )


def title_notes(structures: Sequence[Structure]) -> Iterator[str]:
    """Yield a note on the title rows that were left out, if there are any."""
    titles = [
        f"{reprlib.repr(' '.join(row.cells).strip())} at {row.place(structure.path)}"
        for structure in structures
        for row in structure.titles
    ]
    if titles:
        yield f"left out, as titles above the header: {short_list(titles)}"


def header_notes(structure: Structure, names: Sequence[str], fields: Collection[str]) -> Iterator[str]:
    """Yield notes on the columns that a file lacks, leaves unnamed, names twice or spells in another letter case.

    Args:
        structure: The file.
        names: The field of each of its columns.
        fields: The fields of all the files.
    """
    present = set(names)
    if names and (missing := [repr(name) for name in fields if name not in present]):
        yield f"{structure.path} has no column {short_list(missing)}, so its rows have None there"
    columns = list(zip(structure.headings, structure.field_names(), names, strict=True))
    # A first column with no heading is no surprise: pandas writes its index so.
    unnamed = [name for heading, _, name in columns[1:] if not heading and name in fields]
    if unnamed and any(structure.headings):
        yield (
            f"{structure.header_place} is read as the header, but has no name for {short_list(unnamed)}; if the names "
            "are on the next line, delete this one"
        )
    if renamed := [repr(own) for heading, own, _ in columns if heading and heading != own]:
        yield f"{structure.path} repeats names, so the later columns are {short_list(renamed)}"
    if respelled := [f"{own!r} as {name!r}" for _, own, name in columns if own != name]:
        yield f"{structure.path} has names in another letter case than an earlier file; read {short_list(respelled)}"
