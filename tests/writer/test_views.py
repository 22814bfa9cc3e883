"""Writing a view: the same records however they are computed, and stored values copied as they are."""

import io
import json

import numpy as np
import pytest
import support
from PIL import Image
from support import assert_same

import recordfmt as rf
from recordfmt.schema import content


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return rf.open(support.write(tmp_path_factory.mktemp("data"), 300, compression={"blob": "zstd"}, shard_rows=128))


def contents(folder):
    return [shard.read_bytes() for shard in support.shards(folder)]


@pytest.mark.parametrize(
    "view",
    [
        lambda data: data.where("id % 3 = 1").shuffle(2).select(["note", "tokens", "blob"]),
        lambda data: data.select(["_row_id", "blob"])[::-7],
        lambda data: data[:0],
        lambda data: data.select("id").windows(4, 9),
        lambda data: data.shuffle(1).pack("tokens", 16),
        lambda data: data.pack("tokens", 16, method="best_fit").shuffle(),
        lambda data: data.shuffle(4).random_map(lambda record, rng: {"x": rng.random()}, {"x": "float32"}),
        lambda data: data.map_batches(lambda batch: {"n": batch["tokens"]}, {"n": "uint16[-1]"}).shuffle(),
        lambda data: rf.Loader([data[7:20], data.map(dict, data.schema)], 1).dataset,
    ],
)
def test_a_copy_has_the_records_of_its_view(data, path, view):
    view = view(data)
    assert rf.write(path, view, batch_size=50) == len(view)
    assert rf.open(path).schema == view.schema
    assert_same(list(rf.open(path)), list(view))


def test_a_copy_has_the_bytes_of_its_records_written_one_by_one(data, path, tmp_path):
    rf.write(path, data.shuffle(), shard_size=4000)
    rf.write(tmp_path / "loop", iter(data.shuffle()), data.schema, compression={"blob": "zstd"}, shard_size=4000)
    assert support.files(path) == support.files(tmp_path / "loop") and len(support.shards(path)) > 3


@pytest.mark.once
@pytest.mark.parametrize("schema", [None, {"place": "int16", "codes": "uint8[-1]", "note": "string?"}])
def test_any_number_of_processes_gives_the_same_shards(data, tmp_path, monkeypatch, schema):
    for module in ("job", "inferring"):
        monkeypatch.setattr(f"recordfmt.writer.view_job.{module}.SAMPLE_ROWS", 40)
    offset = 1

    def function(batch):
        places = np.arange(len(batch["id"]), dtype=np.int16) + offset
        return {"place": places, "codes": [list(blob) for blob in batch["blob"]], "note": batch["note"]}

    for processes in (0, 2):
        calls, view = [], data.shuffle().map_batches(function, schema)
        options = {"processes": processes, "batch_size": 32, "shard_rows": 100}
        rf.write(tmp_path / str(processes), view, progress=lambda *call, calls=calls: calls.append(call), **options)
        assert calls == sorted(calls) and (calls[0], calls[-1]) == ((0, 300), (300, 300)) and len(set(calls)) > 8
    assert contents(tmp_path / "0") == contents(tmp_path / "2")
    written = rf.open(tmp_path / "2")
    assert written.schema == (schema or {"place": "int16", "codes": "int64[-1]", "note": "string?"})
    assert written.take(range(300))["place"].tolist() == [row % 32 + 1 for row in range(300)]
    assert [bytes(record["codes"].tolist()) for record in written] == [record["blob"] for record in data.shuffle()]


@pytest.mark.once
def test_a_script_s_cached_functions_reach_the_workers(path, tmp_path):
    code = """
        import functools

        @functools.cache
        def factorial(n):
            return n * factorial(n - 1) if n else 1

        view = rf.open(sys.argv[1]).map(lambda record: {"x": factorial(record["id"])})
        rf.write(sys.argv[2], view, processes=1)
    """
    support.run(code, support.write(path, 5), tmp_path / "copy")
    assert [record["x"] for record in rf.open(tmp_path / "copy")] == [1, 1, 2, 6, 24]


def test_each_row_is_computed_once_though_the_schema_is_inferred(data, path, monkeypatch):
    monkeypatch.setattr("recordfmt.writer.view_job.inferring.SAMPLE_ROWS", 40)
    seen = []
    rf.write(path, data.map_batches(lambda batch: seen.extend(batch["id"].tolist()) or batch), batch_size=32)
    assert seen == support.ids(path) == list(range(300))


def test_columns_that_pass_through_keep_their_types(path, tmp_path):
    schema = {"a": "msgpack", "b": "string?", "c": "float16[-1,2]", "d": "uint8?", "e": "bytes[-1]"}
    rf.write(path, [{"a": [1, 2], "b": None, "c": [[1, 2]], "d": 3, "e": []}] * 3, schema)
    rf.write(tmp_path / "copy", rf.open(path).map_batches(lambda batch: batch | {"renamed": batch["a"]}))
    assert rf.open(tmp_path / "copy").schema == schema | {"renamed": "msgpack"}
    assert_same(list(rf.open(tmp_path / "copy", list(schema))), list(rf.open(path)))


def test_batches_that_differ_in_shape_give_a_size_that_varies(data, path):
    rf.write(path, data.map_batches(lambda batch: {"padded": batch["tokens"].pad()}), batch_size=3)
    assert rf.open(path).schema == {"padded": "int32[-1]"}


@pytest.mark.parametrize("processes", [0, pytest.param(1, marks=pytest.mark.once)])
def test_a_misfit_names_its_row_and_field_and_a_wider_schema(data, path, monkeypatch, processes):
    monkeypatch.setattr("recordfmt.writer.view_job.inferring.SAMPLE_ROWS", 10)
    view = data.map_batches(lambda batch: {"x": [0.5 if n == 71 else n for n in batch["id"].tolist()]})
    with pytest.raises(rf.SchemaError, match=r"row 71: field 'x'.* pass schema=\{'x': 'float64'\}") as caught:
        rf.write(path, view, batch_size=32, processes=processes)
    assert (caught.value.row, caught.value.field) == (71, "x")


def test_a_schema_may_narrow_or_reorder_stored_fields(data, path):
    with pytest.raises(rf.SchemaError, match="row 256: field 'id'"):
        rf.write(path, data.select("id"), {"id": "uint8"})
    with pytest.raises(rf.SchemaError, match="row 4: field 'note'"):
        rf.write(path, data.select("note")[1:], {"note": "string"})
    rf.write(path, [], {"blob": "bytes?", "id": "int64"})
    rf.write(path, data.select(["id", "blob"]), mode="append")
    assert list(rf.open(path)) == list(data.select(["blob", "id"]))


def test_stored_values_are_checked_but_not_decoded(path, tmp_path, monkeypatch):
    Image.new("RGB", (3, 2)).save(file := io.BytesIO(), "JPEG")
    schema = {"n": "int8", "image": "image?", "frames": "image[-1]", "meta": "msgpack", "words": "string[-1]"}
    records = [
        {"n": n, "image": file.getvalue(), "frames": [file.getvalue()], "meta": {"key": f"value {n}"}, "words": ["a"]}
        for n in range(5)
    ]
    rf.write(path, records, schema)
    view = rf.update(rf.open(path)[1:2], {"image": [None]}).where("n < 4").shuffle()
    with monkeypatch.context() as patch:
        for name in ["_unpack_msgpack", "_pack_nested", "_pack_list", "_unpack_image", "_pack_image"]:
            patch.setattr(content, name, lambda *_: pytest.fail("a value was converted"))
        rf.write(tmp_path / "copy", view)
    records[1]["image"] = None
    assert list(rf.open(tmp_path / "copy", images="bytes")) == [records[n] for n in view.take(range(4))["n"]]
    assert rf.open(tmp_path / "copy").lengths("image").max(axis=0).tolist() == [2, 3]
    support.flip(support.shards(path)[0], b"value 3")
    with pytest.raises(rf.CorruptError, match="'meta' fails its checksum") as caught:
        rf.write(tmp_path / "damaged", rf.open(path))
    assert caught.value.row == 3


def test_indexed_paths_stay_with_their_field(path, tmp_path):
    rf.write(path, [{"n": n, "meta": {"source": "ab"[n % 2]}} for n in range(6)], index=["meta.source"])
    for name, view in [("picked", rf.open(path)[1:]), ("mapped", rf.open(path)[1:].map_batches(lambda batch: batch))]:
        for _ in range(2):
            rf.write(tmp_path / name, view, resume=True, batch_size=4)
        assert rf.open(tmp_path / name).counts("meta.source") == {"a": 2, "b": 3}
        chosen = rf.open(tmp_path / name).where("meta.source = 'a'").to_arrow().read_all()
        assert chosen["meta"].to_pylist() == [{"source": "a"}] * 2
    assert rf.write(tmp_path / "without", rf.open(path).select("n")) == 6


@pytest.fixture
def labelled(tmp_path):
    metadata = {"classes": ["cat", "dog"], "field_classes": {"mood": ["calm", "wild"]}, "licence": "MIT"}
    rf.write(tmp_path / "pets", [{"label": n % 2, "target": n, "mood": 1} for n in range(4)], metadata=metadata)
    return rf.open(tmp_path / "pets")


def test_class_names_stay_only_with_their_fields(labelled, tmp_path):
    for name, view, expected in [
        ("label", labelled.select("label"), {"classes": ["cat", "dog"], "field_classes": {}}),
        ("other", labelled.select(["target", "mood"]), {"field_classes": {"mood": ["calm", "wild"]}}),
        ("renamed", labelled.map(lambda r: {"y": r["label"]}), {"classes": ["cat", "dog"], "field_classes": {}}),
    ]:
        rf.write(tmp_path / name, view)
        assert rf.open(tmp_path / name).metadata == expected | {"licence": "MIT"}


def test_a_map_that_changes_named_labels_is_pointed_out(labelled, path):
    swapped = labelled.shuffle().map_batches(lambda batch: batch | {"label": 1 - batch["label"]})
    with pytest.warns(RuntimeWarning, match="a map changes field 'label'"):
        rf.write(path, swapped)
    rf.write(path, labelled.shuffle(1).map(lambda record: record | {"target": 0}), mode="append")
    rf.write(path, swapped, metadata={"classes": ["dog", "cat"]}, mode="overwrite")
    assert json.loads(support.command("info", path, "--json"))["metadata"] == {"classes": ["dog", "cat"]}


def test_progress_for_any_records(path, capsys):
    calls = []
    rf.write(path, ({"n": n} for n in range(600)), progress=lambda *call: calls.append(call))
    assert calls == [(0, None), (256, None), (512, None), (600, None)]
    assert rf.write(path, rf.open(path), progress=True, mode="append") == 600 and not capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"processes": -1}, "processes"),
        ({"batch_size": 0}, "batch_size"),
        ({"progress": "yes"}, "progress must be"),
        ({"proceses": 2}, "'processes'"),
        ({"resume": "yes"}, "resume"),
    ],
)
def test_bad_options(data, path, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rf.write(path, data, **options)
    assert not path.exists()


def test_only_a_view_is_written_in_processes(path):
    with pytest.raises(ValueError, match="are for a recordfmt view, not list"):
        rf.write(path, [{"n": 1}], processes=2)
