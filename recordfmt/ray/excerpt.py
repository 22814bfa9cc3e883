"""A view cut down to what one task needs, so that a long list of rows is not sent to every task."""

import copy

import numpy as np

from recordfmt.dataset.dataset import Dataset, Picked, View
from recordfmt.dataset.rows import Listed, Picking
from recordfmt.dataset.windows import Windows
from recordfmt.kernel.contract import Integers


def excerpt(dataset: Dataset, rows: range) -> Dataset:
    """A copy in which only `rows` can be read. They keep their numbers, on which a random map's draws depend."""
    if len(rows) == len(dataset) or not _holds_list(dataset):
        return dataset
    return _cut(dataset, np.arange(rows.start, rows.stop))


def _holds_list(dataset: Dataset) -> bool:
    if isinstance(dataset, Picked) and any(isinstance(step, Listed) for step in dataset._steps):
        return True
    return isinstance(dataset, View) and _holds_list(dataset._parent)


def _cut(dataset: Dataset, rows: Integers) -> Dataset:
    if not isinstance(dataset, View):
        return dataset
    view = copy.copy(dataset)
    view._windows = None  # reading does not use it, and it leads back to the whole lists
    if isinstance(view, Picked):
        steps: list[Picking] = []
        for step in view._steps:
            steps.append(_ListedInPart(step, rows) if isinstance(step, Listed) else step)
            rows = step.many(rows)
        view._steps = tuple(steps)
    elif isinstance(view, Windows):
        rows = _covered(np.unique(view._firsts(rows)), view.size)
    view._parent = _cut(view._parent, rows)
    return view


def _covered(firsts: Integers, size: int) -> Integers:
    """The rows of the windows that start at these sorted rows, each once."""
    counts = np.minimum(np.diff(firsts, append=firsts[-1] + size), size)
    covered: Integers = np.repeat(firsts + counts - np.cumsum(counts), counts) + np.arange(counts.sum())
    return covered


class _ListedInPart:
    def __init__(self, whole: Listed, positions: Integers) -> None:
        positions = np.unique(positions)
        self._length, self._rows, self._first = len(whole), whole.many(positions), int(positions[0])
        self._positions = None if positions[-1] - self._first + 1 == len(positions) else positions

    def __len__(self) -> int:
        return self._length

    def one(self, position: int) -> int:
        return int(self.many(np.array([position]))[0])

    def many(self, positions: Integers) -> Integers:
        if self._positions is None:
            return self._rows[positions - self._first]
        return self._rows[np.searchsorted(self._positions, positions)]
