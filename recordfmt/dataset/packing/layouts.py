"""The two layouts of spec/packing.md: which pieces of which documents each packed row has."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from recordfmt import kernel
from recordfmt.dataset.packing.sorted_integers import SortedIntegersBuilder
from recordfmt.kernel.contract import Integers

TAIL = -1  # in place of a piece's start: what is left of the document after as many whole rows as it fills
_LEAST_WINDOW = 8192
_WINDOW_PER_TOKEN = 4  # longer rows take more documents each, and a window needs many rows to fill them well


class Pieces(NamedTuple):
    """The pieces of documents in some packed rows, in order, as far as they are known without the documents' sizes."""

    places: Integers  # the piece's row, as an index into the rows that were asked about
    documents: Integers
    starts: Integers  # its first token within the document, or TAIL

    def pick(self, which: Integers) -> "Pieces":
        """Return some of the pieces."""
        return Pieces(self.places[which], self.documents[which], self.starts[which])


class Segments(NamedTuple):
    """The pieces of documents in some packed rows, in order, each with its extent."""

    places: Integers  # the segment's row, as an index into the rows that were asked about
    documents: Integers
    starts: Integers  # its first token within the document
    counts: Integers  # its tokens, with the separator if it has that
    offsets: Integers  # where it starts in its row


def segments_of(pieces: Pieces, sizes: Integers, length: int) -> Segments:
    """Return the segments of whole rows of `length` tokens, given the size of each piece's document."""
    starts = np.where(pieces.starts == TAIL, (sizes - 1) // length * length, pieces.starts)
    left = sizes - starts
    offsets = offsets_in_rows(pieces.places, left)  # only a row's last segment can be less than all that is left
    return Segments(pieces.places, pieces.documents, starts, np.minimum(left, length - offsets), offsets)


def offsets_in_rows(places: Integers, counts: Integers) -> Integers:
    """Return where each segment starts, when those of one row follow each other."""
    before = counts.cumsum() - counts
    return np.asarray(before - before[places.searchsorted(places)])


def _ranges(firsts: Integers, ends: Integers) -> tuple[Integers, Integers]:
    """Return the numbers of several ranges end to end: first the index of each one's range, and then the number."""
    counts = ends - firsts
    places = np.arange(len(counts)).repeat(counts)
    return places, np.arange(len(places)) + (ends - counts.cumsum())[places]


class Concatenated:
    """The layout "concat": all documents end to end, cut into rows. It keeps where each document starts.

    Attributes:
        tokens: The sum of the documents' sizes.
        rows: The number of packed rows.
    """

    def __init__(self, sizes: Iterable[Integers], length: int) -> None:
        starts = SortedIntegersBuilder()
        starts.extend(np.zeros(1, np.int64))
        self._length, self.tokens, self._has_empty_documents = length, 0, False
        for chunk in sizes:
            starts.extend(chunk.cumsum() + self.tokens)
            self.tokens += int(chunk.sum())
            self._has_empty_documents |= not chunk.all()
        self._starts = starts.finish()  # and last `tokens`
        self.rows = -(-self.tokens // length)

    def sizes(self, documents: Integers) -> Integers:
        """Return the size of each document."""
        return self._starts.take(documents + 1) - self._starts.take(documents)

    def leaders(self, rows: Integers) -> Integers:
        """Return each row's first document."""
        return self._starts.count_below(rows * self._length + 1) - 1

    def pieces(self, rows: Integers) -> Pieces:
        """Return the pieces in these rows."""
        first_tokens = rows * self._length
        ends = self._starts.count_below(np.minimum(first_tokens + self._length, self.tokens))
        places, documents = _ranges(self.leaders(rows), ends)
        pieces = Pieces(places, documents, np.maximum(first_tokens[places] - self._starts.take(documents), 0))
        return pieces.pick(np.flatnonzero(self.sizes(documents))) if self._has_empty_documents else pieces

    def rows_of(self, documents: Integers) -> Integers:
        """Return the rows that hold a piece of any of these documents, in rising order."""
        starts, ends = self._starts.take(documents), self._starts.take(documents + 1)
        starts, ends = starts[starts < ends], ends[starts < ends]
        return np.unique(_ranges(starts // self._length, (ends - 1) // self._length + 1)[1])


class BestFit:
    """The layout "best_fit": in each window of documents, the rows that best-fit decreasing gives.

    A row has one *leader*, its longest piece, and then the tails of any *followers*. It keeps each row's leader, and
    `row * window + place in the window` for each follower. Both rise, and so take few bits. It keeps no sizes, which
    would take as many again: a reader has those from the documents.

    Attributes:
        tokens: The sum of the documents' sizes.
        rows: The number of packed rows.
    """

    def __init__(self, sizes: Iterable[Integers], length: int) -> None:
        self._length, self._window, self.tokens = length, max(_LEAST_WINDOW, _WINDOW_PER_TOKEN * length), 0
        leaders, followers = SortedIntegersBuilder(), SortedIntegersBuilder()
        for number, window in enumerate(_regrouped(sizes, self._window)):
            own_leaders, rows, own_followers = kernel.best_fit(window, length)
            followers.extend((rows + len(leaders)) * self._window + own_followers)
            leaders.extend(own_leaders + number * self._window)
            self.tokens += int(window.sum())
        self._leaders, self._followers, self.rows = leaders.finish(), followers.finish(), len(leaders)

    def leaders(self, rows: Integers) -> Integers:
        """Return each row's first document."""
        return self._leaders.take(rows)

    def pieces(self, rows: Integers) -> Pieces:
        """Return the pieces in these rows."""
        leaders, least_keys = self._leaders.take(rows), rows * self._window
        firsts = self._followers.count_below(least_keys)
        # Each range starts one early, to make room for the leader.
        places, entries = _ranges(firsts - 1, self._followers.count_below(least_keys + self._window))
        is_follower = entries >= firsts[places]
        documents, starts = leaders[places], ((rows - self._leaders.count_below(leaders)) * self._length)[places]
        documents[is_follower] = self._document_of(self._followers.take(entries[is_follower]), documents[is_follower])
        starts[is_follower] = TAIL
        return Pieces(places, documents, starts)

    def rows_of(self, documents: Integers) -> Integers:
        """Return the rows that hold a piece of any of these documents, in rising order."""
        found = [documents[:0]]
        for window in np.unique(documents // self._window).tolist():
            rows = np.arange(*self._leaders.count_below(np.array([window, window + 1]) * self._window))
            pieces = self.pieces(rows)
            found.append(rows[pieces.places[np.isin(pieces.documents, documents)]])
        return np.unique(np.concatenate(found))

    def _document_of(self, keys: Integers, leaders: Integers) -> Integers:
        return leaders - leaders % self._window + keys % self._window


Layout = Concatenated | BestFit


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
