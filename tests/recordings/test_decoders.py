"""Extents are those of a straight decode, and so is whatever is found by seeking."""

import io
import struct

import numpy as np
import pytest
import soundfile
from support.recordings import RATE, ffmpeg_sound, movie, plain_frames, plain_samples, remuxed, sound

from recordfmt import recordings
from recordfmt.recordings.audio import open_audio, read_span
from recordfmt.recordings.video import open_video

pytestmark = pytest.mark.once
LONG = 8 * RATE + 123  # enough that FFmpeg's files are sought in


def without_first_frame(mp3):
    """An MP3 file less its tag and its Xing header, so that nothing states its length."""
    start = mp3.index(b"\xff\xf3")
    return mp3[mp3.index(b"\xff\xf3", start + 150) :]


def with_sizes(wav, riff_size, size):
    at = wav.index(b"data") + 4
    return wav[:4] + struct.pack("<I", riff_size) + wav[8:at] + struct.pack("<I", size) + wav[at + 4 :]


BY_LIBSNDFILE = [
    *(("WAV", subtype) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "IMA_ADPCM")),
    *((format, None) for format in ("WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC")),
    ("OGG", "VORBIS"),
    ("OGG", "OPUS"),
]
BY_FFMPEG = {
    "mp3": lambda: ffmpeg_sound("mp3", "libmp3lame", LONG, 2),
    "vbr mp3": lambda: sound("MP3", None, LONG),
    "vbr mp3 of no stated length": lambda: without_first_frame(sound("MP3", None, LONG)),
    "mp3 with a tag at the end": lambda: sound("MP3", None, LONG) + b"TAG" + b"x" * 125,
    "m4a": lambda: ffmpeg_sound("mp4", "aac", LONG, aac_pns="0", aac_coder="fast"),
    "m4a with a gap": lambda: ffmpeg_sound("mp4", "aac", LONG, gap_at=9, aac_pns="0", aac_coder="fast"),
    "alac": lambda: ffmpeg_sound("ipod", "alac", LONG, 2),
    "adts": lambda: ffmpeg_sound("adts", "aac"),
    "webm": lambda: ffmpeg_sound("webm", "libopus", 48000, rate=48000),
    "piped flac": lambda: ffmpeg_sound("flac", "flac", channels=2, piped=True),
    "piped wav": lambda: ffmpeg_sound("wav", "pcm_s16le", piped=True),
}


def check_audio(data, expected, rate, tolerance=0):
    frames = len(expected)
    assert (
        recordings.probe("audio", data)
        == recordings.check("audio", data)
        == (len(data), frames, rate, expected.shape[1])
    )
    with open_audio(data) as decoder:
        np.testing.assert_array_equal(decoder.read(0, None), expected)
    for start in (1, frames // 3, frames * 7 // 8, frames - 700, frames - 1, frames + 5):
        with open_audio(data) as decoder:
            span = decoder.read(start, start + 1000)
        np.testing.assert_allclose(span, expected[start : start + 1000], rtol=0, atol=tolerance)


@pytest.mark.parametrize(("format", "subtype"), BY_LIBSNDFILE)
def test_audio_equals_libsndfile_s(format, subtype):
    data = sound(format, subtype, 3 * RATE + 123 if format == "OGG" else 5001, 2)
    expected, _ = soundfile.read(io.BytesIO(data), dtype="float32")
    check_audio(data, expected, RATE, 1e-4 if subtype == "OPUS" else 0)


def test_a_codec_that_cannot_seek_is_read_from_the_start():
    data = sound("WAV", "GSM610", 6400)
    with soundfile.SoundFile(io.BytesIO(data)) as file:
        check_audio(data, file.read(file.frames, "float32", always_2d=True), RATE)


@pytest.mark.parametrize("name", BY_FFMPEG)
def test_audio_equals_ffmpeg_s(name):
    data = BY_FFMPEG[name]()
    check_audio(data, plain_samples(data), 48000 if name == "webm" else RATE, 1e-6)


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0x80000000])
def test_a_wav_file_with_a_streaming_header_goes_to_its_end(size):
    for riff_size in (size, len(sound()) - 8):
        check_audio(with_sizes(sound(), riff_size, size), plain_samples(sound()), RATE)


@pytest.mark.parametrize("frames", [0, 100])
def test_a_chunk_after_the_samples_is_not_taken_for_sound_even_if_it_is_missing(frames):
    tag = b"id3 " + struct.pack("<I", 500) + bytes(500)
    wav = with_sizes(sound(frames=frames), len(sound(frames=frames)) + 500, 2 * frames)
    assert recordings.probe("audio", wav + tag)[1] == recordings.probe("audio", wav)[1] == frames


@pytest.mark.parametrize(
    ("own", "rate"), [(44100, 16000), (8000, 16000), (48000, 8000), (16001, 16000), (32000, 16000)]
)
def test_a_resampled_span_is_a_slice_of_the_whole(own, rate):
    import soxr

    data = sound("WAV", "FLOAT", 2 * own + 1, 2, own)
    with open_audio(data) as decoder:
        whole = read_span(decoder, 0, None, rate, mono=True)
        assert len(whole) == int((2 * own + 1) * rate / own + 0.5)
        expected = soxr.resample(plain_samples(data).mean(axis=1), own, rate)
        np.testing.assert_allclose(whole[: len(expected)], expected, rtol=0, atol=1e-6)
        for start in (0, 7, rate + 4321, len(whole) - 300, len(whole) + 9, 9 * rate):
            span = read_span(decoder, start, start + 999, rate, mono=True)
            np.testing.assert_allclose(span, whole[start : start + 999], rtol=0, atol=1e-5)


B_FRAMES = {"x264-params": "bframes=3:b-adapt=0:scenecut=0"}
OPEN_GOP = {"x264-params": "bframes=2:b-adapt=0:scenecut=0:open-gop=1"}
MOVIES = {
    "mp4": lambda: movie(**B_FRAMES),
    "mp4 with no b-frames": lambda: movie(bf="0"),
    "mp4 with open gops": lambda: movie(**OPEN_GOP),
    "mp4 that starts late": lambda: movie(first=50, **B_FRAMES),
    "mp4 of a varying rate": lambda: movie(varies=True, **B_FRAMES),
    "mp4 in fragments": lambda: movie(mux=(("movflags", "frag_keyframe+empty_moov"),), **B_FRAMES),
    "mp4 with an edit list": lambda: remuxed(movie(**B_FRAMES), "mp4", shift=0.44),
    "mp4 cut at an open gop": lambda: remuxed(movie(**OPEN_GOP), "mp4", skip=7),
    "mp4 of one frame": lambda: movie(frames=1),
    "mkv": lambda: movie("matroska", **OPEN_GOP),
    "mkv cut at an open gop": lambda: remuxed(movie(**OPEN_GOP), "matroska", skip=7),
    "mkv cut in a gop": lambda: remuxed(movie(**B_FRAMES), "matroska", skip=3),
    "hevc": lambda: movie("mp4", "libx265", preset="ultrafast"),
    "vp9": lambda: movie("webm", "libvpx-vp9", varies=True, deadline="realtime"),
    "piped vp8": lambda: movie("webm", "libvpx", piped=True, deadline="realtime"),
    "ts": lambda: movie("mpegts", first=50, **B_FRAMES),
    "mpeg-2": lambda: movie("mpegts", "mpeg2video", bf="2"),
    "flv": lambda: movie("flv", **B_FRAMES),
    "avi": lambda: movie("avi", "mpeg4"),
    "avi with b-frames": lambda: movie("avi", "mpeg4", bf="2"),
    "avi with dropped frames": lambda: movie("avi", "mjpeg", varies=True),
    "h264 in avi": lambda: movie("avi", **OPEN_GOP),
    "mpeg-ps": lambda: movie("vob", "mpeg2video", bf="2", frames=12),
    "wmv": lambda: movie("asf", "wmv2", frames=12),
    "gif": lambda: movie("gif", "gif"),
}


class Stored(io.BytesIO):
    """A file that has its extents, as a lazy value does."""

    def __init__(self, data, type_name):
        super().__init__(data)
        self.extents = recordings.probe(type_name, data)


@pytest.mark.parametrize("name", MOVIES)
def test_frames_equal_those_of_a_straight_decode(name):
    data = MOVIES[name]()
    expected = plain_frames(data)
    count = len(expected)
    extents = recordings.probe("video", data)
    assert extents == recordings.check("video", data)
    assert extents[:4] == (len(data), *expected.shape[1:3], count)
    for file in (data, Stored(data, "video")):
        with open_video(file) as decoder:
            assert decoder.frames() == count
            for numbers in [*([number] for number in range(count)), [count - 1, 0, count // 2, 0], range(0, count, 3)]:
                np.testing.assert_array_equal(decoder.read(numbers, None, False), expected[list(numbers)], str(numbers))


@pytest.mark.parametrize(
    "name",
    [
        "mp4",
        "mp4 with open gops",
        "mp4 that starts late",
        "mp4 of a varying rate",
        "mp4 in fragments",
        "mp4 with an edit list",
        "mkv",
        "hevc",
        "vp9",
        "piped vp8",
        "ts",
        "mpeg-2",
        "flv",
        "avi",
    ],
)
def test_frames_are_found_by_seeking(name):
    with open_video(Stored(MOVIES[name](), "video")) as decoder:
        decoder.decode_all = None  # which would count from the start
        assert all(len(decoder.read([number], None, False)) for number in reversed(range(decoder.frames())))


@pytest.mark.parametrize(
    ("name", "seconds"),
    [
        ("mp4", 1.2),
        ("mp4 that starts late", 1.2),
        ("vp9", 2.04),
        ("ts", 1.2),
        ("h264 in avi", 1.2),
        ("piped vp8", 1.2),
        ("mp4 with an edit list", 0.76),
        ("mp4 of one frame", 0.04),
        ("gif", 1.2),
    ],
)
def test_a_video_s_duration(name, seconds):
    assert recordings.probe("video", MOVIES[name]())[4] == round(seconds * 1e6)


def test_a_piece_of_a_stream_begins_at_its_first_keyframe():
    whole = MOVIES["ts"]()
    piece = whole[: 3 * 188] + whole[9 * 188 :]  # its tables, and then packets from within the first group of frames
    assert recordings.check("video", piece)[3] == 22
    with open_video(piece) as decoder:
        np.testing.assert_array_equal(decoder.read([0, 21], None, False), plain_frames(whole)[[8, 29]])


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrors", [False, True])
def test_frames_are_turned_as_a_player_turns_them(degrees, mirrors):
    data = movie(frames=2, turn=(degrees, mirrors))
    expected = np.rot90(plain_frames(data), degrees // 90, axes=(1, 2))
    expected = expected[:, :, ::-1] if mirrors else expected
    assert recordings.probe("video", data)[1:3] == expected.shape[1:3]
    with open_video(data) as decoder:
        np.testing.assert_array_equal(decoder.read([0, 1], None, False), expected)
        assert decoder.read([1], (10, 20), False).shape == decoder.read([1], (10, 20), True).shape == (1, 10, 20, 3)


@pytest.mark.parametrize(
    ("type_name", "make"),
    [
        *(("audio", lambda format=format: sound(format)) for format in ("WAV", "RF64", "AIFF", "FLAC", "OGG", "MP3")),
        *(("audio", BY_FFMPEG[name]) for name in ("m4a", "webm", "adts")),
        *(("video", MOVIES[name]) for name in ("mp4", "mp4 in fragments", "mkv", "avi")),
        ("video", lambda: movie(mux=(("movflags", "frag_keyframe"),))),
    ],
)
def test_a_file_cut_short_is_refused(type_name, make):
    data = make()
    for size in (0, 3, 30, len(data) // 2, len(data) * 9 // 10):
        with pytest.raises(recordings.Undecodable):
            recordings.probe(type_name, data[:size])


@pytest.mark.parametrize("type_name", ["audio", "video"])
def test_a_playlist_is_refused(type_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "part.ts").write_bytes(movie("mpegts") if type_name == "video" else ffmpeg_sound("mpegts", "aac"))
    hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1,\n{tmp_path}/part.ts\n#EXT-X-ENDLIST\n"
    for name, text in {"list.ffconcat": "ffconcat version 1.0\nfile part.ts\n", "list.m3u8": hls}.items():
        (tmp_path / name).write_text(text)
        with open(name, "rb") as file, pytest.raises(recordings.Undecodable, match="supported format"):
            recordings.probe(type_name, file)


class Failing(io.BytesIO):
    """A file whose read with some number fails, once."""

    def __init__(self, data, failing):
        super().__init__(data)
        self.reads, self._failing = 0, failing

    def read(self, size):
        self.reads += 1
        if self.reads == self._failing:
            raise OSError("the disk failed")
        return super().read(size)


@pytest.mark.parametrize(
    ("type_name", "make"),
    [
        *(("audio", lambda format=format: sound(format)) for format in ("WAV", "AIFF", "FLAC", "OGG", "MP3")),
        *(("video", MOVIES[name]) for name in ("mp4", "mkv")),
    ],
)
def test_any_failed_read_surfaces_as_itself(type_name, make):
    counted = Failing(make(), None)
    recordings.check(type_name, counted)
    for failing in range(1, counted.reads + 1):
        with pytest.raises(OSError, match="the disk failed"):
            recordings.check(type_name, Failing(make(), failing))
