"""Crops and clips of chunked files read only the chunks that they need, and never hide a damaged one."""

import numpy as np
import pytest
import support
from support.recordings import RATE, ffmpeg_sound, movie, plain_frames, sound

import recordfmt as rf
from recordfmt import audio, video

pytestmark = pytest.mark.once
CASES = {
    "wav": ("audio", lambda: sound(frames=20 * RATE), {"seconds": 2, "rate": 8000}),
    "flac": ("audio", lambda: sound("FLAC", None, 20 * RATE), {"seconds": 2}),
    "m4a": ("audio", lambda: ffmpeg_sound("ipod", "alac", 20 * RATE), {"seconds": 2}),
    "mp4": ("video", lambda: movie(frames=120, qp="0", preset="ultrafast"), {"frames": 4, "stride": 2}),
}


def write_damaged(path, type_name, data, fraction):
    """Store a file in chunks, and flip a bit that lies this far into it."""
    rf.write(path, [{"x": data}], {"x": type_name}, chunks={"x": "4kB"})
    (shard,) = support.shards(path)
    stored = bytearray(shard.read_bytes())
    stored[int(fraction * len(stored))] ^= 1
    shard.write_bytes(stored)


@pytest.mark.parametrize("case", CASES)
def test_a_span_needs_only_its_own_chunks(tmp_path, case):
    type_name, make, options = CASES[case]
    write_damaged(tmp_path, type_name, make(), 0.8)
    if type_name == "audio":
        expected, _ = audio.read(make(), **options)
    else:
        expected = plain_frames(make())[0:8:2]
    np.testing.assert_array_equal(rf.open(tmp_path, **{type_name: options})[0]["x"], expected)


@pytest.mark.parametrize("case", CASES)
def test_a_damaged_chunk_within_a_span_is_reported_as_that(tmp_path, case):
    type_name, make, options = CASES[case]
    write_damaged(tmp_path, type_name, make(), 0.5)
    middle = {"crop": "center"} if type_name == "audio" else {"clip": "center", "frames": 20}
    dataset = rf.open(tmp_path, **{type_name: options | middle})
    module = audio if type_name == "audio" else video
    for read in (lambda: dataset[0], lambda: module.read(rf.open(tmp_path, lazy=["x"])[0]["x"])):
        with pytest.raises(rf.CorruptError, match="checksum") as caught:
            read()
        assert (caught.value.row, caught.value.field) == (0, "x")


def test_info_of_a_lazy_value_comes_from_its_head(tmp_path):
    write_damaged(tmp_path, "audio", sound("MP3", None, 8 * RATE), 0.5)
    assert audio.info(rf.open(tmp_path, lazy=["x"])[0]["x"]) == (8 * RATE, RATE, 1, 8.0)
