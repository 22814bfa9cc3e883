"""Dataset.split: see spec/order.md."""

import itertools
import math
import numbers
from typing import Any

import numpy as np

from recordfmt.dataset.dataset import Dataset, Picked
from recordfmt.dataset.rows import Listed, Shuffled, chunks
from recordfmt.errors import ArgumentError
from recordfmt.format.order import apportion, permutation


def split(dataset: Dataset, fractions: Any, seed: int, shuffle: bool, by: str | None) -> list[Dataset]:
    shares = _shares(fractions, len(dataset))
    windows = dataset._windows
    overlap = windows is not None and windows.stride < windows.size and (by is None or by != windows.by)
    if overlap and (shuffle or not _is_in_order(dataset)):
        raise ArgumentError(
            "a random split of overlapping windows would put the same rows on both sides; split first, with "
            "shuffle=False or `by`, and then make each part's windows"
        )
    if by is not None:
        return _split_groups(dataset, shares, seed, shuffle, by)
    ordered = Picked(dataset, Shuffled(len(dataset), seed, 0, "split")) if shuffle else dataset
    bounds = itertools.accumulate(apportion(len(dataset), shares), initial=0)
    return [ordered[start:end] for start, end in itertools.pairwise(bounds)]


def _is_in_order(dataset: Dataset) -> bool:
    return all(
        (dataset._stored_rows(rows) <= dataset._stored_rows(rows + 1)).all() for rows in chunks(len(dataset) - 1)
    )


def _shares(fractions: Any, length: int) -> list[Any]:
    shares = list(fractions) if isinstance(fractions, list | tuple) or np.ndim(fractions) == 1 else []
    if shares and all(isinstance(share, numbers.Real) and float(share) >= 0 for share in shares):
        are_counts = all(isinstance(share, numbers.Integral) for share in shares) and sum(shares) == length > 0
        if are_counts or math.isclose(sum(shares), 1, abs_tol=1e-6):
            return shares
    raise ArgumentError(f"split needs fractions that sum to 1, or counts that sum to {length}, not {fractions!r}")


def _split_groups(dataset: Dataset, shares: list[Any], seed: int, shuffle: bool, by: str) -> list[Dataset]:
    codes = dataset._groups(by).codes
    _, firsts, sizes = np.unique(codes, return_index=True, return_counts=True)
    count, wanting = len(sizes), sum(share > 0 for share in shares)
    if 0 < count < wanting:
        raise ArgumentError(f"field {by!r} has {count} distinct values, too few for {wanting} parts")
    order = permutation(count, seed, 0, "split").many(np.arange(count)) if shuffle else np.argsort(firsts)
    reached = np.cumsum([0, *sizes[order]])
    parts, start = np.zeros(count, np.int64), 0
    for number, target in enumerate(itertools.accumulate(apportion(len(dataset), shares))):
        if shares[number] > 0 and count:
            wanting -= 1
            # The nearest end of a group that leaves one for this part and for each that is still to come.
            end = min(max(int(np.abs(reached - target).argmin()), start + 1), count - wanting)
            parts[order[start:end]], start = number, end
    return [Picked(dataset, Listed(np.flatnonzero(parts[codes] == number))) for number in range(len(shares))]
