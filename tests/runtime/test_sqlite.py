"""SQLite is entered through one gate, which makes forks safe, and it works at paths of any length."""

import contextlib
import os
import re
import signal
import warnings
from pathlib import Path

import pytest
import support

import recordfmt as rf
from recordfmt.runtime import sqlite

pytestmark = pytest.mark.once

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n) SELECT max(hex(i)) FROM n"
FORKING = f"""
        import os, signal, threading, warnings
        assert "recordfmt.runtime.sqlite" not in sys.modules
        other_lock = threading.Lock()  # as `logging` has one. This hook is older than the gate's, and so runs after it.
        os.register_at_fork(before=other_lock.acquire, after_in_parent=other_lock.release)
        from recordfmt.runtime import sqlite
        from recordfmt.runtime.sqlite import gate
        warnings.simplefilter("ignore", DeprecationWarning)
        signal.alarm(60)
        ENDLESS = {ENDLESS!r}

        def fork():
            if not (child := os.fork()):
                signal.alarm(30)
                os._exit(sqlite.temporary().rows("SELECT hex(1)") != [("31",)])
            assert os.waitpid(child, 0)[1] == 0

        def start(function, *arguments):
            thread = threading.Thread(target=function, args=arguments, daemon=True)
            thread.start()
            return thread
"""


def test_the_library_has_no_other_way_into_sqlite():
    package = Path(rf.__file__).parent
    others = (file for file in package.rglob("*.py") if file.parent != package / "runtime/sqlite")
    assert not [file for file in others if re.search(r"sqlite3\.connect\(|set_progress_handler", file.read_text())]


def test_a_fork_waits_for_no_statement_to_end_and_finds_no_thread_in_sqlite():
    code = """
        gate._FORK_WAITS_SECONDS = gate._THREAD_WAITS_SECONDS = 1000
        gate.STEPS_BETWEEN_PAUSES = 10_000
        connection, began = sqlite.temporary(), threading.Event()
        connection.create_function("begin_", 0, began.set)

        def short_statements():
            while True:
                next(sqlite.temporary().execute("SELECT 1 UNION SELECT 2 UNION SELECT 3"))

        start(connection.rows, f"SELECT begin_(), ({ENDLESS})"), start(short_statements), began.wait()
        os.register_at_fork(after_in_child=connection.close)  # in which a thread has paused

        def fork_in_a_callback():
            own = sqlite.temporary()
            own.create_function("fork", 0, fork)
            done.extend(own.rows("SELECT fork()") for _ in range(5))

        done = []
        threads = [start(fork_in_a_callback), start(fork_in_a_callback)]
        for _ in range(20):
            fork()
        for thread in threads:
            thread.join()
        os._exit(len(done) != 10)
    """
    support.run(FORKING + code)


def test_a_fork_goes_on_without_a_thread_that_is_stuck_or_that_holds_another_hook_s_lock():
    code = """
        gate._FORK_WAITS_SECONDS, gate._THREAD_WAITS_SECONDS = 0.02, 0.05
        connection, began = sqlite.temporary(), threading.Barrier(3)
        connection.create_function("stick", 0, lambda: (began.wait(), threading.Event().wait()))

        def query_with_the_lock():
            with other_lock:
                began.wait()
                while not gate._forking:
                    pass
                sqlite.temporary().close()

        start(connection.rows, "SELECT stick()"), start(query_with_the_lock), began.wait()
        fork()
        os._exit(0)
    """
    support.run(FORKING + code)


def test_a_signal_handler_s_own_exception_ends_a_long_statement():
    def give_up(*_):
        raise TimeoutError

    earlier = signal.signal(signal.SIGVTALRM, give_up)
    try:
        with contextlib.closing(sqlite.temporary()) as connection:
            with pytest.raises(TimeoutError):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
                connection.rows(ENDLESS)
            assert connection.rows(ENDLESS.replace("FROM n)", "FROM n WHERE i < 99999)")) == [("3939393939",)]
    finally:
        signal.signal(signal.SIGVTALRM, earlier)


def deep(folder):
    (path := folder.joinpath(*["é" * 50] * 6)).mkdir(parents=True)
    return path


@pytest.mark.parametrize("can_link", [True, False])
def test_files_at_long_paths(tmp_path, monkeypatch, can_link):
    path = deep(tmp_path) / "a ?#%.db"
    (tmp_path / "link").symlink_to(path)
    with sqlite.creating(path) as connection:
        connection.execute("CREATE TABLE t AS SELECT 5")
    if not can_link:
        monkeypatch.setattr(os, "link", lambda *_: os.stat(tmp_path / "another disk"))
    with contextlib.closing(sqlite.read_only(path)) as connection:
        sqlite.attach_read_only(connection, tmp_path / "link", "other")
        assert connection.rows("SELECT * FROM t, other.t") == [(5, 5)]
    assert list(path.parent.iterdir()) == [path] and path.stat().st_nlink == 1


def test_a_dataset_at_a_long_path_keeps_its_indexes(tmp_path):
    path = support.write(deep(tmp_path) / "data", 9, shard_rows=4)
    for shard in support.shards(path):
        shard.write_bytes(b"")  # so that nothing can be built again
    with warnings.catch_warnings(action="error"):
        assert rf.open(path).where("id % 4 = 0").row_ids().tolist() == [0, 4, 8]


def test_a_long_tmpdir_and_cache_folder(tmp_path, monkeypatch):
    folder = deep(tmp_path)
    for variable in "TMPDIR", "RECORDFMT_CACHE_DIR":
        monkeypatch.setenv(variable, str(folder))
    code = """
        import warnings
        warnings.simplefilter("error")
        with rf.Writer(sys.argv[1], {"id": "int64", "text": "string"}, index=["id", "text"]) as writer:
            writer.write_batch({"id": range(500), "text": [f"{n:09}" * 1000 for n in range(500)]})  # which spills
        dataset = rf.update(rf.open(sys.argv[1])[:2], {"text": "new"})
        assert dataset.where("text = 'new' AND id > 0").row_ids().tolist() == [1]
        assert len(dataset.counts("text")) == 499 and rf.verify(sys.argv[1]).ok
    """
    support.run(code, folder / "data")
