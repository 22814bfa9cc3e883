"""Batches of rows of similar size."""

import copy
import math
from typing import NamedTuple

import numpy as np

from recordfmt.arguments import flag
from recordfmt.dataset.dataset import Dataset
from recordfmt.errors import ArgumentError
from recordfmt.kernel.contract import Integers
from recordfmt.samplers.base import BuiltIn, Sampler, optional_count
from recordfmt.samplers.orders import Batches, shuffled

# Sizes within about 1/32 of each other share a bucket: little padding, yet batches differ from epoch to epoch.
_STEPS = 32


class _Plan(NamedTuple):
    buckets: Integers  # of each row
    bounds: Integers | None  # of the batches, among rows sorted by bucket, where a budget decides them


class Buckets(BuiltIn):
    """Batches of similar lengths of `field`, or of similar heights and widths of an image.

    A batch has at most `batch_size` rows, by default the loader's, and once padded at most `max_tokens` items (for
    images, pixels). Every epoch has the same number of batches.
    """

    def __init__(
        self, field: str, batch_size: int | None = None, max_tokens: int | None = None, shuffle: bool = True
    ) -> None:
        self._field, self._batch_size = field, optional_count("batch_size", batch_size, 1)
        self._max_tokens = optional_count("max_tokens", max_tokens, 1)
        self._shuffle = self.shuffles = flag("shuffle", shuffle)
        self._drop_last = False

    def _for_loader(self, batch_size: int | None, drop_last: bool, num_samples: int | None) -> Sampler:
        if self._batch_size is not None and batch_size not in (None, self._batch_size):
            raise ArgumentError(f"Buckets has batch_size={self._batch_size}, but the loader has {batch_size}")
        fitted = copy.copy(self)
        fitted._batch_size, fitted._drop_last = self._batch_size or batch_size, drop_last
        return fitted

    def _read(self, dataset: Dataset) -> _Plan:
        sizes = np.asarray(dataset.lengths(self._field))
        sizes = sizes if sizes.ndim == 2 else sizes[:, None]
        edges = [0]
        while edges[-1] < sizes.max(initial=0):
            edges.append(edges[-1] + max(edges[-1] // _STEPS, 1))
        levels = np.searchsorted(edges, sizes)
        keys = np.zeros(len(sizes), np.int64)
        for level in levels.T:  # back and forth, so that a batch that spans two heights has similar widths
            keys = np.unique(
                keys * len(edges) + np.where(keys % 2, len(edges) - 1 - level, level), return_inverse=True
            )[1]
        return _Plan(keys, None if self._max_tokens is None else self._cut(sizes, keys, self._max_tokens))

    def _cut(self, sizes: Integers, buckets: Integers, budget: int) -> Integers:
        for row in np.flatnonzero(sizes.prod(axis=1) > budget)[:1]:
            raise ArgumentError(
                f"row {row} has {sizes[row].prod()} items of field {self._field!r}, more than max_tokens={budget}; "
                "raise that, or leave such rows out with where()"
            )
        counts = np.bincount(buckets)
        largest = np.zeros((len(counts), sizes.shape[1]), np.int64)
        np.maximum.at(largest, buckets, sizes)

        def capacity(shape: list[int]) -> int:
            return min(max(budget // max(math.prod(shape), 1), 1), self._batch_size or len(buckets))

        bounds, end, padded = [0], 0, [0] * sizes.shape[1]
        for count, own in zip(counts.tolist(), largest.tolist(), strict=True):
            padded = list(map(max, padded, own))  # of the open batch, if it takes rows of this bucket
            first_end, end = max(bounds[-1] + capacity(padded), end), end + count
            if first_end < end:
                bounds += range(first_end, end, capacity(own))
                padded = own
        return np.unique([*bounds, end])

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Batches:
        size, length = self._batch_size, len(dataset)
        if size is None and self._max_tokens is None:
            raise ArgumentError("Buckets needs a batch_size, its own or the loader's, or max_tokens")
        buckets, bounds = self._remember(dataset, self._read)
        rows = shuffled(length, seed, epoch, "buckets") if self._shuffle else np.arange(length)
        if bounds is None and size is not None:
            rows = rows[: length - length % size] if self._drop_last else rows  # now, or the longest would always go
            bounds = np.append(np.arange(0, len(rows), size), len(rows))
        assert bounds is not None
        rows, count = rows[np.argsort(buckets[rows], kind="stable")], len(bounds) - 1
        places = shuffled(count, seed, epoch, "batches") if self._shuffle else np.arange(count)
        return Batches(count, lambda unit: rows[bounds[places[unit]] : bounds[places[unit] + 1]])
