"""`map_batches`: a function of many rows gives the records that a function of one would."""

import collections
import io
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import support
from PIL import Image
from support import assert_same

import recordfmt as rf

ROWS = 600
SCHEMA = {"id": "int64", "codes": "uint8[-1]", "note": "string?"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return rf.open(support.write(tmp_path_factory.mktemp("data"), ROWS))


def encode(batch):
    return {"id": batch["id"], "codes": [list(blob) for blob in batch["blob"]], "note": batch["note"]}


def encode_one(record):
    return {"id": record["id"], "codes": list(record["blob"]), "note": record["note"]}


def counting(sizes):
    return lambda batch: sizes.append(len(batch["id"])) or encode(batch)


@pytest.mark.parametrize(
    "view",
    [
        lambda data: data,
        lambda data: data.shuffle(3)[:40],
        lambda data: data.select(["note", "codes"]),
        lambda data: data.where("id % 7 = 1"),
        lambda data: data.map(lambda record: {"n": len(record["codes"])}),
        lambda data: data.map_batches(lambda batch: {"n": batch["codes"].shapes[:, 0]}),
        lambda data: data.select("id").windows(3),
        lambda data: rf.Loader([data[5:9], data], 1).dataset,
    ],
)
def test_it_reads_as_a_map_does(data, view):
    got, expected = view(data[:50].map_batches(encode, SCHEMA)), view(data[:50].map(encode_one, SCHEMA))
    assert got.schema == expected.schema
    assert_same(list(got), list(expected))
    assert_same(got[-1], expected[-1])
    assert_same(got.take([4, 0, 4]), expected.take([4, 0, 4]))
    assert_same(got.take([]), expected.take([]))


def test_the_function_gets_the_rows_that_are_read_together(data):
    sizes = []
    view = data.map_batches(counting(sizes), SCHEMA)
    assert not sizes
    for read, expected in [
        (lambda: view[7], [1]),
        (lambda: list(view), [256, 256, 88]),
        (lambda: list(view.shuffle().map(dict)), [256, 256, 88]),
        (lambda: list(rf.Loader(view.map(dict, SCHEMA), 400, workers=0)), [400, 200]),
        (lambda: pa.table(view), [256, 256, 88]),
        (lambda: pa.table(view.select("id")), [256, 256, 88]),
        (lambda: view.take([]), []),
    ]:
        sizes.clear()
        read()
        assert sizes == expected


@pytest.mark.parametrize(
    "wrap",
    [
        collections.UserDict,  # as a tokenizer's BatchEncoding is
        pd.DataFrame,
        pa.table,
        lambda columns: {name: tuple(column) for name, column in columns.items()},
        lambda columns: {"n": np.array(columns["n"], np.float32), "pair": np.array(columns["pair"])},
        lambda columns: columns | {"pair": [np.array(pair) for pair in columns["pair"]]},
    ],
)
def test_columns_of_any_kind(data, wrap):
    def function(batch):
        return wrap({"n": batch["id"].tolist(), "pair": [[n, 1] for n in batch["id"].tolist()]})

    fixed = data.map_batches(function, {"n": "int16", "pair": "uint8[2]"}).take([3, 9])
    assert_same(fixed, {"n": np.array([3, 9], np.int16), "pair": np.array([[3, 1], [9, 1]], np.uint8)})
    varying = data.map_batches(function, {"n": "int16?", "pair": "uint8[-1]"}).take([3, 9])
    assert isinstance(varying["n"], np.ma.MaskedArray) and isinstance(varying["pair"], rf.Ragged)
    assert_same(list(varying["pair"]), list(fixed["pair"]))


def test_with_no_schema(data):
    view = data.map_batches(lambda batch: encode(batch) | {"tokens": batch["tokens"], "half": [0.5] * len(batch["id"])})
    assert view.schema is None
    assert_same(view[5], encode_one(data[5]) | {"tokens": data[5]["tokens"], "half": 0.5})
    batch = view.take([0, 1])
    assert_same(batch["half"], np.array([0.5, 0.5]))
    assert isinstance(batch["codes"], rf.Ragged) and batch["codes"][1].tolist() == list(data[1]["blob"])
    assert batch["note"] == [None, "note 1"]


def test_nested_values_that_come_back_stay_lists(path):
    rf.write(path, [{"value": [1, 2]}, {"value": [3]}], {"value": "msgpack"})
    assert rf.open(path).map_batches(lambda batch: {"other": batch["value"]}).take([0, 1]) == {"other": [[1, 2], [3]]}


@pytest.mark.parametrize(
    ("function", "message", "row", "field"),
    [
        (lambda batch: None, "rows 10 to 12.* a dict of columns", 10, None),
        (lambda batch: [{"n": 1}] * 3, "a dict of columns", 10, None),
        (lambda batch: {"n": [1, 2]}, "field 'n' has 2 values for 3 rows", 10, "n"),
        (lambda batch: {"n": 4}, "expected a column", 10, "n"),
        (lambda batch: {"m": [1, 2, 3]}, "field 'n'.* missing", 10, "n"),
        (lambda batch: {"n": [1, 2, 3], "m": [1, 2, 3]}, "'m' is not in the schema", 10, "m"),
        (lambda batch: {"n": np.array([1, 300, 3])}, r"row 11 \(stored row 111\): field 'n'.* 300", 11, "n"),
        (lambda batch: {"n": [1, 2, None]}, "row 12 .*None", 12, "n"),
        (lambda batch: {"n": np.ma.array([1, 2, 3], mask=[0, 1, 0])}, "row 11 .*None", 11, "n"),
        (lambda batch: {"n": np.ones((3, 2))}, "row 10 ", 10, "n"),
    ],
)
def test_a_bad_result_names_its_row_and_field(data, function, message, row, field):
    with pytest.raises(rf.SchemaError, match=message) as caught:
        data[100:].map_batches(function, {"n": "uint8"}).take([10, 11, 12])
    assert (caught.value.row, caught.value.field) == (row, field)


def test_other_mistakes(data):
    with pytest.raises(TypeError, match="map_batches needs a function"):
        data.map_batches("text")
    with pytest.raises(rf.SchemaError, match="no field 'other' to select"):
        data.map_batches(encode).select("other")[0]
    with pytest.raises(KeyError) as caught:
        data.map_batches(lambda batch: batch["text"]).take([9, 2])
    assert "the batch of rows [9, 2]" in caught.value.__notes__[0]
    with pytest.warns(RuntimeWarning, match="a map changes the value of field 'id'"):
        data.map_batches(lambda batch: {"id": batch["id"] + 1}).where(id=3)


class Encoder:
    made = 0

    def __init__(self):
        Encoder.made += 1

    def __call__(self, batch):
        return encode(batch)


def test_a_class_is_instantiated_once_in_each_process(data):
    view, before = data.map_batches(Encoder, SCHEMA), Encoder.made
    assert "map_batches(Encoder)" in repr(view)
    assert (view[1]["id"], view.select("id")[2]["id"], Encoder.made) == (1, 2, before + 1)
    assert (pickle.loads(pickle.dumps(view))[3]["id"], Encoder.made) == (3, before + 2)


def test_a_loader_resumes_whatever_the_function(data):
    plain, mapped = (rf.Loader(view, 8, shuffle=True) for view in (data, data.map_batches(encode, SCHEMA)))
    batches = iter(plain)
    next(batches)
    mapped.load_state_dict(plain.state_dict())
    assert_same(next(iter(mapped))["id"], next(batches)["id"])


def test_as_the_input_of_add_fields(path):
    view = rf.open(support.write(path, 20)).map_batches(encode)
    added = rf.add_fields(view, lambda batch: {"size": batch["codes"].shapes[:, 0]})
    assert [record["size"] for record in added] == [len(record["blob"]) for record in added]


def test_each_row_keeps_its_own_image_among_those_that_decode_alike(path, tmp_path):
    files = []
    for depth in (1, 2, 3):
        Image.fromarray(np.full((2, 2), depth, np.uint16)).save(file := io.BytesIO(), "PNG")
        files.append({"depth": file.getvalue()})
    rf.write(path, files, {"depth": "image"})
    view = rf.open(path).map_batches(dict, {"depth": "image"})
    rf.write(tmp_path / "copy", view)
    assert list(rf.open(tmp_path / "copy", images="bytes")) == pa.table(view).to_pylist() == files
