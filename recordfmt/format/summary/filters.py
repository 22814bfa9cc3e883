"""The filter of a summary's column, which says for a value's hash which record files may have that value.

It is one sorted list for all files, cut into buckets by the first bits of the hash. So a look-up reads one bucket,
however many files there are. A *posting* is the first `hash_bits` of a hash, followed by the number of a file.
"""

import itertools
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from recordfmt import kernel
from recordfmt.format.path_cells import Cell
from recordfmt.kernel import columns
from recordfmt.kernel.contract import Integers

Words = NDArray[np.uint64]
Read = Callable[[int, int], bytes]  # takes an offset and a size

ENTRY_BITS = 32
_ENTRY = np.dtype("<u4")
_BUCKET_ENTRIES = 512  # or up to twice as many, on average
_WORD = (1 << 64) - 1


class Damaged(Exception):
    """A summary breaks the rules of the format. The message says how."""


def hash_cells(cells: Iterable[Cell]) -> Words:
    """Return the hashes of the cells at a path, none of which is NULL. Equal numbers have the same."""
    cells = list(cells)
    is_text = np.array([isinstance(cell, str | bytes) for cell in cells], bool)
    hashes = np.empty(len(cells), np.uint64)
    hashes[is_text] = columns.hash_texts([cell for cell in cells if isinstance(cell, str | bytes)])[0]
    words = [_word_of(cell) for cell in cells if isinstance(cell, int | float)]
    hashes[~is_text] = columns.mix_words(np.array(words, np.uint64))
    return hashes


def _word_of(number: int | float) -> int:
    if isinstance(number, int) or (number.is_integer() and -(1 << 63) <= number < 1 << 63):
        return int(number) & _WORD
    return int.from_bytes(struct.pack("<d", number), "little")


def hash_integers(integers: NDArray[np.int64] | Words) -> Words:
    """Return the hashes of the values of an integer field."""
    return columns.mix_words(np.ascontiguousarray(integers).view(np.uint64))


class Filter(NamedTuple):
    """Where a filter is stored, and how its postings are cut up. The attributes are the stored keys."""

    offset: int
    entries: int
    bucket_bits: int
    hash_bits: int
    file_bits: int

    @classmethod
    def planned(cls, offset: int, files: int, hashes: int, known_bits: int) -> Self:
        """Return a filter, with no entries yet, for so many hashes of which only the first `known_bits` are known."""
        file_bits = (files - 1).bit_length()
        bucket_bits = min((hashes // (2 * _BUCKET_ENTRIES)).bit_length(), known_bits)
        return cls(offset, 0, bucket_bits, min(bucket_bits + ENTRY_BITS - file_bits, known_bits), file_bits)

    @property
    def end(self) -> int:
        """The offset after the directory, which follows the entries."""
        return self._slot_offset(1 << self.bucket_bits) + _ENTRY.itemsize

    @property
    def _entry_bits(self) -> int:
        return self.hash_bits - self.bucket_bits + self.file_bits

    def postings(self, hashes: Words, files: Integers | int) -> Words:
        """Return the postings which say that some files have some hashes."""
        postings = hashes >> np.uint64(64 - self.hash_bits)
        postings <<= np.uint64(self.file_bits)
        postings |= np.asarray(files).astype(np.uint64)
        return postings

    def hashes_in(self, postings: Words) -> Words:
        """Return the hash of each posting, with zeros for the bits that are not kept."""
        return postings >> np.uint64(self.file_bits) << np.uint64(64 - self.hash_bits)

    def files_in(self, postings: Words) -> Integers:
        """Return the file of each posting."""
        return (postings & np.uint64((1 << self.file_bits) - 1)).view(np.int64)

    def buckets_of(self, hashes: Words) -> Integers:
        """Return the bucket of each hash."""
        return (hashes >> np.uint64(1) >> np.uint64(63 - self.bucket_bits)).view(np.int64)

    def pack(self, parts: Iterable[tuple[range, Words]], write: Callable[[bytes], object], seed: int) -> Self:
        """Write the filter, and return it with its number of entries.

        Args:
            parts: All the buckets in runs, each with its postings in rising order.
            write: What appends to the file.
            seed: The checksum of the ids of the summary's record files.
        """
        slots, entries = [], 0
        for buckets, postings in parts:
            firsts = np.arange(buckets.start, buckets.stop + 1, dtype=np.uint64) << np.uint64(self._entry_bits)
            data = (postings & np.uint64((1 << self._entry_bits) - 1)).astype(_ENTRY).tobytes()
            bounds = postings.searchsorted(firsts).tolist()
            for bucket, (first, end) in zip(buckets, itertools.pairwise(bounds), strict=True):
                slots += [entries + first, self._checksum(seed, bucket, memoryview(data)[4 * first : 4 * end])]
            write(data)
            entries += len(postings)
        write(np.array([*slots, entries], _ENTRY).tobytes())
        return self._replace(entries=entries)

    def read(self, read: Read, seed: int, buckets: range) -> Words:
        """Return the postings of some buckets in rising order, or raise `Damaged`."""
        entries, bounds = self._read_entries(read, seed, buckets)
        firsts = np.arange(buckets.start, buckets.stop, dtype=np.uint64) << np.uint64(self._entry_bits)
        return np.repeat(firsts, np.diff(bounds)) | entries

    def files_with(self, read: Read, seed: int, one_hash: int) -> list[int]:
        """Return the files that may have one hash, or raise `Damaged`."""
        bucket = one_hash >> (64 - self.bucket_bits)
        entries, _ = self._read_entries(read, seed, range(bucket, bucket + 1))
        first = (one_hash >> (64 - self.hash_bits) << self.file_bits) & ((1 << self._entry_bits) - 1)
        start, end = entries.searchsorted((first, first + (1 << self.file_bits))).tolist()
        return [entry - first for entry in entries[start:end].tolist()]

    def runs(self, buckets: Integers, longest_gap: int, longest: int) -> Iterator[range]:
        """Yield runs that cover some rising buckets, so that those which are near each other are read together."""
        breaks = np.flatnonzero((np.diff(buckets) > longest_gap) | (np.diff(buckets // longest) > 0))
        firsts, lasts = buckets[np.append(0, breaks + 1)], buckets[np.append(breaks, -1)]
        return map(range, firsts.tolist(), (lasts + 1).tolist())

    def _read_entries(self, read: Read, seed: int, buckets: range) -> tuple[NDArray[np.uint32], tuple[int, ...]]:
        """Return the checked entries of some buckets, and where in the filter each bucket starts and the last ends."""
        count = 2 * len(buckets) + 1
        slots = struct.unpack(f"<{count}I", read(self._slot_offset(buckets.start), 4 * count))
        bounds, start = slots[::2], slots[0]
        if list(bounds) != sorted(bounds) or bounds[-1] > self.entries:
            raise Damaged("the directory of a filter is damaged")
        data = memoryview(read(self.offset + 4 * start, 4 * (bounds[-1] - start)))
        for bucket, (first, end), checksum in zip(buckets, itertools.pairwise(bounds), slots[1::2], strict=True):
            if self._checksum(seed, bucket, data[4 * (first - start) : 4 * (end - start)]) != checksum:
                raise Damaged("a bucket of a filter fails its checksum")
        return np.frombuffer(data, _ENTRY), bounds

    def _slot_offset(self, bucket: int) -> int:
        return self.offset + 4 * self.entries + 8 * bucket

    def _checksum(self, seed: int, bucket: int, data: memoryview) -> int:
        """Return a bucket's checksum. It covers the place too, so that neither zeros nor another bucket can pass."""
        return kernel.crc32c(data, kernel.crc32c(struct.pack("<QQ", self.offset, bucket), seed))
