"""Read CSV and TSV files as records."""

import dataclasses
import reprlib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from recordfmt.arguments import choice
from recordfmt.convert.common.indexing import file_name_and_label_fields
from recordfmt.convert.common.notes import Tally, short_list
from recordfmt.convert.common.suffixes import format_suffix
from recordfmt.convert.common.text_cells import cell_reader
from recordfmt.convert.formats.csv.column_types import FINITE_NUMBER_KINDS, CsvColumnProfile, Example, cell_kind
from recordfmt.convert.formats.csv.remarks import RowSurvey, header_notes, title_notes
from recordfmt.convert.formats.csv.structure import Structure, find_structures
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import BadInput, Item, Part, Record, Source, SourceOptions
from recordfmt.schema import Field

_SUFFIXES = (".csv", ".tsv", ".tab")
_EXAMPLE_CHARACTERS = 100

# A column's position in its file, the name of its field, and the function that parses its cells.
_CellReader = tuple[int, str, Callable[[str], object]]


class CsvSource(Source):
    """CSV or TSV files, joined by column name. They are read twice, as any row may change a column's type."""

    name = "csv"
    aliases = ("tsv",)
    description = "CSV"
    is_table = takes_encoding = takes_csv_options = True

    notes: list[str]
    warnings: list[str]

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        choice("decimal", options.text.decimal, (None, ".", ","))
        self.parts, self.notes, self.warnings = layout.parts, [], []
        self._options = options.text
        self._null_cells = {"", *options.text.null}
        structures = self._settle_headers(find_structures(layout.files, self._options))
        self._files: dict[Path, tuple[Structure, list[str]]] = {}  # with the field of each column
        self._profiles: dict[str, CsvColumnProfile] = {}
        self._good_rows = self._bad_rows = 0
        for structure in structures:
            self._files[structure.path] = structure, self._field_names(structure)
            self._scan(*self._files[structure.path])
        if not self._profiles:
            raise BadInput(f"{structures[0].path} is empty")

        has_commas = any(profile.has_numbers_with_commas for profile in self._profiles.values())
        has_semicolons = any(structure.dialect.delimiter == ";" for structure in structures)
        self._points_may_group = self._options.decimal is None and (has_commas or has_semicolons)
        self.schema = {name: options.types.get(name) or self._infer_type(name) for name in self._profiles}
        self.total = self._good_rows + self._bad_rows
        self.index = file_name_and_label_fields(self.schema)
        self.notes += title_notes(structures)
        for structure, names in self._files.values():
            self.notes += header_notes(structure, names, self.schema)
        self._fields = {name: Field.parse(name, spelling) for name, spelling in self.schema.items()}
        # CSV writes None and empty text alike, so an empty cell is empty text in a field that cannot be None.
        self._non_null_text_fields = {name for name, spelling in self.schema.items() if spelling == "string"}

    @staticmethod
    def reads(file: Path) -> bool:
        return format_suffix(file) in _SUFFIXES

    def read(self, part: Part) -> Iterator[Item]:
        structure, names = self._files[part.path]
        readers = [
            (position, name, cell_reader(self._fields[name], self._options.decimal))
            for position, name in enumerate(names)
            if name in self.schema
        ]
        for row in structure.data_rows(self._options.encoding):
            if row.problem:
                yield Item.bad(row.place(part.path), row.problem)
            else:
                yield Item(row.place(part.path), partial(self._load, readers, row.cells))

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

    def _settle_headers(self, structures: list[Structure]) -> list[Structure]:
        """Deal with the first rows that may be data: those with a number, or with none of the first file's names."""
        first = next((structure for structure in structures if any(structure.headings)), None)
        if first is None:
            by_width = {len(structure.headings): structure.path for structure in structures if structure.headings}
            if len(by_width) > 1:
                widths = short_list([f"{path} has {width}" for width, path in by_width.items()])
                self.warnings.append(
                    f"columns are joined by position, but the files differ in their number: {widths}; --exclude leaves "
                    "out files of another shape"
                )
            return structures
        first_names = {heading.casefold() for heading in first.headings if heading}
        continued = Tally(f"read under the header of {first.path}, as they have none")
        doubtful = Tally(
            f"a first row that shares no name with that of {first.path} may be data, and is lost as a header; use "
            "--no-header if no file has one, or join the files if only the first has"
        )
        settled = []
        for structure in structures:
            may_continue = len(structure.headings) == len(first.headings) and first_names.isdisjoint(
                map(str.casefold, structure.headings)
            )
            number = self._number_in_header(structure) if self._options.header is None else None
            if may_continue and number:
                continued.add(structure.path)
                structure = dataclasses.replace(structure, titles=[], headings=first.headings, first_data_line=1)
            elif may_continue:
                doubtful.add(structure.path)
            elif number:
                raise BadInput(
                    f"{structure.header_place}: this row has the number {number}, so it may be data rather than the "
                    "columns' names; say which with --no-header or --header"
                )
            settled.append(structure)
        self.notes += continued.notes()
        self.warnings += doubtful.notes()
        return settled

    def _number_in_header(self, structure: Structure) -> str | None:
        kinds = ((heading, cell_kind(heading, self._options.decimal)) for heading in structure.headings)
        return next((heading for heading, kind in kinds if kind in FINITE_NUMBER_KINDS), None)

    def _field_names(self, structure: Structure) -> list[str]:
        """Return the field of each of a file's columns, spelled as in an earlier file if only letter case differs."""
        names = structure.field_names()
        earlier = {name.casefold(): name for name in self._profiles}
        counts = Counter(map(str.casefold, names))
        return [
            name if name in self._profiles or counts[name.casefold()] > 1 else earlier.get(name.casefold(), name)
            for name in names
        ]

    def _scan(self, structure: Structure, names: list[str]) -> None:
        """Read one file, to add its cells to the columns' profiles, count its rows and note any odd ones."""
        decimal_mark, null_cells = self._options.decimal, self._null_cells
        profiles = [self._profiles.get(name) or CsvColumnProfile() for name in names]
        survey = RowSurvey(structure)
        for row in structure.data_rows(self._options.encoding):
            survey.add(row)
            if row.problem:
                self._bad_rows += 1
                continue
            self._good_rows += 1
            for profile, cell in zip(profiles, row.cells, strict=False):
                if cell not in null_cells:
                    profile.non_nulls += 1
                    if (kind := cell_kind(cell, decimal_mark)) not in profile.examples:
                        is_first = row.lines[0].number == structure.first_data_line
                        profile.examples[kind] = Example(
                            cell[:_EXAMPLE_CHARACTERS], row.place(structure.path), is_first
                        )
        self.notes += survey.notes()
        self.warnings += survey.warnings()
        for name, heading, profile in zip(names, structure.headings, profiles, strict=True):
            # Spreadsheets also save columns that have neither a heading nor a cell, and those are no fields.
            if heading or profile.non_nulls or self._options.header is False:
                self._profiles[name] = profile

    def _infer_type(self, name: str) -> str:
        """Return a column's type, and note it if that may be a surprise."""
        profile = self._profiles[name]
        spelling, note = profile.infer_type(name, self._points_may_group)
        if note:
            self.notes.append(note)
        has_none = profile.non_nulls < self._good_rows or ("blank" in profile.examples and spelling != "string")
        return f"{spelling}?" if has_none else spelling
