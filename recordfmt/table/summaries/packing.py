"""Writing a summary, column by column, from what other summaries and a spool say of its record files."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recordfmt import kernel
from recordfmt.format.entries import SummaryEntry
from recordfmt.format.summary.bounds import FILTERED, KNOWN, Bounds, ColumnKey
from recordfmt.format.summary.filters import Filter, Words
from recordfmt.format.summary.footer import Footer, StoredColumn
from recordfmt.kernel import columns
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.table.summaries.reader import SummaryReader
from recordfmt.table.summaries.spool import ColumnSummary, Run

_SORTED_AT_ONCE = 1 << 17  # postings, or up to twice as many
_LEAST_SPARE_BITS = 16  # of a hash, beyond those that count a file's values: one look-up in 2^16 opens it in vain

Summarise = Callable[[int, ColumnKey], ColumnSummary | None]


class _OldFilter(NamedTuple):
    """A filter of another summary, some of whose postings go into the new one."""

    reader: SummaryReader
    filter: Filter
    numbers: Integers  # for each number of a file in it, the new one or NOWHERE


def pack_summary(
    ids: Sequence[str],
    keys: Iterable[ColumnKey],
    summarise: Summarise,
    others: Sequence[SummaryReader],
    write: Callable[[bytes], object],
) -> SummaryEntry:
    """Write a summary, and return its entry, which has no path yet.

    Args:
        ids: Those of its record files.
        keys: Those of its columns.
        summarise: What gives a column of the file at a place in `ids`, or None if that is not to be had.
        others: Summaries to take from, so that `summarise` is called only for what they lack.
        write: What appends to the new file.

    Raises:
        UnusableSummary: One of `others` is missing or damaged.
    """
    packer = _Packer(ids, summarise, others, write)
    stored = {key: packer.write_column(key) for key in keys}
    footer_offset = packer.size
    packer.write(packer.footer._replace(columns=stored).pack())
    return SummaryEntry("", packer.digest.hexdigest(), packer.size, footer_offset, len(ids))


class _Packer:
    """Writes the columns of one summary."""

    def __init__(
        self,
        ids: Sequence[str],
        summarise: Summarise,
        others: Sequence[SummaryReader],
        write: Callable[[bytes], object],
    ) -> None:
        self.footer, self.size, self.digest = Footer.of(ids), 0, hashlib.sha256()
        self._summarise, self._write, numbers = summarise, write, {one: number for number, one in enumerate(ids)}
        self._others = [
            (other, np.array([numbers.get(one, NOWHERE) for one in other.footer.hex_ids()], np.int64))
            for other in others
        ]

    def write(self, data: bytes) -> None:
        self._write(data)
        self.digest.update(data)
        self.size += len(data)

    def write_column(self, key: ColumnKey) -> StoredColumn:
        bounds, runs = Bounds.empty(key, self.footer.files), list[tuple[int, Run]]()
        old = self._take_from_others(key, bounds)
        self._fill_in(key, bounds, runs)
        # A filter of far smaller files has kept too few bits of each hash to share a list with the largest one's.
        least_bits = int(bounds.hashes.max()).bit_length() + _LEAST_SPARE_BITS
        if coarse := [one for one in old if one.filter.hash_bits < least_bits]:
            for one in coarse:
                numbers = one.numbers[one.numbers != NOWHERE]
                bounds.put(numbers, Bounds.empty(key, 1), np.zeros_like(numbers))
            old = [one for one in old if one.filter.hash_bits >= least_bits]
            self._fill_in(key, bounds, runs)
        offset, data, found = self.size, bounds.pack(), None
        self.write(data)
        if runs or old:
            hashes, known_bits = int(bounds.hashes.sum()), min([64, *(one.filter.hash_bits for one in old)])
            planned = Filter.planned(self.size, self.footer.files, hashes, known_bits)
            found = planned.pack(_merged(planned, hashes, runs, old), self.write, self.footer.seed)
        return StoredColumn(offset, kernel.crc32c(data, self.footer.seed), found)

    def _take_from_others(self, key: ColumnKey, bounds: Bounds) -> list[_OldFilter]:
        """Copy the bounds that the other summaries have, and return the filters that go with them."""
        old = []
        for other, numbers in self._others:
            if (theirs := other.bounds(key)) is None:
                continue
            taken = np.flatnonzero((numbers != NOWHERE) & (theirs.flags & KNOWN > 0) & (bounds.flags[numbers] == 0))
            bounds.put(numbers[taken], theirs, taken)
            filtered = taken[theirs.flags[taken] & FILTERED > 0]
            if (found := other.footer.columns[key].filter) is None:
                bounds.flags[numbers[filtered]] &= ~np.uint16(FILTERED)
            elif len(filtered):
                old.append(_OldFilter(other, found, np.full(1 << found.file_bits, NOWHERE)))
                old[-1].numbers[filtered] = numbers[filtered]
        return old

    def _fill_in(self, key: ColumnKey, bounds: Bounds, runs: list[tuple[int, Run]]) -> None:
        """Add the bounds and the runs of the files that are still unknown."""
        for number in np.flatnonzero(bounds.flags == 0).tolist():
            if (own := self._summarise(number, key)) is not None:
                bounds.low[number], bounds.high[number], bounds.flags[number] = own.low, own.high, own.flags
                bounds.hashes[number] = sum(run.length for run in own.runs)
                runs += [(number, run) for run in own.runs]


def _merged(
    new: Filter, hashes: int, runs: list[tuple[int, Run]], old: list[_OldFilter]
) -> Iterator[tuple[range, Words]]:
    """Yield a new filter's buckets with their postings. Each part has the hashes that start with the same bits."""
    part_bits = min((hashes // (2 * _SORTED_AT_ONCE)).bit_length(), new.bucket_bits)
    firsts = np.array([part << (64 - part_bits) for part in range(1, 1 << part_bits)], np.uint64)
    cuts = np.zeros((len(runs), (1 << part_bits) + 1), np.int32)
    for own, (_, run) in zip(cuts, runs, strict=True):
        own[-1] = run.length
        if part_bits:
            own[1:-1] = run.read(0, run.length).searchsorted(firsts)
    for part in range(1 << part_bits):
        spans = zip(runs, cuts[:, part : part + 2].tolist(), strict=True)
        pieces = [new.postings(run.read(*span), number) for (number, run), span in spans]
        pieces += [_old_postings(new, one, part, part_bits) for one in old]
        postings = np.concatenate(pieces)
        del pieces
        yield _buckets_of_part(new, part, part_bits), columns.distinct_hashes(postings)


def _buckets_of_part(found: Filter, part: int, part_bits: int) -> range:
    """Return the buckets that have the hashes which start with the `part_bits` bits of `part`."""
    first = part << found.bucket_bits >> part_bits
    return range(first, max((part + 1) << found.bucket_bits >> part_bits, first + 1))


def _old_postings(new: Filter, old: _OldFilter, part: int, part_bits: int) -> Words:
    postings = old.reader.postings(old.filter, _buckets_of_part(old.filter, part, part_bits))
    hashes, numbers = old.filter.hashes_in(postings), old.numbers[old.filter.files_in(postings)]
    is_kept = (numbers != NOWHERE) & (hashes >> np.uint64(1) >> np.uint64(63 - part_bits) == part)
    return new.postings(hashes[is_kept], numbers[is_kept])
