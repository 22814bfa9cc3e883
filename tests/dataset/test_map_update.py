"""`update=`: the maps give what a map of whole records would, and leave the other fields alone."""

import io
import pickle
import weakref

import numpy as np
import pyarrow as pa
import pytest
import support
from PIL import Image
from support import assert_same, changes

import recordfmt as rf
from recordfmt.format.record.reader import RecordReader
from recordfmt.images import RandomResizedCrop
from recordfmt.samplers import Balanced, Buckets

pytestmark = pytest.mark.once
ROWS = 24
SCHEMA = support.SCHEMA | {"label": "int8", "score": "float32?", "meta": "msgpack", "photo": "image"}
UPDATE = {"tokens": "int64[-1]", "score": "float64", "count": "int16"}


def jpeg(row):
    file = io.BytesIO()
    Image.new("RGB", (8 + row % 3, 8), (row, 0, 200)).save(file, "JPEG")
    return file.getvalue()


def write(path, **options):
    extras = [
        {"label": n % 3, "score": n / 2 if n % 4 else None, "meta": {"n": n}, "photo": jpeg(n)} for n in range(ROWS)
    ]
    records = [support.record(n) | extra for n, extra in enumerate(extras)]
    rf.write(path, records, SCHEMA, metadata={"classes": ["a", "b", "c"]}, **options)
    return path


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return write(tmp_path_factory.mktemp("data"), compression="zstd", shard_rows=10)


@pytest.fixture
def data(stored):
    return rf.open(stored)


@pytest.fixture
def unpacked(monkeypatch):
    """The name of the field of each value that is unpacked from now on."""
    names, unpack = [], RecordReader._unpack_value
    monkeypatch.setattr(RecordReader, "_unpack_value", lambda *given: names.append(given[1]) or unpack(*given))
    return names


def double(record, rng=None):
    assert list(record) == ["tokens", "score"]
    assert type(record["score"]) in (float, type(None))
    score = (record["score"] or -1) + (rng.random() if rng else 0)
    return {"tokens": record["tokens"] * 2, "score": score, "count": len(record["tokens"])}


def double_batch(batch):
    assert list(batch) == ["tokens", "score"]
    tokens = batch["tokens"]
    return {"tokens": [row * 2 for row in tokens], "score": batch["score"].filled(-1), "count": tokens.shapes[:, 0]}


def double_whole(record, rng=None):
    return record | double({name: record[name] for name in ("tokens", "score")}, rng)


def never(*arguments):
    raise AssertionError("the function was called")


def updated(data, method):
    return getattr(data, method)(double_batch if method == "map_batches" else double, update=UPDATE)


METHODS = pytest.mark.parametrize("method", ["map", "random_map", "map_batches"])


@METHODS
@pytest.mark.parametrize(
    ("below", "above"),
    [
        (lambda data: data, lambda view: view),
        (lambda data: data.shuffle(1), lambda view: view.where(label=1)),
        (lambda data: data, lambda view: view.shuffle(2).select(["note", "count"]).select("count")),
        (lambda data: data, lambda view: view.select(["count", "label"]).windows(3)),
        (lambda data: data.random_map(lambda record, rng: record | {"id": rng.integers(99)}, data.schema), lambda v: v),
        (lambda data: rf.Loader([data[5:9], data], 1).dataset, lambda view: pickle.loads(pickle.dumps(view))),
    ],
)
def test_it_reads_as_a_map_of_whole_records_does(stored, method, below, above):
    data = below(rf.open(stored, images="raw"))
    whole = (data.random_map if method == "random_map" else data.map)(double_whole, SCHEMA | UPDATE)
    got, expected = above(updated(data, method)), above(whole)
    assert_same(got.schema, expected.schema)
    assert_same(list(got), list(expected))
    assert_same(got[-1], expected[-1])
    for rows in ([4, 0, 4], []):
        assert_same(got.take(rows), expected.take(rows))
    assert_same(list(rf.Loader(got, 9, shuffle=True)), list(rf.Loader(expected, 9, shuffle=True)))


@METHODS
def test_other_columns_are_the_kernel_s(data, method, unpacked):
    for rows in ([3, 1, 2], []):
        batch = updated(data, method).take(rows)
        assert type(batch["photo"]) is rf.Ragged
        assert "photo" not in unpacked  # which is how one record's image is decoded
        assert_same(batch["photo"], data.take(rows)["photo"])


def test_windows_below_give_the_function_the_same_values_in_any_read(data):
    windows = data.select(["id", "score"]).map(dict, {"id": "int64", "score": "float32?"}).windows(2)
    view = windows.map(lambda row: {"score": row["score"].filled(-1)}, update={"score": "float32[2]"})
    assert view.take([0, 1])["score"].tolist() == [view[0]["score"].tolist(), view[1]["score"].tolist()]
    assert view[0]["score"].tolist() == [-1, 0.5]


def test_inputs_are_decoded_one_at_a_time(data):
    seen = []

    def corner(record):
        assert all(photo() is None for photo in seen)
        seen.append(weakref.ref(record["photo"]))
        return {"photo": record["photo"][0, 0].tolist()}

    assert data.map(corner, update={"photo": "uint8[3]"}).take(range(5))["photo"].shape == (5, 3)


@METHODS
def test_what_is_not_selected_is_not_read_or_computed(path, method):
    support.flip(support.shards(write(path))[0], b"blob-000002")
    view = updated(rf.open(path), method)
    with pytest.raises(rf.CorruptError, match="blob"):
        view.take([2])
    assert support.records_of(view.select(["count", "_row_id"]).take([2]), {"count": "", "_row_id": ""}) == [
        {"count": 2, "_row_id": 2}
    ]
    unused = getattr(rf.open(path), method)(never, update={"blob": "string"})
    assert unused.select(["label", "id"])[2] == {"label": 2, "id": 2}
    assert len(unused.pack("tokens", 8)[0]["tokens"]) == 8
    with pytest.raises(rf.SchemaError, match="no field 'tokens'"):
        view.select("count").select("tokens")


def test_a_damaged_row_can_be_skipped(path):
    support.flip(support.shards(write(path))[0], b"blob-000002")
    with pytest.warns(RuntimeWarning, match="blob"):
        batches = list(rf.Loader(updated(rf.open(path), "random_map"), 8, on_corrupt="skip"))
    assert set(changes.ids(batches)) == set(range(ROWS)) - {2}


@pytest.mark.parametrize("options", [{"schema": SCHEMA}, {"update": {"id": "int64", "score": "float32?"}}])
@pytest.mark.parametrize("read", [list, lambda view: view.take(range(ROWS)), lambda view: list(rf.Loader(view, 5))])
def test_a_map_below_runs_once_for_a_row(data, options, read):
    calls = []
    read(updated(data.map(lambda record: calls.append(record["id"]) or record, **options), "map"))
    assert calls == list(range(ROWS))


def test_random_numbers_stay_when_another_random_map_is_dropped(data):
    def noise(record, rng):
        return dict.fromkeys(record, rng.random())

    view = data.random_map(noise, update={"id": "float64"}).random_map(noise, update={"label": "float64"})
    batch = view.take([0, 1])
    assert batch["id"].tolist() != batch["label"].tolist()
    assert batch["label"].tolist() == view.select("label").take([0, 1])["label"].tolist()
    assert batch["label"][1] == view[1]["label"]


def test_queries_on_other_fields_call_nothing(data):
    view = data.map(never, update={"blob": "string"})
    assert len(view.where("label = 1 AND len(tokens) < 99")) == 8
    assert view.counts("label") == data.counts("label")
    assert_same(view.lengths("tokens"), data.lengths("tokens"))
    for sampler in (Balanced("label"), Buckets("tokens")):
        assert len(rf.Loader(view, 4, sampler=sampler))


def test_queries_on_updated_fields_warn_as_for_any_map(data):
    view = data.map(lambda record: {"label": 0, "tokens": [1]}, update={"label": "int8", "tokens": "int8[-1]"})
    with pytest.warns(RuntimeWarning, match="a map changes the value of field 'label'"):
        view.where(label=1)
    with pytest.warns(RuntimeWarning, match="a map changes the length of field 'tokens'"):
        view.lengths("tokens")
    with pytest.raises(rf.SchemaError, match="a map has changed the length"):
        view.pack("tokens", 8)[0]
    with pytest.raises(rf.Error, match="count"):
        updated(data, "map").where(count=1)


def test_labels_that_pass_through_keep_their_classes(data, path):
    other = rf.update_metadata(rf.open(write(path)), {"classes": ["c", "b", "a"]})
    with pytest.warns(RuntimeWarning, match="the classes differ"):
        rf.Loader([updated(data, "map"), updated(other, "map")], 2)
    rf.Loader([data, other.map(lambda record: {"label": 2 - record["label"]}, update={"label": "int8"})], 2)


def test_wrong_arguments_and_results(data):
    with pytest.raises(ValueError, match="either schema, for all fields, or update"):
        data.map(dict, SCHEMA, update=UPDATE)
    with pytest.raises(rf.SchemaError, match="no field 'foto' to update; did you mean 'photo'.*also name those"):
        data.map(dict, update={"foto": "image"})
    with pytest.raises(rf.SchemaError, match="give the earlier map a schema"):
        data.map(dict).map(dict, update=UPDATE)
    with pytest.raises(rf.SchemaError, match="maps names to types"):
        data.map(dict, update=["photo"])
    with pytest.raises(rf.SchemaError, match=r"row 0 \(stored row 5\): field 'count': expected int16, but it is miss"):
        data[5:].map(dict, update={"id": "int64", "count": "int16"}).take([0])
    with pytest.raises(rf.SchemaError, match="field 'label' is not in the schema"):
        data.map_batches(lambda batch: batch | {"label": batch["id"]}, update={"id": "int64"})[0]


@METHODS
@pytest.mark.parametrize("edited", [False, True])
def test_writing_copies_the_other_fields_as_stored(tmp_path, method, edited, unpacked):
    data = rf.open(write(tmp_path / "data", compression="zstd"))
    if edited:
        data = rf.update(data[3:5], {"meta": [{"new": 1}, {"new": 2}]})
    view = updated(data.shuffle(1), method)[2:]
    unpacked.clear()
    rf.write(tmp_path / "copy", view, batch_size=7)
    assert not unpacked
    copy = rf.open(tmp_path / "copy")
    assert (copy.schema, copy.metadata) == (view.schema, data.metadata)
    assert_same(list(copy), list(view))
    assert all(row["photo"] == jpeg(row["id"]) for row in rf.open(tmp_path / "copy", images="bytes"))
    assert rf.verify(tmp_path / "copy").ok


def test_writing_keeps_the_chunks_of_other_fields(tmp_path, monkeypatch):
    schema, volume = {"id": "int64", "scan": "int16[-1,-1]?"}, np.arange(4000, dtype=np.int16).reshape(40, 100) // 9
    records = [(n, None if n == 2 else volume + n) for n in range(5)]
    rf.write(tmp_path / "data", records, schema, chunks={"scan": (16, 64)}, compression="zstd")
    monkeypatch.setattr("recordfmt.writer.view_job.passing.STREAM_BYTES", 1)
    monkeypatch.setattr("recordfmt.format.record.decompressor.Decompressor.join_chunks", never)
    rf.write(tmp_path / "copy", rf.open(tmp_path / "data").map(dict, update={"id": "int64"}))
    assert support.shards(tmp_path / "copy")[0].read_bytes() == support.shards(tmp_path / "data")[0].read_bytes()


def test_writing_with_other_types_and_in_processes(data, path):
    def measure(record):
        return record | {"width": record["photo"].shape[1]}

    view = data.map(measure, update={"photo": "image", "width": "int8"})
    rf.write(path, view, dict(reversed(view.schema.items())) | {"label": "float32", "id": "int64?"}, processes=1)
    rows = [(row["photo"], row["width"], row["label"], row["meta"]) for row in rf.open(path, images="bytes")]
    assert_same(rows, [(jpeg(n), 8 + n % 3, float(n % 3), {"n": n}) for n in range(ROWS)])


def test_exporting_keeps_files_and_arrow_types(data, path, unpacked):
    table = pa.table(updated(data, "map").select(["photo", "count"]))
    assert not unpacked
    assert table["photo"].to_pylist() == list(map(jpeg, range(ROWS)))
    times = pa.array([1, 2], pa.duration("s"))
    rf.write(path, pa.table({"kept": times, "changed": times}))
    schema = rf.open(path).map(dict, update={"changed": rf.open(path).schema["changed"]}).to_arrow().schema
    assert schema.field("kept").type == times.type != schema.field("changed").type


def test_an_export_decodes_only_the_images_that_functions_get(path, unpacked):
    rf.write(path, [dict.fromkeys("abc", jpeg(1))], dict.fromkeys("abc", "image"))
    view = rf.open(path, images={"b": "pil"}).map(lambda record: {"a": record["a"][:2]}, update={"a": "image"})
    view = view.map(lambda record: {"b": record["b"].width}, update={"b": "int8"})
    (row,) = pa.table(view).to_pylist()
    assert (Image.open(io.BytesIO(row["a"])).size, row["b"], row["c"]) == ((9, 2), 9, jpeg(1))
    assert unpacked == ["a", "b"]


def test_a_write_resumes_only_with_the_same_update(data, path):
    calls, failing = [], {16}

    def note(record):
        calls.append(record["id"])
        if record["id"] in failing:
            raise KeyError("stop")
        return record

    with pytest.raises(KeyError):
        rf.write(path, data.map(note, update={"id": "int64"}))
    failing.clear()
    for other in (data.map(note, SCHEMA), data.map(note, update={"id": "int64", "label": "int8"})):
        with pytest.raises(rf.UnfinishedError, match=r"had the maps \[\"map, update=\['id'\]\"\]"):
            rf.write(path, other, resume=True)
    calls.clear()
    rf.write(path, data.map(note, update={"id": "int64"}), resume=True, recheck=False)
    assert calls == list(range(16, ROWS))
    assert_same(list(rf.open(path)), list(data))


def test_an_epoch_continues_on_data_that_has_gained_the_field(path):
    def loader(name):
        view = rf.open(path).random_map(lambda record, rng: {name: rng.random()}, update={name: "float64"})
        return rf.Loader(view.where("label < 3").select(["id", name]), 4, shuffle=True)

    changes.write(path)
    state, rest = changes.stop(loader("x"))
    noise = {n: x for batch in rest for n, x in zip(batch["id"].tolist(), batch["x"].tolist(), strict=True)}
    changes.change(path)
    rf.add_fields(rf.open(path), {"new": [0.5] * len(rf.open(path))})
    resumed = changes.continued(loader("new"), state)
    explained = [document["row_id"] for document in resumed.explain(2)]
    batches = list(resumed)
    assert changes.ids(batches) == changes.without(changes.DELETED, rest)
    assert [x for batch in batches for x in batch["new"].tolist()] == [noise[n] for n in changes.ids(batches)]
    assert explained == batches[0]["id"].tolist()


@pytest.mark.parametrize("name", ["photo", "label"])
def test_a_random_crop_below_is_the_same_and_made_once(stored, path, name, monkeypatch):
    data, rows, column = rf.open(stored, images=RandomResizedCrop(4)), [], RandomResizedCrop.column
    view = data.random_map(lambda record, rng: record, update={name: data.schema[name]})
    expected = list(rf.Loader(data, 8, shuffle=True))
    monkeypatch.setattr(RandomResizedCrop, "column", lambda *given: rows.extend(given[-1]) or column(*given))
    assert_same(list(rf.Loader(view, 8, shuffle=True)), expected)
    assert len(rows) == ROWS
    rf.write(path, view.shuffle(3))
    assert len(rows) == 2 * ROWS
    assert_same(list(rf.open(path)), list(data.shuffle(3)))


@METHODS
def test_a_patch_of_a_lazy_value_reads_nothing_else_of_it(tmp_path, method):
    volume = np.arange(6400, dtype=np.int16).reshape(80, 80)
    records = [(volume + 7000 * n, bytes([n]) * 9, n) for n in range(3)]
    schema = {"scan": "int16[-1,-1]", "file": "bytes", "label": "int8"}
    rf.write(tmp_path / "data", records, schema, chunks={"scan": (8, 80)})
    support.flip(support.shards(tmp_path / "data")[0], volume[-1].tobytes())

    def corner(given, rng=None):
        scans = given["scan"]
        return {"scan": [scan[:2, :2] for scan in scans] if method == "map_batches" else scans[:2, :2]}

    view = getattr(rf.open(tmp_path / "data", lazy=["scan", "file"]), method)(corner, update={"scan": "int16[2,2]"})
    batch = view.take([0, 1, 2])
    assert batch["scan"].tolist() == [scan[:2, :2].tolist() for scan, _, _ in records]
    assert [file.read() for file in batch["file"]] == [file for _, file, _ in records]
    rf.write(tmp_path / "copy", view)
    assert_same(rf.open(tmp_path / "copy").take([0, 1, 2]), batch | {"file": [file for _, file, _ in records]})
