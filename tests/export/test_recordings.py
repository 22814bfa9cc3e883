"""Audio and video on their way out, and wherever they are shown."""

import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import support
from support.recordings import ffmpeg_sound, movie, sound

import recordfmt as rf
from recordfmt.convert import convert
from recordfmt.images import CenterCrop
from recordfmt.mindrecord import FileReader
from recordfmt.recordings import containers
from recordfmt.recordings.source import Source
from recordfmt.viewer.app import make_app

pytestmark = pytest.mark.once
SCHEMA = {"id": "int64", "audio": "audio?", "clip": "video"}
CAPTIONS = ["FLAC 0.2 s 16 kHz mono", "WAV 0.1 s 44.1 kHz stereo", "MP4 0.2 s 48x32 25 fps"]


@pytest.fixture
def records(path):
    sounds = [sound("FLAC", frames=3200), sound("WAV", frames=4410, channels=2, rate=44100), None]
    records = [{"id": number, "audio": audio, "clip": movie(frames=5)} for number, audio in enumerate(sounds)]
    rf.write(path, records, SCHEMA)
    return records


def suffix_of(type_name, content):
    return containers.suffix_of(type_name, Source(content))


def test_suffixes_come_from_the_content():
    by_sndfile = {"WAV": "wav", "RF64": "wav", "W64": "w64", "FLAC": "flac", "OGG": "ogg", "AIFF": "aiff", "AU": "au"}
    for name, suffix in (by_sndfile | {"CAF": "caf", "NIST": "sph", "MP3": "mp3"}).items():
        assert suffix_of("audio", sound(name, frames=800)) == suffix
    by_ffmpeg = {"m4a": ("mp4", "aac"), "aac": ("adts", "aac"), "opus": ("ogg", "libopus"), "mka": ("matroska", "flac")}
    for suffix, muxer in (by_ffmpeg | {"mp3": ("mp3", "libmp3lame"), "webm": ("webm", "libopus")}).items():
        assert suffix_of("audio", ffmpeg_sound(*muxer, frames=800)) == suffix
    for muxer, suffix in {"mp4": "mp4", "mov": "mov", "matroska": "mkv", "avi": "avi", "mpegts": "ts"}.items():
        assert suffix_of("video", movie(muxer, frames=2)) == suffix
    assert suffix_of("audio", b"ID3\4\0\0\0\0\2\1" + bytes(257) + sound("FLAC", frames=800)) == "flac"
    assert suffix_of("audio", b"") is None


def test_a_folder_has_the_files_and_converts_back(records, path, tmp_path):
    support.command("export", path, tmp_path / "out")
    files = {str(file.relative_to(tmp_path / "out")): file.read_bytes() for file in tmp_path.glob("out/*/*")}
    clips = {f"clip/{row}.mp4": records[row]["clip"] for row in range(3)}
    assert files == {"audio/0.flac": records[0]["audio"], "audio/1.wav": records[1]["audio"], **clips}
    assert convert(tmp_path / "out", tmp_path / "back").schema == SCHEMA
    assert list(rf.open(tmp_path / "back")) == records


def test_tables_keep_the_types(records, path, tmp_path):
    ds = rf.open(path)
    support.command("export", path, tmp_path / "t.parquet")
    convert(tmp_path / "t.parquet", tmp_path / "parquet")
    rf.write(tmp_path / "plain", pa.table(ds))
    rf.write(tmp_path / "typed", ds.to_arrow())
    for name in ("parquet", "plain", "typed"):
        assert (rf.open(tmp_path / name).schema, list(rf.open(tmp_path / name))) == (SCHEMA, records)
    features = json.loads(ds.to_arrow().schema.metadata[b"huggingface"])["info"]["features"]
    assert features == {"audio": {"_type": "Audio"}, "clip": {"_type": "Video"}}


@pytest.mark.parametrize("name", ["t.jsonl", "t.csv"])
def test_text_formats_hold_the_files(records, path, tmp_path, name):
    support.command("export", path, tmp_path / name)
    convert(tmp_path / name, tmp_path / "back", schema=SCHEMA)
    assert list(rf.open(tmp_path / "back")) == records


def test_no_table_gets_a_file_read(records, path, tmp_path):
    (tmp_path / "private.wav").write_bytes(sound(frames=8))
    named = pa.table({"audio": [str(tmp_path / "private.wav")]})
    with pytest.raises(rf.SchemaError, match="row 0: field 'audio': it has the text .* in place of a file"):
        rf.write(tmp_path / "a", named, {"audio": "audio"})
    posing = named.replace_schema_metadata(pa.table(rf.open(path, "audio")).schema.metadata)
    pq.write_table(posing, tmp_path / "posing.parquet")
    with pytest.raises(rf.Error, match="field 'audio' is audio\\?, but its column is string"):
        convert(tmp_path / "posing.parquet", tmp_path / "b")
    pq.write_table(named.append_column("id", [[0]]), tmp_path / "named.parquet")
    (tmp_path / "named.csv").write_text(f'id,audio\n0,"""{tmp_path}/private.wav"""\n')
    for table in ("named.parquet", "named.csv"):
        assert "'audio'" in support.command("update", path, tmp_path / table, "--on", "id", status=1)
    assert list(rf.open(path)) == records


def test_what_a_map_gives_for_audio_is_exported_as_a_file(records, path, tmp_path):
    (tmp_path / "a.wav").write_bytes(sound(frames=8))
    given = [str(tmp_path / "a.wav"), (np.arange(5, dtype=np.int16), 8000), None]
    view = rf.open(path, "id").map(lambda record: {"audio": given[record["id"]]}, {"audio": "audio?"})
    rf.write(tmp_path / "written", view)
    assert pa.table(view).to_pylist() == list(rf.open(tmp_path / "written"))


@pytest.mark.parametrize(
    ("forms", "decoded"),
    [
        ({"images": {"photo": CenterCrop(8)}}, {"photo": "uint8[8,8,3]"}),
        ({"audio": {"rate": 8000, "mono": True}}, {"audio": "float32[-1]"}),
        ({"video": {"frames": 2, "size": 8}}, {"clip": "uint8[2,8,8,3]"}),
        ({"lazy": ["audio", "clip"]}, {}),
    ],
    ids=["images", "audio", "video", "lazy"],
)
def test_a_view_that_decodes_is_queried_as_stored_and_exported_as_decoded(path, tmp_path, forms, decoded):
    schema = {"photo": "image", "audio": "audio", "clip": "video"}
    rf.write(path, [(np.zeros((12, n, 3), np.uint8), sound(frames=160 * n), movie(frames=2)) for n in (10, 20)], schema)
    ds = rf.open(path, **forms)
    condition = "width(photo) = 20 AND seconds(audio) = 0.2 AND width(clip) = 48"
    assert ds.where(condition).row_ids().tolist() == ds.map(dict).where(condition).row_ids().tolist() == [1]
    assert ds.lengths("audio").tolist() == [0.1, 0.2]
    for name, table in {"plain": pa.table(ds), "typed": ds.to_arrow()}.items():
        rf.write(tmp_path / name, table)
        assert rf.open(tmp_path / name).schema == schema | decoded
        np.testing.assert_equal(list(rf.open(tmp_path / name)), list(ds if decoded else rf.open(path)))
    assert ds._repr_html_().count("<img") == 2


def test_captions_need_no_decoder_and_show_damage(records, path, monkeypatch):
    monkeypatch.setitem(sys.modules, "recordfmt.recordings.sndfile", None)
    monkeypatch.setitem(sys.modules, "recordfmt.recordings.video_decoder", None)
    assert all(caption in support.command("head", path) for caption in CAPTIONS)
    support.command("get", path, 0, "-c", "audio", "--save", path.with_name("0.flac"))
    assert path.with_name("0.flac").read_bytes() == records[0]["audio"]
    (shard,) = path.glob("*.rec")
    shard.write_bytes(shard.read_bytes().replace(b"fLaC", b"fLaX"))
    page = make_app(str(path), "127.0.0.1").test_client().get("/?record=0").text
    assert "unreadable" in page
    assert CAPTIONS[2] in page


def test_captions(records, path):
    pages = make_app(str(path), "127.0.0.1").test_client()
    for text in (support.command("head", path), pages.get("/").text, rf.open(path)._repr_html_()):
        assert [caption in text for caption in CAPTIONS] == [True] * 3
    assert CAPTIONS[0] in support.command("get", path, 0)
    assert CAPTIONS[0] in pages.get("/?record=0").text
    assert "seconds(audio)" in pages.get("/").text
    rf.update(rf.open(path)[:1], {"audio": records[1]["audio"]})
    difference = support.command("diff", path, 1)
    assert [caption in difference for caption in CAPTIONS] == [True, True, False]


def test_stats(records, path):
    assert "audio: 0.3 s in all" in support.command("stats", path)
    audio = json.loads(support.command("stats", path, "--json"))["fields"]["audio"]
    assert (audio["seconds"], audio["content_bytes"]) == (pytest.approx(0.3), sum(len(r["audio"]) for r in records[:2]))
    assert audio["lengths"]["rate"]["counts"] == [{"value": 16000, "rows": 1}, {"value": 44100, "rows": 1}]


def test_joining_another_dataset_and_reading_as_mindrecord(records, path, tmp_path):
    rf.write(tmp_path / "ids", [(2,), (0,), (1,)], {"id": "int64"})
    support.command("add-fields", tmp_path / "ids", path, "--on", "id")
    assert list(rf.open(tmp_path / "ids")) == [records[2], *records[:2]]
    reader = FileReader(str(path))
    assert (reader.schema()["clip"], list(reader.get_next())) == ({"type": "video"}, records)
