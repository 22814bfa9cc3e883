"""What each edit takes, what it writes, and how it refuses bad input."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import support
import torch
from PIL import Image
from support.strategies import png

import recordfmt as rf
from recordfmt.table.opening import open_snapshot

pytestmark = pytest.mark.once


@pytest.fixture
def ds(path):
    return rf.open(support.write(path, 12, shard_rows=4, metadata={"source": "test", "year": 2020}))


def column(dataset, name):
    return [value.tolist() if isinstance(value, np.ndarray) else value for value in (row[name] for row in dataset)]


def folder_bytes(path):
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


def test_ids_survive_edits_and_are_never_used_again(ds, path):
    assert (ds.version, ds.row_ids().dtype) == (1, np.int64)
    later = rf.delete(ds.subset([11, 2, 2, 10]))
    assert (later.version, len(ds)) == (2, 12)
    support.write(path, [12], mode="append")
    expected = [0, 1, 3, 4, 5, 6, 7, 8, 9, 12]
    assert rf.compact(path).row_ids().tolist() == support.ids(path) == expected
    assert rf.open(path).shuffle(1).map(dict)[:4].row_ids().tolist() == support.ids(rf.open(path).shuffle(1)[:4])
    assert rf.restore(path, 1).row_ids().tolist() == list(range(12))
    assert rf.open(support.write(path, 2, mode="overwrite")).row_ids().tolist() == [13, 14]


def test_deleting_every_row_leaves_an_empty_dataset(ds, path):
    empty = rf.add_fields(rf.delete(ds), {"score": np.zeros(0, np.float32)})
    assert (len(empty), empty.schema["score"], open_snapshot(path).files()) == (0, "float32", {})
    rf.write(path, [support.record(1) | {"score": 2}], mode="append")
    assert rf.open(path).select(["_row_id", "score"])[0] == {"_row_id": 12, "score": 2}


def test_the_result_is_the_whole_dataset_opened_in_the_same_way(path):
    rf.write(path, [{"image": png(2, 1), "n": n} for n in range(3)], {"image": "image", "n": "int8"})
    result = rf.delete(rf.open(path, "n", images="bytes").map(dict)[:1])
    assert result[0] == {"image": png(2, 1), "n": 1}


def test_an_edit_with_nothing_to_do_publishes_and_starts_nothing(ds, path):
    before = support.files(path)
    for result in [
        rf.delete(ds[:0]),
        rf.update(ds[:0], {"id": []}),
        rf.drop_fields(ds, []),
        rf.rename_fields(ds, {"id": "id"}),
        rf.update_metadata(ds, {"year": 2020}),
        rf.restore(path, 1),
    ]:
        assert support.ids(result) == list(range(12))
        assert result.version == 1
    assert support.files(path) == before


@pytest.mark.parametrize(
    ("given", "kind"),
    [
        (list(range(12)), "int64"),
        (range(12), "int64"),
        (np.arange(12, dtype=">f4"), "float32"),
        (np.arange(24, dtype=np.int8).reshape(12, 2), "int8[2]"),
        (np.ma.masked_less(np.arange(12), 3), "int64?"),
        (torch.arange(12.0, requires_grad=True), "float32"),
        (pd.Series(np.arange(12, dtype=np.uint8), index=range(12, 0, -1)), "uint8"),
        (pa.array([None, *"abcdefghijk"]), "string?"),
        (np.array(list("abcdefghijkl")), "string"),
        ([[1] * n for n in range(12)], "int64[-1]"),
        ([{"n": n} for n in range(12)], "msgpack"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_the_type_of_a_column_is_inferred(ds, given, kind):
    result = rf.add_fields(ds[::-1], {"new": given})
    assert result.schema["new"] == kind
    expected = (
        given.to_pylist() if isinstance(given, pa.Array) else given.tolist() if hasattr(given, "tolist") else given
    )
    assert column(result, "new") == list(expected)[::-1]


def test_a_table_a_batch_and_a_dataset_give_columns(ds, path, tmp_path):
    batch = ds.take(range(12))
    ds = rf.add_fields(ds, {"ragged": batch["tokens"], "texts": batch["note"]})
    ds = rf.add_fields(ds, pd.DataFrame({"a": range(12)}), {"a": "uint8"})
    ds = rf.add_fields(ds, pa.table({"b": [0.5] * 12}))
    ds = rf.add_fields(ds, ds.map(lambda row: {"c": row["id"] * 2}), {"c": "int16"})
    rf.write(tmp_path / "other", [{"d": n, "e": png(1, 1)} for n in range(12)], {"d": "int64", "e": "image"})
    ds = rf.add_fields(ds, rf.open(tmp_path / "other")[::-1], {"d": "int8"})
    assert list(ds.schema.values())[4:] == ["int32[-1]", "string?", "uint8", "float64", "int16", "int8", "image"]
    assert (column(ds, "ragged"), column(ds, "texts")) == (column(ds, "tokens"), column(ds, "note"))
    last = rf.open(path, list("abcde"), images="bytes")[11]
    assert last == {"a": 11, "b": 0.5, "c": 22, "d": 0, "e": png(1, 1)}


def test_only_a_field_with_a_given_type_is_rounded(ds):
    with pytest.raises(rf.SchemaError, match="row 1: field 'exact'"):
        rf.add_fields(ds, {"rounded": [0.1] * 12, "exact": [0.5, 2**53 + 1] * 6}, {"rounded": "float16"})
    assert rf.add_fields(ds, {"rounded": [0.1] * 12}, {"rounded": "float16"})[0]["rounded"] == float(np.float16(0.1))


def test_rows_outside_the_view_get_none(ds):
    result = rf.add_fields(ds.subset([5, 0, 1, 2]), {"score": [5, 0, 1, 2]}, {"score": "int8"})
    assert result.schema["score"] == "int8?"
    assert column(result, "score") == [0, 1, 2, None, None, 5, *[None] * 6]


def test_a_column_of_row_ids_says_which_row_a_value_is_for(ds, path):
    ds = rf.add_fields(rf.delete(ds[:1])[::-1], pd.DataFrame({"_row_id": [5.0, 3.0], "score": [55, 33]}))
    ds = rf.update(ds, {"_row_id": [11, 1], "id": [110, 10], "note": "both"})
    ds = rf.update(ds, {"_row_id": [], "id": []})
    assert "_row_id" not in ds.schema
    assert column(ds, "score")[:5] == [None, None, 33, None, 55]
    assert [(row["id"], row["note"]) for row in ds.subset([0, 1, -1])] == [(10, "both"), (2, "note 2"), (110, "both")]
    before = rf.open(path, version=1).select(["_row_id", "id"])[:0:-1]
    assert column(rf.update(ds, before), "id") == list(range(1, 12))


def test_which_new_fields_are_indexed(ds, path):
    values = {"n": range(12), "name": ["x"] * 12, "tags": [["x"]] * 12, "essay": ["x" * 999] * 12, "ids": [[1]] * 12}
    ds = rf.add_fields(ds, values)
    rf.add_fields(ds, {"m": range(12), "list": [[1]] * 12}, index="list")
    assert open_snapshot(path).manifest.index == ("id", "n", "name", "tags", "list")


@pytest.mark.parametrize(
    ("kind", "one", "other"),
    [
        ("int8?", None, 3),
        ("string", "ab", "c"),
        ("bytes", b"ab", b""),
        ("int8[-1]", [1, 2], []),
        ("int8[-1]", [], [1, 2]),
        ("int8[-1]?", [1, 2], None),
        ("int8[2]", np.array([1, 2], np.int8), np.array([3, 4], np.int8)),
        ("int8[-1,2]", [[1, 2], [3, 4]], [[5, 6]]),
        ("string[-1]", ["a", "b"], []),
        ("msgpack", {"a": [1, 2]}, "text"),
        ("image", png(1, 2), png(2, 1)),
        ("image[-1]", [png(1, 2), png(2, 1)], []),
    ],
)
def test_update_tells_one_value_from_a_column(path, kind, one, other):
    rf.write(path, [{"x": other}] * 3, {"x": kind})
    one_list, other_list = (value.tolist() if isinstance(value, np.ndarray) else value for value in (one, other))
    ds = rf.update(rf.open(path, images="bytes")[:2], {"x": one})
    assert column(ds, "x") == [one_list, one_list, other_list]
    assert column(rf.update(ds[1:], {"x": [other, one]}), "x") == [one_list, other_list, one_list]


@pytest.mark.parametrize("empty", [np.zeros((0, 4), np.float32), torch.zeros(0, 4)])
def test_a_column_may_have_only_empty_arrays(path, empty):
    rf.write(path, [{"boxes": [[1, 2, 3, 4]]}] * 3, {"boxes": "float32[-1,4]"})
    assert column(rf.update(rf.open(path)[1:], {"boxes": [empty, empty]}), "boxes") == [[[1, 2, 3, 4]], [], []]


def test_an_array_that_may_be_one_image_or_several_is_refused(path):
    rf.write(path, [{"x": Image.new("RGB", (1, 1))}] * 5)
    pixels = np.full((2, 4, 3), 9, np.uint8)
    with pytest.raises(rf.SchemaError, match="may be one image or 2"):
        rf.update(rf.open(path)[:2], {"x": pixels})
    ds = rf.update(rf.open(path)[:3], {"x": pixels})
    ds = rf.update(ds[3:], {"x": np.stack([pixels, pixels])})
    assert np.array_equal([row["x"] for row in ds], [pixels] * 5)


def test_a_row_may_be_picked_twice_for_one_value(ds):
    assert column(rf.update(ds.subset([1, 1, 5, 1]), {"id": -1}), "id")[:6] == [0, -1, 2, 3, 4, -1]


def test_a_dense_update_wins_over_earlier_patches_and_keeps_their_other_rows(ds):
    ds = rf.update(ds.subset([0, 5, 9]), {"id": -1})
    ds = rf.update(ds.subset([0, 1, 6, 7]), {"id": -2})
    assert column(ds, "id") == [-2, -2, 2, 3, 4, -1, -2, -2, 8, -1, 10, 11]


def test_an_edit_writes_in_proportion_to_the_change(path):
    rows = 20_000
    with rf.Writer(path, {"image": "uint8[1000]", "label": "int64"}, shard_rows=rows // 2) as writer:
        writer.write_batch({"image": np.zeros((rows, 1000), np.uint8), "label": np.arange(rows) % 10})
    ds, rng = rf.open(path), np.random.default_rng(0)
    for edit, most in [
        (lambda ds: rf.update(ds[::1000], {"label": 3}), 10_000),
        (lambda ds: rf.delete(ds[::100]), 4_000),
        (lambda ds: rf.add_fields(ds, {"score": rng.random(len(ds))}), 64 * rows),
        (lambda ds: rf.add_fields(ds[::1000], {"rare": np.arange(20)}), 10_000),
        (lambda ds: rf.rename_fields(ds, {"image": "picture"}), 6_000),
    ]:
        before = folder_bytes(path)
        ds = edit(ds)
        assert folder_bytes(path) - before < most


def test_patches_do_not_pile_up(path):
    rf.write(path, [{"x": b""}] * 400)
    ds = rf.open(path)
    for row in range(60):
        ds = rf.update(ds[row : row + 1], {"x": bytes([row]) * 20_000})
        assert len(open_snapshot(path).manifest.patches) <= 3
    assert column(ds[:61], "x") == [bytes([row]) * 20_000 for row in range(60)] + [b""]
    assert folder_bytes(path) < 12 * 60 * 20_000  # each value was copied a few times, and not at every update


def test_a_dropped_field_does_not_come_back_with_its_name(ds, path):
    ds = rf.drop_fields(rf.update(ds[:1], {"note": "patched"}), "note")
    assert not open_snapshot(path).manifest.patches
    assert column(rf.add_fields(ds[11:], {"note": ["new"]}), "note") == [None] * 11 + ["new"]


def test_a_rename_carries_the_index_and_compression_and_can_be_undone(path):
    ds = rf.open(support.write(path, 3, compression={"blob": "zstd"}))
    ds = rf.rename_fields(ds, {"id": "blob", "blob": "id"})
    manifest = open_snapshot(path).manifest
    assert (manifest.index, manifest.compression, column(ds, "blob")) == (("blob",), {"id": "zstd"}, [0, 1, 2])
    assert support.ids(rf.rename_fields(ds, {"id": "blob", "blob": "id"})) == [0, 1, 2]
    assert open_snapshot(path).requires == ()


def test_metadata(ds, path):
    assert rf.update_metadata(ds[:1], {"year": 2021, "by": None}, remove="source").metadata == {
        "year": 2021,
        "by": None,
    }
    assert rf.open(path, version=1).metadata == {"source": "test", "year": 2020}


def test_metadata_tells_true_from_one(ds):
    one = rf.update_metadata(ds, {"checked": 1})
    assert rf.diff(one, rf.update_metadata(one, {"checked": True})).changed_metadata == ["checked"]
    with pytest.raises(rf.ConflictError, match="'checked'"):
        rf.update_metadata(one, {"checked": 2})


MISTAKES = {
    "takes a dataset or a view": lambda ds, path: rf.delete(str(path)),
    "reads 2; open each alone": lambda ds, path: rf.delete(rf.open([path, path])),
    "lone shard": lambda ds, path: rf.delete(rf.open(support.shards(path)[0])),
    "not on windows": lambda ds, path: rf.delete(ds.select("id").windows(2)),
    "'score' has 11 values, but the view has 12 rows": lambda ds, path: rf.add_fields(ds, {"score": range(11)}),
    "dataset of new fields has 3 values": lambda ds, path: rf.add_fields(ds, ds[:3].map(lambda row: {"a": 1})),
    "has a field 'id' already": lambda ds, path: rf.add_fields(ds, {"id": range(12)}),
    "'score': expected a column with a value for each of the view's 12": lambda ds, path: rf.add_fields(
        ds, {"score": 1.5}
    ),
    "takes a dict of columns": lambda ds, path: rf.add_fields(ds, [1] * 12),
    "was given no field": lambda ds, path: rf.update(ds, {}),
    "a name must be a string": lambda ds, path: rf.add_fields(ds, {3: range(12)}),
    "the schema has a field 'scor'": lambda ds, path: rf.add_fields(ds, {"score": range(12)}, {"scor": "int8"}),
    "row 11: field 'x'": lambda ds, path: rf.add_fields(ds, {"x": [1] * 11 + [300]}, {"x": "int8"}),
    "row 2: field 'y'": lambda ds, path: rf.add_fields(ds, {"y": [1, 2, None] * 4}, {"y": "int8"}),
    "cannot infer the type of field 'x'": lambda ds, path: rf.add_fields(ds, {"x": [None] * 12}),
    "cannot be indexed": lambda ds, path: rf.add_fields(ds, {"x": [{}] * 12}, index="x"),
    "rows 0 and 2 of the view are both row 4": lambda ds, path: rf.update(ds.subset([4, 5, 4]), {"id": [1, 2, 3]}),
    "no field 'ID'; did you mean 'id'": lambda ds, path: rf.update(ds, {"ID": 1}),
    "row 0: field 'id'": lambda ds, path: rf.update(ds[::-1], {"note": "fine", "id": [0.5] + [1] * 11}),
    "row 0: field 'blob'": lambda ds, path: rf.update(
        ds[:2], ds[:2].map(lambda row: {"blob": None}, {"blob": "bytes?"})
    ),
    "'id' has 2 values, but the view has 3": lambda ds, path: rf.update(ds[:3], {"id": [1, 2]}),
    "row 1 of the values has _row_id 5, which no row": lambda ds, path: rf.update(ds[:5], {"_row_id": [4, 5], "id": 0}),
    "row 2 of the values has _row_id 4, as an": lambda ds, path: rf.update(ds, {"_row_id": [4, 5, 4], "id": 0}),
    "needs an integer for each row": lambda ds, path: rf.add_fields(ds, {"_row_id": [1.5, 2], "x": [1, 2]}),
    "an integer for each row, and has": lambda ds, path: rf.add_fields(ds, {"_row_id": [None, 2], "x": [1, 2]}),
    "only some of its 12 rows": lambda ds, path: rf.drop_fields(ds[1:], "id"),
    "at least one field": lambda ds, path: rf.drop_fields(ds, list(support.SCHEMA)),
    "would both be named 'note'": lambda ds, path: rf.rename_fields(ds, {"id": "note"}),
    "no field 'idd'": lambda ds, path: rf.rename_fields(ds, {"idd": "x"}),
    "no key 'yaer'; did you mean 'year'": lambda ds, path: rf.update_metadata(ds, remove="yaer"),
    "stored as JSON": lambda ds, path: rf.update_metadata(ds, {"x": b""}),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_and_changes_nothing(ds, path, message):
    before = support.files(path)
    with pytest.raises(rf.Error, match=message):
        MISTAKES[message](ds, path)
    assert support.files(path) == before
    assert not (path / "versions").exists()
