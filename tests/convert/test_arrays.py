"""Converting NumPy's .npy and .npz files."""

import tracemalloc

import numpy as np
import pytest
from support import assert_same, flip
from support.sources import converted, refusals_of_damage, refused

from recordfmt.convert.formats.arrays import source as arrays
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import Part, SourceOptions

pytestmark = pytest.mark.once

X = np.arange(30, dtype="f4").reshape(5, 2, 3)


@pytest.mark.parametrize("layout", [X, X.astype(">f4"), np.asfortranarray(X), np.asfortranarray(X, ">f4")])
def test_layouts_and_containers(tmp_path, path, monkeypatch, layout):
    monkeypatch.setattr(arrays, "CHUNK_BYTES", 256)
    y = np.arange(5, dtype=">i2")
    np.save(tmp_path / "x.npy", layout)
    np.save(tmp_path / "y.npy", y)
    np.savez(tmp_path / "plain.npz", x=layout, y=y)
    np.savez_compressed(tmp_path / "small.npz", x=layout, y=y)
    rows = [{"x": X[n], "y": n} for n in range(5)]
    assert_same(converted([tmp_path / "x.npy", tmp_path / "y.npy"], path)[0], rows)
    assert_same(converted([tmp_path / "plain.npz", tmp_path / "small.npz"], path)[0], 2 * rows)


def test_text_dates_and_empty_rows(tmp_path, path):
    columns = {"u": np.array(["é"], ">U3"), "s": [b"a\0b"], "list": [["a", ""]], "deep": [[["a"]]], "b": [True]}
    np.savez(tmp_path / "a.npz", **columns, day=np.array(["2024-02-01"], "M8[D]"), none=np.zeros((1, 0)))
    (row,), _ = converted(tmp_path / "a.npz", path)
    firsts = {name: column[0] for name, column in columns.items()}
    assert_same(row, firsts | {"u": "é", "day": "2024-02-01", "none": np.zeros(0)})


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_structured(tmp_path, path):
    dtype = np.dtype([("名", "U2"), ("box", ">i2", (2,)), ("at", [("x", "f8")])], align=True)
    np.save(tmp_path / "t.npy", np.array([("ab", (1, 2), (0.5,))], dtype))
    rows, _ = converted(tmp_path / "t.npy", path, schema={"box": "int64[2]"})
    assert_same(rows, [{"名": "ab", "box": np.array([1, 2]), "at.x": 0.5}])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": np.array([{}])}, "array x: .*pickle"),
        ({"x": X, "y": [1, 2]}, "x has 5, y has 2"),
        ({"x": 3}, "array x: it has no rows"),
        ({"x": np.zeros(1, "m8[s]")}, "no type holds timedelta64"),
        ({}, "no arrays"),
    ],
)
def test_refusals(tmp_path, path, columns, message):
    np.savez(tmp_path / "a.npz", **columns)
    refused(tmp_path / "a.npz", path, message)


def test_files_that_differ_need_types(tmp_path, path):
    files = [tmp_path / "a.npz", tmp_path / "b.npz"]
    np.savez(files[0], x=[[1]])
    np.savez(files[1], x=[[1, 2]])
    refused(files, path, "b.npz has the fields")
    assert len(converted(files, path, schema={"x": "int64[-1]"})[0]) == 2


def test_damage(tmp_path, path):
    np.savez(tmp_path / "a.npz", x=X)
    size = (tmp_path / "a.npz").stat().st_size
    assert refusals_of_damage(arrays.ArraysSource, tmp_path / "a.npz", range(size)) > size
    flip(tmp_path / "a.npz", X[4].tobytes())
    refused(tmp_path / "a.npz", path, "CRC")
    np.save(file := tmp_path / "x.npy", X)
    assert refusals_of_damage(arrays.ArraysSource, file, range(128)) > 200
    whole = file.read_bytes()
    for data, message in [(whole[:-1], "cut short"), (2 * whole, "more than one array")]:
        file.write_bytes(data)
        refused(file, path, message)


@pytest.mark.parametrize("order", "CF")
def test_a_compressed_file_is_streamed(tmp_path, order):
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros((640, 100_000), "u1", order))
    tracemalloc.start()
    try:
        layout = Layout([Part(tmp_path / "a.npz")])
        assert sum(1 for _ in arrays.ArraysSource(layout, SourceOptions({})).items()) == 640
        assert tracemalloc.get_traced_memory()[1] < 32_000_000
    finally:
        tracemalloc.stop()


def test_arrays_of_several_splits(tmp_path, path):
    np.savez(file := tmp_path / "a.npz", x_test=X[3:], y_test=[3, 4], train_y=[0, 1, 2], train_x=X[:3])
    rows, outcome = converted(file, path)
    assert [(row["y"], row["split"]) for row in rows] == list(enumerate(["train"] * 3 + ["test"] * 2))
    assert np.array_equal([row["x"] for row in rows], X)
    assert "train, test" in outcome.notes[0]
    np.savez(file, x_train=X, y_train=[0], x_test=X, y_test=range(5))
    refused(file, path, "split train: .* x has 5, y has 1")
    np.savez(file, train_loss=[1.0], val_loss=[2.0], epoch=[0])
    assert converted(file, path)[0] == [{"train_loss": 1.0, "val_loss": 2.0, "epoch": 0}]
