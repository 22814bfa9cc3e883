"""The sampler that forms batches of rows of similar size, so that they need little padding."""

import math
import reprlib
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recordfmt.arguments import flag
from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.errors import ArgumentError
from recordfmt.kernel.contract import Integers
from recordfmt.samplers.base import BuiltIn, LoaderSettings, Sampler, optional_count
from recordfmt.samplers.orders import Batches, cut_into_batches, shuffle_of

if TYPE_CHECKING:
    from recordfmt.samplers.bucketing import Cuts
    from recordfmt.samplers.members import Draws, Grouping


class Buckets(BuiltIn):
    """Batches of rows of similar length, duration, or height and width. Every epoch has as many.

    Args:
        field: The field whose stored size counts, or one measure of it, such as "frames(clip)". Or an indexed field
            or path whose number is the length, such as "seconds". None counts as 0.
        batch_size: The most rows in a batch. By default it is the loader's.
        max_tokens: The most items in a batch once it is padded: its rows times the longest one's length. Those of
            images are pixels, and those of audio and video are seconds. It may have a fraction.
        shuffle: If False, the shortest rows come first, and every epoch is the same.
        lazy: Whether to use another order, with the same guarantees, for which a new epoch needs no pass over the rows.
    """

    class _Settings(NamedTuple):
        field: str
        batch_size: int | None
        max_tokens: float | None
        shuffle: bool
        drop_last: bool  # the loader's
        lazy: bool = False

    _settings: _Settings

    def __init__(
        self,
        field: str,
        batch_size: int | None = None,
        max_tokens: float | None = None,
        shuffle: bool = True,
        *,
        lazy: bool = False,
    ) -> None:
        self._settings = self._Settings(
            field,
            optional_count("batch_size", batch_size, 1),
            _checked_budget(max_tokens),
            flag("shuffle", shuffle),
            drop_last=False,
            lazy=flag("lazy", lazy),
        )
        self.shuffles = self._settings.shuffle

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Batches:
        _, size, max_tokens, shuffle, _, lazy = self._settings
        if size is None and max_tokens is None:
            raise ArgumentError("Buckets needs a batch_size, its own or the loader's, or max_tokens")
        grouping, cuts = self._cached(dataset, self._buckets_and_cuts)
        kept = int(cuts.firsts[-1])
        # Rows are dropped at random, or the longest would be the ones to go in every epoch.
        dropped = shuffle_of(len(dataset), seed, epoch, "buckets", shuffle)(np.arange(kept, len(dataset)))
        draws = _skipping_places(grouping, dropped) if shuffle and lazy else _without_last_rows(grouping, dropped)
        batch_at = shuffle_of(cuts.batches, seed, epoch, "batches", shuffle)

        def spans(units: Integers) -> tuple[Integers, Integers]:
            batches = batch_at(units)
            return cuts.starts(batches), cuts.starts(batches + 1)

        line = grouping.members(seed, epoch, "buckets", shuffle, lazy).order(kept, draws)
        return cut_into_batches(line, cuts.batches, spans)

    def _for_loader(self, loader: LoaderSettings) -> Sampler:
        own = self._settings.batch_size
        if own is not None and loader.batch_size not in (None, own):
            raise ArgumentError(f"Buckets has batch_size={own}, but the loader has {loader.batch_size}")
        return self._with_settings(batch_size=own or loader.batch_size, drop_last=loader.drop_last)

    def _buckets_and_cuts(self, dataset: Dataset) -> tuple["Grouping", "Cuts"]:
        """Return what all epochs share."""
        from recordfmt.samplers.bucketing import Bucketing, Cuts  # which loads SQLite; most loaders have no use for it

        field, size, max_tokens, _, drop_last, _ = self._settings
        bucketing = Bucketing(plan_of(dataset), field)
        if max_tokens is not None:
            return bucketing.grouping, bucketing.cuts_within(max_tokens, size)
        assert size is not None
        kept = len(dataset) - len(dataset) % size if drop_last else len(dataset)
        return bucketing.grouping, Cuts.of([range(0, kept, size)], kept)


def _checked_budget(max_tokens: object) -> float | None:
    """Return a user's `max_tokens`. A whole number is an int, so that 100 and 100.0 give one identity."""
    if not isinstance(max_tokens, float | np.floating):
        return optional_count("max_tokens", max_tokens, 1)
    if not 0 < (budget := float(max_tokens)) < math.inf:
        raise ArgumentError(f"max_tokens must be a finite number above 0, not {reprlib.repr(budget)}")
    return optional_count("max_tokens", int(budget), 1) if budget.is_integer() else budget


def _in_turn(sizes: Integers) -> "Draws":
    """Return the draws that go through buckets of these sizes, one after the other."""
    starts = np.cumsum(sizes) - sizes

    def draws(places: Integers) -> tuple[Integers, Integers]:
        buckets = starts.searchsorted(places, side="right") - 1
        return buckets, places - starts[buckets]

    return draws


def _without_last_rows(grouping: "Grouping", rows: Integers) -> "Draws":
    """Return the draws of all buckets in turn, but for some rows, which are the last that their buckets give."""
    return _in_turn(grouping.sizes.whole() - np.bincount(grouping.codes.take(rows), minlength=len(grouping.sizes)))


def _skipping_places(grouping: "Grouping", places: Integers) -> "Draws":
    """Return the draws of all buckets in turn, but for those at some places."""
    draws, kept_before = _in_turn(grouping.sizes.whole()), np.sort(places) - np.arange(len(places))
    return lambda kept: draws(kept + kept_before.searchsorted(kept, side="right"))
