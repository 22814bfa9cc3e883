"""A map holds a few megabytes of its inputs at a time, however large a batch of them would be."""

import numpy as np
import pytest
import support
from support.memory import peak_bytes
from support.strategies import png

import recordfmt as rf

ROWS, ROW_BYTES = 24, 8 << 20


def crop(record):
    return {"v": record["v"][:4]}  # with no copy, so it keeps the whole value alive


@pytest.fixture(scope="module", params=[("uint8[8388608]", None), ("uint8[-1]", None), ("uint8[-1]", "zstd")], ids=str)
def large(request, tmp_path_factory):
    path, (kind, compression) = tmp_path_factory.mktemp("large"), request.param
    rf.write(path, [{"v": np.full(ROW_BYTES, 7, np.uint8)}], {"v": kind}, compression=compression)
    return path


@pytest.mark.parametrize(
    "make",
    [
        lambda rows: rows.map(crop),
        lambda rows: rows.map(dict).shuffle().random_map(lambda record, rng: crop(record), {"v": "uint8[4]"}),
        lambda rows: rf.Loader([rows[:12], rows[12:]], 1).dataset.map(crop),
    ],
    ids=["map", "two maps", "list"],
)
def test_a_crop_of_large_values(large, mmap, make):
    view = make(rf.open(large, mmap=mmap).subset([0] * ROWS))
    assert peak_bytes(lambda: view.take(range(ROWS))) < 6 * ROW_BYTES
    assert view.take(range(ROWS))["v"].tolist() == [[7] * 4] * ROWS


@pytest.mark.parametrize(
    "wrap", [lambda v: v, lambda v: (v, 1), lambda v: {"views": [v, v]}], ids=["bare", "tuple", "list"]
)
def test_a_slice_anywhere_in_a_result(path, wrap):
    rf.write(path, [{"v": np.arange(1 << 16)}])
    view = rf.open(path).subset([0] * 64).map(lambda record: wrap(record["v"][:4]))
    assert peak_bytes(lambda: view.__getitems__(range(64))) < 4 << 20
    support.assert_same(view.__getitems__([0])[0], wrap(np.arange(4)))


def test_a_batch_of_the_few_large_rows_among_many_small_ones(path):
    rf.write(path, [{"v": bytes(4 << 20)}, *[{"v": b"small"}] * 2000])
    view = rf.open(path).subset([0, 1] * 32).map(lambda record: {"n": len(record["v"])})
    assert peak_bytes(lambda: view.take(range(64))) < 20 << 20
    assert view.take(range(64))["n"].tolist() == [4 << 20, 5] * 32


def test_images_are_decoded_one_at_a_time(path):
    rf.write(path, [{"v": png(1000, 1000)}], {"v": "image"})
    view = rf.open(path).subset([0] * 16).map(lambda record: {"v": record["v"][0, 0]})
    assert peak_bytes(lambda: next(iter(rf.Loader(view, 16)))) < 20 << 20
    windows = rf.open(path).windows(1).subset([0] * 16).map(lambda record: {"v": record["v"][0][0, 0]})
    assert peak_bytes(lambda: windows.take(range(16))) < 20 << 20


def test_windows_are_read_a_few_at_a_time(path):
    rf.write(path, [{"v": np.full(1 << 20, n, np.uint8)} for n in range(5)])
    view = rf.open(path).windows(4).subset([0, 1] * 16).map(lambda record: {"v": record["v"][:, 0]})
    assert peak_bytes(lambda: view.take(range(32))) < 30 << 20
    assert view.take(range(32))["v"].tolist() == [[0, 1, 2, 3], [1, 2, 3, 4]] * 16
