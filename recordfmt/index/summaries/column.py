"""What the summaries say of one field, length or path, as arrays with an item for each record file of a catalog."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.format.index import PathColumn
from recordfmt.format.summary.bounds import (
    ANYTHING,
    DTYPES,
    EXTREMES,
    FILTERED,
    KNOWN,
    NULLS,
    TEXT_BYTES,
    VALUES,
    Bounds,
    ColumnKey,
)
from recordfmt.format.summary.filters import Filter, Words, hash_cells, hash_integers
from recordfmt.index.names import Subject
from recordfmt.index.predicate.tree import Value
from recordfmt.index.predicate.values import float_bound, index_value
from recordfmt.kernel import columns
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.runtime.executor import gather
from recordfmt.schema import Field
from recordfmt.table.summaries.reader import SummaryReader

Mask = NDArray[np.bool_]
_WORD = (1 << 64) - 1


class _UsedFilter(NamedTuple):
    """One summary's filter for the column."""

    reader: SummaryReader
    filter: Filter
    numbers: Integers  # for each number of a file in it, that in the catalog or NOWHERE


class _Wanted(NamedTuple):
    """Those of some values that the column can equal."""

    positions: Integers  # among all the values
    bounds: NDArray[Any]  # as the column's bounds would have them
    hashes: Words | None


class SummaryColumn:
    """The flags, bounds and filters of a subject. It is filled in by `expect` and `fill`, and then only asked.

    Masks have one more item than there are files. The last, at `NOWHERE`, stands for rows that have the field in no
    file, and so are None. A file that does not have the field is in no mask.
    """

    def __init__(self, subject: Subject, bound_type: str, files: int) -> None:
        self._subject, self._type = subject, bound_type
        self._bounds = Bounds.empty(ColumnKey("", bound_type), files + 1)
        self._bounds.flags[NOWHERE] = KNOWN | NULLS
        self._filters: list[_UsedFilter] = []

    def expect(self, numbers: Integers) -> None:
        """Say that some files have the field. They may have any value until they are filled in."""
        bounds = self._bounds
        bounds.flags[numbers] = ANYTHING
        bounds.low[numbers], bounds.high[numbers] = EXTREMES[self._type]

    def fill(self, reader: SummaryReader, key: ColumnKey, bounds: Bounds, numbers: Integers, places: Integers) -> None:
        """Take from a summary's bounds what they say at some places, for the files with these numbers."""
        is_known = bounds.flags[places] & KNOWN > 0
        numbers, places = numbers[is_known], places[is_known]
        self._bounds.put(numbers, bounds, places)
        self._bounds.flags[numbers] &= ~np.uint16(FILTERED)
        if (found := reader.footer.columns[key].filter) is not None:
            is_filtered = bounds.flags[places] & FILTERED > 0
            own = np.full(1 << found.file_bits, NOWHERE)
            own[places[is_filtered]] = numbers[is_filtered]  # of a file that is listed twice, one goes by its bounds
            self._bounds.flags[own[own != NOWHERE]] |= np.uint16(FILTERED)
            self._filters.append(_UsedFilter(reader, found, own))

    def having(self, flags: int) -> Mask:
        """Return which files may have any of what some flags stand for."""
        return np.asarray(self._bounds.flags & flags > 0)

    def unknown(self, numbers: Integers) -> Integers:
        """Return those of some files of which no summary tells."""
        return np.compress(self._bounds.flags[numbers] & KNOWN == 0, numbers)

    def beyond(self, operator: str, value: Value) -> Mask:
        """Return which files may have a value that is `<`, `<=`, `>` or `>=` this one. At a path, a number that is."""
        is_below, is_strict = operator[0] == "<", operator[-1] != "="
        bound, (least, greatest) = self._converted(operator, value), EXTREMES[self._type]
        if self._type == "text":  # where the bounds are cut short, and zeros at the end are lost
            bound, is_strict = bound[:TEXT_BYTES], False
        elif isinstance(self._subject, PathColumn):  # where they are rounded
            is_strict = False
        elif self._type != "float":
            if not least <= bound <= greatest:
                return self.having(VALUES if is_below == (bound > greatest) else 0)
            bound = math.ceil(bound) if operator in ("<", ">=") else math.floor(bound)
        low, high, bound = self._bounds.low, self._bounds.high, np.array(bound, DTYPES[self._type])
        if is_below:
            return np.asarray((low < bound if is_strict else low <= bound) & self.having(VALUES))
        return np.asarray((high > bound if is_strict else high >= bound) & self.having(VALUES))

    def holding(self, values: Sequence[Value]) -> Mask:
        """Return which files may have any of some values."""
        mask = np.zeros(len(self._bounds.flags), bool)
        if len(values) == 1 and isinstance(self._subject, Field):
            self._mark_one(mask, values[0])
            return mask
        wanted = self._wanted(values)
        numbers, starts, ends = self._spans(np.sort(wanted.bounds))
        mask[numbers[starts < ends]] = True
        mask[self._filter_pairs(wanted)[0]] = True
        return mask

    def files_with(self, values: Sequence[Value] | NDArray[Any]) -> Iterator[tuple[int, Integers]]:
        """Return each file that may have some of the values, by rising number, with the rising positions of those."""
        wanted = self._wanted(values)
        order = np.argsort(wanted.bounds, kind="stable")
        rising = wanted.positions[order]
        spans = zip(*(array.tolist() for array in self._spans(wanted.bounds[order])), strict=True)
        found = {number: rising[start:end] for number, start, end in spans if start < end}
        files, positions = self._filter_pairs(wanted)
        order = np.argsort(files, kind="stable")
        numbers, starts = np.unique(files[order], return_index=True)
        found |= zip(numbers.tolist(), np.split(positions[order], starts[1:]), strict=False)
        return ((number, np.sort(found[number])) for number in sorted(found))

    @functools.cached_property
    def _unfiltered(self) -> tuple[Integers, NDArray[Any], NDArray[Any]]:
        """The files that may have values and go by their bounds alone, and those bounds."""
        numbers = np.flatnonzero(self._bounds.flags & (VALUES | FILTERED) == VALUES)
        if isinstance(self._subject, PathColumn):  # whose bounds say nothing of text
            return numbers, np.full(len(numbers), -np.inf), np.full(len(numbers), np.inf)
        return numbers, self._bounds.low[numbers], self._bounds.high[numbers]

    def _spans(self, rising: NDArray[Any]) -> tuple[Integers, Integers, Integers]:
        """Return the unfiltered files, and where the values within each one's bounds start and end."""
        numbers, low, high = self._unfiltered
        return numbers, rising.searchsorted(low, "left"), rising.searchsorted(high, "right")

    def _mark_one(self, mask: Mask, value: Value) -> None:
        """Mark the files that may have a value of a field. It saves a look-up the making of arrays."""
        if (exact := self._equal(value)) is None:
            return
        numbers, low, high = self._unfiltered
        if len(numbers):
            bound = np.array(exact, low.dtype)
            mask[numbers[(low <= bound) & (high >= bound)]] = True
        if self._filters:
            own = columns.hash_texts([exact])[0].item() if self._type == "text" else columns.mix_word(exact & _WORD)
            for used, files in zip(
                self._filters,
                self._ask_filters(lambda used: used.reader.files_with_one(used.filter, own)),
                strict=True,
            ):
                for file in files:
                    mask[used.numbers[file]] = True
            mask[NOWHERE] = False

    def _filter_pairs(self, wanted: _Wanted) -> tuple[Integers, Integers]:
        """Return the pairs of a file and a value's position that the filters list."""
        files, positions = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        if wanted.hashes is not None and len(wanted.hashes):
            order = np.argsort(wanted.hashes)
            rising = wanted.hashes[order]
            found = self._ask_filters(lambda used: used.reader.files_with(used.filter, rising))
            for used, (own_files, places) in zip(self._filters, found, strict=True):
                numbers = used.numbers[own_files]
                files.append(numbers[numbers != NOWHERE])
                positions.append(wanted.positions[order[places[numbers != NOWHERE]]])
        return np.concatenate(files), np.concatenate(positions)

    def _ask_filters(self, question: Any) -> list[Any]:
        if any(used.reader.is_remote for used in self._filters):
            return gather(question, self._filters)
        return list(map(question, self._filters))

    def _wanted(self, values: Sequence[Value] | NDArray[Any]) -> _Wanted:
        if isinstance(self._subject, PathColumn):
            return _Wanted(np.arange(len(values)), np.zeros(len(values)), hash_cells(values))
        dtype = DTYPES[self._type]
        if isinstance(values, np.ndarray) and values.dtype == dtype and self._type != "float":
            positions, bounds = np.arange(len(values)), values
        else:
            converted = list(map(self._equal, values.tolist() if isinstance(values, np.ndarray) else values))
            positions = np.flatnonzero([one is not None for one in converted])
            exact = [one for one in converted if one is not None]
            bounds = np.array(exact, dtype)
        if not self._filters:
            return _Wanted(positions, bounds, None)
        return _Wanted(
            positions, bounds, columns.hash_texts(exact)[0] if self._type == "text" else hash_integers(bounds)
        )

    def _equal(self, value: Value) -> Any:
        """Return the value of the column's type that equals this one, or None if there is none."""
        if type(value) is int and self._type == "int":
            return value if -(1 << 63) <= value < 1 << 63 else None
        found, (least, greatest) = self._converted("=", value), EXTREMES[self._type]
        if self._type == "text":
            return found
        if self._type == "float":
            return None if isinstance(found, bytes) else found
        return int(found) if least <= found <= greatest and found == int(found) else None

    def _converted(self, operator: str, value: Value) -> Any:
        """Return what the index's column is compared with in a value's place: bytes, or a Python number."""
        if isinstance(self._subject, Field):
            value = index_value(self._subject, operator, value)
        elif self._type == "float" and isinstance(value, int):
            value = float(value) if isinstance(self._subject, PathColumn) else float_bound(operator, value)
        if isinstance(value, str):
            return value.encode(errors="surrogatepass") if self._type == "text" else int(value)  # a large uint64
        return value
