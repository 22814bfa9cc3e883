"""How a CSV file is laid out: its dialect, title rows and header."""

import collections
import csv
import dataclasses
import itertools
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from recordfmt.convert.common.table_files import suffix_of
from recordfmt.convert.common.text_files import encoding_problem, open_text
from recordfmt.convert.source import BadInput, TextOptions
from recordfmt.errors import ArgumentError
from recordfmt.extras import needs_extra

_SAMPLE_CHARACTERS = 1 << 18
_SAMPLE_LINES = 20
_FOOTER_LINES = 2  # bad rows, which should not hide the table above them
_CELL_CHARACTERS = 1 << 24  # so that a quote left open cannot draw a whole file into memory
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')
_PLAIN_BACKSLASH = re.compile(r'(\\["\\])|\\')


class Row(NamedTuple):
    line: int
    last_line: int
    cells: list[str]
    problem: str | None = None

    @property
    def is_blank(self) -> bool:
        return self.problem is None and not any(map(str.strip, self.cells))

    def place(self, path: Path) -> str:
        return f"{path}, line {self.line}" + f" to {self.last_line}" * (self.last_line > self.line)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    backslashes: bool = False  # whether they escape quotes
    spaced: bool = False  # whether a space follows each delimiter

    def rows(self, lines: Iterable[str]) -> Iterator[Row]:
        if self.quote == self.delimiter:
            raise ArgumentError(f"{self.quote!r} cannot be both the delimiter and the quote")
        csv.field_size_limit(max(csv.field_size_limit(), _CELL_CHARACTERS))
        if self.backslashes:  # the csv module would drop those that escape nothing
            lines = (_PLAIN_BACKSLASH.sub(lambda match: match[1] or "\\\\", line) for line in lines)
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar="\\" if self.backslashes else None,
            skipinitialspace=self.spaced,
            strict=True,
        )
        while True:
            line, cells, problem = reader.line_num + 1, [], None
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                problem = f"a quote is out of place or never closed ({error}); if quotes are plain text, use --quote ''"
            yield Row(line, reader.line_num, cells, problem)


@dataclass(frozen=True)
class Layout:
    path: Path
    dialect: Dialect
    titles: list[Row]
    names: list[str]  # "" where a column has none
    first_line: int  # of the data


def find_layouts(paths: Iterable[Path], options: TextOptions) -> list[Layout]:
    for name, char in (("delimiter", options.delimiter), ("quote", options.quote or None)):
        if char is not None and (len(char) != 1 or char in "\r\n"):
            raise ArgumentError(f"the {name} must be one character, not {char!r}")
    with needs_extra("tables"):
        import duckdb

    config: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
    # DuckDB is shown a copy of a file's start: it would take a user's file name as a pattern or a URL.
    with duckdb.connect(config=config) as database, tempfile.TemporaryDirectory() as folder:

        def sniff(lines: list[str]) -> Iterator[Dialect]:
            """Its guesses, first on the view that no row is bad."""
            copy = os.path.join(folder, "sample.csv")
            Path(copy).write_bytes("".join(line.rstrip("\r\n") + "\n" for line in lines).encode(errors="replace"))
            for leniency in ("", ", ignore_errors=true, null_padding=true", ", ignore_errors=true"):
                query = f"SELECT Delimiter, Quote, Escape FROM sniff_csv(?, all_varchar=true{leniency})"
                try:
                    [(delimiter, quote, escape)] = database.execute(query, [copy]).fetchall()
                except duckdb.Error:
                    continue
                yield Dialect(delimiter, quote if quote in ('"', "'") else "", quote == '"' and escape == "\\")

        return [_find_layout(path, options, sniff) for path in paths]


def _find_layout(path: Path, options: TextOptions, sniff: Any) -> Layout:
    lines, is_whole = _sample(path, options.encoding)
    if lines and ("\0" in lines[0] or encoding_problem(lines[0], options.encoding)):
        raise BadInput(f"{path}, line 1: {encoding_problem(chr(0xDC00), options.encoding)}")
    delimiter = options.delimiter
    if lines and (hint := _EXCEL_HINT.fullmatch(lines[0])):
        delimiter, lines[0] = delimiter or hint[1], "\n"

    def read(dialect: Dialect) -> list[Row]:
        rows = [row for row in dialect.rows(lines) if not row.is_blank]
        return rows[:-1] if not is_whole and len(rows) > 1 else rows

    def settle(guess: Dialect) -> tuple[Dialect, list[Row], int]:
        """Standard quotes, unless they fail where the guess works. With the rows, and how many are titles."""
        standard = Dialect(delimiter or guess.delimiter, '"' if options.quote is None else options.quote)
        dialects = [standard, dataclasses.replace(standard, spaced=True)]
        if options.quote is None and guess.delimiter == standard.delimiter and (guess.quote or guess.delimiter == "\t"):
            dialects.append(guess)
        dialect = next((one for one in dialects if _is_regular(read(one))), standard)
        rows = read(dialect)
        return dialect, rows, 0 if options.header is False else _count_titles(rows)

    for guess in sniff(lines):
        dialect, rows, titles = settle(guess)
        if delimiter or (rows and len(rows[titles].cells) > 1):
            break
    else:
        dialect, rows, titles = settle(Dialect("\t" if suffix_of(path) in (".tsv", ".tab") else ",", '"'))
    if not rows:
        return Layout(path, dialect, [], [], 1)
    first = rows[titles]
    if problem := first.problem or encoding_problem("".join(first.cells), options.encoding):
        raise BadInput(f"{first.place(path)}: {problem}")
    if len(first.cells) > 1 and all(cell.startswith(" ") for cell in first.cells[1:]):
        dialect = dataclasses.replace(dialect, spaced=True)
        first = read(dialect)[titles]
    if options.header is False:
        return Layout(path, dialect, [], [""] * len(first.cells), first.line)
    return Layout(path, dialect, rows[:titles], [cell.strip() for cell in first.cells], first.last_line + 1)


def _sample(path: Path, encoding: str) -> tuple[list[str], bool]:
    """The first lines, and whether they are all."""
    lines, size = [], 0
    with open_text(path, encoding, "") as file:
        for line in file:
            lines.append(line)
            size += len(line)
            if size >= _SAMPLE_CHARACTERS and len(lines) >= _SAMPLE_LINES:
                return lines, False
    return lines, True


def _is_regular(rows: list[Row]) -> bool:
    table = rows[_count_titles(rows) :]
    return not any(row.problem for row in rows) and len({len(row.cells) for row in table}) <= 1


def _count_titles(rows: list[Row]) -> int:
    """A title fills its first cell alone, or under half of the row. DuckDB would also skip rows that are merely bad."""
    for _ in range(_FOOTER_LINES):
        rows = rows[:-1] if rows and len(rows[-1].cells) == 1 else rows
    if not rows:
        return 0
    width = collections.Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]

    def is_title(row: Row) -> bool:
        filled = [at for at, cell in enumerate(row.cells) if cell.strip()]
        return filled[:1] == [0] and (len(filled) == 1 or 2 * len(filled) < width)

    count = sum(1 for _ in itertools.takewhile(is_title, rows))
    table = rows[count:]
    # Otherwise this is one column of text, some of which holds the delimiter.
    is_table = (
        len(table) > 1 and len(table[0].cells) == width and sum(len(row.cells) == 1 for row in table) * 10 < len(table)
    )
    return count if is_table else 0
