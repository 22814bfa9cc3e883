"""Converting HDF5 files."""

import io
import tracemalloc

import h5py
import numpy as np
import pytest
from PIL import Image
from support import array_samples, assert_same
from support.sources import converted, refused

import recordfmt as rf
from recordfmt.convert.formats.arrays import table_source
from recordfmt.convert.formats.hdf5 import Hdf5Source
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import Part, SourceOptions

pytestmark = pytest.mark.once

X = np.arange(30, dtype="f4").reshape(5, 2, 3)


@pytest.fixture
def save(tmp_path):
    """Return a function that writes a file of datasets and links. A name such as x@units is an attribute."""

    def save(content, name="a.h5"):
        (file := tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        with h5py.File(file, "w", track_order=True) as out:
            for key, value in content.items():
                owner, _, attribute = key.partition("@")
                if attribute:
                    out[owner or "/"].attrs[attribute] = value
                elif isinstance(value, dict):
                    out.create_dataset(key, **value)
                else:
                    out[key] = value
        return file

    return save


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return array_samples.unpack("hdf5", tmp_path_factory.mktemp("samples"))


def columns(source, path, **options):
    rows, outcome = converted(source, path, **options)
    return {name: [np.asarray(row[name]).tolist() for row in rows] for name in outcome.schema}


def ragged(dtype, *rows):
    array = np.empty(len(rows), h5py.vlen_dtype(dtype))
    array[:] = [np.array(row, dtype) for row in rows]
    return array


@pytest.mark.parametrize("storage", [{}, {"chunks": (3, 1, 2), "compression": "gzip"}, {"compression": "lzf"}])
def test_datasets_are_fields(save, path, monkeypatch, storage):
    monkeypatch.setattr(table_source, "CHUNK_BYTES", 128)
    file = save({"obs/x": {"data": X.astype(">f4"), **storage}, "y": np.arange(5)}, "data.hdf")
    assert_same(converted(file, path)[0], [{"obs.x": X[n], "y": n} for n in range(5)])


def test_types(save, path):
    record = np.dtype([("id", "i2"), ("name", h5py.string_dtype()), ("at", [("xy", "f4", (2,))])])
    content = {
        "text": ["é", ""],
        "fixed": np.array(["é".encode(), b"b"]),
        "binary": np.array([b"\xff", b"b"]),
        "opaque": np.array([b"a\0", b"\0\0"], "V2"),
        "words": np.array([[b"a", b"b"], [b"c", b"d"]]),
        "ragged": ragged("i2", [1, 2], []),
        "flag": [True, False],
        "z": [1j, 2],
        "row": np.array([(1, "a", ([1, 2],)), (2, "b", ([3, 4],))], record),
        "kind": np.array([1, 0], h5py.enum_dtype({"dog": 1, "cat": 0}, "u1")),
        "code": np.array([5, 5], h5py.enum_dtype({"five": 5}, "u1")),
        "pair": {"shape": (2,), "dtype": ("i1", (2,)), "data": None, "fillvalue": None},
    }
    with h5py.File(file := save(content), "a") as out:
        out["pair"][...] = [[1, 2], [3, 4]]
    rows, outcome = converted(file, path)
    first = {"text": "é", "fixed": "é", "binary": b"\xff", "opaque": b"a\0", "words": ["a", "b"]}
    first |= {"ragged": np.array([1, 2], "i2"), "flag": True, "z": 1j, "row.id": 1, "row.name": "a"}
    first |= {"row.at.xy": np.array([1, 2], "f4"), "kind": 1, "code": 5, "pair": np.array([1, 2], "i1")}
    assert_same(rows[0], first)
    assert rows[1]["ragged"].shape == (0,) and outcome.classes == {"kind": ["cat", "dog"]}
    assert rf.open(path).metadata["code.enum"] == {"five": 5}


def test_image_files_in_arrays_of_bytes(save, path):
    Image.new("L", (2, 1)).save(png := io.BytesIO(), "PNG")
    file = save({"image": ragged("u1", list(png.getvalue()), [0])})
    rows, outcome = converted(file, path, schema={"image": "image"}, skip_bad=True)
    assert rows == [{"image": png.getvalue()}] and outcome.skipped_rows == 1


def test_late_bytes_that_are_no_text(save, path):
    file = save({"s": np.array([b"a"] * 50 + [b"\xff"])})
    refused(file, path, "row 50: .*--schema s=bytes")
    assert converted(file, path, schema={"s": "bytes"})[0][50] == {"s": b"\xff"}


def test_side_values_and_attributes(save, path):
    content = {"x": X, "y": [0, 1, 0, 0, 1], "classes": ["a", "b"], "rate": 100, "about": "é", "none": h5py.Empty("f")}
    _, outcome = converted(save(content | {"@author": "me", "x@units": np.bytes_("m"), "x@range": [0, 1.5]}), path)
    assert list(outcome.schema) == ["x", "y"] and outcome.classes == {"y": ["a", "b"]}
    expected = {"author": "me", "x.units": "m", "x.range": [0, 1.5], "rate": 100, "about": "é", "classes": ["a", "b"]}
    assert rf.open(path).metadata == expected | {"none": []}


def test_splits_in_groups_and_files(save, path):
    expected = {"x": [1, 2, 5], "y": [3, 4, None], "split": ["train", "train", "test"]}
    file = save({"test/x": [5], "train/x": [1, 2], "train/y": [3, 4], "train@count": 2, "test@count": 1}, "one/a.h5")
    assert columns(file, path) == expected and rf.open(path).metadata == {"count": {"train": 2, "test": 1}}
    assert columns(file, path, key="/train") == {"x": [1, 2], "y": [3, 4]}
    assert columns(file, path, key="train/y") == {"y": [3, 4]}
    refused(file, path, "--key trian.*train", key="trian")
    for name, content in {"train_x": {"x": [1, 2]}, "train_y": {"y": [3, 4]}, "test_x": {"x": [5]}}.items():
        file = save(content, f"pcam/level_2_split_{name}.h5")
    assert columns(file.parent, path) == expected
    save({"train_x": [1, 2], "train_y": [3, 4], "list_classes": ["a"]}, "cats/train_cats.h5")
    assert columns(save({"test_x": [5], "list_classes": ["a"]}, "cats/test_cats.h5").parent, path) == expected


def test_a_group_for_each_sample(save, path):
    content = {}
    for n in (0, 10, 2):
        content |= {f"data/demo_{n}/actions": [[n]] * (n + 1), f"data/demo_{n}/obs/pos": [n] * (n + 1)}
        content[f"data/demo_{n}@num_samples"] = n + 1
    file = save(content | {"data@env": "Lift", "mask/train": ["demo_0", "demo_2"], "mask/valid": ["demo_10"]})
    rows, outcome = converted(file, path)
    assert outcome.schema == {
        "actions": "int64[-1,1]",
        "obs.pos": "int64[-1]",
        "num_samples": "int64",
        "group": "string",
    }
    assert [(row["group"], len(row["actions"]), row["num_samples"]) for row in rows] == [
        (f"data/demo_{n}", n + 1, n + 1) for n in (0, 2, 10)
    ]
    assert rf.open(path).metadata["data.env"] == "Lift" and "mask.train" in outcome.warnings[0]
    steps = columns(file, path, arrays="parts", key="data")
    assert steps["obs.pos"] == [0] + [2] * 3 + [10] * 11 and steps["group"][:2] == ["demo_0", "demo_2"]


def test_a_dataset_for_each_sample(save, path):
    file = save({"train/cat/1": [1], "train/dog/2": [2, 2], "test/dog/3": [3], "train/cat/1@age": 9})
    assert columns(file, path) == {
        "data": [[1], [2, 2], [3]],
        "age": [9, None, None],
        "label": [0, 1, 1],
        "name": ["train/cat/1", "train/dog/2", "test/dog/3"],
        "split": ["train", "train", "test"],
    }


def test_numbered_groups_that_are_fields(save, path):
    file = save({"cam_0/rgb": [1, 2], "cam_1/rgb": [3, 4], "action": [5, 6]})
    assert columns(file, path) == {"cam_0.rgb": [1, 2], "cam_1.rgb": [3, 4], "action": [5, 6]}


def test_nothing_outside_the_file_is_read(save, path):
    other = str(save({"secret": [7, 8]}, "other.h5"))
    file = save(
        {
            "x": [1, 2],
            "linked": h5py.ExternalLink(other, "/"),
            "soft": h5py.SoftLink("/linked/secret"),
            "stored": {"shape": (2,), "dtype": "u1", "external": [(other, 0, 2)]},
            "loop": h5py.SoftLink("/loop"),
            "alias": h5py.SoftLink("x"),
        }
    )
    with h5py.File(file, "a") as out:
        virtual = h5py.VirtualLayout((2,), "i8")
        virtual[:] = h5py.VirtualSource(other, "secret", (2,))
        out.create_virtual_dataset("virtual", virtual)
        out["circle"] = out["/"]
    reasons = {"linked": "link to the file", "soft": "link to the file", "stored": "external", "loop": "nowhere"}
    reasons["virtual"] = "virtual"
    for name, reason in reasons.items():
        refused(file, path, f"array {name}: .*{reason}.*--drop {name}", drop=list(reasons.keys() - {name}))
    assert columns(file, path, drop=list(reasons)) == {"x": [1, 2], "alias": [1, 2]}
    refused(file, path, "leads to another file", key="linked/secret")


@pytest.mark.parametrize(
    "dataset",
    [{"shape": (10**13, 0)}, {"shape": (10**13,)}, {"shape": (10**13,), "chunks": (9,)}, {"shape": (1, 10**13)}],
)
def test_rows_that_take_no_bytes_are_refused(save, path, dataset):
    refused(save({"x": dataset | {"dtype": "f4"}}), path, "array x: .*nothing")


def test_rows_that_were_never_written_get_a_warning(save, path):
    with h5py.File(file := save({"x": {"shape": (4,), "dtype": "i1", "chunks": (2,)}}), "a") as out:
        out["x"][:2] = 1
    assert "never written" in converted(file, path)[1].warnings[0]


def test_damage(save, path):
    file = save({"x": {"data": X, "fletcher32": True}})
    whole = file.read_bytes()
    for data in (whole[:-10], b"<html>", whole.replace(X[4].tobytes(), X[3].tobytes())):
        file.write_bytes(data)
        refused(file, path, "a.h5.*cannot be read as HDF5")


def test_memory_is_bounded(save):
    file = save({"x": {"data": np.zeros((640, 100_000), "u1"), "chunks": (50, 10_000), "compression": "lzf"}})
    tracemalloc.start()
    try:
        assert sum(1 for _ in Hdf5Source(Layout([Part(file)]), SourceOptions({})).items()) == 640
        assert tracemalloc.get_traced_memory()[1] < 32_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("pandas_fixed.h5", "written by pandas"),
        ("pandas_table.h5", "written by pandas"),
        ("cells.h5ad", "AnnData"),
        ("keras.h5", "Keras"),
        ("keras.weights.h5", "Keras"),
        ("zstd.h5", r"filter Zstandard \(32015\).*hdf5plugin"),
        ("pytables.h5", "pickled.*--drop objects"),
        ("matlab.mat", "MATLAB cell.*--drop cells"),
    ],
)
def test_files_that_are_refused_by_name(samples, path, name, message):
    refused(samples / name, path, message)


def test_pytables(samples, path):
    assert columns(samples / "pytables.h5", path, drop=["objects", "text"]) == {
        "flag": [False, True],
        "grown": [[0, 2, 4], [1, 3, 5]],
        "table.id": [1, 2],
        "table.ok": [1, 0],
        "table.name": ["ab", "c"],
    }


def test_matlab(samples, path):
    assert columns(samples / "matlab.mat", path, drop="cells") == {
        "X": [[0, 1], [2, 3], [4, 5]],
        "images": np.arange(24).reshape(2, 4, 3).transpose(2, 0, 1).tolist(),
        "ok": [True, False, True],
        "y": [7, 8, 9],
        "z": [1j, 2, 3],
    }
    assert rf.open(path).metadata == {"nothing": [], "rate": 100, "title": "hé"}
