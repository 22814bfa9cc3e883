"""Find how a CSV file is laid out, from its first lines: its dialect, its title rows and its header."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from recordfmt.convert.common.suffixes import format_suffix
from recordfmt.convert.common.text_files import encoding_problem, open_text, wrong_encoding_message
from recordfmt.convert.formats.csv.dialect import CsvRow, Dialect, Sniffer, dialect_sniffer
from recordfmt.convert.source import BadInput, TextOptions
from recordfmt.errors import ArgumentError

# A sample ends once it has reached both of these.
_SAMPLE_CHARACTERS = 1 << 18
_SAMPLE_LINES = 20
_MAX_FOOTER_ROWS = 2
_EXCEL_DELIMITER_LINE = re.compile(r'"?sep=(.)"?\s*')


@dataclass(frozen=True)
class Layout:
    """The structure of one CSV file.

    Attributes:
        path: The file.
        dialect: How it separates and quotes cells.
        titles: The rows above the header, such as a report's name, which are left out.
        headings: The header's cell for each column, or "" where a column has none.
        first_data_line: The number of the line at which the data starts.
    """

    path: Path
    dialect: Dialect
    titles: list[CsvRow]
    headings: list[str]
    first_data_line: int

    def field_names(self) -> list[str]:
        """Return a distinct name for each column: its heading, a numbered one such as "a_2", or "column3"."""
        names: dict[str, None] = {}  # an ordered set
        headings = set(self.headings)
        for position, heading in enumerate(self.headings):
            name = stem = heading or f"column{position}"
            count = 1
            while name in names or (name != heading and name in headings):
                count += 1
                name = f"{stem}_{count}"
            names[name] = None
        return list(names)


class _Sample(NamedTuple):
    """The first lines of a file, and whether the file has no more."""

    lines: list[str]
    is_whole_file: bool

    def rows(self, dialect: Dialect) -> list[CsvRow]:
        """Return the rows that are not blank, without a last one that the sample's end may have cut."""
        rows = [row for row in dialect.rows(self.lines) if not row.is_blank]
        return rows[:-1] if not self.is_whole_file and len(rows) > 1 else rows


class _ParsedSample(NamedTuple):
    """A sample as one dialect reads it: its rows, and how many of the first are titles."""

    dialect: Dialect
    rows: list[CsvRow]
    title_count: int


def find_layouts(paths: Iterable[Path], options: TextOptions) -> list[Layout]:
    """Return the layout of each file. What the user's options say is not guessed."""
    for name, character in (("delimiter", options.delimiter), ("quote", options.quote or None)):
        if character is not None and (len(character) != 1 or character in "\r\n"):
            raise ArgumentError(f"the {name} must be one character, not {character!r}")
    with dialect_sniffer() as sniff:
        return [_find_layout(path, options, sniff) for path in paths]


def _find_layout(path: Path, options: TextOptions, sniff: Sniffer) -> Layout:
    """Return the layout of one file."""
    sample = _read_sample(path, options.encoding)
    first_line = sample.lines[0] if sample.lines else ""
    if "\0" in first_line or encoding_problem(first_line, options.encoding):  # UTF-16 read as UTF-8 is full of NULs
        raise BadInput(f"{path}, line 1: {wrong_encoding_message(options.encoding)}")
    if hint := _EXCEL_DELIMITER_LINE.fullmatch(first_line):
        options = dataclasses.replace(options, delimiter=options.delimiter or hint[1])
        sample.lines[0] = "\n"  # blanked rather than removed, so that the other lines keep their numbers

    dialect, rows, title_count = _parse_with_best_guess(path, sample, options, sniff)
    if not rows:
        return Layout(path, dialect, [], [], 1)
    first = rows[title_count]
    if problem := first.problem or encoding_problem("".join(first.cells), options.encoding):
        raise BadInput(f"{first.place(path)}: {problem}")
    if len(first.cells) > 1 and all(cell.startswith(" ") for cell in first.cells[1:]):
        dialect = dataclasses.replace(dialect, space_after_delimiter=True)
        first = sample.rows(dialect)[title_count]
    if options.header is False:
        return Layout(path, dialect, [], [""] * len(first.cells), first.line)
    return Layout(path, dialect, rows[:title_count], [cell.strip() for cell in first.cells], first.last_line + 1)


def _read_sample(path: Path, encoding: str) -> _Sample:
    lines, size = [], 0
    with open_text(path, encoding, "") as file:
        for line in file:
            lines.append(line)
            size += len(line)
            if size >= _SAMPLE_CHARACTERS and len(lines) >= _SAMPLE_LINES:
                return _Sample(lines, is_whole_file=False)
    return _Sample(lines, is_whole_file=True)


def _parse_with_best_guess(path: Path, sample: _Sample, options: TextOptions, sniff: Sniffer) -> _ParsedSample:
    """Parse the sample with the first guess that gives several columns, or else as the file's suffix suggests."""
    for guess in sniff(sample.lines):
        parsed = _parse(sample, guess, options)
        if options.delimiter or (parsed.rows and len(parsed.rows[parsed.title_count].cells) > 1):
            return parsed
    return _parse(sample, Dialect("\t" if format_suffix(path) in (".tsv", ".tab") else ","), options)


def _parse(sample: _Sample, guess: Dialect, options: TextOptions) -> _ParsedSample:
    """Parse the sample with a guess's delimiter. The guess's quoting is used only where standard quoting fails."""
    standard = Dialect(options.delimiter or guess.delimiter, '"' if options.quote is None else options.quote)
    candidates = [standard, dataclasses.replace(standard, space_after_delimiter=True)]
    if options.quote is None and guess.delimiter == standard.delimiter and (guess.quote or guess.delimiter == "\t"):
        candidates.append(guess)
    dialect = next((candidate for candidate in candidates if _is_regular(sample.rows(candidate))), standard)
    rows = sample.rows(dialect)
    return _ParsedSample(dialect, rows, 0 if options.header is False else _count_titles(rows))


def _is_regular(rows: list[CsvRow]) -> bool:
    """Return whether every row was parsed, and those below the titles have the same number of cells."""
    table = rows[_count_titles(rows) :]
    return not any(row.problem for row in rows) and len({len(row.cells) for row in table}) <= 1


def _count_titles(rows: list[CsvRow]) -> int:
    """Return the number of title rows above the header.

    A title starts in the first cell, and fills only that cell or under half of the table's width. DuckDB's own count is
    not used, because it would also skip rows that are merely bad.
    """
    for _ in range(_MAX_FOOTER_ROWS):  # a footer is a bad row, but it should not hide the table above it
        if rows and len(rows[-1].cells) == 1:
            rows = rows[:-1]
    if not rows:
        return 0
    # The rows are reversed so that a tie goes to the later ones, which are not titles.
    width = collections.Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]

    def is_title(row: CsvRow) -> bool:
        filled = [position for position, cell in enumerate(row.cells) if cell.strip()]
        return 0 in filled and (len(filled) == 1 or 2 * len(filled) < width)

    count = sum(1 for _ in itertools.takewhile(is_title, rows))
    table = rows[count:]
    # If no table follows, the file is one column of text, some of which happens to hold the delimiter.
    single_cells = sum(len(row.cells) == 1 for row in table)
    is_table = len(table) > 1 and len(table[0].cells) == width and 10 * single_cells < len(table)
    return count if is_table else 0
