"""Checking that a view still gives the rows that an earlier job stored, by computing a few batches again.

A hash of a function's code does not cover the objects that it uses, such as a tokenizer or a model. Its results do.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.dataset.opening import dataset_of
from recordfmt.format.record import Record
from recordfmt.runtime.caller import warn_caller
from recordfmt.schema import Schema
from recordfmt.table.snapshot import Snapshot
from recordfmt.writer.view_job.pieces import Piece, PieceReader

_MOST_BATCHES = 4
_STORED_PER_CHECKED = 10
_FLOAT_TOLERANCE = 0.05  # of a field's norm in a batch. A model in bfloat16 may differ by 1% between devices.

Rows = dict[int, Record]  # by their numbers in the view


def runs_to_check(stored_rows: int, batch_size: int) -> list[range]:
    """Return a few of the batches that are stored whole, evenly spread up to the last; or all rows, if none is."""
    batches = stored_rows // batch_size
    if not batches:
        return [range(stored_rows)] if stored_rows else []
    count = min(max(batches // _STORED_PER_CHECKED, 1), _MOST_BATCHES)
    numbers = np.linspace(batches - 1, 0, count, dtype=np.int64).tolist()
    return [range(number * batch_size, (number + 1) * batch_size) for number in reversed(numbers)]


def rows_in_shards(snapshot: Snapshot, runs: Sequence[range], first_row: int = 0) -> Rows:
    """Return the rows of some runs that a snapshot has. It starts with row `first_row` of the view."""
    if not snapshot.manifest.rows:
        return {}
    stored = dataset_of([snapshot], "bytes", mmap=False)
    rows = [row for run in runs for row in run if 0 <= row - first_row < len(stored)]
    return dict(zip(rows, stored.subset([row - first_row for row in rows]), strict=True))


def rows_in_pieces(pieces: Iterable[Piece], schema: Schema, runs: Sequence[range]) -> Rows:
    """Return the rows of some runs that the pieces have, as a dataset would give them."""
    decoder = PieceReader(schema)
    found: Rows = {}
    for piece in pieces:
        for run in runs:
            if rows := range(max(run.start, piece.first_row), min(run.stop, piece.end_row)):
                bounds = piece.bounds[rows.start - piece.first_row : rows.stop - piece.first_row + 1]
                found.update(zip(rows, decoder.reader.records(decoder.spans(piece.buffer, bounds)), strict=True))
    return found


def find_change(stored: Rows, runs: Sequence[range], compute: Callable[[range], Rows], place: str) -> str | None:
    """Return a clause that names a stored value which the view no longer gives, or None if the runs have none.

    A difference that rounding or chance can explain only gets a warning.

    Args:
        stored: The rows of the runs that an earlier job has left.
        runs: The batches to compute.
        compute: Gives the view's rows for one run.
        place: The dataset's folder, for the warning.
    """
    doubts: dict[str, str] = {}
    for run in runs:
        if not (rows := [row for row in run if row in stored]):
            continue
        now, again = compute(run), None
        for name in stored[rows[0]]:
            old, new = _Values.of(stored, rows, name), _Values.of(now, rows, name)
            if (at := old.first_difference(new)) is None:
                continue
            if old.is_close(new):
                doubts[name] = f"field {name!r} differs by a few percent at most, as it may on other hardware"
                continue
            again = again or compute(run)
            if new.is_close(_Values.of(again, rows, name)):
                return f"the view now gives another value for field {name!r} of row {rows[at]:,}"
            doubts[name] = f"field {name!r} differs at each call"
    if doubts:
        reasons = "; ".join(doubts.values())
        warn_caller(f"cannot tell whether the rows in {place} came from the same function, and they stay: {reasons}")
    return None


class _Values(NamedTuple):
    """One field of some rows. For each row it has what must be equal in the value, and apart from that its floats."""

    exact: list[list[object]]
    floats: list[NDArray[np.complex128]]

    @classmethod
    def of(cls, records: Rows, rows: Sequence[int], name: str) -> "_Values":
        values = cls([], [])
        for row in rows:
            floats: list[NDArray[np.complex128]] = [np.empty(0, np.complex128)]
            values.exact.append(list(_exact_parts(records[row][name], floats)))
            values.floats.append(np.concatenate(floats))
        return values

    def first_difference(self, other: "_Values") -> int | None:
        """Return the place of the first row that differs at all, or None."""
        for at, (exact, floats) in enumerate(zip(self.exact, self.floats, strict=True)):
            if exact != other.exact[at] or not np.array_equal(floats, other.floats[at]):
                return at
        return None

    def is_close(self, other: "_Values") -> bool:
        """Return whether only the floats differ, and by no more than the tolerance."""
        if self.exact != other.exact:
            return False
        own, others = np.concatenate(self.floats), np.concatenate(other.floats)
        with np.errstate(over="ignore", invalid="ignore"):
            return bool(np.linalg.norm(own - others) <= _FLOAT_TOLERANCE * np.linalg.norm(own))


def _exact_parts(value: object, floats: list[NDArray[np.complex128]]) -> Iterator[object]:
    """Yield the parts of a stored value that can be compared with `==`, and add its finite floats to `floats`."""
    if isinstance(value, Mapping):
        yield dict
        value = [[key, value[key]] for key in sorted(value, key=repr)]  # keys from a set have no fixed order
    if isinstance(value, list):
        yield list, len(value)
        for item in value:
            yield from _exact_parts(item, floats)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biu":
        yield value.shape, value.tobytes()
    elif isinstance(value, np.ndarray | float | complex):
        numbers = np.asarray(value).astype(np.complex128)
        is_finite = np.isfinite(numbers)
        floats.append(numbers[is_finite])
        yield numbers.shape, is_finite.tobytes()
    else:
        yield value
