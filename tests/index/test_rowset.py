import numpy as np
import pytest

from recordfmt.index.rowset import RowSet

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
