"""The types `audio` and `video`: what they take, store and refuse."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from support.recordings import RATE, movie, sound, waveform

import recordfmt as rf


@pytest.mark.parametrize(("type_name", "make"), [("audio", lambda: sound("FLAC")), ("video", movie)])
def test_a_file_is_stored_unchanged_however_it_is_given(tmp_path, type_name, make):
    data, path = make(), tmp_path / "file"
    path.write_bytes(data)
    unwound = io.BytesIO()
    unwound.write(data)
    with path.open("rb") as file:
        values = [data, bytearray(data), memoryview(data), path, str(path), file, unwound, None]
        rf.write(tmp_path / "data", ({"x": value} for value in values), {"x": f"{type_name}?"})
        assert not file.closed
    rf.write(tmp_path / "copy", rf.open(tmp_path / "data"))
    for name in ("data", "copy"):
        assert [row["x"] for row in rf.open(tmp_path / name)] == [data] * 7 + [None]
        assert json.loads((tmp_path / name / "manifest.json").read_text())["requires"] == [type_name]


@pytest.mark.parametrize("dtype", ["int16", ">i2", "int32", "float32", "float64"])
@pytest.mark.parametrize("shape", [(0,), (100,), (50, 2)])
def test_a_waveform_is_stored_without_loss(tmp_path, dtype, shape):
    samples = (np.random.default_rng(0).uniform(-3, 3, shape[::-1]).T * 10_000).astype(dtype)
    rf.write(tmp_path, [{"x": (samples, 22050)}], {"x": "audio"})
    found, rate = soundfile.read(io.BytesIO(rf.open(tmp_path)[0]["x"]), dtype=samples.dtype.name)
    assert rate == 22050
    np.testing.assert_array_equal(found, samples)


@pytest.mark.parametrize(
    ("type_name", "make", "message"),
    [
        ("audio", lambda: b"plain text" * 9, "90 bytes that are no audio file in a supported format"),
        ("audio", lambda: sound()[:9000], "cut short, which should have at least"),
        ("audio", movie, "no audio stream"),
        ("video", lambda: sound("OGG"), "no video stream"),
        ("audio", lambda: "missing.wav", "the path 'missing.wav', which cannot be opened"),
        ("audio", lambda: __file__, "test_recordings.py' that are no audio"),
        ("audio", io.StringIO, "in text mode"),
        ("audio", lambda: waveform(9), r"or a pair \(waveform, rate\)"),
        ("video", lambda: (waveform(9), RATE), "a path or a file object$"),
        ("audio", lambda: (waveform(999, 2).T, RATE), "transpose"),
        ("audio", lambda: (waveform(9), 0), "whose rate is int 0"),
        ("audio", lambda: (np.arange(9), RATE), "its type must be one of int16"),
        ("audio", lambda: (np.full(9, np.nan), RATE), "a NaN"),
    ],
)
def test_a_bad_value_is_refused_with_its_field_and_row(tmp_path, type_name, make, message):
    with pytest.raises(rf.SchemaError, match=message) as caught:
        rf.write(tmp_path, [{"x": None}, {"x": make()}], {"x": f"{type_name}?"})
    assert (caught.value.field, caught.value.row) == ("x", 1)


def test_there_are_no_lists_of_recordings(tmp_path):
    with pytest.raises(rf.SchemaError, match="audio takes no shape"):
        rf.Writer(tmp_path, {"x": "audio[-1]"})


@pytest.mark.once
def test_files_are_read_and_copied_without_the_extras(tmp_path):
    rf.write(tmp_path / "data", [{"a": sound("FLAC"), "v": movie()}], {"a": "audio", "v": "video"})
    script = """if True:
        import sys
        sys.modules.update(av=None, soundfile=None, soxr=None)
        import recordfmt as rf
        rf.write("copy", rf.open("data"))
        row = rf.open("copy")[0]
        rf.write("new", [row], {"a": "audio", "v": "video"})
    """
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "extra `audio`" in run.stderr.splitlines()[-1]
    assert rf.open(tmp_path / "copy")[0] == rf.open(tmp_path / "data")[0]
