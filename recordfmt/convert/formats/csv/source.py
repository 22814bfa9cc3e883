"""Read CSV and TSV files as records."""

import reprlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from recordfmt.arguments import choice
from recordfmt.convert.common.indexing import file_name_and_label_fields
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.suffixes import format_suffix
from recordfmt.convert.common.text_cells import cell_reader
from recordfmt.convert.common.text_files import encoding_problem, open_text
from recordfmt.convert.formats.csv.column_types import FINITE_NUMBER_KINDS, CsvColumnProfile, cell_kind
from recordfmt.convert.formats.csv.dialect import CsvRow
from recordfmt.convert.formats.csv.layout import Layout, find_layouts
from recordfmt.convert.layout import decision
from recordfmt.convert.source import BadInput, Item, Part, Record, Source, SourceOptions
from recordfmt.schema import Field

_SUFFIXES = (".csv", ".tsv", ".tab")
_WORDS_FOR_TOTALS = ("total", "totals", "grand total", "sum")
_EXAMPLE_CHARACTERS = 100

# A column's position in its file, the name of its field, and the function that parses its cells.
_CellReader = tuple[int, str, Callable[[str], object]]


class CsvSource(Source):
    """CSV or TSV files, joined by column name. They are read twice, as any row may change a column's type."""

    name = "csv"
    aliases = ("tsv",)
    description = "CSV"
    is_table = takes_encoding = takes_csv_options = True

    def __init__(self, layout: decision.Layout, options: SourceOptions) -> None:
        choice("decimal", options.text.decimal, (None, ".", ","))
        self._options = options.text
        self._null_cells = {"", *options.text.null}
        self._notes: list[str] = []
        self.parts = layout.parts
        self._layouts = find_layouts(layout.files, self._options)
        self._layouts_by_file = dict(zip(layout.files, self._layouts, strict=True))
        self._profiles: dict[str, CsvColumnProfile] = {}
        self._good_rows = self._bad_rows = 0
        for file_layout in self._layouts:
            self._scan(file_layout)
            self._refuse_numeric_header(file_layout)
        if not self._profiles:
            raise BadInput(f"{self._layouts[0].path} is empty")
        self.schema = {name: options.types.get(name) or self._infer_type(name) for name in self._profiles}
        self.total = self._good_rows + self._bad_rows
        self.index = file_name_and_label_fields(self.schema)
        self.notes = [*self._notes, *self._title_notes(), *self._header_notes()]
        self._fields = {name: Field.parse(name, spelling) for name, spelling in self.schema.items()}
        # CSV writes None and empty text alike, so an empty cell is empty text in a field that cannot be None.
        self._non_null_text_fields = {name for name, spelling in self.schema.items() if spelling == "string"}

    @staticmethod
    def reads(file: Path) -> bool:
        return format_suffix(file) in _SUFFIXES

    def read(self, part: Part) -> Iterator[Item]:
        layout = self._layouts_by_file[part.path]
        readers = [
            (position, name, cell_reader(self._fields[name], self._options.decimal))
            for position, name in enumerate(layout.field_names())
            if name in self.schema
        ]
        for row in self._data_rows(layout):
            if row.problem:
                yield Item.bad(row.place(layout.path), row.problem)
            else:
                yield Item(row.place(layout.path), partial(self._load, readers, row.cells))

    def _load(self, readers: list[_CellReader], cells: list[str]) -> Record:
        """Return a row's record, with None for each column that its file lacks."""
        record, null_cells = dict.fromkeys(self.schema), self._null_cells
        for position, name, read in readers:
            cell = cells[position]
            if cell not in null_cells or (not cell and name in self._non_null_text_fields):
                try:
                    record[name] = read(cell)
                except ValueError:
                    raise BadInput(f"field {name!r}: expected {self.schema[name]}, got {reprlib.repr(cell)}") from None
        return record

    def _data_rows(self, layout: Layout) -> Iterator[CsvRow]:
        """Yield the rows below a file's header. One with the wrong width or encoding comes with a `problem`."""
        width, encoding = len(layout.headings), self._options.encoding
        expected = "expected 1 cell" if width == 1 else f"expected {width} cells"
        with open_text(layout.path, encoding, "") as lines:
            for row in layout.dialect.rows(lines):
                if row.line < layout.first_data_line:
                    continue
                text = "".join(row.cells)
                # A line with nothing on it is no row, but a full line of empty cells is one.
                if not (row.problem or text.strip() or len(row.cells) == width > 0):
                    continue
                problem = row.problem or encoding_problem(text, encoding)
                if not problem and (len(row.cells) < width or any(row.cells[width:])):
                    problem = f"{expected}, found {len(row.cells)} with the --delimiter {layout.dialect.delimiter!r}"
                yield row._replace(problem=problem) if problem else row

    def _scan(self, layout: Layout) -> None:
        """Read one file, to add its cells to the columns' profiles, count its rows and note any odd ones."""
        names, decimal_mark, null_cells = layout.field_names(), self._options.decimal, self._null_cells
        profiles = [self._profiles.get(name) or CsvColumnProfile() for name in names]
        empty_rows = blank_lines = 0
        previous = CsvRow(0, layout.first_data_line - 1, [])
        for row in self._data_rows(layout):
            blank_lines += row.line - previous.last_line - 1
            previous = row
            if row.problem:
                self._bad_rows += 1
                continue
            self._good_rows += 1
            if not any(row.cells):
                empty_rows += 1
            for profile, cell in zip(profiles, row.cells, strict=False):
                if cell not in null_cells:
                    profile.non_nulls += 1
                    if (kind := cell_kind(cell, decimal_mark)) not in profile.examples:
                        profile.examples[kind] = cell[:_EXAMPLE_CHARACTERS], row.place(layout.path)
        self._notes += _row_notes(layout, empty_rows, blank_lines, previous)
        for name, heading, profile in zip(names, layout.headings, profiles, strict=True):
            # Spreadsheets also save columns that have neither a heading nor a cell, and those are no fields.
            if heading or profile.non_nulls or self._options.header is False:
                self._profiles[name] = profile

    def _refuse_numeric_header(self, layout: Layout) -> None:
        """Refuse a header with a number in it, unless the user has said whether the file has a header."""
        if self._options.header is not None:
            return
        for heading in layout.headings:
            if cell_kind(heading, self._options.decimal) in FINITE_NUMBER_KINDS:
                raise BadInput(
                    f"{layout.path}, line {layout.first_data_line - 1}: this row has the number {heading}, so it may "
                    "be data rather than the columns' names; say which with --no-header or --header"
                )

    def _infer_type(self, name: str) -> str:
        """Return a column's type, and note it if that may be a surprise."""
        profile = self._profiles[name]
        has_commas = any(other.has_numbers_with_commas for other in self._profiles.values())
        has_semicolons = any(layout.dialect.delimiter == ";" for layout in self._layouts)
        points_may_group = self._options.decimal is None and (has_commas or has_semicolons)
        spelling, note = profile.infer_type(name, points_may_group)
        if note:
            self._notes.append(note)
        has_none = profile.non_nulls < self._good_rows or ("blank" in profile.examples and spelling != "string")
        return f"{spelling}?" if has_none else spelling

    def _title_notes(self) -> Iterator[str]:
        """Yield a note on the title rows that were left out, if there are any."""
        titles = [
            f"{reprlib.repr(' '.join(row.cells).strip())} at {row.place(layout.path)}"
            for layout in self._layouts
            for row in layout.titles
        ]
        if titles:
            yield f"left out, as titles above the header: {short_list(titles)}"

    def _header_notes(self) -> Iterator[str]:
        """Yield notes on the columns that each file lacks, leaves unnamed or names twice."""
        for layout in self._layouts:
            names = layout.field_names()
            if layout.headings and (missing := [repr(name) for name in self.schema if name not in names]):
                yield f"{layout.path} has no column {short_list(missing)}, so its rows have None there"
            columns = list(zip(layout.headings, names, strict=True))
            # A first column with no heading is no surprise: pandas writes its index so.
            unnamed = [name for heading, name in columns[1:] if not heading and name in self.schema]
            if unnamed and self._options.header is not False:
                yield (
                    f"{layout.path}, line {layout.first_data_line - 1} is read as the header, but has no name for "
                    f"{short_list(unnamed)}; if the names are on the next line, delete this one"
                )
            if renamed := [repr(name) for heading, name in columns if heading and heading != name]:
                yield f"{layout.path} repeats names, so the later columns are {short_list(renamed)}"


def _row_notes(layout: Layout, empty_rows: int, blank_lines: int, last_row: CsvRow) -> Iterator[str]:
    """Yield notes on the rows of a file that the user may have meant otherwise."""
    if empty_rows and len(layout.headings) > 1:
        yield f"{layout.path}: rows of empty cells are kept, as all None: {empty_rows:,}"
    if blank_lines and len(layout.headings) == 1:
        yield f"{layout.path}: blank lines are left out, and not read as None: {blank_lines:,}"
    if last_row.cells and last_row.cells[0].strip(" :").lower() in _WORDS_FOR_TOTALS and not last_row.problem:
        yield f"{last_row.place(layout.path)} may be a row of totals, and is kept as a record"
