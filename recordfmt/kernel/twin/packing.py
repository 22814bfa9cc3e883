"""Packing documents into rows of one length: choosing their rows by best fit, and filling the rows."""

import bisect
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.kernel.contract import Integers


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


def copy_runs(to: NDArray[Any], targets: Integers, source: NDArray[Any], starts: Integers, counts: Integers) -> None:
    """Copy `counts[i]` items from `source[starts[i]:]` to `to[targets[i]:]`. Both are flat, and have one dtype."""
    for target, start, count in zip(targets.tolist(), starts.tolist(), counts.tolist(), strict=True):
        if min(target, start, count) < 0 or target + count > len(to) or start + count > len(source):
            raise IndexError("a run lies outside its array")
        to[target : target + count] = source[start : start + count]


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
