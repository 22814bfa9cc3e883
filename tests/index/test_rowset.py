import pickle

import numpy as np
import pytest

from recordfmt.dataset.selectors import RowList, RowListExcerpt, rising_rows
from recordfmt.index.rowset import RowSet, RowSetBuilder
from recordfmt.kernel import columns as loops
from recordfmt.kernel.columns import twin

pytestmark = pytest.mark.once


def test_pieces_may_be_empty_unsorted_strided_and_overlapping():
    pieces = [np.array([2**62, 7, 7]), np.empty(0, np.int64), np.arange(10)[::-3], np.array([1], np.int32)]
    rows = RowSet.of(iter(pieces))
    assert (len(rows), rows.to_array().tolist()) == (7, [0, 1, 3, 6, 7, 9, 2**62])
    assert rows.to_array().dtype == np.int64


def test_the_empty_set_and_no_questions():
    empty, none = RowSet.of([]), np.empty(0, np.int64)
    assert (len(empty), empty.to_array().tolist(), empty.contains(np.arange(2)).tolist()) == (0, [], [False, False])
    assert empty.contains(none).shape == empty.contains_runs(none, 3).shape == (0,)


@pytest.mark.parametrize("first", [0, 2**16 - 500, 2**32 - 500, 2**62])
@pytest.mark.parametrize("questions", [10, 3000], ids=["sparse", "dense"])
def test_membership_is_that_of_a_python_set(first, questions):
    generator = np.random.default_rng(0)
    members = first + np.flatnonzero(generator.random(2000) < 0.8)
    rows, plain = RowSet.of([members]), set(members.tolist())
    asked = first + generator.integers(0, 2100, questions)
    assert rows.contains(asked).tolist() == [row in plain for row in asked.tolist()]
    for length in 1, 4:
        expected = [plain.issuperset(range(start, start + length)) for start in asked.tolist()]
        assert rows.contains_runs(asked, length).tolist() == expected


@pytest.mark.parametrize("share", [0.001, 0.02, 0.5, 1])
@pytest.mark.parametrize("first", [0, 13, 700_001])
def test_a_large_set_is_the_same_however_it_is_made(share, first):
    generator = np.random.default_rng(1)
    mask = generator.random(300_003) < share
    members = np.flatnonzero(mask) + first
    shifted = RowSetBuilder()
    shifted.add_set(RowSet.of([members - first]), first)
    asked = generator.integers(0, first + len(mask) + 2000, 3000)
    for rows in (
        RowSet.of_masks(np.array_split(mask, 7), first),
        RowSet.of(np.array_split(generator.permutation(members), 50)),
        shifted.finish(),
    ):
        assert len(rows) == len(members) and np.array_equal(rows.to_array(), members)
        assert np.array_equal(rows.contains(asked), np.isin(asked, members))
        assert np.array_equal(rows.ranks(asked), members.searchsorted(asked))
        assert np.array_equal(rows.mask(first + 3, first + len(mask) + 900), np.append(mask[3:], [False] * 900))
        assert np.array_equal(
            rows.positions_in_range(first + 5, first + 290_000).to_array(), np.flatnonzero(mask[5:290_000])
        )
        for step in 3, 1000:
            other = np.arange(0, first + 280_000, step)
            assert np.array_equal(
                rows.positions_in(RowSet.of([other])).to_array(), np.flatnonzero(np.isin(other, members))
            )
        runs = members.searchsorted(asked + 3) - members.searchsorted(asked) == 3
        assert np.array_equal(rows.contains_runs(asked, 3), runs)


@pytest.mark.parametrize("share", [0.001, 0.02, 0.5, 1])
def test_a_selector_of_a_set_is_small_and_stands_for_the_list_of_its_rows(share):
    mask = np.random.default_rng(2).random(600_000) < share
    listed, selector = RowList(np.flatnonzero(mask)), rising_rows(RowSet.of_masks([mask]), ("label",))
    pickled = pickle.dumps(selector)
    assert len(pickled) < min(len(mask) / 8, 8 * len(listed)) + 1000
    positions = np.random.default_rng(3).integers(0, len(listed), 500)
    for one in selector, pickle.loads(pickled), RowListExcerpt(selector, positions):
        assert (len(one), one.identity()) == (len(listed), listed.identity())
        assert np.array_equal(one.many(positions), listed.many(positions))
        assert one.one(int(positions[0])) == listed.one(int(positions[0]))
    assert pickle.loads(pickled).condition_fields == ("label",)


@pytest.mark.parametrize("module", [loops, twin], ids=["chosen", "twin"])
def test_a_bitmap_reader_finds_each_set_bit(module):
    mask = np.random.default_rng(4).random(512 * 40) < np.repeat([0, 1, 0.5, 0, 0.01, 0, 1, 0], 512 * 5)
    reader = module.BitmapReader(np.packbits(mask, bitorder="little").view(np.uint64))
    assert np.array_equal(reader.take(np.arange(len(reader))[::-1]), np.flatnonzero(mask)[::-1])
    places = np.arange(-2, len(mask) + 700, 7)
    assert np.array_equal(reader.count_below(places), np.flatnonzero(mask).searchsorted(places))
    for rank in -1, len(reader):
        with pytest.raises(IndexError):
            reader.one(rank)
    with pytest.raises(ValueError, match="whole blocks"):
        module.BitmapReader(np.zeros(3, np.uint64))
