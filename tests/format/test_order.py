import collections
import itertools

import numpy as np
import pytest

from recordfmt.format.order import permutation


def order(length, seed=0, epoch=0):
    return permutation(length, seed, epoch).many(np.arange(length))


def chi_square_is_plausible(counts):
    """Within five deviations of what equally likely outcomes give, on either side."""
    counts = np.ravel(counts)
    statistic, freedom = ((counts - counts.mean()) ** 2 / counts.mean()).sum(), len(counts) - 1
    return abs(statistic - freedom) < 5 * (2 * freedom) ** 0.5


def test_is_a_permutation_at_every_length():
    for length in [*range(300), *(2**bits + step for bits in range(9, 21) for step in (-1, 0, 1))]:
        assert np.array_equal(np.sort(order(length, seed=length)), np.arange(length))


def test_neighbouring_seeds_and_epochs_share_no_order():
    orders = [order(1000, seed, epoch) for seed in range(-1, 4) for epoch in range(4)]
    assert max((a == b).sum() for a, b in itertools.combinations(orders, 2)) < 10


@pytest.mark.once
@pytest.mark.parametrize("length", [2, 3, 5])
def test_all_orders_of_a_few_rows_are_equally_likely(length):
    counts = collections.Counter(tuple(order(length, seed)) for seed in range(12_000))
    assert chi_square_is_plausible([counts[one] for one in itertools.permutations(range(length))])


@pytest.mark.parametrize("length", [4096, 60_000, 65_537])
def test_mixes_sorted_classes_as_well_as_a_uniform_shuffle(length):
    def measures(rows):
        labels = rows * 10 // length
        batches = labels[: length // 64 * 64].reshape(-1, 64)
        spread = np.stack([(batches == label).sum(axis=1) for label in range(10)]).var()
        repeats = [(labels[lag:] == labels[:-lag]).mean() for lag in (1, 2, 8, 64, 245, 256, 257)]
        return [spread, *repeats, np.corrcoef(rows, np.arange(length))[0, 1], np.abs(np.diff(rows)).mean()]

    ours = np.array([measures(order(length, seed)) for seed in range(30)])
    uniform = np.array([measures(np.random.default_rng(seed).permutation(length)) for seed in range(30)])
    assert (np.abs(ours.mean(axis=0) - uniform.mean(axis=0)) < 4 * uniform.std(axis=0) * (2 / 30) ** 0.5).all()
    assert (np.abs(np.log(ours.std(axis=0) / uniform.std(axis=0))) < 0.7).all()


@pytest.mark.parametrize("length", [10**10, 2**63 - 1])
def test_the_start_of_a_huge_order_covers_it_evenly(length):
    rows = permutation(length, 0, 0).many(np.arange(100_000))
    assert len(set(rows.tolist())) == len(rows)
    assert rows.min() >= 0 and rows.max() < length
    assert chi_square_is_plausible(np.bincount(rows // (length // 500 + 1)))
    assert chi_square_is_plausible(np.bincount(rows % 512))
