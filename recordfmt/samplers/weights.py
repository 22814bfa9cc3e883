"""The weights that a user gives to a sampler: checking them, and keeping a long array of them out of private memory."""

import hashlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recordfmt import cache
from recordfmt.errors import ArgumentError, CorruptError
from recordfmt.schema.numbers import to_numbers
from recordfmt.schema.refusal import Refusal

Floats = NDArray[np.float64]

_CHUNK_ROWS = 1 << 16


def checked_weights(given: ArrayLike, what: str) -> Floats:
    """Return a copy of a user's weights, one for each `what`, if all are finite and none is negative."""
    weights = np.array(_as_floats(given, what))
    check_values(weights, what)
    return weights


def check_values(weights: Floats, what: str, first: int = 0) -> None:
    """Raise ArgumentError if a weight is negative or not finite. They are those of each `what` from `first` on."""
    if not (weights.min(initial=0) >= 0 and weights.max(initial=0) < np.inf):  # NaN fails both
        at = int((np.isfinite(weights) & (weights >= 0)).argmin())
        raise ArgumentError(
            f"{what} {first + at} has the weight {weights[at]}; a weight must be a finite number, at least 0"
        )


def _as_floats(given: ArrayLike, what: str) -> Floats:
    try:
        weights = to_numbers(given, np.dtype(np.float64))
    except Refusal as refusal:
        raise ArgumentError(f"weights must be numbers, not {refusal}") from None
    if weights.ndim != 1:
        raise ArgumentError(f"weights must be a flat list with one for each {what}, not of shape {list(weights.shape)}")
    return np.ascontiguousarray(weights)


class RowWeights:
    """A checked copy of a user's array with a weight for each row. A long one is in the cache, shared by all ranks.

    Its `repr` is its part of the sampler's identity, and its pickle has all the weights.

    Attributes:
        values: The weights, as float64.
        digest: The SHA-256 of those.
    """

    def __init__(self, given: ArrayLike) -> None:
        is_flat_array = isinstance(given, np.ndarray) and given.ndim == 1 and len(given) > 0
        source = given if isinstance(given, np.ndarray) and is_flat_array else _as_floats(given, "row")
        digest = hashlib.sha256()
        for number, weights in enumerate(_chunks(source)):
            check_values(weights, "row", number * _CHUNK_ROWS)
            digest.update(weights.data)
        self.digest = digest.hexdigest()
        copier = _Copier(source)
        self.values = cache.arrays(cache.Key(f"weights {self.digest}", ()), copier, len(source))["weights"]
        self.values.whole()  # so that a damaged copy is made again while the user's array is at hand
        copier.source = None

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<{self.digest[:16]}>"

    def __reduce__(self) -> tuple[type["RowWeights"], tuple[Floats]]:
        return RowWeights, (self.values.whole(),)


class _Copier:
    """The builder of `RowWeights`. It lets go of the user's array, which may be changed or freed afterwards."""

    def __init__(self, source: NDArray[np.generic]) -> None:
        self.source: NDArray[np.generic] | None = source

    def __call__(self, draft: cache.Draft) -> None:
        if self.source is None:
            raise CorruptError("the cache's copy of a sampler's weights is damaged; make the sampler again")
        draft.append("weights", np.empty(0, np.float64))
        for weights in _chunks(self.source):
            draft.append("weights", weights)


def _chunks(source: NDArray[np.generic]) -> Iterator[Floats]:
    return (_as_floats(source[first : first + _CHUNK_ROWS], "row") for first in range(0, len(source), _CHUNK_ROWS))
