"""A table that came from Arrow goes back with its types, and a type that no longer fits gives no wrong value."""

import datetime
import json
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import support
from support.strategies import png

import recordfmt as rf
from recordfmt.convert import convert
from recordfmt.export import arrow

pytestmark = pytest.mark.once

TENSOR = pa.fixed_shape_tensor(pa.float32(), [2, 1], dim_names=["row", "column"])
PARIS = pa.timestamp("ns", "Europe/Paris")


def extension(kind, values):
    return pa.ExtensionArray.from_storage(kind, pa.array(values, kind.storage_type))


def ordered(indices, categories):
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int8()), categories, ordered=True)


COLUMNS = {  # each of three rows, of which the second is null
    "paris": pa.array([1_700_000_000_123_456_789, None, -2_300_000_000 * 10**9], PARIS),  # in 1897, 561 s from UTC
    "offset": pa.array([0, None, -1], pa.timestamp("us", "-03:30")),
    "naive": pa.array([-62_200_000_000_000, None, 253_402_300_800_000], pa.timestamp("ms")),  # the years -2 and 10000
    "utc": pa.array([0, None, 1], pa.timestamp("ms", "UTC")),
    "date": pa.array([-800_000, None, 19_000], pa.date32()),
    "time32": pa.array([1, None, 86_399_999], pa.time32("ms")),
    "time64": pa.array([1, None, 86_399_999_999_999], pa.time64("ns")),
    "duration": pa.array([-5, None, 2**62], pa.duration("us")),
    "decimal": pa.array([Decimal("1e-10"), None, Decimal("-12.5")], pa.decimal128(20, 10)),
    "wide": pa.array([Decimal(10**60), None, Decimal(0)], pa.decimal256(70, 2)),
    "dictionary": pa.array(["b", None, "a"]).dictionary_encode(),
    "string": pa.array(["é", None, ""]),
    "large": pa.array(["é", None, ""], pa.large_string()),
    "view": pa.array(["x" * 20, None, ""], pa.string_view()),
    "binary": pa.array([b"\0", None, b""]),
    "digest": pa.array([b"ab", None, b"cd"], pa.binary(2)),
    "half": pa.array(np.float16([0.1, 0, np.inf]), mask=np.array([False, True, False])),
    "nothing": pa.nulls(3),
    "list": pa.array([[1], None, []], pa.list_(pa.uint8())),
    "holes": pa.array([[0.1, None], None, []], pa.large_list(pa.float32())),
    "rows": pa.array([[[1, 2]], None, [[], []]], pa.list_(pa.list_(pa.int16()))),
    "fixed": pa.array([[1, 2], None, [3, 4]], pa.list_(pa.field("element", pa.float32(), False), 2)),
    "pair": pa.array([["a", "b"], None, ["c", "d"]], pa.list_(pa.string(), 2)),
    "times": pa.array([[1, 2], None, []], pa.list_(PARIS)),
    "list_view": pa.array([[1], None, []], pa.list_view(pa.int8())),
    "struct": pa.array(
        [{"n": 1, "at": [5], "took": 3, "price": Decimal("1.50")}, None, {"n": 2}],
        pa.struct(
            [
                pa.field("n", pa.int8(), False),
                ("at", pa.list_(PARIS)),
                ("took", pa.duration("ms")),
                ("price", pa.decimal128(5, 2)),
            ]
        ),
    ),
    "map": pa.array([{"b": 1, "a": None}, None, {}], pa.map_(pa.string(), pa.int8())),
    "by_day": pa.array([{datetime.date(2024, 1, 2): [1]}, None, {}], pa.map_(pa.date32(), pa.list_(pa.int8()))),
    "tensor": extension(TENSOR, [[1, 2], None, [3, 4]]),
    "tensor_with_holes": extension(TENSOR, [[1, None], None, [3, 4]]),
    "permuted": extension(pa.fixed_shape_tensor(pa.int8(), [2, 1], permutation=[1, 0]), [[1, 2], None, [3, 4]]),
    "uuid": extension(pa.uuid(), [uuid.UUID(int=7).bytes, None, bytes(16)]),
    "json": extension(pa.json_(), ['{"a": 1}', None, "null"]),
}
NOT_IN_PARQUET = {  # as they are
    "seconds": pa.array([0, None, 1], pa.timestamp("s", "Asia/Kolkata")),
    "date64": pa.array([0, None, 86_400_000], pa.date64()),
    "ordered": ordered([2, None, 0], ["low", "unused", "high"]),
    "coded": pa.ListArray.from_arrays([0, None, 2, 2], pa.array([7, 7]).dictionary_encode()),
    "runs": pc.run_end_encode(pa.array(["a", None, "a"])),
    "interval": pa.array([(1, 2, 3), None, (0, 0, 0)], pa.month_day_nano_interval()),
    "empty": pa.array([{}, None, {}], pa.struct([])),
    "bool8": extension(pa.bool8(), [1, None, 0]),
}
EVENTS = pa.table(
    {
        "id": pa.array([0, 1], pa.int32()),
        "at": pa.array([0, 1], pa.timestamp("s", "UTC")),
        "took": pa.array([1000, 2000], pa.duration("ms")),
        "meta": pa.array([{"n": 1}, {"n": 2}], pa.struct({"n": pa.int8()})),
    }
)


def back(dataset):
    table = dataset.to_arrow().read_all()
    table.validate(full=True)
    return table


def assert_equal(got, expected):
    assert got.schema == expected.schema
    assert [name for name in got.column_names if not got[name].equals(expected[name])] == []


@pytest.fixture
def events(path):
    rf.write(path, EVENTS)
    return rf.open(path)


@pytest.mark.parametrize("rows", [slice(None), slice(1, 2), slice(2, 3), slice(0)], ids=str)
def test_every_type_goes_back(path, rows):
    table = pa.table(COLUMNS | NOT_IN_PARQUET)[rows]
    rf.write(path, table)
    got = back(rf.open(path))
    coded = ["dictionary", "coded"]  # which come back with only the values that they use
    assert got.select(coded).schema == table.select(coded).schema
    assert got.select(coded).to_pylist() == table.select(coded).to_pylist()
    if len(table):
        assert_equal(got.drop_columns(coded), table.drop_columns(coded))
    assert got.schema == table.schema


@pytest.mark.parametrize("name", ["t.parquet", "t.feather"])
def test_every_type_goes_back_from_a_file_to_a_file(path, tmp_path, name, monkeypatch):
    table = pa.table(COLUMNS)
    (pq.write_table if name == "t.parquet" else pa.feather.write_feather)(table, tmp_path / name)
    convert(tmp_path / name, path)
    assert_equal(back(rf.open(path)), table)
    support.command("export", path, tmp_path / "out.parquet", "--typed")
    assert_equal(pq.read_table(tmp_path / "out.parquet"), table)
    monkeypatch.setattr(arrow, "BATCH_BYTES", 1)
    assert_equal(back(rf.open(path)), table)  # so all batches have one dictionary


@pytest.mark.filterwarnings("default")
def test_a_type_that_parquet_lacks_is_exported_as_it_is_stored(path, tmp_path):
    rf.write(path, pa.table(NOT_IN_PARQUET))
    assert "field 'runs' came from" in support.command("export", path, tmp_path / "out.parquet", "--typed")
    assert pq.read_table(tmp_path / "out.parquet")["runs"].to_pylist() == ["a", None, "a"]


def test_times_beyond_arrow_s_calendar(path):
    table = pa.table(
        {"t": pa.array([2**63 - 1, -(2**62)], pa.timestamp("us", "UTC")), "c": pa.array([-1, 90_000], pa.time32("s"))}
    )
    rf.write(path, table)
    assert rf.open(path).to_arrow().read_all().equals(table)


def test_nullability_and_a_column_s_metadata(path):
    schema = pa.schema([pa.field("a", pa.int8(), False, {"unit": "m"}), pa.field("b", pa.int8())])
    rf.write(path, pa.table([[1], [2]], schema=schema))
    assert rf.open(path).schema == {"a": "int8", "b": "int8"}
    assert back(rf.open(path)).schema.equals(schema, check_metadata=True)


def test_frames_of_pandas_and_polars(path):
    size = pd.Categorical(["L", "S"], ["S", "M", "L"], ordered=True)
    month = pd.period_range("2024-01", periods=2, freq="M")
    frame = pd.DataFrame({"size": size, "month": month, "at": pd.date_range("2024-03-31", periods=2, tz="Europe/Oslo")})
    rf.write(path, frame)
    pd.testing.assert_frame_equal(back(rf.open(path)).to_pandas(), frame)
    frame = pl.DataFrame(
        {"e": ["b"], "c": ["x"], "v": [[1, 2]]},
        {"e": pl.Enum(["c", "b"]), "c": pl.Categorical, "v": pl.Array(pl.Int8, 2)},
    )
    rf.write(path, frame, mode="overwrite")
    again = pl.DataFrame(rf.open(path).to_arrow())
    assert again.schema == frame.schema and again.equals(frame)


def test_the_types_are_no_part_of_users_metadata(events, path, tmp_path):
    renamed = rf.rename_fields(events, {"at": "when"})
    assert renamed.metadata == json.loads(support.command("info", path, "--json"))["metadata"] == {}
    assert json.loads(pa.table(renamed).schema.metadata[b"recordfmt"])["metadata"] == {}
    assert rf.diff(events, renamed).changed_metadata == []
    assert pa.table(events).schema.types == [pa.int32(), pa.large_string(), pa.int64(), pa.large_binary()]


def test_a_required_type_is_the_one_that_goes_back(path):
    rf.write(path, EVENTS.append_column("v", [[[1.0], [2.0]]]), {"id": "int64", "took": "float64", "v": "float64[1]"})
    expected = [pa.int64(), EVENTS["at"].type, pa.float64(), EVENTS["meta"].type, pa.list_(pa.float64(), 1)]
    assert back(rf.open(path)).schema.types == expected


def test_views_copies_and_plain_exports_keep_the_types(events, path, tmp_path):
    assert_equal(back(events.where(id=1).select(["took", "at"])), EVENTS[1:].select(["took", "at"]))
    rf.write(tmp_path / "copy", events[::-1], metadata={"a": 1})
    assert_equal(back(rf.open(tmp_path / "copy")), EVENTS.take([1, 0]))
    assert back(events.select("took").windows(2))["took"].to_pylist() == [[1000, 2000]]
    for name in ("plain.parquet", "folder"):
        support.command("export", path, tmp_path / name)
        convert(tmp_path / name, tmp_path / "again", mode="overwrite")
        assert_equal(back(rf.open(tmp_path / "again")), EVENTS)


def test_a_map_may_have_changed_a_unit(events, tmp_path):
    in_seconds = events.map(lambda record: record | {"took": record["took"] // 1000}, events.schema)
    expected = EVENTS.set_column(2, "took", [[1, 2]])
    assert_equal(back(in_seconds), expected)
    rf.write(tmp_path / "copy", in_seconds)
    assert_equal(back(rf.open(tmp_path / "copy")), expected)


def test_types_follow_their_fields_through_edits(events, tmp_path):
    ds = rf.rename_fields(events, {"took": "at", "at": "took"})
    assert_equal(back(ds), EVENTS.rename_columns(["id", "took", "at", "meta"]))
    rf.write(tmp_path / "copy", ds.select("id"))
    for without in (rf.drop_fields(ds, "at"), rf.open(tmp_path / "copy")):
        assert back(rf.add_fields(without, {"at": [7, 8]}))["at"].to_pylist() == [7, 8]


def test_an_update_that_fits_keeps_the_type(events, path):
    rf.update(events[1:], {"at": ["2024-01-02 03:04:05Z"], "meta": [{}]})
    rf.compact(path)
    row = back(rf.open(path)).to_pylist()[1]
    assert (row["at"], row["meta"]) == (datetime.datetime(2024, 1, 2, 3, 4, 5, tzinfo=datetime.UTC), {"n": None})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("paris", "soon"),
        ("utc", "2024-01-02 03:04:05.0001Z"),
        ("naive", "2024-01-02"),
        ("date", "2024-02-30"),
        ("decimal", "007"),
        ("ordered", "medium"),
        ("digest", b"abc"),
        ("nothing", "something"),
        ("pair", ["a"]),
        ("holes", [0.1]),
        ("json", "{"),
        ("struct", {"n": 300}),
        ("struct", {"n": None}),
        ("struct", {"n": 1, "new": 2}),
        ("map", {"a": 0.5}),
        ("tensor_with_holes", [[1.0, 2.0]]),
    ],
    ids=str,
)
def test_a_value_that_no_longer_fits_comes_as_it_is_stored(path, name, value):
    rf.write(path, pa.table({name: (COLUMNS | NOT_IN_PARQUET)[name]}))
    rf.write(path, [{name: value}], mode="append")
    with pytest.warns(RuntimeWarning, match=f"row 3: field '{name}' has .* does not go back"):
        got = back(rf.open(path))[name].to_pylist()

    def without_nones(value):
        return {key: one for key, one in value.items() if one is not None} if isinstance(value, dict) else value

    assert list(map(without_nones, got)) == [without_nones(record[name]) for record in rf.open(path)]


def test_more_values_than_a_dictionary_can_number(path):
    rf.write(path, pa.table({"d": pa.array(["a"], pa.dictionary(pa.int8(), pa.string()))}))
    rf.write(path, [{"d": str(n)} for n in range(200)], mode="append")
    with pytest.warns(RuntimeWarning, match="field 'd'"):
        assert back(rf.open(path))["d"].to_pylist() == ["a", *map(str, range(200))]


def test_rows_with_the_same_types_are_joined(events, path, tmp_path):
    rf.write(path, EVENTS.to_reader(), mode="append")
    rf.write(path, list(events), mode="append")
    rf.write(tmp_path / "other", EVENTS.drop_columns("id").add_column(0, "id", EVENTS["id"]))
    rf.merge([path, tmp_path / "other"], tmp_path / "merged")
    assert_equal(back(rf.open(tmp_path / "merged")), pa.concat_tables([EVENTS] * 4))


def test_counts_of_different_units_are_no_durations(events, path, tmp_path):
    in_seconds = EVENTS.set_column(2, "took", EVENTS["took"].cast(pa.duration("s")))
    rf.write(tmp_path / "other", in_seconds)
    with pytest.warns(RuntimeWarning, match=r"'took' is duration\[s\] in .* and duration\[ms\] in an earlier part"):
        rf.merge([path, tmp_path / "other"], tmp_path / "merged")
    joined = [rf.open(tmp_path / "merged"), rf.open([path, tmp_path / "other"])]
    with pytest.raises(rf.SchemaError, match=r"'took' is duration\[ms\] in the dataset but duration\[s\] in the table"):
        rf.write(path, in_seconds, mode="append")
    with pytest.warns(RuntimeWarning, match=r"'took' is duration\[ms\] in .* and duration\[s\] in the new rows"):
        rf.write(path, rf.open(tmp_path / "other"), mode="append")
    for ds in (*joined, rf.open(path)):
        assert back(ds)["took"].to_pylist() == [1000, 2000, 1, 2]
        assert back(ds)["at"].type == EVENTS["at"].type


def test_files_with_different_types(path, tmp_path):
    (tmp_path / "files").mkdir()
    for unit, number in (("s", pa.int8()), ("ms", pa.int16())):
        table = pa.table({"took": pa.array([1], pa.duration(unit)), "n": pa.array([1], number)})
        pa.feather.write_feather(table, tmp_path / "files" / f"{unit}.feather")
    convert(tmp_path / "files", path)
    assert_equal(back(rf.open(path)), pa.table({"took": pa.array([1, 1000], pa.duration("ms")), "n": [1, 1]}))


def test_files_go_back_with_their_paths(path):
    files = [{"bytes": png(1, 1), "path": "a.png"}, None, {"bytes": png(2, 1), "path": None}]
    table = pa.table({"file": files, "n": [0, 1, 2]})
    rf.write(path, table)
    ds = rf.rename_fields(rf.open(path), {"file_path": "name"})
    assert_equal(back(ds), table)
    assert back(ds.select("file"))["file"][0].as_py() == {"bytes": png(1, 1), "path": None}
    with pytest.warns(RuntimeWarning, match="row 0: field 'file' has no file for the path 'a.png'"):
        got = back(rf.update(ds.where(n=0), {"file": [None]}))
    assert got.to_pylist()[0] == {"file": None, "name": "a.png", "n": 0}


def test_features_and_their_settings_come_from_a_card(path, tmp_path):
    (tmp_path / "repository/data").mkdir(parents=True)
    pq.write_table(pa.table({"a": [{"bytes": b"RIFF", "path": "a.wav"}]}), tmp_path / "repository/data/train.parquet")
    card = "dataset_info: {features: [{name: a, dtype: {audio: {sampling_rate: 16000, decode: false}}}]}"
    (tmp_path / "repository/README.md").write_text(f"---\n{card}\n---\n")
    convert(tmp_path / "repository", path)
    features = json.loads(back(rf.open(path)).schema.metadata[b"huggingface"])["info"]["features"]
    assert features == {"a": {"_type": "Audio", "sampling_rate": 16000, "decode": False}}


def test_a_feature_that_a_manifest_cannot_hold_is_left_out(path):
    described = '{"info": {"features": {"a": {"_type": "Audio", "sampling_rate": NaN}}}}'
    table = pa.table({"a": [{"bytes": b"RIFF", "path": "a.wav"}]}, metadata={"huggingface": described})
    rf.write(path, table, {"a": "bytes"})
    assert back(rf.open(path)).equals(table.replace_schema_metadata(), check_metadata=True)


@pytest.mark.parametrize("entry", [7, {"field": "int64"}, {"field": "int64", "arrow": "AAAA"}])
def test_an_entry_that_cannot_be_read_is_passed_over(path, entry):
    rf.write(path, [{"n": 1}], metadata={"recordfmt.arrow": {"n": entry}})
    assert_equal(back(rf.open(path)), pa.table({"n": [1]}))
