"""The kernel's Elias-Fano coding and packing, in both of its forms."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recordfmt.kernel import native, twin
from recordfmt.kernel.contract import ELIAS_FANO_BLOCK, TAIL

pytestmark = pytest.mark.once
both = pytest.mark.parametrize("module", [native, twin])


def integers(*values):
    return np.array(values, np.int64)


def coded(module, values):
    filled = np.concatenate([values, np.repeat(values[-1:], -len(values) % ELIAS_FANO_BLOCK)])
    words, sizes = module.elias_fano_blocks(filled)
    return words, np.cumsum([0, *sizes], dtype=np.int64), filled[::ELIAS_FANO_BLOCK].copy(), len(values)


runs_of_gaps = st.lists(st.tuples(st.integers(0, 300), st.sampled_from([1, 2, 3, 1000, 2**33, 2**50])), max_size=5)


@given(runs_of_gaps, st.sampled_from([0, 2**62]), st.integers(0, 99))
def test_coded_integers_can_be_read_and_searched(runs, jump, seed):
    rng = np.random.default_rng(seed)
    gaps = np.concatenate([integers(), *(rng.integers(0, most, count) for count, most in runs)])
    gaps[len(gaps) // 2 :][:1] += jump
    values = gaps.cumsum()
    assert coded(native, values)[0].tolist() == coded(twin, values)[0].tolist()
    limits = np.concatenate([values, values + 1, values - 1, integers(-5, 0, 2**63 - 1)])
    for module in (native, twin):
        reader = module.EliasFano(*coded(module, values))
        assert reader.take(np.arange(len(values))).tolist() == values.tolist()
        assert reader.count_below(limits).tolist() == np.searchsorted(values, limits).tolist()


@given(st.sampled_from([1, 2, 63, 64, 65, 4095, 4096, 9000]), st.integers(0, 400), st.integers(0, 99))
def test_best_fit_is_the_same_in_both(length, count, seed):
    sizes = (np.random.default_rng(seed).exponential(0.1 + seed / 50, count) * length).astype(np.int64)
    for found, expected in zip(native.best_fit(sizes, length), twin.best_fit(sizes, length), strict=True):
        assert found.tolist() == expected.tolist()


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from([TAIL, 0, 3, 8]), st.integers(0, 20)), max_size=9))
def test_pieces_that_do_not_fit_are_placed_alike(pieces):
    places, starts, sizes = (column.copy() for column in integers(*sorted(pieces)).reshape(-1, 3).T)
    found, expected = (module.place_segments(places, starts, sizes, 8) for module in (native, twin))
    assert [np.asarray(one).tolist() for one in found] == [np.asarray(one).tolist() for one in expected]


@both
def test_distinct_documents(module):
    distinct, indices = module.distinct_documents(integers(9, 4, 2**40, 4, 9, 0), 9)
    assert (distinct.tolist(), indices.tolist()) == ([4, 2**40, 0], [-1, 0, 1, 0, -1, 2])


@both
def test_nothing_is_read_or_written_out_of_bounds(module):
    starts = module.EliasFano(*coded(module, integers(0, 3, 9)))
    for row in (-1, 3):
        with pytest.raises(IndexError):
            starts.take(integers(row))
        with pytest.raises(IndexError):
            module.concat_pieces(starts, integers(row), 4)
        with pytest.raises(IndexError):
            module.best_fit_pieces(starts, starts, integers(row), 4, 8)
    for values in (np.arange(255), np.arange(256) - 1, np.arange(256)[::-1].copy()):
        with pytest.raises(ValueError, match="whole blocks of rising values"):
            module.elias_fano_blocks(values)
    column = np.zeros((2, 4, 1), np.int64)
    for place, start, count, offset in [(2, 0, 1, 0), (-1, 0, 1, 0), (0, 0, 4, 0), (0, 3, 1, 0), (0, 0, 2, 3)]:
        segments = list(itertools.starmap(integers, [(place,), (0,), (start,), (count,), (offset,)]))
        with pytest.raises(IndexError):
            module.copy_segments(column, segments, integers(0), integers(1, 2, 3), integers(0, 3), None)
    assert not column.any()
    for places, counts in [((2,), (1,)), ((0, 0), (3, 2)), ((1, 0), (1, 1))]:
        with pytest.raises(IndexError):
            module.number_tokens(2, 4, integers(*places), integers(*counts))
