"""A lazy file behaves as a file on disk does, and libraries can read it."""

import io
import pickle
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same
from support.large_values import damage, open_lazily, record, write

import recordfmt as rf
from recordfmt.lazy import LazyFile

TEXT = b"".join(b"line %d\n" % number for number in range(300))
STEPS = st.lists(
    st.tuples(st.sampled_from(["read", "readline", "readinto"]), st.integers(0, 700))
    | st.tuples(st.just("seek"), st.integers(0, len(TEXT) + 9))
    | st.tuples(st.just("seek"), st.integers(-len(TEXT), 9), st.just(io.SEEK_END))
    | st.tuples(st.just("seek"), st.integers(0, 99), st.just(io.SEEK_CUR)),
    max_size=12,
)


def stored(path, data, chunks=1000, **options):
    rf.write(path, [{"file": data}], {"file": "bytes"}, chunks={"file": chunks}, **options)
    return rf.open(path, lazy="file")


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    ways = [(64, None), (300, "zstd"), (10_000, "zstd")]
    return [stored(tmp_path_factory.mktemp("text"), TEXT, chunks, compression=way) for chunks, way in ways]


def do(file, method, *arguments):
    if method != "readinto":
        return getattr(file, method)(*arguments)
    buffer = np.zeros(arguments[0] // 2, np.uint16)
    return file.readinto(buffer), buffer.tobytes()


@given(STEPS)
def test_any_calls_give_what_a_file_in_memory_gives(texts, steps):
    for dataset in texts:
        file, model = dataset[0]["file"], io.BytesIO(TEXT)
        for step in [*steps, ("read",), ("read", 1)]:
            assert (do(file, *step), file.tell()) == (do(model, *step), model.tell())


def test_a_lazy_file_is_a_raw_file_that_pickles(texts):
    file = texts[0][0]["file"]
    assert isinstance(file, LazyFile) and isinstance(file, io.RawIOBase) and file.size == len(TEXT)
    assert (file.readable(), file.seekable(), file.writable()) == (True, True, False)
    assert next(file) == b"line 0\n"
    assert pickle.loads(pickle.dumps(file)).read() == TEXT[7:]
    with pytest.raises(OSError, match="before the start"):
        file.seek(-8, io.SEEK_CUR)
    with io.TextIOWrapper(file) as text:
        assert text.read() == TEXT[7:].decode()
    with pytest.raises(ValueError, match="closed"):
        file.read(1)
    assert file.read_whole() == TEXT


def test_an_empty_value_and_a_long_read(tmp_path):
    assert stored(tmp_path / "empty", b"")[0]["file"].read() == b""
    data = np.random.default_rng(0).bytes(3_000_001)
    file = stored(tmp_path / "long", data, 100_000)[0]["file"]
    file.seek(150_001)
    assert file.read(70_000) + file.read(70_000) == data[150_001:290_001]
    file.seek(2_500_000)
    assert file.read(10) == data[2_500_000:2_500_010]
    file.seek(5)
    assert file.read(2_600_000) + file.read() == data[5:]


@pytest.mark.once
def test_zipfile_and_numpy_read_a_lazy_file(tmp_path):
    arrays, archive, single = {"a": np.arange(5000), "b": np.ones((30, 40))}, io.BytesIO(), io.BytesIO()
    np.savez_compressed(archive, **arrays)
    np.save(single, arrays["a"])
    dataset = stored(tmp_path / "npz", archive.getvalue())
    assert zipfile.ZipFile(dataset[0]["file"]).testzip() is None
    assert_same(dict(np.load(dataset[0]["file"])), arrays)
    assert_same(np.load(stored(tmp_path / "npy", single.getvalue())[0]["file"]), arrays["a"])
    assert not zipfile.is_zipfile(stored(tmp_path / "short", b"PK")[0]["file"])


def test_a_file_stays_failed_after_it_met_damage(path, mmap):
    data = record(1)["file"]
    damage(write(path), data[500:600])
    dataset = open_lazily(path, mmap=mmap)
    message = "row 1: field 'file' fails its checksum in chunk 5"
    with pytest.raises(rf.CorruptError, match=message), dataset[1]["file"] as file:
        assert file.read(500) == data[:500]
        for call in (lambda: file.read(1), file.tell, lambda: file.seek(0), lambda: file.readinto(bytearray(1))):
            with pytest.raises(rf.CorruptError, match=message):
                call()
    file = dataset[1]["file"]
    file.seek(600)
    assert file.read() == data[600:]


@pytest.mark.once
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # soundfile prints what it swallows
@pytest.mark.parametrize("kind", ["WAV", "FLAC"])
def test_decoders_seek_in_a_lazy_file_and_cannot_hide_damage(path, kind):
    import av
    import soundfile

    def by_soundfile(got):
        return {"clip": soundfile.read(got["file"], 4000, 20_000, dtype="int16")[0]}

    def by_pyav(got):
        with av.open(got["file"]) as container:
            return {"clip": np.concatenate([frame.to_ndarray()[0] for frame in container.decode()])[20_000:24_000]}

    samples, encoded = np.random.default_rng(0).integers(-9000, 9000, 40_000, np.int16), io.BytesIO()
    soundfile.write(encoded, samples, 8000, format=kind)
    dataset, data = stored(path, encoded.getvalue(), 4096), encoded.getvalue()
    for decode in (by_soundfile, by_pyav):
        assert_same(dataset.map(decode)[0]["clip"], samples[20_000:24_000])
    damage(path, data[10 * 4096 :][:20])
    for decode in (by_soundfile, by_pyav):
        with pytest.raises(rf.CorruptError, match="row 0: field 'file' fails its checksum in chunk 10"):
            dataset.map(decode)[0]
    with pytest.raises(soundfile.LibsndfileError):
        by_soundfile(dataset[0])
