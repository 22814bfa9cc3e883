"""Split the lines of a CSV file into rows of cells, and guess the dialect that does so."""

import contextlib
import csv
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from recordfmt.errors import ArgumentError
from recordfmt.extras import needs_extra

_MAX_CELL_CHARACTERS = 1 << 24  # so that a quote left open cannot draw a whole file into memory
_ESCAPE_OR_BACKSLASH = re.compile(r'(\\["\\])|\\')
# Options for DuckDB's sniffer, from the strictest, which assumes that no row is bad.
_LENIENCIES = ("", ", ignore_errors=true, null_padding=true", ", ignore_errors=true")


class CsvRow(NamedTuple):
    """One row of a CSV file, which spans several lines if a quoted cell holds a line break.

    Attributes:
        line: The number of its first line, counting from 1.
        last_line: The number of its last line.
        cells: Its cells, without their quotes.
        problem: Why the row is bad, if it is.
    """

    line: int
    last_line: int
    cells: list[str]
    problem: str | None = None

    @property
    def is_blank(self) -> bool:
        return self.problem is None and not any(map(str.strip, self.cells))

    def place(self, path: Path) -> str:
        """Return the row's file and lines, for a message."""
        if self.last_line > self.line:
            return f"{path}, line {self.line} to {self.last_line}"
        return f"{path}, line {self.line}"


@dataclass(frozen=True)
class Dialect:
    """The way in which a CSV file separates and quotes its cells.

    Attributes:
        delimiter: The character between cells.
        quote: The character that encloses a cell, or "" if there is none.
        backslash_escapes: Whether a backslash escapes a quote.
        space_after_delimiter: Whether a space follows each delimiter, and is no part of the cell.
    """

    delimiter: str
    quote: str = '"'
    backslash_escapes: bool = False
    space_after_delimiter: bool = False

    def rows(self, lines: Iterable[str]) -> Iterator[CsvRow]:
        """Yield the rows of these lines. A row that cannot be parsed comes with a `problem`, and reading goes on."""
        if self.quote == self.delimiter:
            raise ArgumentError(f"{self.quote!r} cannot be both the delimiter and the quote")
        csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
        if self.backslash_escapes:
            lines = map(_double_lone_backslashes, lines)
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar="\\" if self.backslash_escapes else None,
            skipinitialspace=self.space_after_delimiter,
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
            yield CsvRow(line, reader.line_num, cells, problem)


def _double_lone_backslashes(line: str) -> str:
    """Escape each backslash that escapes nothing, which the `csv` module would otherwise drop."""
    return _ESCAPE_OR_BACKSLASH.sub(lambda match: match[1] or "\\\\", line)


Sniffer = Callable[[list[str]], Iterator[Dialect]]


@contextlib.contextmanager
def dialect_sniffer() -> Iterator[Sniffer]:
    """Provide a function that yields DuckDB's guesses at the dialect of some lines, with the strictest guess first."""
    with needs_extra("tables"):
        import duckdb

    config: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
    with duckdb.connect(config=config) as database, tempfile.TemporaryDirectory() as folder:
        # DuckDB is given a copy of the lines, because it would take a user's file name as a pattern or a URL.
        copy = Path(folder, "sample.csv")

        def sniff(lines: list[str]) -> Iterator[Dialect]:
            copy.write_bytes("".join(line.rstrip("\r\n") + "\n" for line in lines).encode(errors="replace"))
            for leniency in _LENIENCIES:
                query = f"SELECT Delimiter, Quote, Escape FROM sniff_csv(?, all_varchar=true{leniency})"
                try:
                    [(delimiter, quote, escape)] = database.execute(query, [str(copy)]).fetchall()
                except duckdb.Error:
                    continue
                backslash_escapes = quote == '"' and escape == "\\"
                yield Dialect(delimiter, quote if quote in ('"', "'") else "", backslash_escapes)

        yield sniff
