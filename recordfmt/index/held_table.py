"""Holding the rows of an index's table `records` as columns, until `sqlite_pages` lays them out."""

import tempfile
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.index.sqlite_pages import MOST_TEXT_BYTES, Text, Values

MOST_ROWS = 1 << 21  # a column is sorted in memory, which takes about 30 bytes a row
_MOST_TEXTS = 4096  # in one column. Labels and splits stay below it, and files' names soon pass it.
_STRIPE_BYTES = 2 << 20
_IN_MEMORY_BYTES = 4 << 20


class _Stored(NamedTuple):
    """Where the file has one column of a stripe. Its numbers are followed by its nulls, if it has any."""

    offset: int
    dtype: np.dtype[Any]
    has_nulls: bool


class HeldTable:
    """Columns of numbers, or of a few short texts, in a temporary file once they are large.

    The rows are kept in stripes of equal length, so that the result does not depend on how they were added.

    Args:
        is_text: For each column, whether its values are `str` or `bytes`.
    """

    def __init__(self, is_text: Sequence[bool]) -> None:
        self.rows = 0
        self._codes: list[dict[Text, int] | None] = [{} if text else None for text in is_text]
        self._stripe_rows = _STRIPE_BYTES // (8 * max(len(is_text), 1))
        self._stripes: list[list[_Stored]] = []
        self._recent: list[list[Values]] = []  # the rows after the last stripe, as they were added
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115

    def add(self, columns: Sequence[Any]) -> bool:
        """Hold more rows, or return False if they cannot be laid out.

        A column is an array of int64 or float64, masked where it is null, or a list.
        """
        held = list(map(_as_values, columns, self._codes))
        if self.rows + len(columns[0]) > MOST_ROWS or any(values is None for values in held):
            return False
        self._recent.append([values for values in held if values is not None])
        self.rows += len(columns[0])
        if self.rows >= (len(self._stripes) + 1) * self._stripe_rows:
            self._store_stripes()
        return True

    def stripes(self) -> Iterator[list[Values]]:
        """Yield all the columns, a stripe at a time."""
        for stripe in self._stripes:
            yield [self._read(stored)._replace(texts=self._texts(at)) for at, stored in enumerate(stripe)]
        if self._recent:
            yield [_joined(parts, self._texts(at)) for at, parts in enumerate(zip(*self._recent, strict=True))]

    def column(self, position: int) -> Values:
        """Return the whole of one column."""
        parts = [self._read(stripe[position]) for stripe in self._stripes]
        return _joined([*parts, *(columns[position] for columns in self._recent)], self._texts(position))

    def close(self) -> None:
        self._file.close()

    def _texts(self, position: int) -> list[Text] | None:
        codes = self._codes[position]
        return None if codes is None else list(codes)

    def _store_stripes(self) -> None:
        columns = [_joined(parts, None) for parts in zip(*self._recent, strict=True)]
        rows, step = len(columns[0].numbers), self._stripe_rows
        for start in range(0, rows - step + 1, step):
            self._stripes.append([self._write(column.pick(slice(start, start + step))) for column in columns])
        self._file.flush()  # or a forked child would write the buffer a second time as it exits
        self._recent = [[column.pick(slice(rows - rows % step, rows)) for column in columns]] if rows % step else []

    def _write(self, values: Values) -> _Stored:
        offset = self._file.seek(0, 2)
        self._file.write(values.numbers.data)
        if values.nulls is not None:
            self._file.write(values.nulls.data)
        return _Stored(offset, values.numbers.dtype, values.nulls is not None)

    def _read(self, stored: _Stored) -> Values:
        self._file.seek(stored.offset)
        numbers = np.frombuffer(self._file.read(8 * self._stripe_rows), stored.dtype)
        return Values(numbers, np.frombuffer(self._file.read(self._stripe_rows), bool) if stored.has_nulls else None)


def _as_values(column: Any, codes: dict[Text, int] | None) -> Values | None:
    """Return a column as it is held, with any new texts added to `codes`, or None if it cannot be held."""
    if codes is None:
        if isinstance(column, list):
            return None
        return Values(column.filled(0), column.mask) if hasattr(column, "mask") else Values(column)
    for text in dict.fromkeys(column):
        if text not in codes:
            if (
                len(codes) == _MOST_TEXTS
                or len(text.encode() if isinstance(text, str) else text or b"") > MOST_TEXT_BYTES
            ):
                return None
            codes[text] = len(codes)
    return Values(np.fromiter(map(codes.__getitem__, column), np.int64, len(column)))


def _joined(parts: Sequence[Values], texts: list[Text] | None) -> Values:
    nulls: NDArray[np.bool_] | None = None
    if any(part.nulls is not None for part in parts):
        nulls = np.concatenate([np.zeros(len(p.numbers), bool) if p.nulls is None else p.nulls for p in parts])
    return Values(np.concatenate([part.numbers for part in parts]), nulls, texts)
