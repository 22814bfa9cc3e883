import collections
import gc
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import support
from support import SCHEMA, assert_same, ids, record, shards

import recordfmt as rf


def rows_of_shards(path):
    return [len(rf.open(shard)) for shard in shards(path)]


@pytest.mark.parametrize(("rows", "expected"), [(0, []), (1, [1]), (20, [10, 10]), (25, [10, 10, 5])])
def test_shards_roll_by_rows(path, rows, expected):
    support.write(path, rows, shard_rows=10)
    assert rows_of_shards(path) == expected
    assert ids(path) == list(range(rows))
    assert set(support.files(path)) == {"manifest.json"} | {
        s.stem + end for s in shards(path) for end in (".rec", ".db")
    }


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.parametrize(("size", "limit"), [(20_000, 20_000), ("20kB", 20_000), ("19.5 KiB", 19_968)])
def test_shards_roll_by_size(path, size, limit, compression):
    support.write(path, 1000, shard_size=size, compression=compression)
    *full, last = [shard.stat().st_size for shard in shards(path)]
    assert full and all(limit - 200 < one <= limit for one in full) and last <= limit
    assert ids(path) == list(range(1000))


def test_a_record_above_the_shard_size_gets_a_shard_of_its_own(path):
    rf.write(path, [{"x": bytes(size)} for size in (1, 1, 5000, 1)], shard_size=1000)
    assert rows_of_shards(path) == [2, 1, 1]


def test_equal_content_gives_equal_files(tmp_path):
    support.write(tmp_path / "a", 300, shard_size=9000)
    with rf.Writer(tmp_path / "b", SCHEMA, shard_size=9000) as writer:
        writer.write_batch(rf.open(tmp_path / "a").take(range(300)))
    assert [shard.read_bytes() for shard in shards(tmp_path / "a")] == [s.read_bytes() for s in shards(tmp_path / "b")]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"id": 1, "tokens": [], "blob": b""}, r"field 'note': expected string\?, but it is missing; pass None"),
        (record(1) | {"token": []}, "field 'token' is not in the schema; did you mean 'tokens'"),
        ({"ID": 1, "tokens": [], "blob": b"", "note": ""}, "field 'id'.*missing.*unknown field 'ID'"),
        (collections.defaultdict(int, tokens=[], blob=b"", note="", other=1), "field 'id'.*missing"),
        (record(1) | {"note": 5}, r"field 'note': expected string\?, got int 5"),
        ([1, 2], "expected a record that maps field names to values, got list"),
    ],
)
def test_a_refused_record_leaves_the_writer_usable(path, bad, cause):
    with rf.Writer(path, SCHEMA) as writer:
        writer.write(record(0))
        with pytest.raises(rf.SchemaError, match=f"row 1: {cause}"):
            writer.write(bad)
        writer.write(dict(reversed(record(2).items())))
        assert writer.rows == 2
    assert ids(path) == [0, 2]


def test_values_are_copied_when_written(path):
    buffer = np.zeros(2, np.int32)
    with rf.Writer(path, {"x": "int32[2]"}, compression="zstd") as writer:
        for buffer[0] in range(3):
            writer.write({"x": buffer})
    assert rf.open(path).take(range(3))["x"][:, 0].tolist() == [0, 1, 2]


def test_batches_of_arrays_lists_and_tensors(path):
    import torch

    schema = {"image": "float32[2]", "label": "int64", "score": "float32?", "name": "string", "tags": "int8[-1]"}
    with rf.Writer(path, schema, shard_rows=2) as writer:
        writer.write_batch({name: [] for name in schema})
        writer.write_batch(
            {
                "image": torch.arange(6.0, requires_grad=True).reshape(2, 3).T,
                "label": np.array([7, 8, 9], ">u2"),
                "score": np.ma.MaskedArray([0.5, 1, 2], [False, True, False]),
                "name": np.array(["a", "b", "c"]),
                "tags": [[], [1], (2, 3)],
            }
        )
    expected = {"image": np.array([1, 4], "f4"), "label": 8, "score": None, "name": "b", "tags": np.array([1], "i1")}
    assert_same(rf.open(path)[1], expected)
    assert rows_of_shards(path) == [2, 1]


@pytest.mark.parametrize("width", [1, 100_000], ids=["small", "too large to hold"])
def test_a_batch_is_written_whole_or_not_at_all(path, width):
    columns = {"x": np.ones((400, width), np.uint8), "n": np.arange(400)}
    with rf.Writer(path, {"x": "uint8[-1]", "n": "int16"}, shard_rows=150) as writer:
        writer.write({"x": [], "n": -1})
        with pytest.raises(rf.SchemaError, match=r"row 399 \(row 398 of the batch.*'n'.*1099511627776"):
            writer.write_batch(columns | {"n": np.where(columns["n"] == 398, 2**40, 0)})
        assert writer.rows == 1
        writer.write_batch(columns)
    assert rf.open(path, columns="n").take(range(401))["n"].tolist() == list(range(-1, 400))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"a": [1, 2], "b": ["x"]}, "'b' has 1 values and field 'a' has 2"),
        ({"a": [1, 2], "b": "xy"}, "'b': expected a column"),
        ({"a": 1, "b": ["x"]}, "'a': expected a column"),
        ({"a": {0: 5}, "b": ["x"]}, "'a': expected a column"),
        ({"a": [1]}, "'b'.*missing"),
    ],
)
def test_malformed_batches(path, columns, cause):
    with rf.Writer(path, {"a": "int64", "b": "string"}) as writer, pytest.raises(rf.SchemaError, match=cause):
        writer.write_batch(columns)


def test_tuples_from_a_torch_dataset(path):
    import torch

    class Squares(torch.utils.data.Dataset):
        def __len__(self):
            return 3

        def __getitem__(self, n):  # never raises IndexError
            return torch.full((2,), n * n), n

    assert rf.write(path, Squares(), {"x": "int64[2]", "n": "int8"}) == 3
    assert_same(rf.open(path)[2], {"x": np.array([4, 4]), "n": 2})
    with pytest.raises(rf.SchemaError, match=r"row 0: expected 1 values, for \['x'\], got 2"):
        rf.write(path, Squares(), {"x": "int64[2]"}, mode="overwrite")


def test_a_view_is_copied_with_its_schema(tmp_path):
    support.write(tmp_path / "a", 10)
    rf.write(tmp_path / "b", rf.open(tmp_path / "a")[::5])
    assert (rf.open(tmp_path / "b").schema, ids(tmp_path / "b")) == (SCHEMA, [0, 5])


def test_metadata(path):
    support.write(path, 1, metadata={"classes": ("cat", "é"), "mean": np.float32(0.5)})
    assert rf.open(path)[:1].metadata == {"classes": ["cat", "é"], "mean": 0.5}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mode": "w"}, "mode must be one of"),
        ({"resume": "yes"}, "resume must be one of"),
        ({"shard_size": "big"}, "shard_size.*'256MB'"),
        ({"shard_size": 0}, "at least 1"),
        ({"shard_rows": 1.5}, "shard_rows must be an integer"),
        ({"compression": "gzip"}, "compression must be one of 'zstd'"),
        ({"compression": {"token": "zstd"}}, "did you mean 'tokens'"),
        ({"metadata": {0: "cat"}}, "keys must be strings"),
        ({"metadata": {"loss": float("nan")}}, "JSON cannot hold"),
    ],
)
def test_bad_options_leave_nothing_behind(path, options, cause):
    with pytest.raises(rf.Error, match=cause):
        rf.Writer(path, SCHEMA, **options)
    assert not path.exists()


def test_a_misspelt_option(path):
    with pytest.raises(rf.Error, match="did you mean 'compression'"):
        support.write(path, 1, compresion="zstd")


def test_only_close_publishes(path):
    writer = rf.Writer(path, SCHEMA, shard_rows=1)
    writer.write(record(0))
    with pytest.raises(rf.UnfinishedError):
        rf.open(path)
    writer.close()
    writer.close()
    assert (ids(path), writer.rows) == ([0], 1)
    with pytest.raises(rf.Error, match="it is closed"):
        writer.write(record(1))
    with pytest.raises(rf.ExistsError, match="mode='append'.*mode='overwrite'"):
        rf.Writer(path, SCHEMA)


def test_a_forgotten_writer_says_so(path):
    with pytest.warns(RuntimeWarning, match="never closed, so its 1 rows are not published"):
        rf.Writer(path, SCHEMA).write(record(0))
        gc.collect()
    assert ids(support.write(path, 2)) == [0, 1]


def test_threads_may_share_a_writer(path):
    with rf.Writer(path, SCHEMA, shard_rows=700) as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(writer.write, map(record, range(3000))))
    assert sorted(ids(path)) == list(range(3000))


def test_processes_may_not(path):
    code = """
        import os
        with rf.Writer(sys.argv[1], support.SCHEMA, shard_rows=2) as writer:
            writer.write_batch({name: [support.record(0)[name]] * 3 for name in support.SCHEMA})
            if not os.fork():
                writer.write(support.record(1))
            print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert support.run(code, path) == "1\n"
    assert ids(path) == [0, 0, 0]
    with rf.Writer(path, mode="append") as writer, pytest.raises(rf.Error, match="rf.merge"):
        pickle.dumps(writer)


def test_files_follow_the_umask(path):
    before = os.umask(0o027)
    try:
        support.write(path, 3)
    finally:
        os.umask(before)
    assert {file.stat().st_mode & 0o777 for file in path.iterdir()} == {0o640}
    assert path.stat().st_mode & 0o777 == 0o750


@pytest.mark.once
@pytest.mark.parametrize(("rows", "size"), [(300_000, 0), (400, 100_000)])
def test_memory_does_not_grow_with_what_is_written(tmp_path, rows, size):
    code = """
        records = ({"n": n, "x": bytes(int(sys.argv[3]))} for n in range(int(sys.argv[2])))
        rf.write(sys.argv[1], records, {"n": "int64", "x": "bytes"}, shard_size="10GB")
        print(support.peak_memory())
    """
    small, large = (int(support.run(code, tmp_path / str(times), rows * times, size)) for times in (1, 8))
    assert large - small < 12 << 20
