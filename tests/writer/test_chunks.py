"""Writing chunked values, and reading them whole."""

import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same, files, recordings, records_of, shards
from support.chunks import CHUNKS, SCHEMA, assert_rows, chunk_codecs, chunk_shapes, row, stored, write
from support.memory import peak_bytes

import recordfmt as rf
from recordfmt.dataset.plan import scan
from recordfmt.format.chunking import chunk_shape
from recordfmt.writer.chunking import sources, spool

VOLUME = np.arange(21 * 10 * 6, dtype=np.int16).reshape(21, 10, 6)


@pytest.fixture
def small_blocks(monkeypatch):
    """So that a small value takes the ways of a large one."""
    monkeypatch.setattr(sources, "BLOCK_BYTES", 200)
    monkeypatch.setattr(spool, "_IN_MEMORY_BYTES", 500)
    monkeypatch.setattr(spool, "_PIECE_BYTES", 700)


def manifest_of(path):
    return json.loads((path / "manifest.json").read_text())


@pytest.mark.parametrize(("mmap", "large"), [(True, 1), (False, 1), (False, 10**9)])
@pytest.mark.parametrize("compression", [None, "zstd"])
def test_rows_and_batches_come_back(path, monkeypatch, mmap, large, compression):
    monkeypatch.setattr(scan, "_LARGE_ROW_BYTES", large)
    write(path, compression=compression, shard_rows=3)
    dataset = rf.open(path, mmap=mmap)
    assert_rows(dataset, range(8))
    assert_rows([dataset[5], dataset[5]], [5, 5])
    assert_rows(records_of(dataset.take([7, 0, 4, 1]), dataset.schema), [7, 0, 4, 1])
    assert dataset[5]["scan"].flags.writeable
    assert chunk_shapes(dataset, "scan") == [None, None, *[(4, 5, 3)] * 6]
    assert (chunk_codecs(stored(dataset, "clip")[7]) == {0}) == (compression is None)
    assert dataset.where("len(clip) = 700")[0]["id"] == 3
    assert (manifest_of(path)["requires"], manifest_of(path)["chunks"]) == (
        ["chunks"],
        {"scan": [4, 5, -1], "clip": 300},
    )


@settings(max_examples=15)
@given(st.data(), st.sampled_from(["bool", "uint8", "int16", "bfloat16", "float32", "float64", "complex128"]))
def test_any_array_comes_back(tmp_path_factory, data, type_name):
    shape = data.draw(st.lists(st.integers(0, 6), min_size=1, max_size=3))
    steps = st.tuples(*[st.sampled_from([-1, 1, 2, 5])] * len(shape))
    chunks, compression = (
        data.draw(steps | st.integers(1, 200).map("{}B".format)),
        data.draw(st.sampled_from([None, "zstd"])),
    )
    declared = [data.draw(st.sampled_from([-1, size])) for size in shape]
    path, schema = tmp_path_factory.mktemp("any"), {"x": {"type": type_name, "shape": declared}}
    value = np.arange(np.prod(shape)).reshape(shape) % (2 if type_name == "bool" else 100)
    rf.write(path, [{"x": value}], schema, chunks={"x": chunks}, compression=compression)
    dataset = rf.open(path)
    assert dataset[0]["x"].dtype.name == type_name
    assert dataset[0]["x"].tolist() == np.asarray(dataset.take([0])["x"][0]).tolist() == value.tolist()


@pytest.mark.once
def test_a_table_of_several_pages(path):
    value = np.random.default_rng(0).bytes(256 * 2 + 1)
    rf.write(path, [{"x": value}], {"x": "bytes"}, chunks={"x": 1})
    assert rf.open(path)[0]["x"] == value


def test_each_chunk_has_the_codec_that_suits_it(path):
    rng = np.random.default_rng(0)
    value = np.concatenate([np.cumsum(rng.integers(0, 9, 7000)), rng.integers(-(2**31), 2**31, 1000)]).astype(np.int32)
    rf.write(path, [{"x": value}], {"x": "int32[-1]"}, chunks={"x": "4kB"}, compression="zstd")
    assert chunk_codecs(stored(rf.open(path), "x")[0]) == {0, 2}
    assert_same(rf.open(path)[0]["x"], value)


@pytest.mark.parametrize(
    ("size", "expected"), [(1, (1, 1, 1)), (13, (1, 1, 6)), (50, (1, 4, 6)), (250, (2, 10, 6)), (9999, (21, 10, 6))]
)
@pytest.mark.once
def test_a_size_takes_the_last_axes_whole(size, expected):
    assert chunk_shape(size, VOLUME.shape, 2) == expected


class Sliceable:
    """Like a dataset of h5py or Zarr, but it refuses to be read at once."""

    shape, dtype = VOLUME.shape, np.dtype(">i8")

    def __getitem__(self, region):
        assert VOLUME[region].size < VOLUME.size / 4
        return VOLUME[region].astype(self.dtype)


def refilled(pieces):
    buffer = np.empty_like(pieces[0])
    for piece in pieces:
        buffer[...] = piece
        yield buffer


@pytest.mark.parametrize("chunking", [(4, 3, 4), (-1, 2, -1), "250B", 10_000])
@pytest.mark.once
def test_every_source_of_an_array_gives_the_same_bytes(tmp_path, small_blocks, chunking):
    np.save(tmp_path / "volume.npy", np.asfortranarray(VOLUME))
    values = [VOLUME, VOLUME.tolist(), tmp_path / "volume.npy", iter(VOLUME), iter([VOLUME])]
    values += [refilled(np.split(VOLUME, 7)), iter([VOLUME[:0], VOLUME[:13], [], VOLUME[13], VOLUME[14:]])]
    values += [Sliceable()] * (chunking != 10_000)
    rf.write(tmp_path / "data", ({"x": value} for value in values), {"x": "int16[-1,-1,6]"}, chunks={"x": chunking})
    dataset = rf.open(tmp_path / "data")
    assert_rows(dataset, [{"x": VOLUME}] * len(values))
    assert len({value and value.stored.tobytes() for value in stored(dataset, "x")}) == 1


class Trickle(io.RawIOBase):
    """A pipe: it cannot seek, and gives less than it is asked for."""

    def __init__(self, data):
        self._file = io.BytesIO(data)

    def readinto(self, buffer):
        return self._file.readinto(memoryview(buffer)[:77])


@pytest.mark.parametrize("size", [0, 64, 65, 192, 1000])
@pytest.mark.once
def test_every_source_of_bytes(tmp_path, small_blocks, size):
    data = np.random.default_rng(0).bytes(size)
    (tmp_path / "clip").write_bytes(data)
    used = io.BytesIO()
    used.write(data)
    pieces = iter([data[:5], b"", bytearray(data[5:500]), memoryview(data)[500:]])
    with rf.Writer(tmp_path / "data", {"x": "bytes"}, chunks={"x": 64}) as writer:
        writer.write({"x": tmp_path / "clip"})
        writer.write_batch({"x": [data, used, Trickle(data) if size else data, pieces]})
    dataset = rf.open(tmp_path / "data")
    assert dataset.take(range(5))["x"] == [data] * 5
    assert chunk_shapes(dataset, "x") == [(64,) if size > 64 else None] * 5
    assert not used.closed


@pytest.mark.parametrize("type_name", ["audio", "video"])
@pytest.mark.once
def test_every_source_of_a_recording(tmp_path, small_blocks, type_name):
    data = recordings.sound() if type_name == "audio" else recordings.movie(frames=3)
    (file := tmp_path / "file").write_bytes(data)
    rf.write(tmp_path / "plain", [{"x": data}], {"x": type_name})
    values = [data, file, str(file), io.BytesIO(data), Trickle(data), iter([data[:99], data[99:]])]
    with rf.Writer(tmp_path / "data", {"x": type_name}, chunks={"x": 1000}) as writer:
        writer.write_batch({"x": values})
        with pytest.raises(rf.SchemaError, match="row 6: field 'x': .* 2,000 bytes that are"):
            writer.write({"x": iter([b"no" * 1000])})
    rf.write(tmp_path / "copy", rf.open(tmp_path / "plain"), chunks={"x": 1000})
    dataset = rf.open([tmp_path / "data", tmp_path / "copy"])
    assert dataset.take(range(7))["x"] == [data] * 7
    assert len({value.extents for value in stored(dataset, "x")}) == 1


def test_a_batch_gives_the_bytes_of_its_rows(tmp_path):
    write(tmp_path / "rows", shard_size=3000)
    with rf.Writer(tmp_path / "batch", SCHEMA, chunks=CHUNKS, shard_size=3000) as writer:
        writer.write_batch(rf.open(tmp_path / "rows").take(range(8)))
    assert files(tmp_path / "rows") == files(tmp_path / "batch")
    assert len(shards(tmp_path / "rows")) > 2


def failing(pieces):
    yield from pieces
    raise ConnectionError("the source has gone")


def test_a_source_that_fails_leaves_no_trace(tmp_path, small_blocks):
    write(tmp_path / "clean", [2, 3])
    with rf.Writer(tmp_path / "data", SCHEMA, chunks=CHUNKS) as writer:
        writer.write(row(2))
        with pytest.raises(ConnectionError):
            writer.write(row(7) | {"clip": failing([bytes(900)] * 3)})
        with pytest.raises(rf.SchemaError, match="row 1: field 'name'"):
            writer.write(row(7) | {"name": 5})
        with pytest.raises(ConnectionError):
            writer.write_batch({name: [value] * 2 for name, value in row(7).items()} | {"clip": [b"", failing([])]})
        writer.write(row(3))
    assert [one.read_bytes() for one in shards(tmp_path / "data")] == [shards(tmp_path / "clean")[0].read_bytes()]


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("clip", lambda folder: folder / "missing", "missing', which cannot be read: No such file"),
        ("clip", lambda folder: "clip.bin", "str 'clip.bin'; encode it first"),
        ("clip", lambda folder: io.StringIO("text"), "a file that gives str; open it with mode 'rb'"),
        ("clip", lambda folder: iter([b"a", 7]), "an iterator whose item 1 is int 7, not bytes"),
        ("scan", lambda folder: None, "None, which the type"),
        ("scan", lambda folder: folder, "cannot be read as a .npy file"),
        ("scan", lambda folder: io.BytesIO(), "pass an array, an iterator of arrays or the Path"),
        ("scan", lambda folder: VOLUME, r"ndarray with shape \[21, 10, 6\]"),
        ("scan", lambda folder: np.full((9, 9, 3), 0.5), r"0.5 at \[0, 0, 0\], which int16 cannot hold, in the part"),
        ("scan", lambda folder: iter(VOLUME[:9, :, :3]), r"an iterator whose items make the shape \[9, 10, 3\]"),
        ("scan", lambda folder: iter([]), "an iterator that gives nothing"),
        ("clip", lambda folder: iter([]), "an iterator that gives nothing"),
        ("clip", lambda folder: Trickle(b""), "an unseekable file that gives nothing"),
        ("scan", lambda folder: iter([np.ones((2, 3)), np.ones((4, 3))]), r"item 1 is .* after items of shape \[-1, 2"),
    ],
)
@pytest.mark.once
def test_bad_values_are_refused(tmp_path, small_blocks, name, make, message):
    schema = SCHEMA | {"scan": "int16[8,-1,3]" if "make the shape" in message else SCHEMA["scan"]}
    with rf.Writer(tmp_path / "data", schema, chunks=CHUNKS) as writer:
        with pytest.raises(rf.SchemaError, match=f"row 0: field '{name}': .*{message}"):
            writer.write(row(2) | {name: make(tmp_path)})
        writer.write(row(2))
    assert_rows(rf.open(tmp_path / "data"), [2])


@pytest.mark.parametrize(
    ("chunks", "message"),
    [
        ("256kB", "chunks must map fields to a shape or a size"),
        ({"scam": 5}, "no field 'scam'; did you mean 'scan'"),
        ({"id": 5}, "only arrays, bytes, audio and video can be chunked"),
        ({"name": 5}, "only arrays, bytes, audio and video can be chunked"),
        ({"clip": (5,)}, "must be a size"),
        ({"clip": 0}, "at least 1"),
        ({"clip": True}, "integer"),
        ({"clip": "2GiB"}, "at most 1GiB"),
        ({"scan": (4, 4)}, "for each axis of int16"),
        ({"scan": (4, 0, 4)}, "for each axis of int16"),
        ({"scan": (4, 1.5, 4)}, "integer"),
        ({"scan": (2**15, 2**15, -1)}, "at most 1GiB"),
    ],
)
@pytest.mark.once
def test_bad_settings_are_refused_before_anything_is_written(path, chunks, message):
    with pytest.raises(rf.Error, match=message):
        rf.Writer(path, SCHEMA, chunks=chunks)
    assert not path.exists()


@pytest.mark.once
def test_an_append_keeps_the_chunking_of_fields_that_it_does_not_name(path):
    write(path, [2], chunks=None)
    assert manifest_of(path)["requires"] == []
    for chunks in (CHUNKS, None, {"scan": (2, 2, 2)}, {"scan": None, "clip": None}, None):
        dataset = write(path, [2], mode="append", chunks=chunks)
        assert manifest_of(path)["requires"] == ["chunks"]
    assert chunk_shapes(dataset, "scan") == [None, (4, 5, 3), (4, 5, 3), (2, 2, 2), None, None]
    assert chunk_shapes(dataset, "clip") == [None, (300,), (300,), (300,), None, None]
    assert_rows(dataset, [2] * 6)
    write(path, [2], mode="overwrite", chunks={})
    assert manifest_of(path)["requires"] == []


@pytest.mark.once
def test_a_resumed_job_keeps_its_chunking(path):
    with pytest.raises(ConnectionError):
        rf.write(path, failing([row(2), row(3)]), SCHEMA, chunks=CHUNKS, shard_rows=1)
    assert b'"requires": ["chunks"]' in (path / ".pending").read_bytes()
    with rf.Writer(path, resume=True) as writer:
        assert writer.rows == 2
        writer.write(row(5))
    assert chunk_shapes(rf.open(path), "clip") == [(300,)] * 3


@pytest.mark.once
def test_a_chunked_field_can_be_indexed(path):
    rf.write(path, [{"x": [1, 2, 3]}, {"x": [4, 5, 6]}], {"x": "int32[-1]"}, chunks={"x": (2,)}, index="x")
    assert [one["x"].tolist() for one in rf.open(path).where("6 in x")] == [[4, 5, 6]]


@pytest.mark.once
@pytest.mark.parametrize("spelling", ["int8[2,3]", "int8[2,3]?", "int8[-1,3]?"])
def test_large_rows_give_the_same_columns(path, monkeypatch, spelling):
    monkeypatch.setattr(scan, "_LARGE_ROW_BYTES", 1)
    values = [[[1, 2, 3], [4, 5, 6]], None if "?" in spelling else np.ones((2, 3))]
    rf.write(path, [{"x": value} for value in values], {"x": spelling}, chunks={"x": "2B"})
    for rows in ([1, 0], []):
        got, expected = (rf.open(path, mmap=mmap).take(rows)["x"] for mmap in (False, True))
        assert_same(got, expected)
        assert repr(got) == repr(expected)


@pytest.mark.once
def test_a_large_row_is_not_held_twice(path):
    size = 24 << 20
    rf.write(path, [{"x": np.zeros(size, np.int8)}], {"x": "int8[-1]"}, chunks={"x": "256kB"})
    dataset = rf.open(path, mmap=False)
    for read in (lambda: dataset[0], lambda: dataset.take([0]), lambda: list(dataset)):
        assert size <= peak_bytes(read) < 1.2 * size


def test_memory_holds_a_few_blocks_to_write_and_one_value_to_read(path):
    size, piece = 64 << 20, np.arange(1 << 18, dtype=np.int32)
    schema, options = {"x": "int32[-1]", "y": "bytes"}, {"chunks": {"x": "1MB", "y": "1MB"}, "compression": "zstd"}
    record = {"x": iter([piece] * 64), "y": iter([bytes(1 << 20)] * 64)}
    assert peak_bytes(lambda: rf.write(path, [record], schema, **options)) < size / 2
    for name in schema:
        assert size <= peak_bytes(lambda name=name: rf.open(path).select(name)[0]) < 1.2 * size


@pytest.mark.once
def test_a_source_that_is_used_twice_is_read_again_or_refused(path):
    schema, file, pieces = {"a": "bytes", "b": "bytes"}, io.BytesIO(b"abc"), iter([b"abc"])
    with rf.Writer(path, schema, chunks={"a": 2, "b": 2}) as writer:
        with pytest.raises(rf.SchemaError, match=r"'b'.*read already"):
            writer.write({"a": pieces, "b": pieces})
        writer.write({"a": file, "b": file})
        writer.write({"a": iter([b""]), "b": io.BytesIO()})
    assert list(rf.open(path)) == [{"a": b"abc", "b": b"abc"}, {"a": b"", "b": b""}]


@pytest.mark.once
def test_a_size_that_looks_like_a_side_draws_a_warning_but_its_copy_does_not(tmp_path):
    with pytest.warns(RuntimeWarning, match=r"chunks of 32 bytes.*\(32, 32, 32\)"):
        rf.write(tmp_path / "data", [{"x": VOLUME}], chunks={"x": 32})
    rf.write(tmp_path / "copy", rf.open(tmp_path / "data"))
    assert manifest_of(tmp_path / "copy")["chunks"] == {"x": 32}


@pytest.mark.once
def test_an_update_takes_a_list_of_paths_and_iterators(tmp_path):
    np.save(file := tmp_path / "volume.npy", VOLUME)
    rf.write(tmp_path / "data", [{"x": VOLUME[:1]}] * 2, {"x": "int16[-1,10,6]"}, chunks={"x": (4, 4, 4)})
    dataset = rf.update(rf.open(tmp_path / "data"), {"x": [file, iter(VOLUME[:5])]})
    assert_same([record["x"] for record in dataset], [VOLUME, VOLUME[:5]])
