"""Batches, threads and processes: the rows, the bad rows and resuming are the same whichever loads them."""

import json
import signal
import subprocess
from functools import partial

import pytest
from support import assert_same
from support.examples import blobs, example, framed, ints
from support.sources import converted, refused

import recordfmt as rf
from recordfmt.convert import chunks, convert, parallel
from recordfmt.convert.common import batching
from recordfmt.convert.formats.tfrecord import blocks
from recordfmt.convert.formats.tfrecord.source import TfRecordSource
from recordfmt.convert.source import BadInput, Item
from recordfmt.runtime.processes import WorkerError

pytestmark = pytest.mark.once
ROWS, BAD = 600, (3, 250, 251, 599)
TYPES = {"n": "int16"}


@pytest.fixture
def source(tmp_path):
    """Two splits, in which some rows do not fit `TYPES`, and two fields are mostly absent."""
    records = [
        example(
            n=ints(1 << 20 if n in BAD else n), label=ints(n % 2), **dict.fromkeys("" if n % 3 else "ab", blobs(b"\0"))
        )
        for n in range(ROWS)
    ]
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "train.tfrecord").write_bytes(framed(*records[:400]))
    (tmp_path / "source" / "test.tfrecord").write_bytes(framed(*records[400:]))
    return tmp_path / "source"


@pytest.fixture
def started(monkeypatch):
    """The processes that are started. None may be left running."""
    processes, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: processes.append(start(*a, **k)) or processes[-1])
    yield processes
    assert all(process.returncode is not None for process in processes)


def use(monkeypatch, way):
    """Make TFRecord load in a way such as "items in processes", and return the number of workers for it."""
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 3000)
    monkeypatch.setattr(TfRecordSource, "is_cpu_bound", "processes" in way)
    monkeypatch.setattr(parallel, "_SECONDS_ALONE", 0)
    monkeypatch.setattr(TfRecordSource, "_scan", lambda self, workers, scan=TfRecordSource._scan: scan(self, 1))
    if "items" in way:
        monkeypatch.setattr(TfRecordSource, "read_batches", TfRecordSource.read)
    return 2 if " in " in way else 1


def everything(source, path, **options):
    calls = []
    rows, done = converted(source, path, schema=TYPES, skip_bad=True, progress=lambda *c: calls.append(c), **options)
    assert calls == sorted(calls)
    assert calls[0][0] < calls[-1][0] == ROWS
    return rows, list(map(str, done.skipped)), done.notes, done.splits


@pytest.mark.parametrize("way", ["batches", "batches in threads", "items in processes"])
def test_every_way_gives_the_same(source, path, monkeypatch, started, way):
    options = {"classes": ["no", "yes"], "drop": "b"} if "batches in" in way else {}
    with monkeypatch.context() as patch:
        expected = everything(source, path, workers=use(patch, "items"), **options)
    assert [row["n"] for row in expected[0]] == [n for n in range(ROWS) if n not in BAD]
    assert options or "half empty" in expected[2][-1]
    assert_same(everything(source, path, workers=use(monkeypatch, way), **options), expected)
    assert len(started) == (2 if "processes" in way else 0)


def test_a_small_input_starts_no_process(source, path, monkeypatch, started):
    monkeypatch.setattr(TfRecordSource, "is_cpu_bound", True)
    monkeypatch.setattr(parallel, "_SECONDS_ALONE", 1000)
    monkeypatch.setattr(chunks, "_ENCODED_BYTES", 1)  # so that every chunk is left unfinished
    monkeypatch.setattr(TfRecordSource, "read_batches", TfRecordSource.read)
    assert_same(everything(source, path, workers=4), everything(source, path))
    assert not started


def fail_at(row, fault, read=TfRecordSource.read):
    """Return a `read_batches` that puts what `fault` returns in place of one row of the first file."""
    return lambda self, part: (fault(item) if n == row else item for n, item in enumerate(read(self, part)))


def interrupt(*_):
    raise KeyboardInterrupt


def cut_short(_):
    raise BadInput("cut short")


def die(item):
    return Item(item.place, partial(signal.raise_signal, signal.SIGKILL))


@pytest.mark.parametrize("way", ["items in threads", "items in processes"])
def test_a_bad_row_is_reported_before_a_later_fault_of_the_file(source, path, monkeypatch, started, way):
    workers = use(monkeypatch, way)
    monkeypatch.setattr(TfRecordSource, "read_batches", fail_at(5, cut_short))
    refused(source, path, "train.tfrecord, record 3: field 'n'", schema=TYPES, workers=workers)


@pytest.mark.parametrize(
    ("fault", "error", "skip_bad", "first_way", "second_way"),
    [
        (die, WorkerError, True, "items in processes", "batches in processes"),
        (interrupt, KeyboardInterrupt, False, "items in processes", "batches"),
        (interrupt, KeyboardInterrupt, True, "items", "batches in threads"),
    ],
)
def test_resuming(source, tmp_path, path, monkeypatch, started, fault, error, skip_bad, first_way, second_way):
    options = {"schema": TYPES if skip_bad else None, "skip_bad": skip_bad, "shard_size": 5000}
    expected, whole = converted(source, tmp_path / "whole", **options)
    with monkeypatch.context() as patch:
        workers = use(patch, first_way)
        patch.setattr(chunks, "_CHUNK_BYTES", 4000)
        patch.setattr(TfRecordSource, "read_batches", fail_at(390, fault))
        with pytest.raises(error, match="signal 9.* record .*--resume" if fault is die else None):
            convert(source, path, workers=workers, **options)
    done = convert(source, path, resume=True, workers=use(monkeypatch, second_way), **options)
    assert 0 < done.resumed_rows < 390
    assert (done.skipped, done.splits) == (whole.skipped, whole.splits)
    assert_same(list(rf.open(path)), expected)


def test_results_come_in_order_and_few_tasks_are_drawn_ahead(monkeypatch, started):
    monkeypatch.setattr(parallel, "_SECONDS_ALONE", 0)
    drawn = []
    for done, result in enumerate(parallel.map_in_processes(abs, (drawn.append(n) or -n for n in range(100)), 2)):
        assert result == done >= len(drawn) - 5
    assert (done, len(started)) == (99, 2)


def json_lines(row):
    late = {"late": [[1, 2]] * (row % 3), "big": 1 << 63} if row > 300 else {"late": [], "big": row}
    return (
        "{"
        if row in BAD
        else json.dumps({"n": str(row) if row == 400 else row, "x": row / 2 if row > 500 else 1} | late)
    )


def csv_lines(row):
    cells = [row, "" if row == 450 else 1, 0.5 if row > 500 else 1, f"NA{row}" if row in (200, 550) else 2, *range(14)]
    return "n,a,b,c," + ",".join("defghijklmopqr") if row == 0 else "1,2" if row in BAD else ",".join(map(str, cells))


@pytest.mark.parametrize(("name", "line"), [("rows.jsonl", json_lines), ("rows.csv", csv_lines)])
def test_text_has_the_same_schema_and_rows_in_processes(tmp_path, path, monkeypatch, started, name, line):
    (tmp_path / name).write_text("\n".join(map(line, range(ROWS))))

    def result(workers):
        rows, done = converted(tmp_path / name, path, schema=TYPES, skip_bad=True, workers=workers)
        return rows, done.schema, list(map(str, done.skipped)), done.notes

    expected = result(1)
    assert len(expected[2]) == len(BAD)
    monkeypatch.setattr(parallel, "_SECONDS_ALONE", 0)
    monkeypatch.setattr(batching, "_TASK_BYTES", 20_000)
    assert_same(result(2), expected)
    assert len(started) == 4
