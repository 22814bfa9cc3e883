"""The sampler that draws rows by weight."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recordfmt.arguments import flag
from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.format.order import words
from recordfmt.kernel.contract import Integers
from recordfmt.samplers.base import BuiltIn, optional_count
from recordfmt.samplers.orders import Rows, listed
from recordfmt.samplers.simple import draw_count
from recordfmt.schema.numbers import to_numbers
from recordfmt.schema.refusal import Refusal, describe

Floats = NDArray[np.float64]


class Weighted(BuiltIn):
    """Rows drawn at random, each in proportion to its weight.

    Args:
        weights: One number for each row, or the name of an indexed field or path that holds them.
        num_samples: The rows in an epoch. By default it has the dataset's length.
        replacement: Whether a row may be drawn again. If not, an epoch has each row with a weight at most once.
    """

    class _Settings(NamedTuple):
        weights: Floats | str
        num_samples: int | None
        replacement: bool

    _settings: _Settings
    shuffles = True

    def __init__(self, weights: ArrayLike | str, num_samples: int | None = None, replacement: bool = True) -> None:
        self._settings = self._Settings(
            weights if isinstance(weights, str) else checked_weights(weights, "row"),
            optional_count("num_samples", num_samples),
            flag("replacement", replacement),
        )

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows:
        rows, weights = self._cached(dataset, self._drawable_rows)
        if not self._settings.replacement:
            # Each row waits an exponential time at the rate of its weight, and they are drawn as they arrive.
            with np.errstate(divide="ignore"):
                waits = np.log(-np.log1p(-_uniform(seed, epoch, rows))) - np.log(weights)
            return listed(rows[np.argsort(waits, kind="stable")]).first(self._settings.num_samples)
        ends = np.cumsum(weights)

        def draw(positions: Integers) -> Integers:
            spots = _uniform(seed, epoch, positions) * ends[-1]
            return np.asarray(rows[np.searchsorted(ends[:-1], spots, side="right")])

        return Rows(draw_count(self._settings.num_samples, len(dataset), len(rows)), draw)

    def _drawable_rows(self, dataset: Dataset) -> tuple[Integers, Floats]:
        """Return the rows whose weight is not 0, and their weights, scaled so that no sum overflows."""
        weights = self._settings.weights
        if isinstance(weights, str):
            weights = _weights_in_field(dataset, weights)
        if len(weights) != len(dataset):
            raise ArgumentError(f"there are {len(weights)} weights for {len(dataset)} rows")
        rows = np.flatnonzero(weights)
        if len(dataset) and not len(rows):
            raise ArgumentError("every weight is 0")
        return rows, weights[rows] / weights.max(initial=0)


def checked_weights(given: ArrayLike, what: str) -> Floats:
    """Return a copy of a user's weights, one for each `what`, if all are finite and none is negative."""
    try:
        weights = np.array(to_numbers(given, np.dtype(np.float64)))
    except Refusal as refusal:
        raise ArgumentError(f"weights must be numbers, not {refusal}") from None
    if weights.ndim != 1:
        raise ArgumentError(f"weights must be a flat list with one for each {what}, not of shape {list(weights.shape)}")
    is_valid = np.isfinite(weights) & (weights >= 0)
    if not is_valid.all():
        at = int(is_valid.argmin())
        raise ArgumentError(f"{what} {at} has the weight {weights[at]}; a weight must be a finite number, at least 0")
    return weights


def _weights_in_field(dataset: Dataset, name: str) -> Floats:
    from recordfmt.dataset.index_queries import groups, is_path, measure_in, stored_field

    node = plan_of(dataset)
    if not is_path(node, name) and not measure_in(node, name)[0] and not stored_field(node, name).is_numeric:
        raise SchemaError(f"field {name!r} holds no numbers to weigh rows by", field=name)
    values, codes, _ = groups(node, name)
    if text := [value for value in values if isinstance(value, str | bytes)]:
        raise SchemaError(
            f"the path {name!r} has {describe(text[0])}, which is no number to weigh a row by", field=name
        )
    return checked_weights(np.array(values, np.float64)[codes], "row")


def _uniform(seed: int, epoch: int, positions: Integers) -> Floats:
    """Return a random number for each position, from 0 up to but not including 1."""
    return (words(seed, epoch, "weighted", positions) >> np.uint64(11)) * 2.0**-53
