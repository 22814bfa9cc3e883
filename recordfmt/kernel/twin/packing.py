"""Packing documents into rows of one length: choosing their rows, finding a row's pieces, and filling the rows.

A *piece* of a document is given by its *place*, which is its row's index in a batch, its document, and its *start*:
its first token within that document, or TAIL. With its *count* of tokens and its *offset*, it is a *segment*.
"""

import bisect
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.kernel.contract import TAIL, Integers
from recordfmt.kernel.twin.elias_fano import EliasFano


def best_fit(sizes: Integers, length: int) -> tuple[Integers, Integers, Integers]:
    """Lay out one window of documents by best-fit decreasing, as spec/packing.md defines it.

    Returns:
        The document that leads each row. Then, for each document whose tail follows in a row that another leads, that
        row and the document, sorted by both.
    """
    if length < 1 or (sizes < 0).any():
        raise ValueError("expected a positive length, and no negative size")
    whole_rows = np.maximum(sizes - 1, 0) // length
    tails = sizes - whole_rows * length
    hosts = np.full(len(sizes), -1)  # the document that leads the row of each one's tail
    rooms: list[int] = []  # the distinct amounts of room that rows have left, in rising order
    rows_with_room: dict[int, list[int]] = {}
    for document in np.argsort(-tails, kind="stable")[: np.count_nonzero(tails)].tolist():
        tail, room, host = int(tails[document]), length, document
        if (at := bisect.bisect_left(rooms, tail)) < len(rooms):
            room = rooms[at]
            host = rows_with_room[room].pop()
            if not rows_with_room[room]:
                del rooms[at], rows_with_room[room]
        hosts[document] = host
        if room - tail not in rows_with_room:
            bisect.insort(rooms, room - tail)
        rows_with_room.setdefault(room - tail, []).append(host)
    documents = np.arange(len(sizes))
    led_rows = whole_rows + (hosts == documents)
    followers = np.flatnonzero((hosts >= 0) & (hosts != documents))
    rows = np.cumsum(led_rows)[hosts[followers]] - 1
    order = np.argsort(rows, kind="stable")
    return np.repeat(documents, led_rows), rows[order], followers[order]


def concat_pieces(starts: EliasFano, rows: Integers, length: int) -> tuple[Integers, Integers, Integers, Integers]:
    """Return the places, documents and starts of the pieces in some rows of "concat", and their documents' sizes.

    Args:
        starts: Where each document starts when all lie end to end, and then where the last ends.
        rows: The packed rows.
        length: The tokens in each.
    """
    first_tokens, tokens = rows * length, starts.take(np.array([len(starts) - 1]))
    _check_rows(rows, -(-tokens.item() // length))
    ends = starts.count_below(np.minimum(first_tokens + length, tokens))
    places, documents = _ranges(starts.count_below(first_tokens + 1) - 1, ends)
    own_starts = starts.take(documents)
    sizes = starts.take(documents + 1) - own_starts
    kept = np.flatnonzero(sizes)
    return places[kept], documents[kept], np.maximum(first_tokens[places] - own_starts, 0)[kept], sizes[kept]


def best_fit_pieces(
    leaders: EliasFano, followers: EliasFano, rows: Integers, length: int, window: int
) -> tuple[Integers, Integers, Integers]:
    """Return the places, documents and starts of the pieces in some rows of "best_fit".

    Args:
        leaders: Each row's first document.
        followers: For each other piece, `row * window + document % window`.
        rows: The packed rows.
        length: The tokens in each.
        window: The documents that are packed together.
    """
    own_leaders, firsts = leaders.take(rows), followers.count_below(rows * window)
    places, entries = _ranges(firsts - 1, followers.count_below((rows + 1) * window))  # one more, for the leader
    documents, starts = own_leaders[places], ((rows - leaders.count_below(own_leaders)) * length)[places]
    follows = entries >= firsts[places]
    documents[follows] += followers.take(entries[follows]) % window - documents[follows] % window
    starts[follows] = TAIL
    return places, documents, starts


def _check_rows(rows: Integers, count: int) -> None:
    if len(outside := rows[(rows < 0) | (rows >= count)]):
        raise IndexError(int(outside[0]))


def _ranges(firsts: Integers, ends: Integers) -> tuple[Integers, Integers]:
    """Return the numbers of several ranges end to end: first the index of each one's range, and then the number."""
    counts = ends - firsts
    places = np.arange(len(counts)).repeat(counts)
    return places, np.arange(len(places)) + (ends - counts.cumsum())[places]


def distinct_documents(documents: Integers, known: int) -> tuple[Integers, Integers]:
    """Return the documents other than `known` as they first occur, and each piece's index in those, or -1 for that."""
    indices = {known: -1}
    own = [indices.setdefault(document, len(indices) - 1) for document in documents.tolist()]
    return np.array(list(indices)[1:], np.int64), np.array(own, np.int64)


def place_segments(
    places: Integers, starts: Integers, sizes: Integers, length: int
) -> tuple[Integers, Integers, Integers, int]:
    """Lay the pieces of each row end to end, and cut the last where the row ends. `sizes` are those of their documents.

    Returns:
        Each segment's start, count and offset. Last comes the index of the first piece that is empty, or that is a tail
        and does not fit, or else -1.
    """
    is_tail = starts == TAIL
    starts = np.where(is_tail, np.maximum(sizes - 1, 0) // length * length, starts)
    left = np.maximum(sizes - starts, 0)
    before = left.cumsum() - left
    offsets = np.minimum(before - before[places.searchsorted(places)], length)
    counts = np.minimum(left, length - offsets)
    misfits = np.flatnonzero((counts == 0) | (is_tail & (counts < left)))
    return starts, counts, offsets, int(misfits[0]) if len(misfits) else -1


def padded_rows(rows: int, length: int, places: Integers, counts: Integers, pad: NDArray[Any]) -> NDArray[Any]:
    """Return packed rows for `copy_segments` to finish. Each has the token `pad`, at least after its segments."""
    return np.full((rows, length, len(pad)), pad, pad.dtype)


def copy_segments(
    column: NDArray[Any],
    segments: Sequence[Integers],
    indices: Integers,
    values: NDArray[Any],
    bounds: Integers,
    separator: NDArray[Any] | None,
) -> None:
    """Copy segments' tokens to their rows. A segment that reaches past its document's end gets the separator there.

    Args:
        column: The packed rows, as `[rows, length, items in a token]`.
        segments: Their places, documents, starts, counts and offsets.
        indices: Which of the documents here each segment is from, or a negative number to leave it out.
        values: The items of those documents, end to end, with the column's dtype.
        bounds: Where each starts in `values`, and then where the last ends.
        separator: One token's items.
    """
    places, _, starts, counts, offsets = (numbers.tolist() for numbers in segments)
    rows, length, items = column.shape
    for index, place, start, count, offset in zip(indices.tolist(), places, starts, counts, offsets, strict=True):
        if index < 0 or not count:
            continue
        tokens = values[bounds[index] : bounds[index + 1]].reshape(-1, items)[start : start + count]
        fits = min(place, start, count, offset) >= 0 and place < rows and offset + count <= length
        if not fits or count - len(tokens) > (separator is not None):
            raise IndexError("a segment lies outside its row or its document")
        column[place, offset : offset + len(tokens)] = tokens
        if count > len(tokens):
            column[place, offset + len(tokens)] = separator


def number_tokens(rows: int, length: int, places: Integers, counts: Integers) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the position ids and the segment ids of packed rows, each as int32 `[rows, length]`.

    Args:
        rows: The number of rows.
        length: The tokens in each, with padding.
        places: Each segment's row, in rising order.
        counts: Its tokens. A segment with none gets no id.
    """
    positions, segments = np.zeros((rows, length), np.int32), np.zeros((rows, length), np.int32)
    row = offset = number = 0
    for place, count in zip(places.tolist(), counts.tolist(), strict=True):
        if place > row:
            row, offset, number = place, 0, 0
        if place != row or row >= rows or not 0 <= count <= length - offset:
            raise IndexError("a segment lies outside its row")
        number += count > 0
        positions[row, offset : offset + count] = np.arange(count)
        segments[row, offset : offset + count] = number
        offset += count
    return positions, segments
