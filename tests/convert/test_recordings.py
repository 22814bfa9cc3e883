"""Converting audio and video files, and `check`."""

import io
import json
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import command
from support.detection import make
from support.recordings import movie, sound
from support.sources import converted, refused, zipped

import recordfmt as rf
from recordfmt.convert import convert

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
