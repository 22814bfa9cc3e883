"""Samplers that need nothing but the dataset's length."""

from typing import Any

import numpy as np

from recordfmt.arguments import flag, integer
from recordfmt.dataset.dataset import Dataset
from recordfmt.dataset.rows import out_of_range
from recordfmt.errors import ArgumentError
from recordfmt.format.order import permutation, words
from recordfmt.samplers.base import BuiltIn, optional_count
from recordfmt.samplers.orders import Rows, checked, listed, row_numbers, shuffled


class Sequential(BuiltIn):
    """The rows in order from `start`, to the end or for `num_samples` rows."""

    def __init__(self, start: int = 0, num_samples: int | None = None) -> None:
        self._start, self._num_samples = integer("start", start, 0), optional_count("num_samples", num_samples)

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows:
        if self._start >= max(len(dataset), 1):
            raise out_of_range(self._start, len(dataset))
        return Rows(len(dataset) - self._start, lambda positions: positions + self._start).first(self._num_samples)


class Random(BuiltIn):
    """The order of `dataset.shuffle(seed, epoch)`, or its first `num_samples`; with `replacement`, free draws."""

    shuffles = True

    def __init__(self, replacement: bool = False, num_samples: int | None = None) -> None:
        self._replacement, self._num_samples = (
            flag("replacement", replacement),
            optional_count("num_samples", num_samples),
        )

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows:
        length = len(dataset)
        if not self._replacement:
            return Rows(length, permutation(length, seed, epoch).many).first(self._num_samples)
        count = draw_count(self._num_samples, length, length)
        return Rows(count, lambda at: (words(seed, epoch, "random", at) % np.uint64(length)).astype(np.int64))


def draw_count(num_samples: int | None, default: int, choices: int) -> int:
    if num_samples and not choices:
        raise ArgumentError(f"cannot draw {num_samples} samples, as there is no row to draw")
    return (default if choices else 0) if num_samples is None else num_samples


class Subset(BuiltIn):
    """These rows, which may repeat: in this order, or shuffled anew each epoch."""

    def __init__(self, rows: Any, shuffle: bool = False, num_samples: int | None = None) -> None:
        self._rows = row_numbers(rows)
        self._shuffle = self.shuffles = flag("shuffle", shuffle)
        self._num_samples = optional_count("num_samples", num_samples)

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows:
        rows = checked(self._rows, len(dataset))
        if self._shuffle:
            rows = rows[shuffled(len(rows), seed, epoch, "subset")]
        return listed(rows).first(self._num_samples)
