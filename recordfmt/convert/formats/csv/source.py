"""Read CSV and TSV files as records."""

import dataclasses
import reprlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

from recordfmt.arguments import choice
from recordfmt.convert.common.batching import Run, in_batches, in_runs
from recordfmt.convert.common.indexing import file_name_and_label_fields
from recordfmt.convert.common.notes import Tally, short_list
from recordfmt.convert.common.suffixes import format_suffix
from recordfmt.convert.common.text_cells import cell_reader
from recordfmt.convert.formats.csv.column_types import FINITE_NUMBER_KINDS, CsvColumnProfile, Example, cell_kind
from recordfmt.convert.formats.csv.remarks import RowSurvey, header_notes, title_notes
from recordfmt.convert.formats.csv.structure import Structure, find_structures
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.parallel import map_in_processes
from recordfmt.convert.source import BadInput, Batch, Item, Part, Record, Source, SourceOptions, TextOptions
from recordfmt.schema import Field

_SUFFIXES = (".csv", ".tsv", ".tab")
_EXAMPLE_CHARACTERS = 100
_BYTES_PER_CELL = 16  # besides its text
_MANY_COLUMNS = 16  # with fewer, most of the time goes to splitting the rows, which one process has to do

# The cells of a row, or why it is bad.
_Unparsed = list[str] | str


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
        structures = self._settle_headers(find_structures(layout.files, self._options))
        self._files: dict[Path, tuple[Structure, list[str]]] = {}  # with the field of each column
        self._profiles: dict[str, CsvColumnProfile] = {}
        self._good_rows = self._bad_rows = 0
        self.is_cpu_bound = any(len(structure.headings) >= _MANY_COLUMNS for structure in structures)
        for structure in structures:
            self._files[structure.path] = structure, self._field_names(structure)
            self._scan(*self._files[structure.path], options.workers if self.is_cpu_bound else 1)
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

    @staticmethod
    def reads(file: Path) -> bool:
        return format_suffix(file) in _SUFFIXES

    def read(self, part: Part) -> Iterator[Item]:
        load = self._loader(part)
        for place, row in self._rows(part):
            yield Item(place, partial(load, row))

    def read_batches(self, part: Part) -> Iterator[Item | Batch]:
        record_bytes = _BYTES_PER_CELL * len(self.schema)
        return in_batches(self._rows(part), lambda row: sum(map(len, row)) + record_bytes, self._loader(part))

    def _rows(self, part: Part) -> Iterator[tuple[str, _Unparsed]]:
        structure, _ = self._files[part.path]
        path = str(part.path)
        for row in structure.data_rows(self._options.encoding):
            yield row.place(path), row.problem or row.cells

    def _loader(self, part: Part) -> "_Loader":
        _, names = self._files[part.path]
        return _Loader(self.schema, names, self._options)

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

    def _scan(self, structure: Structure, names: list[str], workers: int) -> None:
        """Read one file, to add its cells to the columns' profiles, count its rows and note any odd ones."""
        profiles = [self._profiles.get(name) or CsvColumnProfile() for name in names]
        survey, path = RowSurvey(structure), str(structure.path)

        def good_rows() -> Iterator[tuple[str, tuple[list[str], bool]]]:
            for row in structure.data_rows(self._options.encoding):
                survey.add(row)
                if row.problem:
                    self._bad_rows += 1
                else:
                    self._good_rows += 1
                    yield row.place(path), (row.cells, row.lines[0].number == structure.first_data_line)

        runs = in_runs(good_rows(), lambda row: sum(map(len, row[0])) + len(names))
        with closing(map_in_processes(partial(_profile_run, len(names), self._options), runs, workers)) as profiled:
            for later_profiles in profiled:
                for profile, later in zip(profiles, later_profiles, strict=True):
                    profile.merge(later)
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


def _null_cells(options: TextOptions) -> Collection[str]:
    return {"", *options.null}


def _profile_run(columns: int, options: TextOptions, run: Run[tuple[list[str], bool]]) -> list[CsvColumnProfile]:
    """Return a profile of each column in some rows, given as their cells and whether each is the first."""
    profiles, decimal_mark, null_cells = (
        [CsvColumnProfile() for _ in range(columns)],
        options.decimal,
        _null_cells(options),
    )
    for place, (cells, is_first) in zip(run.places, run.rows, strict=True):
        for profile, cell in zip(profiles, cells, strict=False):
            if cell not in null_cells:
                profile.non_nulls += 1
                if (kind := cell_kind(cell, decimal_mark)) not in profile.examples:
                    profile.examples[kind] = Example(cell[:_EXAMPLE_CHARACTERS], place, is_first)
    return profiles


class _Loader:
    """The function from a row of one file to its record. Another process makes it anew from the same arguments.

    Args:
        schema: The type of each field.
        names: The field of each of the file's columns.
        options: How the file is written.
    """

    def __init__(self, schema: Mapping[str, str], names: list[str], options: TextOptions) -> None:
        self._schema, self._arguments, self._null_cells = schema, (schema, names, options), _null_cells(options)
        self._readers = [
            (position, name, cell_reader(Field.parse(name, schema[name]), options.decimal))
            for position, name in enumerate(names)
            if name in schema
        ]

    def __reduce__(self) -> tuple[object, ...]:
        return _Loader, self._arguments

    def __call__(self, cells: _Unparsed) -> Record:
        """Return a row's record, with None for each column that its file lacks."""
        if isinstance(cells, str):
            raise BadInput(cells)
        schema, null_cells = self._schema, self._null_cells
        record: dict[str, object] = dict.fromkeys(schema)
        for position, name, read in self._readers:
            cell = cells[position]
            # CSV writes None and empty text alike, so an empty cell is empty text in a field that cannot be None.
            if cell not in null_cells or (not cell and schema[name] == "string"):
                try:
                    record[name] = read(cell)
                except ValueError:
                    raise BadInput(f"field {name!r}: expected {schema[name]}, got {reprlib.repr(cell)}") from None
        return record
