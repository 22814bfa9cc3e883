"""Lazy fields in views, loaders, edits and copies."""

import pickle

import numpy as np
import pytest
from support import assert_same
from support.large_values import CHUNKS, SCHEMA, corner, damage, open_lazily, read_whole, record, write

import recordfmt as rf
from recordfmt.lazy import LazyArray, LazyFile

RECORDS = [record(i) for i in range(8)]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return write(tmp_path_factory.mktemp("large"), shard_rows=5)


def assert_gives(view, expected):
    """In each way of reading."""
    batch = view.take(range(len(view)))
    batch["label"] = batch["label"].tolist()
    in_batch = [dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True)]
    for records in (view, view.__getitems__(range(len(view))), view.map(dict).__getitems__(range(len(view))), in_batch):
        assert_same(list(map(read_whole, records)), expected)


def test_values_are_handles_and_nulls_are_none(stored, mmap):
    dataset = open_lazily(stored, mmap=mmap)
    assert dataset.schema == SCHEMA
    assert list(map(type, dataset[0].values())) == [int, LazyArray, str, LazyFile]
    assert_gives(dataset, RECORDS)
    assert_gives(pickle.loads(pickle.dumps(dataset)), RECORDS)
    assert_same(read_whole(pickle.loads(pickle.dumps(dataset[6]))), RECORDS[6])
    assert dataset.take([])["scan"] == []


def test_views_keep_the_handles(stored):
    dataset = open_lazily([stored, stored])
    view = dataset.where("label > 2").shuffle(1).select(["file", "label", "scan"])
    labels = rf.open([stored, stored]).where("label > 2").shuffle(1).take(range(10))["label"]
    assert_gives(view, [{name: RECORDS[label][name] for name in ("file", "label", "scan")} for label in labels])
    assert list(map(type, dataset.select(["_row_id", "scan"])[9].values())) == [int, LazyArray]
    assert_same(open_lazily(stored, columns="name")[1], {"name": "row 1"})
    assert [file.read() for file in dataset.select("file").windows(2)[1]["file"]] == [
        RECORDS[i]["file"] for i in (1, 2)
    ]
    assert_same(dataset.lengths("scan")[0].tolist(), [9, 10, 11])


def test_a_list_may_mix_lazy_and_whole_values(stored):
    (batch,) = rf.Loader([rf.open(stored)[:1], open_lazily(stored)[1:2]], 2)
    assert list(map(type, batch["scan"])) == [np.ndarray, LazyArray]


@pytest.mark.parametrize(
    ("lazy", "error", "message"),
    [
        (["label"], rf.SchemaError, "field 'label' of type int64 cannot be lazy"),
        ("name", rf.SchemaError, "only an array, bytes, audio or video"),
        (["scans"], rf.SchemaError, "'scan'"),
        (True, TypeError, "lazy takes a list of field names"),
    ],
)
def test_what_cannot_be_lazy(stored, lazy, error, message):
    with pytest.raises(error, match=message):
        rf.open(stored, lazy=lazy)


def test_nothing_reads_a_handle_whole_unasked(stored):
    dataset = open_lazily(stored).select("scan")
    assert isinstance(dataset.map(dict).take([3, 0])["scan"][1], LazyArray)
    with pytest.raises(rf.SchemaError, match="field 'scan'.* got a lazy handle, .*cut a slice"):
        dataset.map(dict, dataset.schema)[0]
    with pytest.raises(rf.SchemaError, match="field 'scan'.* got a lazy handle"):
        dataset.map_batches(dict, {"scan": "int16[9,10,11]"}).take([0, 2])
    assert dataset.map_batches(lambda batch: {"scan": batch["scan"][::-1]}).take([0, 1])["scan"][0].shape[2] == 12
    with pytest.raises(ValueError, match="its fields cannot be lazy"):
        dataset.pack("scan", 8)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_skips_only_the_rows_whose_touched_chunks_are_damaged(path, workers):
    write(path)
    damage(path, RECORDS[1]["scan"][:4, :4, :4])
    damage(path, RECORDS[2]["scan"][4:8, :4, :4])
    view = open_lazily(path).map(corner)
    with pytest.raises(rf.CorruptError, match="row 1: field 'scan' fails its checksum in chunk 0"):
        list(rf.Loader(view, 4, workers=workers))
    with pytest.warns(RuntimeWarning, match="row 1: field 'scan'"):
        batches = list(rf.Loader(view, 4, workers=workers, on_corrupt="skip"))
    assert [batch["patch"].ravel().tolist() for batch in batches] == [[0, 4000, 0], [8000, 10_000, 12_000, 14_000]]


def test_edited_rows_have_their_latest_values(path, mmap):
    dataset = open_lazily(write(path, shard_rows=5), mmap=mmap)
    model, new = [dict(one) for one in RECORDS], record(9)
    handle = dataset[1]["scan"]
    dataset = rf.update(dataset.subset([1, 2]), {"scan": [new["scan"], None]})  # a patch
    model[1]["scan"], model[2]["scan"] = new["scan"], None
    dataset = rf.update(dataset[5:], {"file": [new["file"]] * 3})  # a side file
    for one in model[5:]:
        one["file"] = new["file"]
    dataset = rf.delete(dataset[:1])
    assert_gives(dataset, model[1:])
    assert [dataset[0]["scan"].chunks, type(dataset[6]["file"])] == [CHUNKS["scan"], LazyFile]
    assert_same(handle[:], RECORDS[1]["scan"])
    damage(path, new["scan"][:4, :4, :4])
    with pytest.raises(rf.CorruptError, match="row 0.*field 'scan' fails its checksum in chunk 0") as caught:
        dataset[0]["scan"][0]
    assert not caught.value.shard.endswith(".rec")
    assert list(map(type, rf.drop_fields(dataset, "scan")[0].values())) == [int, str, LazyFile]


@pytest.mark.once
def test_a_loader_continues_on_changed_data_and_explains_its_steps(path):
    def loader():
        return rf.Loader(open_lazily(path).where("label != 3").map(corner), 2)

    write(path)
    first = loader()
    next(iter(first))
    assert [document["row_id"] for document in first.explain(1)] == [2, 4]
    state = first.state_dict()
    rf.update(rf.delete(rf.open(path).subset([4]))[2:3], {"scan": [RECORDS[7]["scan"]]})
    (resumed := loader()).load_state_dict(state, changed="continue")
    assert [batch["patch"].ravel().tolist() for batch in resumed] == [[14_000], [10_000, 12_000], [14_000]]
    assert "label != 3" in str(resumed.describe())


def partly_read(got):
    if got["file"] is not None:
        got["file"].read(5)
    return got


@pytest.mark.once
@pytest.mark.parametrize(
    "options", [{}, {"schema": SCHEMA}, {"schema": SCHEMA, "chunks": CHUNKS}, {"schema": SCHEMA, "chunks": {}}]
)
def test_writing_a_lazy_view_stores_whole_values(stored, tmp_path, options):
    dataset = open_lazily(stored)
    for name, source in {
        "plain": dataset,
        "mapped": dataset.map(partly_read),
        "loop": map(partly_read, dataset),
    }.items():
        rf.write(tmp_path / name, source, **options)
        assert_same(list(rf.open(tmp_path / name)), RECORDS)


@pytest.mark.once
def test_exports_and_added_fields_get_whole_values(path):
    dataset, whole = open_lazily(write(path)), rf.open(path)
    assert dataset.to_arrow().read_all() == whole.to_arrow().read_all()
    assert dataset._repr_html_() == whole._repr_html_()

    def first_items(batch):
        return {"first": [-1 if scan is None else int(scan[0, 0, 0]) for scan in batch["scan"]]}

    edited = rf.add_fields(dataset, first_items)
    assert edited.take(range(5))["first"].tolist() == [0, 2000, 4000, -1, 8000]
    edited = rf.update(edited[:2], edited[5:7].select(["scan", "file"]))
    assert_same(read_whole(edited.select(["scan", "file"])[1]), {name: RECORDS[6][name] for name in ("scan", "file")})


@pytest.mark.once
def test_a_map_that_passes_handles_on_keeps_their_lengths(stored, recwarn):
    view = open_lazily(stored).map(dict)
    assert (view.lengths("file")[1], view.lengths("scan")[1].tolist(), len(recwarn)) == (1001, [9, 10, 12], 0)
    assert [type(batch["file"][0]) for batch in rf.Loader(view, 4, workers=2)] == [LazyFile] * 2


@pytest.mark.once
def test_an_update_passes_handles_through_and_a_copy_reads_them(stored, tmp_path):
    def flipped(got):
        return {"scan": None if got["scan"] is None else got["scan"][::-1].copy()}

    view = open_lazily(stored).map(flipped, update={"scan": SCHEMA["scan"]})
    expected = [one | flipped(one) for one in RECORDS]
    assert isinstance(view.take([0])["file"][0], LazyFile)
    rf.write(tmp_path, view)
    assert_same(list(rf.open(tmp_path)), expected)
    assert view.to_arrow().read_all()["file"].to_pylist() == [one["file"] for one in RECORDS]
