"""A lazy array gives what NumPy gives."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from support import assert_same, flip, shards
from support.damage import record_bounds
from support.large_values import damage, open_lazily, record, write

import recordfmt as rf
from recordfmt.lazy import LazyArray
from recordfmt.schema.fields import numeric_dtype

ARRAYS = {  # with the shape of a chunk
    "volume": (np.arange(7 * 9 * 40, dtype=np.int16).reshape(7, 9, 40) // 3, (3, 4, 33)),
    "picture": (np.arange(20 * 31 * 3).astype(np.uint8).reshape(20, 31, 3) // 16, (8, 8, 3)),
    "rows": (np.arange(600, dtype=np.complex128).reshape(30, 20), (4, 20)),
    "series": (np.arange(1000).astype(numeric_dtype("bfloat16")), (3,)),  # with two pages of table
    "mask": (np.arange(48 * 50).reshape(48, 1, 50) % 7 == 0, (16, 1, 16)),
    "unchunked": (np.arange(24, dtype=np.float32).reshape(2, 3, 4), None),
    "empty": (np.zeros((0, 5), np.int8), None),
    "no axes": (np.array(7, np.int32), None),
}


@pytest.fixture(scope="module", params=[(None, True), ("zstd", False)], ids=["raw, mapped", "zstd, plain"])
def handles(request, tmp_path_factory):
    path, (compression, mmap) = tmp_path_factory.mktemp("arrays"), request.param
    schema = {name: f"{array.dtype}{[-1] * array.ndim}" for name, (array, _) in ARRAYS.items()}
    chunks = {name: chunk for name, (_, chunk) in ARRAYS.items() if chunk}
    rf.write(
        path, [{name: array for name, (array, _) in ARRAYS.items()}], schema, chunks=chunks, compression=compression
    )
    return rf.open(path, lazy=list(ARRAYS), mmap=mmap)[0]


def test_handles_describe_their_arrays_and_give_them_whole(handles):
    for name, (array, chunks) in ARRAYS.items():
        handle = handles[name]
        assert isinstance(handle, LazyArray)
        assert (handle.shape, handle.dtype, handle.ndim, handle.size) == (
            array.shape,
            array.dtype,
            array.ndim,
            array.size,
        )
        assert handle.chunks == chunks
        assert_same(np.asarray(handle), array)
        assert_same(pickle.loads(pickle.dumps(handle))[...], array)
        if array.ndim:
            assert len(handle) == len(array)
            assert_same(list(handle), list(array))
    assert repr(handles["volume"]) == "<recordfmt.lazy.LazyArray int16[7, 9, 40]: field 'volume' of row 0>"
    assert np.asarray(handles["volume"], np.float32).dtype == np.float32


@given(st.data())
def test_any_basic_index_gives_what_numpy_gives(handles, data):
    for name in data.draw(st.lists(st.sampled_from(list(ARRAYS)), min_size=2, max_size=2)):
        array = ARRAYS[name][0]
        key = data.draw(basic_indices(array.shape, allow_newaxis=True))
        assert_same(handles[name][key], array[key])


@pytest.mark.parametrize(
    "key", [np.s_[-99:99, 5:2], np.s_[:: 10**30], np.s_[::-1, :, 39:0:-34], np.s_[np.int8(-1), np.array(2), ...]]
)
def test_unusual_indexes(handles, key):
    assert_same(handles["volume"][key], ARRAYS["volume"][0][key])


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        (7, IndexError, "index 7 is out of bounds for axis 0 with size 7"),
        (np.s_[..., -41], IndexError, "index -41 is out of bounds for axis 2"),
        (np.s_[0, 0, 0, 0], IndexError, "too many indices"),
        (np.s_[..., 0, ...], IndexError, "single ellipsis"),
        (np.s_[::0], ValueError, "step cannot be zero"),
        *[(key, TypeError, "first read a slice") for key in ([0], np.array([1]), True, np.True_, 1.0, np.s_[0, (1,)])],
    ],
)
def test_other_indexes_are_refused(handles, key, error, message):
    with pytest.raises(error, match=message):
        handles["volume"][key]


def test_a_handle_is_never_silently_wrong(handles):
    with pytest.raises(TypeError, match="cannot be compared"):
        _ = handles["mask"] != 1
    handles["unchunked"][0][...] = -1
    np.asarray(handles["unchunked"])[...] = -1
    assert_same(handles["unchunked"][:], ARRAYS["unchunked"][0])


def test_only_a_slice_that_touches_a_damaged_chunk_fails(path, mmap):
    scan = record(6)["scan"]
    damage(write(path, shard_rows=5), scan[4:8, :4, 8:])
    handle = open_lazily(path, mmap=mmap)[6]["scan"]
    with pytest.raises(rf.CorruptError, match=r"row 6 .*: field 'scan' fails its checksum in chunk 11$") as caught:
        handle[7, 3]
    assert (caught.value.row, caught.value.field, caught.value.shard) == (6, "scan", str(shards(path)[1]))
    for key in (np.s_[:4], np.s_[:, 4:], np.s_[..., :8], np.s_[::8]):
        assert_same(handle[key], scan[key])


def test_an_unchunked_value_is_checked_at_the_first_touch(path, mmap):
    damage(write(path), record(4)["scan"])
    handle = open_lazily(path, mmap=mmap)[4]["scan"]
    assert handle.shape == (3, 2, 1)
    with pytest.raises(rf.CorruptError, match="row 4: field 'scan' fails its checksum"):
        handle[2]


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_no_flipped_bit_of_a_value_goes_unnoticed(path, compression):
    array = np.arange(96, dtype=np.int32).reshape(2, 48) // 40
    rf.write(path, [{"x": array}], {"x": "int32[2,48]"}, chunks={"x": (2, 24)}, compression=compression)
    dataset, (shard,) = rf.open(path, lazy="x"), shards(path)
    start, end = record_bounds(shard)
    assert_same(dataset[0]["x"][:], array)
    for at in range(start, end, 3):
        flip(shard, at, at % 8)
        with pytest.raises(rf.CorruptError, match="row 0"):
            rf.open(path, lazy="x")[0]["x"][:]
        flip(shard, at, at % 8)


@pytest.mark.once
def test_a_patch_takes_the_memory_of_its_chunks_and_not_of_the_value(path, mmap):
    scan = np.arange(1 << 21, dtype=np.int32).reshape(128, 128, 128)
    schema = {"scan": "int32[-1,-1,-1]", "name": "string"}
    rf.write(path, [{"scan": scan, "name": "only"}], schema, chunks={"scan": (8, 8, 8)})  # whose table is large
    dataset, key = rf.open(path, lazy="scan", mmap=mmap), np.s_[5:20, 100:110, 120:]
    assert_same(dataset[0]["scan"][::9, ::-7], scan[::9, ::-7])
    tracemalloc.start()
    got = dataset[0]
    patch, names = got["scan"][key], dataset.select("name").take([0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same([patch, got["name"], names], [scan[key], "only", {"name": ["only"]}])
    assert peak < scan.nbytes / 20


@pytest.mark.once
def test_threads_share_a_handle_whose_table_is_too_large_to_keep(path):
    array = np.arange(40_000, dtype=np.int32)
    rf.write(path, [{"x": array}], {"x": "int32[-1]"}, chunks={"x": (2,)})
    handle, keys = rf.open(path, lazy="x")[0]["x"], [np.s_[start::499] for start in range(0, 40_000, 1000)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(handle.__getitem__, keys)), [array[key] for key in keys])
