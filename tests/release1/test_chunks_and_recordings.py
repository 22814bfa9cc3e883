"""Release 1 refuses chunked values, audio and video by name, however they got into a dataset, and destroys none."""

import json
import os
import shutil

import pytest
from freeze_release import newer
from support.disk import image_of
from support.spec_reader import SPEC, reader

import recordfmt as rf
from recordfmt.maintenance.reindex import reindex
from recordfmt.maintenance.repair import repair

pytestmark = pytest.mark.once
FILES = reader.Shard(SPEC / "conformance/valid/audio-video-chunks/data.rec").row(0)
# For each entry of `requires`: a type and a value that need it, and the writer's options.
FEATURES = {
    "chunks": ("bytes", b"0123456789", {"chunks": {"x": 4}}),
    "audio": ("audio", FILES["clip"], {}),
    "video": ("video", FILES["film"], {}),
}
OLD = [{"n": 1, "text": "a"}]
BLOBS = {"n": "int64", "x": "bytes"}


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def is_refusal(outcome, feature):
    return outcome.get("error") == "UnsupportedError" and f"'{feature}'" in outcome["message"]


def interrupt(path, records, *arguments, **options):
    with pytest.raises(KeyboardInterrupt), rf.Writer(path, *arguments, **options) as writer:
        for record in records:
            writer.write(record)
        writer.checkpoint()
        raise KeyboardInterrupt


def test_datasets_and_unfinished_jobs(release1, tmp_path):
    paths, states = {}, ("written", "no rows", "added", "unfinished", "replacing", "lost")
    for feature, (kind, value, options) in FEATURES.items():
        schema, records = {"n": "int64", "x": kind}, [{"n": 1, "x": value}]
        own = {state: tmp_path / f"{len(paths)}-{number}" for number, state in enumerate(states)}
        paths |= {(feature, state): path for state, path in own.items()}
        rf.write(own["written"], records, schema, **options)
        rf.write(own["no rows"], [], schema, **options)
        shutil.copytree(own["written"], own["lost"], ignore=shutil.ignore_patterns("manifest.json"))
        for state in ("replacing", "added"):
            rf.write(own[state], OLD, newer.SCHEMA)
        rf.add_fields(rf.open(own["added"]), {"x": [value]}, {"x": kind}, **options)
        for state in ("unfinished", "replacing"):
            interrupt(own[state], records, schema, mode="overwrite", **options)

    before = {key: image_of(path) for key, path in paths.items()}
    reads, changes = (release1.call(each, [*paths.values()]) for each in (newer.read_each, newer.change_each))
    for ((feature, state), path), read, changed in zip(paths.items(), reads, changes, strict=True):
        if state == "replacing":  # whose published rows are still the old ones
            assert read["open"] == {"result": OLD}
        elif state in ("unfinished", "lost"):
            assert is_refusal(read["repair"], feature) and "error" in read["open"] and "error" in read["merge"]
        else:
            assert all(is_refusal(outcome, feature) for outcome in read.values()), (feature, state, read)
        if state == "lost":  # it makes a new dataset beside the shards, as beside any stray files
            assert image_of(path).items() >= before[feature, state].items()
        else:
            assert all("error" in outcome for outcome in changed.values()), (feature, state, changed)
            assert image_of(path) == before[feature, state]

    for feature, (kind, value, options) in FEATURES.items():
        path, records = paths[feature, "unfinished"], [{"n": 1, "x": value}, {"n": 2, "x": value}]
        with rf.Writer(path, {"n": "int64", "x": kind}, mode="overwrite", resume=True, **options) as writer:
            assert writer.rows == 1
            writer.write(records[1])
        assert list(rf.open(path)) == records


def chunked(path):
    rf.write(path, [{"n": n, "x": b"%010d" % n} for n in range(4)], BLOBS, chunks={"x": 4}, shard_rows=3)
    return path


def unchunked(path):
    rf.write(path, [{"n": 9, "x": b"9"}], BLOBS)
    return path


def end_chunking(path):
    rf.write(path, [{"n": 4, "x": b"4" * 10}], mode="append", chunks={"x": None})
    return path


def repair_without_manifest(source, path):
    (source / "manifest.json").unlink()
    repair(source, path)


def purged(path):
    rf.delete(rf.open(path)[:1])
    rf.purge(path)


def edited(edit):
    """Give the route that makes an edit to a copy."""
    return lambda source, path: edit(shutil.copytree(source, path))


# Ways in which the values of a chunked dataset get into other files or under another manifest.
ROUTES = {
    "write a view": lambda source, path: rf.write(path, rf.open(source)[::-1]),
    "write a view, unchunked": lambda source, path: rf.write(path, rf.open(source), chunks={"x": None}),
    "append a view": lambda source, path: rf.write(unchunked(path), rf.open(source), mode="append"),
    "append with chunks": lambda source, path: rf.write(
        unchunked(path), rf.open(source), mode="append", chunks={"x": 3}
    ),
    "merge": lambda source, path: rf.merge([unchunked(path.with_name("first")), source], path),
    "merge onto": lambda source, path: rf.merge([source], unchunked(path), mode="append"),
    "merge a shard": lambda source, path: rf.merge([min(source.glob("*.rec"))], path),
    "merge, chunking ended": lambda source, path: rf.merge([end_chunking(source)], path),
    "repair": repair,
    "repair with no manifest": repair_without_manifest,
    "repair, chunking ended": lambda source, path: repair(end_chunking(source), path),
    "end chunking": edited(end_chunking),
    "reindex": edited(lambda path: reindex(end_chunking(path), [])),
    "update": edited(lambda path: rf.update(rf.open(path)[:1], {"x": b"0123456789"})),
    "compact": edited(lambda path: rf.compact(end_chunking(path))),
    "purge": edited(purged),
    "purge, chunking ended": edited(lambda path: purged(end_chunking(path))),
    "rename and purge": edited(lambda path: (rf.rename_fields(rf.open(path), {"x": "y"}), purged(path))),
    "drop": edited(lambda path: rf.drop_fields(rf.open(path), "x")),
    "restore": edited(
        lambda path: (rf.tag(path, "old"), rf.write(path, OLD, mode="overwrite"), rf.restore(path, "old"))
    ),
}


@pytest.mark.parametrize("route", ROUTES)
def test_every_file_with_a_chunked_value_requires_chunks(route, tmp_path, path):
    """Release 1 would take such a value for damage, and its `repair` would leave the row out."""
    ROUTES[route](chunked(tmp_path / "source"), path)
    second, manifest = reader.Dataset(path), json.loads((path / "manifest.json").read_bytes())
    for shard in (file.shard for file in second.files):
        if any(slot and slot.codec == 3 for row in range(shard.rows) for slot in shard.slots(row)):
            assert "chunks" in shard.requires
        assert set(shard.requires) <= set(manifest["requires"])
    assert [second.row(row).get("x") for row in range(second.rows)] == [record.get("x") for record in rf.open(path)]
    assert second.rows >= 3


def test_a_job_that_appends_chunks_to_its_dataset_is_left_alone(release1, path):
    interrupt(unchunked(path), [{"n": 1, "x": b"0123456789"}], mode="append", chunks={"x": 4})
    before = image_of(path)
    (outcomes,) = release1.call(newer.change_each, [path])
    assert all(is_refusal(outcome, "chunks") for outcome in outcomes.values()) and image_of(path) == before


def test_a_dataset_with_none_of_them_requires_nothing(release1, tmp_path):
    """It may have had them, or have been made from one that has."""
    paths = [tmp_path / name for name in ("plain", "no chunks", "selected", "overwritten", "dropped")]
    records = [{"n": 1, "x": b"0123456789", "clip": FILES["clip"]}]
    source, schema = tmp_path / "source", BLOBS | {"clip": "audio"}
    rf.write(source, records, schema, chunks={"x": 4})
    rf.write(paths[0], [{"n": 1}])
    rf.write(paths[1], [{"n": 1}], chunks={})
    rf.write(paths[2], rf.open(source).select("n"))
    rf.write(shutil.copytree(source, paths[3]), [{"n": 1}], mode="overwrite")
    rf.drop_fields(rf.open(shutil.copytree(source, paths[4])), ["x", "clip"])
    rf.purge(paths[4])
    for path, outcomes in zip(paths, release1.call(newer.read_each, paths), strict=True):
        manifest = json.loads((path / "manifest.json").read_bytes())
        assert manifest["requires"] == [] and "chunks" not in manifest, path.name
        assert all(outcome == {"result": [{"n": 1}]} for outcome in outcomes.values()), path.name
