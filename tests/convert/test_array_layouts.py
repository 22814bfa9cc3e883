"""How the names of NumPy files make fields, parts, samples and splits."""

import numpy as np
import pytest
from support import assert_same
from support.sources import converted, refused

import recordfmt as rf

pytestmark = pytest.mark.once


@pytest.fixture
def folder(tmp_path):
    """Return a function that saves arrays, and dicts of them, under their paths in one folder, which it returns."""

    def save(files):
        for name, content in files.items():
            (file := tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, dict):
                np.savez(file, **content)
            else:
                np.save(file, content)
        return tmp_path / "in"

    return save


def columns(source, path, **options):
    """The converted fields as lists, and the notes as one text."""
    rows, outcome = converted(source, path, **options)
    lists = {name: [np.asarray(row[name]).tolist() for row in rows] for name in outcome.schema}
    return lists, "\n".join(outcome.notes)


def test_numbered_parts_follow_each_other(folder, path):
    source = folder({f"emb_{n}": np.full((2, 4), n, "f4") for n in range(11)})
    for given in (source, sorted(source.iterdir())):
        rows, outcome = converted(given, path)
        assert_same(rows, [{"emb": np.full(4, n // 2, "f4")} for n in range(22)])
        assert "follow each other" in outcome.notes[0] and "--arrays fields" in outcome.notes[0]
    assert converted(source, path, arrays="fields")[1].schema == {f"emb_{n}": "float32[4]" for n in range(11)}
    rows, _ = converted(source, path, arrays="samples")
    assert_same(rows, [{"emb": np.full((2, 4), n, "f4"), "file": f"emb_{n}.npy"} for n in range(11)][:11])


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"x_0": [1, 2], "y_0": [3, 4], "x_1": [5], "y_1": [6]}, {"x": [1, 2, 5], "y": [3, 4, 6]}),
        ({"0_x": [1], "0_y": [3], "1_x": [5], "1_y": [6]}, {"x": [1, 5], "y": [3, 6]}),
        ({"0": [1], "1": [2], "10": [4], "2": [3]}, {"data": [1, 2, 3, 4]}),
        ({"resnet50_part0": [1], "resnet50_part1": [2]}, {"resnet50": [1, 2]}),
        ({"ids-00000-of-00002": [1], "ids-00001-of-00002": [2]}, {"ids": [1, 2]}),
        ({"part-0-00000": [1], "part-0-00001": [2], "part-1-00000": [3]}, {"data": [1, 2, 3]}),
        ({"x1": [1, 2], "x2": [3]}, {"x": [1, 2, 3]}),
        ({"t_0": [[1], [2]], "t_1": [[3, 4]]}, {"t": [[1], [2], [3, 4]]}),
        ({"x_0": [1, 2], "x_1": [3], "labels": [4, 5, 6]}, {"x": [1, 2, 3], "labels": [4, 5, 6]}),
        ({"rank0/e_0": [1], "rank0/e_1": [2], "rank1/e_0": [3]}, {"e": [1, 2, 3]}),
        ({"0/x": [1], "0/y": [2], "1/x": [3], "1/y": [4]}, {"x": [1, 3], "y": [2, 4]}),
        (
            {f"{name}/{name}_{n}": [[n + k]] for k, name in enumerate(["img_emb", "text_emb"]) for n in (0, 5)},
            {"img_emb": [[0], [5]], "text_emb": [[1], [6]]},
        ),
        ({"mean_0": [1], "mean_1": [2], "std_0": [3], "std_1": [4]}, {"mean": [1, 2], "std": [3, 4]}),
        ({"x1": [1], "x2": [2]}, {"x1": [1], "x2": [2]}),
        ({"layer_1": [[1]], "layer_2": [[2, 3]]}, {"layer_1": [[1]], "layer_2": [[2, 3]]}),
        ({"layer_1": [1], "layer_2": [2], "y": [3]}, {"layer_1": [1], "layer_2": [2], "y": [3]}),
        ({"a.npz": {"arr_0": [1], "arr_1": [2]}}, {"arr_0": [1], "arr_1": [2]}),
        ({"a.npz": {"h_1": [1], "h_2": [2]}}, {"h_1": [1], "h_2": [2]}),
        ({"a.npz": {"chunk_0": [1], "chunk_1": [2]}}, {"data": [1, 2]}),
        ({"a.npz": {"x": [1]}, "b.npz": {"y": [2]}}, {"x": [1], "y": [2]}),
        ({"a.npz": {"x": [1], "y": [2]}, "b.npz": {"x": [3]}}, {"x": [1, 3], "y": [2, None]}),
        ({"a.npz": {"x": [1]}, "mean": [1, 2]}, {"x": [1]}),
        (
            {"x": [1], "train_mask": [True], "test_mask": [False]},
            {"test_mask": [False], "train_mask": [True], "x": [1]},
        ),
    ],
)
def test_parts_and_fields(folder, path, files, expected):
    assert list(columns(folder(files), path)[0].items()) == list(expected.items())


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"x_0": [1], "x_1": [2], "y_0": [3], "y_2": [4]}, "x_1.npy: this part has no 'y'"),
        ({"x_0": [1], "x_1": [2, 2], "y_0": [3], "y_1": [4, 5, 6]}, "x has 2, y has 3"),
        ({"x_0": [1, 1], "x_1": [2], "labels": [3, 4]}, "labels.npy: cannot tell which rows"),
        ({"e_0": [[1]], "e_1": [[2]], "e_last": [[3], [4], [5]]}, "e_last.npy: cannot tell which rows"),
        ({"cat": [[1]], "dog": [[2], [3]]}, "--arrays parts.*--arrays samples"),
        ({"a.npz": {"x": [1]}, "b.npz": {"y": [2, 3]}}, "different fields, so they need the same rows"),
        ({"a.npz": {"arr_0": [[1]], "arr_1": [[2], [3]]}}, "arr_0 has 1, arr_1 has 2"),
        ({"train/a": [1], "train/b": [1], "test/c": [1]}, "--arrays samples"),
    ],
)
def test_what_cannot_be_told_is_refused(folder, path, files, message):
    refused(folder(files), path, message)


def test_a_field_with_other_parts_can_be_dropped(folder, path):
    assert columns(folder({"x_0": [1], "x_1": [2], "y_0": [3], "y_2": [4]}), path, drop="y")[0] == {"x": [1, 2]}


def test_a_missing_part_is_a_warning(folder, path):
    _, outcome = converted(folder({"e_0": [1], "e_1": [2], "e_3": [3]}), path)
    assert outcome.warnings == ["the parts count up to 3, but these are missing: 2"]


def test_a_file_for_each_class(folder, path):
    found, _ = columns(folder({"cat": [1], "dog": [2, 3]}), path, arrays="parts")
    assert found == {"data": [1, 2, 3], "file": ["cat.npy", "dog.npy", "dog.npy"]}


@pytest.mark.parametrize(
    "files",
    [
        {"train/x": [1, 2], "train/y": [3, 4], "test/x": [5]},
        {"x_train": [1, 2], "y_train": [3, 4], "x_test": [5], "mean": [0, 0, 0]},
        {"train/x_train": [1, 2], "train/y_train": [3, 4], "test/x_test": [5]},
        {"x_train_0": [1], "x_train_1": [2], "y_train_0": [3], "y_train_1": [4], "x_test_0": [5]},
        {"train.npz": {"x": [1, 2], "y": [3, 4]}, "test.npz": {"x": [5]}},
        {"a.npz": {"x_train": [1, 2], "y_train": [3, 4]}, "b.npz": {"x_test": [5]}},
        {"train_x.npz": {"x": [1, 2]}, "train_y.npz": {"y": [3, 4]}, "test_x.npz": {"x": [5]}},
        {"a.npz": {"x_train": [1, 2], "y_train": [3, 4], "X_test": [5], "n_train": 2}},
        {"a.npz": {"testx": [5], "trainx": [1, 2], "trainy": [3, 4]}},
        {"a.npz": {"xTrain": [1, 2], "yTrain": [3, 4], "xTest": [5]}},
        {"a.npz": {"x": [1, 2], "y": [3, 4], "x_test": [5]}},
    ],
)
def test_splits_of_which_one_lacks_labels(folder, path, files):
    found, notes = columns(folder(files), path)
    assert found == {"x": [1, 2, 5], "y": [3, 4, None], "split": ["train", "train", "test"]}
    assert "None where a split" in notes


def test_no_splits(folder, path):
    source = folder({"train.npz": {"x": [1]}, "test.npz": {"x": [2]}, "other.npz": {"x": [3]}})
    assert columns(source, path, splits=False)[0] == {"x": [3, 2, 1]}


def test_medmnist(folder, path):
    sizes = {"train": 3, "val": 1, "test": 2}
    arrays = {f"{split}_images": np.zeros((size, 28, 28), "u1") for split, size in sizes.items()}
    arrays |= {f"{split}_labels": np.ones((size, 1), "u1") for split, size in sizes.items()}
    rows, outcome = converted(folder({"pathmnist.npz": arrays}), path)
    assert outcome.schema == {"images": "uint8[28,28]", "labels": "uint8[1]", "split": "string"}
    assert [row["split"] for row in rows] == ["train"] * 3 + ["val"] + ["test"] * 2


def test_kmnist_has_one_unnamed_array_in_each_file(folder, path):
    files = {
        "k-train-imgs.npz": [[1], [2]],
        "k-train-labels.npz": [3, 4],
        "k-test-imgs.npz": [[5]],
        "k-test-labels.npz": [6],
    }
    found, _ = columns(folder({name: {"arr_0": array} for name, array in files.items()}), path)
    assert found == {"k-imgs": [[1], [2], [5]], "k-labels": [3, 4, 6], "split": ["train", "train", "test"]}


def test_an_array_as_long_as_one_split_is_its_field(folder, path):
    found, _ = columns(folder({"a.npz": {"train": [1, 2, 3], "test": [4, 5], "neighbors": [0, 2]}}), path)
    assert found["data"] == [1, 2, 3, 4, 5] and found["neighbors"] == [None, None, None, 0, 2]


def test_given_splits(folder, path):
    found, _ = columns(folder({"old": [1], "new": [2, 3]}), path, splits={"a": "old.npy", "b": "new.npy"})
    assert sorted(zip(found["data"], found["split"], strict=True)) == [(1, "a"), (2, "b"), (3, "b")]


def test_lists_of_a_split_s_rows_get_a_warning(folder, path):
    source = folder({"a.npz": {"x": np.zeros((10, 4)), "y": range(10), "train_idx": range(8), "test_idx": [8, 9]}})
    rows, outcome = converted(source, path)
    assert len(rows) == 10 and "train_idx, test_idx may list the rows of splits" in outcome.warnings[0]
    assert rf.open(path).metadata["test_idx"] == [8, 9]


@pytest.mark.parametrize(
    "names",
    [
        ("cat/1", "cat/10", "dog/2"),
        ("cat/0", "cat/1", "dog/0"),
        ("cat/cat_0", "cat/cat_1", "dog/dog_0"),
        ("cat/felix", "cat/tom", "dog/rex"),
    ],
)
def test_samples_in_class_folders(folder, path, names):
    arrays = [np.full((n + 1, 2), n) for n in range(3)]
    rows, outcome = converted(folder(dict(zip(names, arrays, strict=True))), path)
    assert_same(rows, [{"data": arrays[n], "label": n // 2, "file": f"{names[n]}.npy"} for n in range(3)])
    assert outcome.schema["data"] == "int64[-1,2]" and rf.open(path).metadata == {"classes": ["cat", "dog"]}


def test_samples_in_splits_and_classes(folder, path):
    found, _ = columns(folder({"train/cat/1": [1], "train/dog/2": [2], "test/dog/3": [3]}), path)
    assert (found["data"], found["label"], found["split"]) == ([[1], [2], [3]], [0, 1, 1], ["train", "train", "test"])


IMAGE, MASK = np.ones((30, 40, 3), "u1"), np.ones((30, 40), bool)


@pytest.mark.parametrize(
    ("spell", "origin"),
    [
        (lambda n: {f"image/{n}": IMAGE * n, f"mask/{n}": MASK}, "file"),
        (lambda n: {f"image/{'abc'[n]}": IMAGE * n, f"mask/{'abc'[n]}": MASK}, "file"),
        (lambda n: {f"{n:03}_image": IMAGE * n, f"{n:03}_mask": MASK}, "file"),
        (lambda n: {f"case{n}/image": IMAGE * n, f"case{n}/mask": MASK}, "folder"),
        (lambda n: {f"{n}.npz": {"image": IMAGE * n, "mask": MASK}}, "file"),
    ],
)
def test_samples_of_several_arrays(folder, path, spell, origin):
    rows, outcome = converted(folder(spell(0) | spell(1) | spell(2)), path)
    assert outcome.schema == {"image": "uint8[30,40,3]", "mask": "bool[30,40]", origin: "string"}
    assert [row["image"].max() for row in rows] == [0, 1, 2] and "--arrays parts" in outcome.notes[0]


def test_files_with_one_label_each_are_samples(folder, path):
    found, _ = columns(folder({f"{'ab'[n]}.npz": {"x": [n, n], "label": n} for n in range(2)}), path)
    assert found == {"x": [[0, 0], [1, 1]], "label": [0, 1], "file": ["a.npz", "b.npz"]}


@pytest.mark.parametrize("spell", [str, lambda n: f"{chr(97 + n // 20)}{chr(97 + n % 20)}q"])
def test_many_arrays_are_never_fields(folder, path, spell):
    arrays = {spell(n): [n, n] for n in range(110)}
    for source in (folder({"one/a.npz": arrays}) / "one", folder({f"many/{k}": v for k, v in arrays.items()}) / "many"):
        found, _ = columns(source, path)
        assert len(found) == 2 and found["data"] == list(arrays.values())


@pytest.mark.parametrize(
    ("files", "options", "rows"),
    [
        ({f"cloud{n}.npz": {"data": np.zeros((32, 32, 3)), "label": np.zeros((32, 1))} for n in range(2)}, {}, 64),
        ({f"emb_{n}": np.zeros((32, 32)) for n in range(2)}, {}, 64),
        ({f"{n}": np.zeros(2 if n < 104 else 1) for n in range(105)}, {}, 209),
        ({f"LJ001-000{n}": np.zeros((8, 3 + n)) for n in range(3)}, {}, 3),
        ({"x/0": [1, 2], "x/1": [3, 4], "y/0": 0, "y/1": 1}, {}, 2),
        ({"cat/1": [1, 2], "dog/1": [3, 4]}, {}, 2),
        ({f"{one}/{name}": [1, 2, 3] for one in ("cat", "dog") for name in "ab"}, {"arrays": "samples"}, 4),
        ({f"{one}/{name}": [1, 2, 3] for one in ("cat", "dog") for name in "xy"}, {"arrays": "samples"}, 2),
        ({f"{one}/{one}_{n}": [1, 2, 3] for one in ("cat", "dog") for n in (0, 1)}, {"arrays": "parts"}, 12),
    ],
)
def test_samples_are_told_from_parts(folder, path, files, options, rows):
    assert converted(folder(files), path, **options)[1].rows == rows


def test_hundreds_of_unlike_arrays_are_refused(folder, path):
    names = (f"{chr(97 + n // 20)}{chr(97 + n % 20)}" for n in range(60))
    arrays = {f"{name}_{dtype}": np.zeros((2, 2), dtype) for name in names for dtype in "fB"}
    refused(folder({"a.npz": arrays}), path, "120 arrays would each be a field")


def test_like_files_that_become_fields_get_a_note(folder, path):
    found, notes = columns(folder({name: [1] for name in "abcde"}), path)
    assert list(found) == list("abcde") and "--arrays samples" in notes
