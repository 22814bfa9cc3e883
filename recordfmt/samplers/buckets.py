"""The sampler that forms batches of rows of similar size, so that they need little padding."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.arguments import flag
from recordfmt.dataset.dataset import Dataset
from recordfmt.errors import ArgumentError
from recordfmt.kernel.contract import Integers
from recordfmt.samplers.base import BuiltIn, LoaderSettings, Sampler, optional_count
from recordfmt.samplers.orders import Batches, shuffled

# Sizes within about 1/32 of each other share a bucket: little padding, yet batches differ from epoch to epoch.
_STEPS = 32
_MILLIONTHS = 1_000_000  # real lengths, such as seconds, are counted in these, so that a batch's sum is exact


class _Bucketing(NamedTuple):
    """What all epochs share."""

    buckets: Integers  # each row's
    bounds: Integers | None  # with `max_tokens`, where each batch starts among the rows sorted by bucket, and the end


class Buckets(BuiltIn):
    """Batches of rows of similar length, duration, or height and width. Every epoch has as many.

    Args:
        field: The field whose stored size counts, or one measure of it, such as "frames(clip)".
        batch_size: The most rows in a batch. By default it is the loader's.
        max_tokens: The most items in a batch once it is padded. Those of images are pixels, and those of audio and
            video are seconds.
        shuffle: If False, the shortest rows come first, and every epoch is the same.
    """

    class _Settings(NamedTuple):
        field: str
        batch_size: int | None
        max_tokens: int | None
        shuffle: bool
        drop_last: bool  # the loader's

    _settings: _Settings

    def __init__(
        self, field: str, batch_size: int | None = None, max_tokens: int | None = None, shuffle: bool = True
    ) -> None:
        self._settings = self._Settings(
            field,
            optional_count("batch_size", batch_size, 1),
            optional_count("max_tokens", max_tokens, 1),
            flag("shuffle", shuffle),
            drop_last=False,
        )
        self.shuffles = self._settings.shuffle

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Batches:
        _, size, max_tokens, shuffle, drop_last = self._settings
        length = len(dataset)
        if size is None and max_tokens is None:
            raise ArgumentError("Buckets needs a batch_size, its own or the loader's, or max_tokens")
        buckets, bounds = self._cached(dataset, self._bucketing)
        rows = shuffled(length, seed, epoch, "buckets") if shuffle else np.arange(length)
        if bounds is None and size is not None:
            if drop_last:  # before sorting, or the longest rows would be the ones to go in every epoch
                rows = rows[: length - length % size]
            bounds = np.append(np.arange(0, len(rows), size), len(rows))
        assert bounds is not None
        rows, count = rows[np.argsort(buckets[rows], kind="stable")], len(bounds) - 1
        places = shuffled(count, seed, epoch, "batches") if shuffle else np.arange(count)
        return Batches(count, lambda unit: rows[bounds[places[unit]] : bounds[places[unit] + 1]])

    def _for_loader(self, loader: LoaderSettings) -> Sampler:
        own = self._settings.batch_size
        if own is not None and loader.batch_size not in (None, own):
            raise ArgumentError(f"Buckets has batch_size={own}, but the loader has {loader.batch_size}")
        return self._with_settings(batch_size=own or loader.batch_size, drop_last=loader.drop_last)

    def _bucketing(self, dataset: Dataset) -> _Bucketing:
        sizes = np.asarray(dataset.lengths(self._settings.field))
        sizes = sizes if sizes.ndim == 2 else sizes[:, None]
        max_tokens = self._settings.max_tokens
        if max_tokens is not None:
            self._refuse_larger(sizes.prod(axis=1), max_tokens)
        unit = 1
        if sizes.dtype.kind == "f":
            unit, sizes = _MILLIONTHS, np.rint(np.minimum(sizes * _MILLIONTHS, 2.0**62)).astype(np.int64)
        edges = [0]
        while edges[-1] < sizes.max(initial=0):
            edges.append(edges[-1] + max(edges[-1] // _STEPS, 1))
        buckets = np.zeros(len(sizes), np.int64)
        for level in np.searchsorted(edges, sizes).T:
            # Widths run up and down in turn, so that a batch that spans two heights has similar widths.
            place = np.where(buckets % 2, len(edges) - 1 - level, level)
            buckets = np.unique(buckets * len(edges) + place, return_inverse=True)[1]
        bounds = None if max_tokens is None else self._batch_bounds(sizes, buckets, max_tokens * unit)
        return _Bucketing(buckets, bounds)

    def _refuse_larger(self, totals: NDArray[Any], max_tokens: int) -> None:
        """Raise `ArgumentError` for a row that is too large for a batch of its own."""
        is_too_large = totals > max_tokens
        if is_too_large.any():
            row = int(is_too_large.argmax())
            amount = f"a length of {totals[row]:.8g} in" if totals.dtype.kind == "f" else f"{totals[row]} items of"
            raise ArgumentError(
                f"row {row} has {amount} field {self._settings.field!r}, more than max_tokens={max_tokens}; raise "
                "that, or leave such rows out with where()"
            )

    def _batch_bounds(self, sizes: Integers, buckets: Integers, max_tokens: int) -> Integers:
        """Return bounds that keep each batch within `max_tokens`, whichever rows of a bucket an epoch puts in it."""
        counts = np.bincount(buckets)
        largest = np.zeros((len(counts), sizes.shape[1]), np.int64)
        np.maximum.at(largest, buckets, sizes)

        def capacity(shape: list[int]) -> int:
            return min(max(max_tokens // max(math.prod(shape), 1), 1), self._settings.batch_size or len(buckets))

        bounds, end, padded = [0], 0, [0] * sizes.shape[1]
        for count, own in zip(counts.tolist(), largest.tolist(), strict=True):
            padded = list(map(max, padded, own))  # the shape of the open batch, if it takes rows of this bucket
            first_end, end = max(bounds[-1] + capacity(padded), end), end + count
            if first_end < end:
                bounds += range(first_end, end, capacity(own))
                padded = own
        return np.unique([*bounds, end])
