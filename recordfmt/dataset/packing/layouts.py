"""The two layouts of spec/packing.md: which pieces of which documents each packed row has."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from recordfmt import cache, kernel
from recordfmt.dataset.packing.sorted_integers import SortedIntegers, SortedIntegersBuilder
from recordfmt.kernel.contract import Integers

_LEAST_WINDOW = 8192
_WINDOW_PER_TOKEN = 4  # longer rows take more documents each, and a window needs many rows to fill them well


class Pieces(NamedTuple):
    """The pieces of documents in some packed rows, in order, as far as they are known without the documents' sizes."""

    places: Integers  # the piece's row, as an index into the rows that were asked about
    documents: Integers
    starts: Integers  # its first token within the document, or TAIL
    sizes: Integers | None = None  # of its document, if the layout knows that


class Segments(NamedTuple):
    """The pieces of documents in some packed rows, in order, each with its extent."""

    places: Integers  # the segment's row, as an index into the rows that were asked about
    documents: Integers
    starts: Integers  # its first token within the document
    counts: Integers  # its tokens, with the separator if it has that
    offsets: Integers  # where it starts in its row

    def with_counts(self, counts: Integers) -> "Segments":
        """Return the segments with other counts, and with no gaps between those of a row."""
        before = counts.cumsum() - counts
        return self._replace(counts=counts, offsets=before - before[self.places.searchsorted(self.places)])


class Concatenated:
    """The layout "concat": all documents end to end, cut into rows. It keeps where each document starts.

    Attributes:
        tokens: The sum of the documents' sizes.
        rows: The number of packed rows.
    """

    def __init__(self, entry: cache.Entry, length: int) -> None:
        self._length, self.tokens = length, int(entry.notes["tokens"])
        self._starts = SortedIntegers.mapped(entry, "starts")  # and last `tokens`
        self.rows = -(-self.tokens // length)

    @staticmethod
    def write(draft: cache.Draft, sizes: Iterable[Integers], length: int) -> None:
        """Lay out documents of these sizes, into the entry of the cache that an instance is made of."""
        starts, tokens = SortedIntegersBuilder(draft, "starts"), 0
        starts.extend(np.zeros(1, np.int64))
        for chunk in sizes:
            starts.extend(chunk.cumsum() + tokens)
            tokens += int(chunk.sum())
        starts.finish()
        draft.notes["tokens"] = tokens

    def sizes(self, documents: Integers) -> Integers:
        """Return the size of each document."""
        return self._starts.reader.take(documents + 1) - self._starts.reader.take(documents)

    def leaders(self, rows: Integers) -> Integers:
        """Return each row's first document."""
        return self._starts.reader.count_below(rows * self._length + 1) - 1

    def pieces(self, rows: Integers) -> Pieces:
        """Return the pieces in these rows."""
        return Pieces(*kernel.concat_pieces(self._starts.reader, rows, self._length))

    def rows_of(self, documents: Integers) -> Integers:
        """Return the rows that hold a piece of any of these documents, in rising order."""
        starts, ends = self._starts.reader.take(documents), self._starts.reader.take(documents + 1)
        firsts, lasts = starts[starts < ends] // self._length, (ends[starts < ends] - 1) // self._length
        counts = lasts - firsts + 1
        return np.unique(np.arange(counts.sum()) + np.repeat(lasts + 1 - counts.cumsum(), counts))


class BestFit:
    """The layout "best_fit": in each window of documents, the rows that best-fit decreasing gives.

    A row has one *leader*, its longest piece, and then the tails of any *followers*. It keeps each row's leader, and
    `row * window + place in the window` for each follower. Both rise, and so take few bits. It keeps no sizes, which
    would take as many again: a reader has those from the documents.

    Attributes:
        tokens: The sum of the documents' sizes.
        rows: The number of packed rows.
    """

    def __init__(self, entry: cache.Entry, length: int) -> None:
        self._length, self._window, self.tokens = length, _window_size(length), int(entry.notes["tokens"])
        self._leaders, self._followers = (SortedIntegers.mapped(entry, name) for name in ("leaders", "followers"))
        self.rows = len(self._leaders)

    @staticmethod
    def write(draft: cache.Draft, sizes: Iterable[Integers], length: int) -> None:
        """Lay out documents of these sizes, into the entry of the cache that an instance is made of."""
        leaders, followers = SortedIntegersBuilder(draft, "leaders"), SortedIntegersBuilder(draft, "followers")
        window_size, tokens = _window_size(length), 0
        for number, window in enumerate(_regrouped(sizes, window_size)):
            own_leaders, rows, own_followers = kernel.best_fit(window, length)
            followers.extend((rows + len(leaders)) * window_size + own_followers)
            leaders.extend(own_leaders + number * window_size)
            tokens += int(window.sum())
        leaders.finish()
        followers.finish()
        draft.notes["tokens"] = tokens

    def leaders(self, rows: Integers) -> Integers:
        """Return each row's first document."""
        return self._leaders.reader.take(rows)

    def pieces(self, rows: Integers) -> Pieces:
        """Return the pieces in these rows."""
        leaders, followers = self._leaders.reader, self._followers.reader
        return Pieces(*kernel.best_fit_pieces(leaders, followers, rows, self._length, self._window))

    def rows_of(self, documents: Integers) -> Integers:
        """Return the rows that hold a piece of any of these documents, in rising order."""
        found = [documents[:0]]
        for window in np.unique(documents // self._window).tolist():
            rows = np.arange(*self._leaders.reader.count_below(np.array([window, window + 1]) * self._window))
            pieces = self.pieces(rows)
            found.append(rows[pieces.places[np.isin(pieces.documents, documents)]])
        return np.unique(np.concatenate(found))


Layout = Concatenated | BestFit


def _window_size(length: int) -> int:
    return max(_LEAST_WINDOW, _WINDOW_PER_TOKEN * length)


def _regrouped(chunks: Iterable[Integers], size: int) -> Iterator[Integers]:
    """Yield the same numbers in arrays of `size`, and last any that are left."""
    left: Integers = np.empty(0, np.int64)
    for chunk in chunks:
        left = np.concatenate([left, chunk])
        whole = len(left) - len(left) % size
        yield from left[:whole].reshape(-1, size)
        left = left[whole:]
    if len(left):
        yield left
