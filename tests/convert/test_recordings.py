"""Converting audio and video files, and `check`."""

import io
import json
import tarfile
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import command
from support.detection import make
from support.recordings import movie, sound
from support.sources import converted, refused, zipped

import recordfmt as rf
from recordfmt.convert import convert
from recordfmt.convert.common import recordings
from recordfmt.recordings.wav import encode_wav

pytestmark = pytest.mark.once
WAV, FLAC = sound(frames=800), sound("FLAC", frames=16000)
# Its start and its end are sound, so only decoding all of it finds the damage.
HOLED_FLAC = FLAC[: len(FLAC) // 3] + bytes(200) + FLAC[len(FLAC) // 3 + 200 :]


def test_an_archive_of_class_folders_with_splits(tmp_path, path):
    files = {"train/no/1.wav": WAV, "train/yes/1.flac": FLAC, "test/yes/2.wav": WAV}
    (tmp_path / "words.zip").write_bytes(zipped(files))
    rows, outcome = converted(tmp_path / "words.zip", path, check=True)
    assert outcome.schema == {"audio": "audio", "label": "int64", "file": "string", "split": "string"}
    assert {row["file"]: row["audio"] for row in rows} == files and outcome.media == {"checked": 3}
    assert [row["file"] for row in rf.open(path).where("seconds(audio) > 0.5")] == ["train/yes/1.flac"]


@pytest.mark.parametrize(("name", "medium", "content"), [("a.wav", "audio", WAV), ("a.mp4", "video", movie(frames=3))])
def test_a_metadata_table_and_its_export_give_the_same_dataset(tmp_path, path, name, medium, content):
    source = make(tmp_path / "s", {name: content, "metadata.csv": f"file_name,text\n{name},hello\n,nothing\n"})
    rows, outcome = converted(source, path)
    assert outcome.schema[medium] == f"{medium}?" and [row[medium] for row in rows] == [content, None]
    assert any("rows that name no file" in note and "line 3" in note for note in outcome.notes)
    command("export", path, tmp_path / "export")
    again, second = converted(tmp_path / "export", tmp_path / "again")
    assert (again, second.schema) == (rows, outcome.schema)


def test_lists_of_sounds_are_bytes(tmp_path, path):
    source = make(tmp_path / "s", {"a.wav": WAV, "metadata.jsonl": {"file_names": ["a.wav", "a.wav"]}})
    assert convert(source, path).schema["audios"] == "bytes[-1]"


def test_a_file_that_is_no_sound_is_named_and_can_be_kept_as_bytes(tmp_path, path):
    source = make(tmp_path / "s", {"a.wav": WAV, "b.wav": b"junk", "metadata.csv": "file_name\na.wav\nb.wav\n"})
    refused(source, path, r"line 3 \(.*b\.wav\): field 'audio'")
    assert converted(source, path, schema={"audio": "bytes"}, resume=False)[0][1]["audio"] == b"junk"
    assert convert(source, path, mode="append").schema["audio"] == "bytes"


@pytest.mark.parametrize("workers", [1, 2])
def test_check_finds_what_a_header_does_not_tell(tmp_path, path, workers):
    source = make(tmp_path / "s", {"a.flac": FLAC, "b.flac": HOLED_FLAC})
    assert convert(source, path).rows == 2
    refused(source, path, r"b\.flac: field 'audio' holds", check=True, workers=workers)
    rows, outcome = converted(source, path, check=True, skip_bad=True, workers=workers, resume=False)
    assert [row["file"] for row in rows] == ["a.flac"] and outcome.skipped[0].place.endswith("b.flac")


def webdataset(folder):
    with tarfile.open(folder / "shard.tar", "w") as tar:
        member = tarfile.TarInfo("0.wav")
        member.size = len(WAV)
        tar.addfile(member, io.BytesIO(WAV))
    return folder / "shard.tar"


def hugging_face_table(folder):
    features = json.dumps({"info": {"features": {"wav": {"_type": "Audio"}}}})
    table = pa.table({"wav": [{"bytes": WAV, "path": "0.wav"}]}, metadata={"huggingface": features})
    pq.write_table(table, folder / "t.parquet")
    return folder / "t.parquet"


@pytest.mark.parametrize("pack", [webdataset, hugging_face_table])
def test_what_release_1_stored_as_bytes_gets_the_type_when_asked(tmp_path, path, pack):
    rows, outcome = converted(source := pack(tmp_path), path)
    assert outcome.schema["wav"] == "bytes" and any("--schema wav=audio" in note for note in outcome.notes)
    typed, outcome = converted(source, path, schema={"wav": "audio"})
    assert (typed, outcome.schema["wav"], outcome.notes) == (rows, "audio", [])


def test_text_in_a_table_is_never_opened_as_a_path(tmp_path, path):
    (private := tmp_path / "private.wav").write_bytes(WAV)
    table = make(tmp_path / "s", {"t.jsonl": {"id": 1, "audio": str(private)}}) / "t.jsonl"
    refused(table, path, "expected a file of audio, got the text", schema={"audio": "audio"})
    rf.write(other := tmp_path / "other", [{"id": 1}])
    output = command("add-fields", other, table, "--on", "id", "--schema", "audio=audio", status=1)
    assert "got the text" in output and "t.jsonl" in output


def stored_chunks(path):
    return json.loads((path / "manifest.json").read_bytes()).get("chunks")


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ({}, {"check": True}),
        ({"metadata.csv": "file_name\nlong.wav\n"}, {}),
        ({"metadata.csv": "file_name\nlong.wav\n"}, {"schema": {"audio": "bytes"}, "chunks": {"audio": 256_000}}),
    ],
    ids=["folder", "table", "bytes"],
)
def test_a_long_file_is_streamed_into_chunks(tmp_path, path, table, options):
    long = encode_wav(np.arange(12_000_000).astype(np.int16)[:, None], 16000)
    source = make(tmp_path / "s", {"long.wav": long, **table})
    for dry_run in (True, False):
        tracemalloc.start()
        convert(source, path, dry_run=dry_run, **options)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 0.75 * len(long)
    assert rf.open(path)[0]["audio"] == long and stored_chunks(path) == {"audio": 256_000}


def test_a_resume_passes_the_same_bad_files_and_needs_the_same_chunks(tmp_path, path, monkeypatch):
    def interrupt(done, total):
        raise InterruptedError

    monkeypatch.setattr(recordings, "_LARGE_FILE_BYTES", 0)
    files = {f"{number}.wav": b"junk" if number == 1 else sound(frames=500 + number) for number in range(5)}
    source, options = make(tmp_path / "s", files), {"skip_bad": True, "chunks": {"audio": 300}, "shard_size": 1}
    with pytest.raises(InterruptedError):
        convert(source, path, progress=interrupt, **options)
    with pytest.raises(rf.UnfinishedError, match="have changed"):
        convert(source, path, resume=True, **options | {"chunks": None})
    outcome = convert(source, path, resume=True, **options)
    assert outcome.resumed_rows > 1 and outcome.skipped_rows == 1
    assert [row["audio"] for row in rf.open(path)] == [data for data in files.values() if data != b"junk"]


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [("2,3", [2, 3]), ("2x-1", [2, -1]), ("(2, 3)", [2, 3]), ("64B", 64), ("600", 600), ("1kB", 1000), ("none", None)],
)
def test_the_spellings_of_chunks(tmp_path, path, spelling, expected):
    np.save(tmp_path / "scan.npy", scans := np.arange(96).reshape(2, 6, 8))
    command("convert", tmp_path / "scan.npy", path, "--chunks", f"scan={spelling}")
    assert stored_chunks(path) == (expected and {"scan": expected})
    assert np.array_equal(rf.open(path).take([0, 1])["scan"], scans)


@pytest.mark.parametrize(("given", "status"), [("audio", 2), ("audi=1kB", 1), ("audio=2,2", 1), ("file=1kB", 1)])
def test_wrong_chunks_are_refused_even_in_a_dry_run(tmp_path, path, given, status):
    source = make(tmp_path / "s", {"a.wav": WAV})
    assert given.partition("=")[0] in command("convert", source, path, "--dry-run", "--chunks", given, status=status)
