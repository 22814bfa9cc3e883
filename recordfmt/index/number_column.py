"""A column of numbers in the cache, in the narrowest type that is exact."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from recordfmt import cache
from recordfmt.index.file_column import Chunk
from recordfmt.index.spill import Spill, Spilled, narrowed, narrowest
from recordfmt.kernel.contract import Integers

CHUNK_ROWS = 1 << 16


class Numbers:
    """One number, or None, for each row of a catalog or a view.

    Attributes:
        values: Each row's number, or 0 for None.
        nulls: Which rows are None. It is None itself if no row is.
        dtype: The type of `values`: bool, float32, float64, or the narrowest integer type that holds them all.
    """

    def __init__(self, entry: cache.Entry) -> None:
        self._entry, self.values = entry, entry["values"]
        self.nulls = entry["nulls"] if "nulls" in entry else None  # noqa: SIM401, as it is no dict
        self.dtype = self.values.dtype

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Integers) -> Chunk:
        """Return the numbers of some rows."""
        return Chunk(self.values.take(rows), np.zeros(len(rows), bool) if self.nulls is None else self.nulls.take(rows))

    def release(self) -> None:
        """Take its pages out of the process's memory. They come back when they are read."""
        self._entry.release()

    def chunks(self, size: int = CHUNK_ROWS) -> Iterator[Chunk]:
        """Yield the numbers of all rows in order, `size` at a time. The pass leaves nothing in memory."""
        all_nulls = itertools.repeat(None) if self.nulls is None else self.nulls.chunks(size)
        for values, nulls in zip(self.values.chunks(size), all_nulls, strict=False):
            yield Chunk(values, np.zeros(len(values), bool) if nulls is None else nulls)


def write_numbers(draft: cache.Draft, chunks: Iterable[Chunk], dtype: np.dtype[Any]) -> None:
    """Write the entry behind `Numbers`.

    Args:
        draft: The new entry.
        chunks: The numbers of all rows, in order.
        dtype: Their type, if there are none. Integers are narrowed, and become float64 if any chunk has that type.
    """
    with draft.temporary_file() as file:
        spill = Spill(file)  # since the type is known only after the last chunk
        parts: list[tuple[Spilled, Spilled | None]] = []
        least = greatest = 0
        for values, nulls, _ in chunks:
            if has_nulls := bool(nulls.any()):
                values = np.where(nulls, values.dtype.type(0), values)
            values = narrowed(values)
            if values.dtype.kind in "iu":
                least, greatest = min(least, int(values.min(initial=0))), max(greatest, int(values.max(initial=0)))
            parts.append((spill.put(values), spill.put(nulls) if has_nulls else None))
        dtype = _common_type({values.dtype for values, _ in parts} or {dtype}, least, greatest)
        has_nulls = any(nulls is not None for _, nulls in parts)
        draft.append("values", np.empty(0, dtype))
        for spilled, spilled_nulls in parts:
            draft.append("values", spilled.read().astype(dtype, copy=False))
            if has_nulls:
                draft.append("nulls", np.zeros(spilled.length, bool) if spilled_nulls is None else spilled_nulls.read())


def _common_type(types: set[np.dtype[Any]], least: int, greatest: int) -> np.dtype[Any]:
    """Return the type for chunks of some types, whose integers lie between two bounds."""
    if all(one.kind in "iuO" for one in types) and (least >= 0 or greatest < 1 << 63):
        return narrowest(least, greatest)
    return np.result_type(*types)
