"""Indexing and padding a column whose rows differ in shape."""

import pickle

import numpy as np
import pytest

import recordfmt as rf
from recordfmt.ragged import join_rows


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


def test_each_axis_has_its_own_multiple(path):
    images = column(path, "uint8[-1,-1,3]", [np.ones((5, 2, 3)), np.ones((1, 9, 3))])
    assert images.pad(multiple_of=(4, None, None)).shape == (2, 8, 9, 3)
    assert images.mask(multiple_of=(1, 16, None), axes=(0, 1)).shape == (2, 5, 16)
    assert images.mask(axes=0).tolist() == [[True] * 5, [True] + [False] * 4]


def test_cutting_when_asked(tokens):
    assert tokens.pad(9, 2, cut=True).tolist() == [[1, 2], [9, 9], [9, 9], [4, 9]]
    assert tokens.pad(9, 2, side="left", cut=True).tolist() == [[2, 3], [9, 9], [9, 9], [9, 4]]
    assert tokens.pad(cut=1, multiple_of=2).tolist() == [[1, 0], [0, 0], [0, 0], [4, 0]]
    assert tokens.pad(cut=512).shape == (4, 3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cut": True}, "gives no size"),
        ({"cut": "yes"}, "a size in cut must be an integer"),
        ({"cut": 2, "shape": 1}, "row 0 of the batch has 2"),
        ({"multiple_of": (2, 2)}, "multiple_of is that of one row and needs 1"),
        ({"multiple_of": [0]}, "at least 1"),
        *[({"axes": axes}, "axes must be some of a row's") for axes in (1, -2, (), (0, 0))],
    ],
)
def test_bad_geometry(tokens, options, cause):
    with pytest.raises(rf.Error, match=cause):
        tokens.mask(**options)


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("declared", [(-1,), (-1, 4), (2, -1), (-1, -1, 3)], ids=str)
def test_pad_and_mask_agree_with_numpy(declared, side):
    rng = np.random.default_rng(0)
    for longest in [3, 3, 40, 40, 40, 2000 if declared.count(-1) == 1 else 40] * 3:
        shapes = [[rng.integers(longest + 1) if size < 0 else size for size in declared] for _ in range(3)]
        rows = [rng.integers(1, 100, shape, np.int16) for shape in shapes]
        ragged = join_rows([*rows, None], np.dtype(np.int16), declared, nullable=True)
        limits = [[None, int(rng.integers(longest))][rng.integers(2)] for _ in declared]
        steps = rng.integers(1, 4, len(declared))
        flip = np.flip if side == "left" else np.asarray
        kept = [flip(row)[tuple(map(slice, limits))] for row in rows]
        full = -(-np.max([row.shape for row in kept], axis=0) // steps) * steps
        wanted = [flip(np.pad(row, [(0, more) for more in full - row.shape], constant_values=-1)) for row in kept]
        wanted = np.stack([*wanted, np.full(full, -1, np.int16)])
        options = {"multiple_of": steps, "side": side, "cut": limits}
        results = [(ragged.pad(-1, **options), wanted), (ragged.mask(**options), wanted > 0)]
        results.append((ragged.mask(**options, axes=0), (wanted > 0).any(axis=tuple(range(2, wanted.ndim)))))
        for got, right in results:
            np.testing.assert_array_equal(got, right, strict=True)
            assert got.flags.writeable and got.flags.c_contiguous
