import gc
import multiprocessing
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import support
from support import SCHEMA, assert_same, flip, ids, record, records_of, shards

import recordfmt as rf
from recordfmt.io import shard_set
from recordfmt.storage import Folder, memory_maps


@pytest.fixture
def stored(path):
    return support.write(path, 100, shard_rows=30)


def test_indexing(stored, mmap):
    dataset = rf.open(stored, mmap=mmap)
    assert (len(dataset), dataset.schema, ids(dataset)) == (100, SCHEMA, list(range(100)))
    assert [dataset[key]["id"] for key in (-1, -100, np.uint8(30), np.array(29))] == [99, 0, 30, 29]
    for row in (100, -101, 2**70):
        with pytest.raises(IndexError, match=f"row {row} is out of range for 100 rows"):
            dataset[row]


@pytest.mark.parametrize(("key", "advice"), [([1], "take"), ("id", "select"), (1.0, "integer"), (True, "integer")])
def test_other_keys_say_what_to_use(stored, key, advice):
    with pytest.raises(TypeError, match=advice):
        rf.open(stored)[key]


def test_take(stored, mmap):
    dataset, rows = rf.open(stored, mmap=mmap), [7, 93, 7, -70]
    for given in (rows, tuple(rows), iter(rows), np.array(rows, ">i2"), np.repeat(rows, 2)[::2]):
        assert_same(records_of(dataset.take(given), SCHEMA), [record(row % 100) for row in rows])
    assert dataset.take(np.arange(100) > 97)["id"].tolist() == [98, 99]


@pytest.mark.parametrize(
    ("rows", "kind", "cause"),
    [
        (5, TypeError, r"use ds\[:5\]"),
        ([1, 100], IndexError, "row 100"),
        (range(10**12), IndexError, "out of range"),
        ([-101], IndexError, "row -101"),
        ([2**70], IndexError, "out of range"),
        (np.array([2**64 - 1], np.uint64), IndexError, "18446744073709551615"),
        ([1.0], TypeError, "row numbers"),
        ([[1]], TypeError, "row numbers"),
        ({1}, TypeError, "row numbers"),
        ([True], ValueError, "mask"),
    ],
)
def test_take_refuses(stored, rows, kind, cause):
    with pytest.raises(kind, match=cause) as refusal:
        rf.open(stored).take(rows)
    assert isinstance(refusal.value, rf.Error)


@pytest.mark.parametrize("rows", [[], [0], [0, 0], [1]])
def test_the_schema_decides_a_column_s_form(path, rows):
    schema = {"a": "bfloat16", "b": "int8[2]", "c": "int8[-1]", "d": "string", "e": "int8?", "f": "bfloat16[2]?"}
    rf.write(path, [(1, [1, 2], [1], "", 1, [1, 2]), (1, [1, 2], [], "", None, None)], schema)
    batch = rf.open(path).take(rows)
    assert list(map(type, batch.values())) == [np.ndarray, np.ndarray, rf.Ragged, list, *[np.ma.MaskedArray] * 2]
    assert (batch["a"].dtype.name, batch["b"].shape) == ("bfloat16", (len(rows), 2))
    assert batch["e"].mask.tolist() == [row == 1 for row in rows]
    assert batch["f"].mask.tolist() == [[row == 1] * 2 for row in rows]


def test_values_belong_to_the_caller(stored):
    dataset = rf.open(stored)
    one, batch = dataset[6], dataset.take([6])
    one["tokens"] += 1
    batch["tokens"].values[:] += 1
    batch["id"] += 1
    assert_same(dataset[6], record(6))
    del dataset
    gc.collect()
    shutil.rmtree(stored)
    assert one["tokens"].tolist() == batch["tokens"][0].tolist() == [7, 8, 9, 10, 11, 12]


def test_damage_names_shard_row_and_field(stored, mmap):
    flip(shards(stored)[1], b"blob-000041")
    dataset = rf.open(stored, mmap=mmap)
    for read in (lambda: dataset[41], lambda: dataset.take([0, 41, 99]), lambda: list(dataset[40:].shuffle())):
        with pytest.raises(rf.CorruptError, match=r"row 41 \(row 11 of this shard\): field 'blob' fails") as damage:
            read()
        error = pickle.loads(pickle.dumps(damage.value))
        assert (error.shard, error.row, error.field) == (str(shards(stored)[1]), 41, "blob")
        assert error.shard in str(error)
    assert ids(dataset[:41]) + ids(dataset[42:]) == [*range(41), *range(42, 100)]
    assert dataset.select(["id", "note"])[41] == {"id": 41, "note": "note 41"}


def test_a_damaged_scalar_is_noticed(path, mmap):
    rf.write(path, [{"label": 0x1122334455}])
    flip(shards(path)[0], b"\x55\x44\x33\x22\x11")
    with pytest.raises(rf.CorruptError, match=r"row 0: the record's head \(which holds field 'label'\) fails"):
        rf.open(path, mmap=mmap)[0]


def test_every_read_is_checked_not_only_the_first(stored, mmap):
    dataset, shard = rf.open(stored, mmap=mmap), shards(stored)[0]
    dataset[1]
    with shard.open("r+b") as file:
        file.seek(shard.read_bytes().index(b"blob-000001"))
        file.write(b"c")
    with pytest.raises(rf.CorruptError):
        dataset[1]


def test_swapped_shards_of_equal_size(path):
    rf.write(path, [{"n": 0}, {"n": 1}], shard_rows=1)
    shutil.copy(*shards(path))
    with pytest.raises(rf.CorruptError, match="another shard than the manifest lists"):
        rf.open(path)[1]


@pytest.mark.parametrize(
    ("harm", "cause"), [(os.remove, "missing"), (lambda file: os.truncate(file, 900), "900 bytes")]
)
def test_a_lost_shard_is_an_error_and_not_fewer_rows(stored, harm, cause):
    lost = shards(stored)[1]
    harm(lost)
    dataset = rf.open(stored)
    assert (len(dataset), dataset[60]["id"]) == (100, 60)
    with pytest.raises(rf.CorruptError, match=f"row 35: .*{lost.name}.*{cause}"):
        dataset.take([0, 35])


def test_shards_that_are_slow_to_open_get_readahead_once(path, mmap, monkeypatch):
    files, requested, readahead = shards(support.write(path, 10, shard_rows=1)), [], Folder.readahead
    monkeypatch.setattr(shard_set, "_SLOW_OPEN", -1)
    monkeypatch.setattr(shard_set, "_READAHEAD_SHARDS", 3)
    monkeypatch.setattr(Folder, "readahead", lambda *given: (requested.append(given[1]), readahead(*given)))
    dataset, rows = rf.open(path, mmap=mmap), [5, 4, 4, 3, 2, 1, 0]
    assert dataset.take(rows)["id"].tolist() == rows
    assert requested == [files[row].name for row in (4, 3, 2, 0)]
    files[9].unlink()
    with pytest.raises(rf.CorruptError, match="row 9: .*missing"):
        dataset.take([0, 8, 9])


def test_renamed_read_only_and_without_indexes(stored, tmp_path):
    moved = stored.rename(tmp_path / "a b?#%é")
    for index in moved.glob("*.db"):
        index.unlink()
    before = (support.files(moved), moved.stat().st_mtime_ns)
    moved.chmod(0o555)
    code = """
        import os
        if os.getuid() == 0:  # whom no permission binds
            os.chroot(sys.argv[1]), os.setuid(65534)
        print(len(support.ids(sys.argv[1] if os.path.exists(sys.argv[1]) else "/")))
    """
    assert support.run(code, moved) == "100\n"
    assert (support.files(moved), moved.stat().st_mtime_ns) == before


def test_lone_shards_and_lists(stored, tmp_path):
    lone = shutil.copy(shards(stored)[3], tmp_path / "lone.rec")
    assert ids(lone) == list(range(90, 100))
    assert ids(rf.open([lone, str(stored), lone]))[8:12] == [98, 99, 0, 1]
    rf.write(tmp_path / "other", [], SCHEMA | {"id": "int32"})
    with pytest.raises(rf.SchemaError, match="field 'id' is int64 in .*data and int32 in .*other"):
        rf.open([stored, tmp_path / "other"])


def test_paths_that_are_no_dataset(stored, tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    for path, cause in [
        (tmp_path / "nothing", "no such file or folder"),
        (tmp_path / "notes.txt" / "x", "no such file or folder"),
        (tmp_path, f"no manifest.json; did you mean {stored}"),
        (tmp_path / "notes.txt", "not a recordfmt shard"),
        ("ftp://127.0.0.1/x", "URLs are not supported"),
        (None, "expected a path"),
        ([], "empty"),
    ]:
        with pytest.raises(rf.Error, match=cause):
            rf.open(path)


def test_a_relative_path_outlives_a_change_of_folder(stored, monkeypatch):
    monkeypatch.chdir(stored.parent)
    dataset = rf.open(stored.name)
    monkeypatch.chdir("/")
    assert dataset[99]["id"] == 99


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_threads(path, mmap, compression):
    rf.write(path, ({"x": np.full(3000, n)} for n in range(400)), shard_rows=20, compression=compression)
    dataset = rf.open(path, mmap=mmap)

    def read(seed):
        rows = np.random.default_rng(seed).integers(0, 400, 50)
        return (dataset.take(rows)["x"] == rows[:, None]).all() and (dataset[rows[0]]["x"] == rows[0]).all()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(read, range(64)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_processes(path, mmap, method):
    view = rf.open(support.write(path, 100, shard_rows=30, compression="zstd"), mmap=mmap).shuffle(3)
    view[0]
    children = [multiprocessing.get_context(method).Process(target=ids, args=(view,)) for _ in range(2)]
    for child in children:
        child.start()
    assert sorted(ids(view)) == list(range(100))
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0]


def test_300_shards_with_64_descriptors(path, mmap):
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        support.write(sys.argv[1], 600, shard_rows=2)
        views = [rf.open(sys.argv[1], mmap=sys.argv[2] == "True").shuffle(seed) for seed in range(6)]
        for view in views:
            assert sorted(view.take(range(600))["id"]) == sorted(support.ids(view)) == list(range(600))
    """
    support.run(code, path, mmap)
    assert len(shards(path)) == 300


def test_shards_beyond_the_limit_on_mappings_are_read_plainly(stored, monkeypatch):
    monkeypatch.setattr(memory_maps, "MAX_MAPS", len(memory_maps._alive) + 2)
    dataset = rf.open(stored)
    assert dataset.take(range(100))["id"].tolist() == ids(dataset) == list(range(100))


def test_no_more_is_mapped_than_memory_holds(stored, monkeypatch):
    gc.collect()
    monkeypatch.setattr(memory_maps, "MAX_BYTES", memory_maps._alive_bytes + 1)
    for _ in range(2):  # the second finds the room that the first has left
        dataset = rf.open(stored)
        assert dataset.take(range(100))["id"].tolist() == list(range(100))
        assert Path("/proc/self/maps").read_text().count(str(stored)) == 1
        del dataset


def test_dropping_a_dataset_frees_its_files(stored, mmap):
    def held():
        with open("/proc/self/maps") as maps:
            links = [os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd")]
            return sum(str(stored) in line for line in [*maps, *links])

    dataset = rf.open(stored, mmap=mmap)
    dataset.take(range(100))
    assert held() == 4
    del dataset
    assert held() == 0
