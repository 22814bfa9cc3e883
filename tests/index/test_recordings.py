"""Queries, lengths and buckets on audio and video, from the indexes alone."""

import json
import sqlite3
import sys

import numpy as np
import pytest
import support
from support.recordings import movie, sound

import recordfmt as rf
from recordfmt.errors import ArgumentError
from recordfmt.samplers import Balanced, Buckets, Mix, Weighted

pytestmark = pytest.mark.once
# The frames, channels and rate of each row's sound. The last row has none.
SOUNDS = [(1600, 1, 16000), (4410, 2, 44100), (2400, 1, 8000), (8800, 1, 8000), (2400, 2, 48000)]
SECONDS = [0.1, 0.1, 0.3, 1.1, 0.05, None]


def silence(frames, channels=1, rate=8000):
    return np.zeros((frames, channels), np.int16), rate


@pytest.fixture
def ds(path):
    files = [*(sound("FLAC", None, *one) for one in SOUNDS), None]
    clips = [movie(frames=5), movie(frames=10, turn=(90, False))] * 3
    schema = {"id": "int64", "audio": "audio?", "clip": "video"}
    rf.write(path, zip(range(6), files, clips, strict=True), schema, shard_rows=4)
    return rf.open(path)


def ids(view):
    return view.select("id").take(range(len(view)))["id"].tolist()


CONDITIONS = {
    "seconds(audio) < 0.3": [0, 1, 4],
    "seconds(audio) = 0.1": [0, 1],
    "SECONDS(audio) BETWEEN 0.3 AND 1.1": [2, 3],
    "seconds(audio) / 2 = 0.05": [0, 1],
    "seconds(audio) IS NULL": [5],
    "rate(audio) != 8000": [0, 1, 4],
    "channels(audio) = 2 AND frames(audio) IN (2400, 1)": [4],
    "size(audio) = len(audio) AND size(audio) > 40": [0, 1, 2, 3, 4],
    "seconds(clip) = 0.4 AND frames(clip) = 10 AND rate(clip) = 25": [1, 3, 5],
    "width(clip) = 48 AND height(clip) = 32": [0, 2, 4],
}


def check_conditions(path, deleted=()):
    for condition, rows in CONDITIONS.items():
        expected = [row for row in rows if row not in deleted]
        assert ids(rf.open(path).where(condition)) == expected, condition
        printed = support.command("query", path, f"SELECT id FROM records WHERE {condition}", "--json")
        assert [json.loads(line)["id"] for line in printed.splitlines()] == expected, condition


def test_conditions_need_no_decoder_even_to_build_the_index(ds, path, monkeypatch):
    for index in path.rglob("*.db"):
        index.unlink()
    monkeypatch.setitem(sys.modules, "av", None)
    monkeypatch.setattr("recordfmt.recordings.probe", None)
    support.command("reindex", path)
    check_conditions(path)
    support.command("verify", path)


def test_conditions_on_added_updated_and_renamed_fields(ds, path, tmp_path):
    edited = tmp_path / "edited"
    rf.write(edited, ds.select(["id", "clip"]), shard_rows=4)
    files = ds.select("audio").take(range(6))["audio"]
    view = rf.add_fields(rf.open(edited)[:5], {"old": [silence(7), *files[1:5]]}, {"old": "audio?"})
    view = rf.update(view[:1], {"old": files[:1]})
    view = rf.delete(rf.rename_fields(view, {"old": "audio"}).where(id=2))
    check_conditions(edited, deleted=[2])
    assert ids(view.where("seconds(audio) = seconds(clip) / 2")) == [0]
    assert view.lengths("audio").tolist() == SECONDS[:2] + SECONDS[3:]


def test_lengths_and_counts(ds):
    assert ds.lengths("audio").tolist() == ds.lengths('seconds("audio")').tolist() == SECONDS
    assert ds[::-1].lengths("frames(audio)").tolist() == [None, 2400, 8800, 2400, 4410, 1600]
    assert ds.lengths("clip").tolist() == [0.2, 0.4] * 3
    assert ds.counts("rate(audio)") == {8000: 2, 16000: 1, 44100: 1, 48000: 1, None: 1}
    assert ds[:3].counts("width(clip)") == {32: 1, 48: 2}
    balanced = rf.Loader(ds[:5].select("id"), 200, sampler=Balanced("channels(audio)", 200)).peek()["id"]
    assert np.isin(balanced, [1, 4]).sum() == 100
    weighted = rf.Loader(ds[:5].select("id"), 1000, sampler=Weighted("seconds(audio)", 1000)).peek()["id"]
    assert (weighted == 3).mean() == pytest.approx(1.1 / 1.65, abs=0.05)


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        ("seconds(id)", "field 'id' is no audio or video, so it has no seconds; it is int64"),
        ("channels(clip)", r"field 'clip' is no audio, .* which has len\(\), seconds\(\), frames\(\), rate\(\), h"),
        ("width(audio)", "field 'audio' is no image or video, so it has no width"),
        ("seconds(audi)", "there is no field 'audi'; did you mean 'audio'"),
    ],
)
def test_a_measure_that_a_field_lacks(ds, measure, message):
    for ask in (lambda name: ds.where(f"{name} > 0"), ds.lengths, ds.counts):
        with pytest.raises(rf.SchemaError, match=message):
            ask(measure)


def test_mistaken_conditions(ds):
    with pytest.raises(rf.SchemaError, match="a number cannot equal"):
        ds.where("seconds(audio) < '30'")
    with pytest.raises(ArgumentError, match=r"seconds\(\) takes the name of one field"):
        ds.where("seconds(3) > 0")
    with pytest.raises(rf.SchemaError, match="field 'audio' is not indexed, and its type audio\\? cannot be"):
        ds.where("audio > 3")


def test_fields_may_be_named_like_measures(path, tmp_path):
    schema = {"_rate_a": "int64", "rate(a)": "int64", "rate": "int64", "a": "audio"}
    rf.write(path, [(1, 2, 3, silence(8))], schema)
    ds = rf.open(path)
    assert len(ds.where('_rate_a = 1 AND "rate(a)" = 2 AND rate = 3 AND rate(a) = 8000')) == 1
    assert ds.counts("rate(a)") == {2: 1}
    # With no audio in the schema, the column keeps the name that release 1 gives it.
    rf.write(tmp_path / "plain", ds.select("_rate_a"))
    connection = sqlite3.connect(next((tmp_path / "plain").rglob("*.db")))
    assert connection.execute("SELECT _rate_a FROM records").fetchall() == [(1,)]
    connection.close()


def test_buckets_go_by_duration_whatever_the_rate(path):
    tenths = np.random.default_rng(0).choice([1, 4, 11], 120)
    sounds = [silence(rate // 10 * own, 1, rate) for own, rate in zip(tenths, [100, 400, 1100] * 40, strict=True)]
    rf.write(path, enumerate(sounds), {"id": "int64", "audio": "audio"})
    ds = rf.open(path, "id")
    batches = [batch["id"] for batch in rf.Loader(ds, sampler=Buckets("audio", max_tokens=11))]
    assert sorted(np.concatenate(batches)) == list(range(120))
    assert max(len(rows) * tenths[rows].max() for rows in batches) == 110
    assert sum(len(set(tenths[rows])) > 1 for rows in batches) <= 2
    assert max(len(rows) for rows in batches if tenths[rows].min() == 11) == 10
    with pytest.raises(ArgumentError, match="has a length of 1.1 in field 'audio', more than max_tokens=1;"):
        rf.Loader(ds, sampler=Buckets("audio", max_tokens=1)).peek()


def test_buckets_of_frames(ds):
    loader = rf.Loader(ds.select("id"), sampler=Buckets("frames(clip)", max_tokens=15, shuffle=False))
    assert [batch["id"].tolist() for batch in loader] == [[0, 2, 4], [1], [3], [5]]


def test_a_map_that_decodes_is_not_taken_to_change_a_duration(ds):
    assert ids(ds.map(lambda record: record | {"audio": np.zeros(3)})[:5].where("seconds(audio) > 1")) == [3]


def test_a_mix_shares_out_time(path, tmp_path):
    rf.write(path, [(0, silence(8000, rate=8000))] * 4, {"id": "int64", "audio": "audio"})
    rf.write(tmp_path / "other", [(1, silence(300, rate=100))] * 4, {"id": "int64", "audio": "audio"})
    sources = [rf.open(one, "id") for one in (path, tmp_path / "other")]
    assert rf.Loader(sources, 400, sampler=Mix([1, 1], 400, by="audio")).peek()["id"].sum() == pytest.approx(100, abs=2)
