"""Indexing and padding a column whose rows differ in shape."""

import pickle

import numpy as np
import pytest

import recordfmt as rf


def column(path, kind, rows):
    rf.write(path, [{"x": row} for row in rows], {"x": kind})
    return rf.open(path).take(range(len(rows)))["x"]


@pytest.fixture
def tokens(path):
    return column(path, "uint8[-1]?", [[1, 2, 3], [], None, [4]])


def test_parts(tokens):
    assert tokens.values.tolist() == [1, 2, 3, 4]
    assert tokens.offsets.tolist() == [0, 3, 3, 3, 4]
    assert tokens.shapes.tolist() == [[3], [0], [0], [1]]
    assert tokens.nulls.tolist() == [False, False, True, False]
    assert (len(tokens), tokens[-1].tolist(), tokens[1].tolist(), tokens[2]) == (4, [4], [], None)
    assert tokens[::-3].pad().tolist() == tokens[[3, 0]].pad().tolist() == [[4, 0, 0], [1, 2, 3]]
    assert pickle.loads(pickle.dumps(tokens))[0].tolist() == [1, 2, 3]
    for key in (4, [9], (1, 0), "a"):
        with pytest.raises(rf.Error):
            tokens[key]
    with pytest.raises(rf.Error, match="cannot pad"):
        tokens.pad([7, 8, 9])


def test_pad_and_mask(tokens):
    assert tokens.pad(9).tolist() == [[1, 2, 3], [9, 9, 9], [9, 9, 9], [4, 9, 9]]
    assert tokens.pad(side="left", multiple_of=2)[[0, 3]].tolist() == [[0, 1, 2, 3], [0, 0, 0, 4]]
    for options in [{}, {"shape": 5}, {"shape": [300], "side": "left"}, {"multiple_of": 8}]:
        assert np.array_equal(tokens.mask(**options), tokens.pad(**options) != 0)


def test_only_varying_axes_are_padded(path):
    boxes = column(path, "float32[-1,3]", [np.ones((2, 3)), [], np.ones((1, 3))])
    assert boxes.pad(multiple_of=4).shape == boxes.pad(shape=4).shape == boxes.pad(shape=(4, -1)).shape == (3, 4, 3)
    assert boxes.pad(side="left")[2].tolist() == [[0, 0, 0], [1, 1, 1]]
    assert np.array_equal(boxes.mask(side="left"), boxes.pad(side="left") == 1)
    assert rf.open(path).take([])["x"].pad().shape == (0, 0, 3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"shape": 2}, "row 0 of the batch has 3"), ({"value": -100}, "uint8 cannot hold"), ({"side": "up"}, "side")],
)
def test_padding_never_cuts_or_wraps(tokens, options, cause):
    with pytest.raises(rf.Error, match=cause):
        tokens.pad(**options)


def test_is_never_an_array_of_objects(tokens):
    with pytest.raises(rf.Error, match=r"pad\(\)"):
        np.asarray(tokens)
