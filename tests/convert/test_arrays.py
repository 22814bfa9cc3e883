"""Converting NumPy's .npy and .npz files."""

import tracemalloc

import numpy as np
import pytest
from support import assert_same, flip
from support.sources import converted, refusals_of_damage, refused

import recordfmt as rf
from recordfmt.convert.formats.arrays import source as arrays
from recordfmt.convert.formats.arrays import table_source
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import Part, SourceOptions

pytestmark = pytest.mark.once

X = np.arange(30, dtype="f4").reshape(5, 2, 3)


@pytest.mark.parametrize("layout", [X, X.astype(">f4"), np.asfortranarray(X), np.asfortranarray(X, ">f4")])
def test_layouts_and_containers(tmp_path, path, monkeypatch, layout):
    monkeypatch.setattr(table_source, "CHUNK_BYTES", 128)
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
        ({"x": 3}, "only single values"),
        ({"x": np.zeros(1, "m8[s]")}, "no type holds timedelta64"),
        ({}, "no arrays"),
    ],
)
def test_refusals(tmp_path, path, columns, message):
    np.savez(tmp_path / "a.npz", **columns)
    refused(tmp_path / "a.npz", path, message)


@pytest.mark.parametrize(
    ("first", "second", "spelling"),
    [
        (np.array([[1]]), np.array([[1, 2]]), "int64[-1]"),
        (np.array([200], "u1"), np.array([-1], "i1"), "int16"),
        (np.array([2**62], "u8"), np.array([-1], "i1"), "int64"),
        (np.array([0.1], "f4"), np.array([2**40]), "float64"),
        (np.array([True]), np.array([2], "u1"), "uint8"),
    ],
)
def test_files_that_differ_are_unified(tmp_path, path, first, second, spelling):
    np.savez(tmp_path / "a.npz", x=first)
    np.savez(tmp_path / "b.npz", x=second)
    rows, outcome = converted([tmp_path / "a.npz", tmp_path / "b.npz"], path)
    assert outcome.schema == {"x": spelling} and spelling in outcome.notes[0]
    assert [np.asarray(row["x"]).tolist() for row in rows] == first.tolist() + second.tolist()


def test_what_cannot_be_unified_needs_a_type(tmp_path, path):
    files = [tmp_path / "a.npz", tmp_path / "b.npz"]
    np.savez(files[0], x=[1, 2], y=[1, 2])
    np.savez(files[1], x=["a"], y=[[3]])
    refused(files, path, "'x' is int64 in .*a.npz.*, but string in .*b.npz.*--schema x=")
    rows, _ = converted(files, path, schema={"x": "msgpack", "y": "int8"})
    assert rows == [{"x": 1, "y": 1}, {"x": 2, "y": 2}, {"x": "a", "y": 3}]
    np.savez(files[0], x=[2**53 + 1])
    np.savez(files[1], x=[0.5])
    refused(files, path, "a.npz, row 0: .*9007199254740993")


def test_a_type_reshapes_flat_rows_and_decodes_bytes(tmp_path, path):
    np.savez(file := tmp_path / "a.npz", x=X.reshape(5, 6), s=[b"a", b"b", b"\xff", b"c", "é".encode()])
    rows, outcome = converted(file, path, schema={"x": "float32[2,3]", "s": "string"}, skip_bad=True)
    assert_same(rows, [{"x": X[n], "s": s} for n, s in [(0, "a"), (1, "b"), (3, "c"), (4, "é")]])
    assert "row 2" in outcome.skipped[0].place


@pytest.mark.parametrize(("shape", "dtype"), [((10**13, 0), "f4"), ((10**13, 3, 0), "U1"), ((1, 10**13, 0), "S1")])
def test_endless_rows_of_no_bytes_are_refused(tmp_path, path, shape, dtype):
    np.save(tmp_path / "z.npy", np.zeros(shape, dtype))
    refused(tmp_path / "z.npy", path, "z.npy: .*holds? nothing")


def test_single_values_go_in_the_metadata(tmp_path, path):
    np.savez(file := tmp_path / "in.npz", x=np.zeros((4, 2)), y=np.arange(4), rate=100)
    for schema in (None, {"x": "float64[2]", "y": "int64"}):
        rows, outcome = converted(file, path, schema=schema)
        assert_same(rows, [{"x": np.zeros(2), "y": n} for n in range(4)])
        assert rf.open(path).metadata == {"rate": 100} and "rate" in outcome.notes[0]


def test_side_arrays(tmp_path, path):
    side = {"class_names": ["a", "b"], "mean": X[0], "config": np.array({}), "big_std": np.zeros(70_000), "nan": np.nan}
    np.savez(file := tmp_path / "a.npz", x=X, y=[0, 1, 0, 1, 1], **side)
    rows, outcome = converted(file, path)
    assert len(rows) == 5 and list(outcome.schema) == ["x", "y"]
    assert rf.open(path).metadata == {"class_names": ["a", "b"], "classes": ["a", "b"], "mean": X[0].tolist()}
    assert "left out" in outcome.notes[1] and "config, nan, big_std" in outcome.notes[1]


@pytest.mark.parametrize("other", [{"z": range(4)}, {"z": X[:2]}, {"z": range(2), "w": range(2)}, {"z": range(50)}])
def test_an_array_that_may_be_a_field_must_be_dropped(tmp_path, path, other):
    np.savez(file := tmp_path / "a.npz", x=X, y=range(5), **other)
    refused(file, path, "x has 5, y has 5, z has .*--drop z")
    assert converted(file, path, drop=list(other))[1].schema == {"x": "float32[2,3]", "y": "int64"}


def test_any_array_can_be_dropped(tmp_path, path):
    np.savez(file := tmp_path / "a.npz", x_train=X, x_test=X, o_train=[{}] * 5, o_test=[{}] * 5, rate=1)
    refused(file, path, "pickle.*--drop o ")
    for drop in (["o", "rate"], ["o_train", "o_test", "rate"]):
        assert list(converted(file, path, drop=drop)[1].schema) == ["x", "split"] and not rf.open(path).metadata
    with pytest.raises(rf.SchemaError, match="no field 'p'"):
        converted(file, path, drop=["o", "p"])


def test_single_values_that_differ_become_fields(tmp_path, path):
    for n in range(2):
        np.savez(tmp_path / f"{n}.npz", x=[n, n], subject=f"s{n}", rate=100, mean=[n, n, n])
    rows, outcome = converted(sorted(tmp_path.glob("*.npz")), path)
    assert rows == [{"x": n, "subject": f"s{n}"} for n in (0, 0, 1, 1)]
    assert rf.open(path).metadata == {"rate": 100} and outcome.notes[-1].endswith("mean")


def test_a_sparse_matrix_is_refused(tmp_path, path):
    np.savez(file := tmp_path / "a.npz", indices=[0] * 9, indptr=[0, 9], format=b"csr", shape=[1, 9], data=[1] * 9)
    refused(file, path, "sparse matrix")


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
