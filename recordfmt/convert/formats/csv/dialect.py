"""Split the lines of a CSV file into rows of cells, so that every line is in a row or is reported."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from recordfmt.convert.common.text_files import Line
from recordfmt.display import counted
from recordfmt.errors import ArgumentError

MAX_LINE_CHARACTERS = 1 << 27
_MAX_CELL_CHARACTERS = 1 << 24  # so that a quote left open cannot draw a whole file into memory
_LINES_TO_JUDGE_BY = 100
_ESCAPE_OR_BACKSLASH = re.compile(r'(\\["\\])|\\')


class CsvRow(NamedTuple):
    """One row of a CSV file, which spans several lines if a quoted cell holds a line break.

    Attributes:
        lines: Its lines.
        cells: Its cells, without their quotes, or none if it cannot be split into cells.
        problem: Why the row is bad, if it is.
    """

    lines: list[Line]
    cells: list[str]
    problem: str | None = None

    @property
    def is_blank(self) -> bool:
        return self.problem is None and not any(map(str.strip, self.cells))

    def place(self, path: Path | str) -> str:
        """Return the row's file and lines, for a message."""
        if len(self.lines) > 1:
            return f"{path}, line {self.lines[0].number} to {self.lines[-1].number}"
        return f"{path}, line {self.lines[0].number}"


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

    def rows(self, lines: Iterable[Line], width: int | None = None) -> Iterator[CsvRow]:
        """Yield the rows of these lines. Each line that is lost is a row of its own, with a `problem`.

        Args:
            lines: The lines.
            width: The number of cells that a row must have, if that is known.
        """
        if self.quote == self.delimiter:
            raise ArgumentError(f"{self.quote!r} cannot be both the delimiter and the quote")
        csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
        lines = iter(lines)
        rows = self._parse(lines, width)
        while row := next(rows, None):
            if not row.problem or len(row.lines) == 1:
                yield row
            elif row.cells:
                yield from _lost_lines(row, row.lines)
            else:
                # A quote was left open. The lines that it drew in have no quote that could open a cell, but for the
                # last, so each can be read alone, and the time stays linear.
                first, *inner, last = row.lines
                if self._are_rows(inner[:_LINES_TO_JUDGE_BY], width):
                    yield row._replace(lines=[first])
                    yield from (next(self._parse([line], width)) for line in inner)
                else:
                    yield from _lost_lines(row, [first, *inner])
                rows = self._parse(itertools.chain([last], lines), width)

    def _are_rows(self, lines: list[Line], width: int | None) -> bool:
        """Return whether most of these lines are good rows by themselves, and so not the text of one long cell."""
        rows = [next(self._parse([line], width)) for line in lines if not line.text.isspace()]
        return 4 * sum(row.problem is not None for row in rows) <= len(rows)

    def _parse(self, lines: Iterable[Line], width: int | None) -> Iterator[CsvRow]:
        """Yield the rows as the `csv` module reads them, where a bad one may span many lines."""
        taken: list[Line] = []

        def texts() -> Iterator[str]:
            for line in lines:
                taken.append(line)
                yield _double_lone_backslashes(line.text) if self.backslash_escapes else line.text

        reader = csv.reader(
            texts(),
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar="\\" if self.backslash_escapes else None,
            skipinitialspace=self.space_after_delimiter,
            strict=True,
        )
        while True:
            try:
                cells = next(reader)
                row = CsvRow(taken, cells, self._problem(taken, cells, width))
            except StopIteration:
                return
            except csv.Error as error:
                row = CsvRow(taken, [], _explain(error))
            yield row
            taken = []

    def _problem(self, lines: list[Line], cells: list[str], width: int | None) -> str | None:
        """Return why a row that could be split into cells is bad, or None if it is good or blank."""
        for line in lines:
            if line.problem:
                return line.problem
        if width is None or len(cells) == width:
            return None
        if (len(cells) < width or any(cells[width:])) and any(map(str.strip, cells)):
            return f"expected {counted(width, 'cell')}, found {len(cells):,} with the --delimiter {self.delimiter!r}"
        return None


def _lost_lines(row: CsvRow, lines: list[Line]) -> Iterator[CsvRow]:
    """Yield a bad row for each of these lines of one that spans several."""
    span = f"lines {row.lines[0].number} to {row.lines[-1].number}"
    problem = f"quotes make one row of {span}: {row.problem}"
    return (CsvRow([line], [], problem) for line in lines)


def _explain(error: csv.Error) -> str:
    """Return an error of the `csv` module in words that help."""
    if "field limit" in str(error):
        return f"a cell is longer than the limit of {_MAX_CELL_CHARACTERS:,} characters, or its quote is never closed"
    return f"a quote is out of place or never closed ({error}); if quotes are plain text, use --quote ''"


def _double_lone_backslashes(line: str) -> str:
    """Escape each backslash that escapes nothing, which the `csv` module would otherwise drop."""
    return _ESCAPE_OR_BACKSLASH.sub(lambda match: match[1] or "\\\\", line)
