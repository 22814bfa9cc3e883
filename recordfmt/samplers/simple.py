"""Samplers that need nothing but the dataset's length."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recordfmt.arguments import flag, integer
from recordfmt.dataset.dataset import Dataset
from recordfmt.dataset.rows import out_of_range
from recordfmt.errors import ArgumentError
from recordfmt.format.order import permutation, words
from recordfmt.samplers.base import BuiltIn, optional_count
from recordfmt.samplers.orders import Rows, check_range, row_numbers, shuffle_of


class Sequential(BuiltIn):
    """The rows in order.

    Args:
        start: The first row.
        num_samples: The most rows in an epoch. By default it goes on to the end.
    """

    class _Settings(NamedTuple):
        start: int
        num_samples: int | None

    _settings: _Settings

    def __init__(self, start: int = 0, num_samples: int | None = None) -> None:
        self._settings = self._Settings(integer("start", start, 0), optional_count("num_samples", num_samples))

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows:
        start, num_samples = self._settings
        if start >= max(len(dataset), 1):
            raise out_of_range(start, len(dataset))
        return Rows(len(dataset) - start, lambda positions: positions + start).first(num_samples)


class Random(BuiltIn):
    """The rows in a new random order each epoch: that of `dataset.shuffle(seed, epoch)`.

    Args:
        replacement: Whether each row is drawn freely instead, so that rows may repeat.
        num_samples: The rows in an epoch. It is the dataset's length by default, and at most without `replacement`.
    """

    class _Settings(NamedTuple):
        replacement: bool
        num_samples: int | None

    _settings: _Settings
    shuffles = True

    def __init__(self, replacement: bool = False, num_samples: int | None = None) -> None:
        self._settings = self._Settings(flag("replacement", replacement), optional_count("num_samples", num_samples))

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows:
        length = len(dataset)
        if not self._settings.replacement:
            return Rows(length, permutation(length, seed, epoch).many).first(self._settings.num_samples)
        count = draw_count(self._settings.num_samples, length, length)
        return Rows(count, lambda at: (words(seed, epoch, "random", at) % np.uint64(length)).astype(np.int64))


class Subset(BuiltIn):
    """Some given rows.

    Args:
        rows: Row numbers, which may repeat.
        shuffle: Whether they come in a new random order each epoch, and not in the one given.
        num_samples: The most rows in an epoch.
    """

    class _Settings(NamedTuple):
        rows: NDArray[Any]
        shuffle: bool
        num_samples: int | None

    _settings: _Settings

    def __init__(self, rows: ArrayLike, shuffle: bool = False, num_samples: int | None = None) -> None:
        self._settings = self._Settings(
            row_numbers(rows), flag("shuffle", shuffle), optional_count("num_samples", num_samples)
        )
        self.shuffles = self._settings.shuffle

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows:
        rows, shuffle, num_samples = self._settings
        self._cached(dataset, lambda dataset: check_range(rows, len(dataset)))
        place_at = shuffle_of(len(rows), seed, epoch, "subset", shuffle)
        return Rows(len(rows), lambda positions: rows[place_at(positions)].astype(np.int64)).first(num_samples)


def draw_count(num_samples: int | None, default: int, choices: int) -> int:
    """Return the length of an epoch that is drawn from `choices` things: `num_samples` if given, or else `default`."""
    if num_samples and not choices:
        raise ArgumentError(f"cannot draw {num_samples} samples, as there is no row to draw")
    if num_samples is not None:
        return num_samples
    return default if choices else 0
