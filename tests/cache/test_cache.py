"""The machine's cache: built once, checked, bounded, and never the end of a run."""

import errno
import json
import os
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import support

import recordfmt as rf
from recordfmt import cache
from recordfmt.cache import Key
from recordfmt.cache.folder import cache_path

pytestmark = [pytest.mark.once, pytest.mark.usefixtures("cache_everything")]
ROWS = 50_000  # several blocks
SQUARES = np.arange(ROWS) ** 2


class Squares:
    """A builder that counts its calls."""

    calls = 0

    def __call__(self, draft):
        self.calls += 1
        for piece in np.array_split(SQUARES, 7):
            draft.append("squares", piece)
            draft.append("spilled", piece % 251)
        draft.allocate("small", ROWS, np.uint8)[:] = draft.view("spilled")
        draft.release(draft.view("spilled"))
        draft.drop("spilled")
        draft.append("empty", np.zeros(0, np.float32))
        assert not draft.scratch(9, np.int16).any()
        draft.notes["shape"] = (ROWS,)


def key(number=0):
    return Key(f"squares {number}", ("0" * 64,))


def entry_files():
    return sorted(path for path in cache_path().glob("*/*"))


@pytest.mark.parametrize("shared", [key(), None])
@pytest.mark.parametrize("least_rows", [0, ROWS + 1])
def test_an_entry_reads_alike_from_disk_and_from_memory(monkeypatch, shared, least_rows):
    monkeypatch.setattr(cache, "LEAST_ROWS", least_rows)
    entry = cache.arrays(shared, Squares(), ROWS)
    squares = entry["squares"]
    assert entry.notes == {"shape": [ROWS]} and "spilled" not in entry and len(entry["empty"].whole()) == 0
    assert squares.take(np.array([3, -1], np.int32)).tolist() == [9, (ROWS - 1) ** 2]
    assert squares.read(ROWS - 1, ROWS + 5).tolist() == [(ROWS - 1) ** 2]
    assert squares.searchsorted([-1, 9, 10], "right").tolist() == [0, 4, 4]
    assert np.array_equal(np.concatenate(list(squares.chunks(999))), SQUARES)
    entry.release()
    assert np.array_equal(entry["small"].whole(), SQUARES % 251) and not squares.whole().flags.writeable
    assert bool(entry_files()) == (shared is not None and not least_rows)
    with pytest.raises(IndexError):
        squares.take(np.array([ROWS]))
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(entry)


def test_integers_outside_the_type_are_searched_for_rightly():
    entry = cache.arrays(key(), lambda draft: draft.append("a", np.array([0, 7, 255], np.uint8)), 3)
    assert entry["a"].searchsorted([-1, 0, 255, 256], "left").tolist() == [0, 0, 2, 3]
    assert entry["a"].searchsorted([-1, 0, 255, 256], "right").tolist() == [0, 1, 3, 3]


def test_threads_build_an_entry_once():
    build, found = Squares(), []
    assert cache.find(key(), build) is None
    threads = [threading.Thread(target=lambda: found.append(cache.arrays(key(), build, ROWS))) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert build.calls == 1 and len(found) == 6 and cache.find(key(), build) is not None
    cache.arrays(key()._replace(sources=("1" * 64,)), build, ROWS)
    assert build.calls == 2


RANK = """
import os, signal, sys, time, numpy as np
from recordfmt import cache
def build(draft):
    draft.append("a", np.arange(100_000))
    print("built", flush=True)
    if sys.argv[1] == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.2)
print(cache.arrays(cache.Key("a", ()), build, 100_000)["a"].whole().sum())
"""


def test_processes_build_an_entry_once_even_after_a_builder_was_killed():
    assert subprocess.run([sys.executable, "-c", RANK, "die"], capture_output=True).returncode == -signal.SIGKILL
    ranks = [subprocess.Popen([sys.executable, "-c", RANK, "live"], stdout=subprocess.PIPE) for _ in range(3)]
    printed = sorted(word for rank in ranks for word in rank.communicate()[0].split())
    assert printed == [b"4999950000"] * 3 + [b"built"]
    assert len(os.listdir(cache_path())) == 2  # the entry and the ledger


@pytest.mark.parametrize("damage", ["flip", "cut", "zero", "remove"])
@pytest.mark.parametrize(
    "read",
    [
        lambda array: array.whole(),
        lambda array: array.take(np.arange(len(array))),
        lambda array: np.concatenate(list(array.chunks(5000))),
        lambda array: array.searchsorted(SQUARES) ** 2,
    ],
)
def test_damage_to_any_file_is_never_seen(damage, read):
    cache.arrays(key(), Squares(), ROWS)
    for path in entry_files():
        if not (data := bytearray(path.read_bytes())):
            continue
        path.unlink()
        data[len(data) // 2] ^= 64
        if damage != "remove":
            path.write_bytes({"flip": data, "cut": data[:-9], "zero": bytes(len(data))}[damage])
        entry = cache.arrays(key(), build := Squares(), ROWS)
        assert np.array_equal(read(entry["squares"]), SQUARES) and np.array_equal(entry["small"].whole(), SQUARES % 251)
        assert build.calls == 1


def test_the_least_recently_used_entries_make_room(monkeypatch):
    monkeypatch.setenv("RECORDFMT_CACHE_SIZE", "2MB")
    first = cache.arrays(key(0), Squares(), ROWS)
    for number in range(1, 12):
        os.utime(cache_path() / key(number - 1).name(), (number, number))
        assert number < 3 or cache.find(key(1), Squares()) is not None
        cache.arrays(key(number), Squares(), ROWS)
        assert sum(path.stat().st_size for path in entry_files()) <= cache.usage().bytes <= 2_000_000
    assert cache.find(key(0), Squares()) is None and np.array_equal(first["squares"].whole(), SQUARES)
    cache.clear()
    assert cache.usage().entries == 0


def test_an_entry_above_the_limit_is_used_but_not_kept(monkeypatch):
    monkeypatch.setenv("RECORDFMT_CACHE_SIZE", "100000")
    with pytest.warns(RuntimeWarning, match="RECORDFMT_CACHE_SIZE to more than its present 100,000 bytes"):
        assert np.array_equal(cache.arrays(key(), Squares(), ROWS)["squares"].whole(), SQUARES)
    with pytest.warns(RuntimeWarning, match="too small"):
        paths = [cache.file(key(number), lambda path: path.write_bytes(bytes(200_000))) for number in range(20)]
    assert [path.exists() for path in paths] == [False] * 4 + [True] * 16 and not entry_files()


def test_a_limit_of_zero_keeps_nothing(monkeypatch):
    monkeypatch.setenv("RECORDFMT_CACHE_SIZE", "0")
    with pytest.warns(RuntimeWarning, match="too small"):
        assert np.array_equal(cache.arrays(key(), Squares(), ROWS)["squares"].whole(), SQUARES)
    assert not entry_files()


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_wrong_limit_is_named(monkeypatch, is_warm):
    if is_warm:
        cache.arrays(key(), Squares(), ROWS)
    monkeypatch.setenv("RECORDFMT_CACHE_SIZE", "plenty")
    with pytest.raises(rf.errors.ArgumentError, match="RECORDFMT_CACHE_SIZE"):
        cache.arrays(key(), Squares(), ROWS)


def test_a_full_disk_falls_back_on_memory(monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "posix_fallocate", refuse)
    with pytest.warns(RuntimeWarning, match="No space left.*RECORDFMT_CACHE_DIR"):
        assert np.array_equal(cache.arrays(key(), Squares(), ROWS)["squares"].whole(), SQUARES)
    assert not os.listdir(cache_path())


def test_a_folder_that_others_can_change_is_not_trusted():
    cache.arrays(key(), build := Squares(), ROWS)
    cache_path().chmod(0o777)
    with pytest.warns(RuntimeWarning, match="another user can change it"):
        cache.arrays(key(), build, ROWS)
        assert cache_path() not in cache.file(key(1), lambda path: path.write_text("x")).parents
    assert build.calls == 2


def test_a_builders_own_error_comes_through_and_leaves_nothing():
    def fail(draft):
        draft.append("a", SQUARES)
        raise FileNotFoundError("a shard")

    with pytest.raises(FileNotFoundError, match="a shard"):
        cache.arrays(key(), fail, ROWS)
    assert not os.listdir(cache_path())


def test_a_file_is_built_once_and_checked():
    built = []

    def build(path):
        built.append(path.write_text("index"))

    path = cache.file(key(), build)
    assert cache.file(key(), build) == path and len(built) == 1
    path.write_text("indey")
    assert cache.file(key(), build).read_text() == "index" and len(built) == 2


def test_the_command_shows_and_empties_it(monkeypatch):
    monkeypatch.setenv("RECORDFMT_CACHE_SIZE", "3MB")
    cache.arrays(key(), Squares(), ROWS)
    shown = json.loads(support.command("cache", "--json"))
    assert (shown["folder"], shown["entries"], shown["limit"]) == (str(cache_path()), 1, 3_000_000)
    assert "holds 0 B of at most 3" in support.command("cache", "--clear") and not entry_files()


def test_a_purge_leaves_no_erased_value_in_it(path):
    rf.write(path, [{"name": f"person {n}"} for n in range(50)], index=["name"])
    rf.open(path)[1:].counts("name")
    assert any(b"person 17" in file.read_bytes() for file in entry_files())
    rf.delete(rf.open(path).where(name="person 17"))
    rf.purge(path)
    assert not entry_files()
