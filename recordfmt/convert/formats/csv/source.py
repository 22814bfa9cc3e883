"""CSV and TSV. Files are read twice, since any row may change a column's type."""

import reprlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from recordfmt.arguments import choice
from recordfmt.convert.common.table_files import is_table, listed, names_and_labels, refuse, table_files
from recordfmt.convert.common.text_cells import Column, cell_reader, kind_of
from recordfmt.convert.common.text_files import encoding_problem, open_text
from recordfmt.convert.formats.csv.layout import Layout, Row, find_layouts
from recordfmt.convert.source import BadInput, Item, Source, SourceOptions
from recordfmt.schema import Field

_SUFFIXES = (".csv", ".tsv", ".tab")
_TOTALS = ("total", "totals", "grand total", "sum")


class CsvSource(Source):
    name = "csv"

    def __init__(self, paths: Sequence[Path], options: SourceOptions) -> None:
        choice("decimal", options.text.decimal, (None, ".", ","))
        self._text, self._nulls = options.text, {"", *options.text.null}
        self._notes: list[str] = []
        self._layouts = find_layouts(table_files(paths, _SUFFIXES, self._notes), self._text)
        self._columns: dict[str, Column] = {}
        self._rows = self._bad_rows = 0
        for layout in self._layouts:
            self._scan(layout)
        if not self._columns:
            raise BadInput(f"{self._layouts[0].path} is empty")
        self.schema = {name: options.types.get(name) or self._settle(name) for name in self._columns}
        self.total, self.notes = self._rows + self._bad_rows, self._notes
        self._fields = {name: Field.parse(name, kind) for name, kind in self.schema.items()}
        self.index = names_and_labels(self.schema)
        # An empty cell is all that CSV has for empty text.
        self._texts = {name for name, kind in self.schema.items() if kind == "string"}
        self._note_layouts()

    @staticmethod
    def recognises(path: Path) -> bool:
        return is_table(path, _SUFFIXES)

    def items(self) -> Iterator[Item]:
        for layout in self._layouts:
            names = enumerate(_field_names(layout))
            readers = [(at, n, cell_reader(self._fields[n], self._text.decimal)) for at, n in names if n in self.schema]
            for row in self._data(layout):
                load = partial(refuse, row.problem) if row.problem else partial(self._load, readers, row.cells)
                yield Item(row.place(layout.path), load)

    def _load(self, readers: list[tuple[int, str, Callable[[str], Any]]], cells: list[str]) -> dict[str, Any]:
        record, nulls = dict.fromkeys(self.schema), self._nulls
        for at, name, read in readers:
            if (cell := cells[at]) not in nulls or (not cell and name in self._texts):
                try:
                    record[name] = read(cell)
                except ValueError:
                    raise BadInput(f"field {name!r}: expected {self.schema[name]}, got {reprlib.repr(cell)}") from None
        return record

    def _data(self, layout: Layout) -> Iterator[Row]:
        width, encoding = len(layout.names), self._text.encoding
        cells = f"{width} cell{'s' * (width != 1)}"
        with open_text(layout.path, encoding, "") as lines:
            for row in layout.dialect.rows(lines):
                if row.line < layout.first_line:
                    continue
                text = "".join(row.cells)
                # A line with nothing on it is no row, but one of empty cells is.
                if not (row.problem or text.strip() or len(row.cells) == width > 0):
                    continue
                problem = row.problem or encoding_problem(text, encoding)
                if not problem and (len(row.cells) < width or any(row.cells[width:])):
                    problem = (
                        f"expected {cells}, found {len(row.cells)} with the --delimiter {layout.dialect.delimiter!r}"
                    )
                yield row._replace(problem=problem) if problem else row

    def _scan(self, layout: Layout) -> None:
        names, mark, nulls = _field_names(layout), self._text.decimal, self._nulls
        columns = [self._columns.get(name) or Column() for name in names]
        empty_rows, blank_lines, last = 0, 0, Row(0, layout.first_line - 1, [])
        for row in self._data(layout):
            blank_lines, last = blank_lines + row.line - last.last_line - 1, row
            if row.problem:
                self._bad_rows += 1
                continue
            self._rows += 1
            empty_rows += not any(row.cells)
            for column, cell in zip(columns, row.cells, strict=False):
                if cell not in nulls:
                    column.filled += 1
                    if (kind := kind_of(cell, mark)) not in column.kinds:
                        column.kinds[kind] = cell[:100], row.place(layout.path)
        if empty_rows and len(names) > 1:
            self._notes.append(f"{layout.path}: rows of empty cells are kept, as all None: {empty_rows:,}")
        if blank_lines and len(names) == 1:
            self._notes.append(f"{layout.path}: blank lines are left out, and not read as None: {blank_lines:,}")
        if last.cells and last.cells[0].strip(" :").lower() in _TOTALS and not last.problem:
            self._notes.append(f"{last.place(layout.path)} may be a row of totals, and is kept as a record")
        for name, title, column in zip(names, layout.names, columns, strict=True):
            if title or column.filled or self._text.header is False:  # spreadsheets save empty columns too
                self._columns[name] = column
        numbers = [title for title in layout.names if kind_of(title, mark) in ("int", "float", "either")]
        if numbers and self._text.header is None:
            raise BadInput(
                f"{layout.path}, line {layout.first_line - 1}: this row has the number {numbers[0]}, so it may be data "
                "rather than the columns' names; say which with --no-header or --header"
            )

    def _settle(self, name: str) -> str:
        column = self._columns[name]
        has_commas = any("comma" in other.kinds and "text" not in other.kinds for other in self._columns.values())
        has_semicolons = any(layout.dialect.delimiter == ";" for layout in self._layouts)
        kind, note = column.settle(name, self._text.decimal is None and (has_commas or has_semicolons))
        self._notes += [note] if note else []
        has_none = column.filled < self._rows or ("blank" in column.kinds and kind != "string")
        return kind + "?" * has_none

    def _note_layouts(self) -> None:
        titles = [
            f"{reprlib.repr(' '.join(row.cells).strip())} at {row.place(layout.path)}"
            for layout in self._layouts
            for row in layout.titles
        ]
        if titles:
            self._notes.append(f"left out, as titles above the header: {listed(titles)}")
        for layout in self._layouts:
            names = _field_names(layout)
            if layout.names and (missing := [repr(name) for name in self.schema if name not in names]):
                self._notes.append(f"{layout.path} has no column {listed(missing)}, so its rows have None there")
            pairs = list(zip(layout.names, names, strict=True))
            unnamed = [new for old, new in pairs[1:] if not old and new in self.schema]  # pandas's index has none
            if unnamed and self._text.header is not False:
                self._notes.append(
                    f"{layout.path}, line {layout.first_line - 1} is read as the header, but has no name for "
                    f"{listed(unnamed)}; if the names are on the next line, delete this one"
                )
            if renamed := [repr(new) for old, new in pairs if old and old != new]:
                self._notes.append(f"{layout.path} repeats names, so the later columns are {listed(renamed)}")


def _field_names(layout: Layout) -> list[str]:
    names: dict[str, None] = {}
    taken = set(layout.names)
    for at, title in enumerate(layout.names):
        name = stem = title or f"column{at}"
        count = 1
        while name in names or (name != title and name in taken):
            count += 1
            name = f"{stem}_{count}"
        names[name] = None
    return list(names)
