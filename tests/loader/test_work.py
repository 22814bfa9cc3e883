"""Threads, users' functions, damage and statistics."""

import threading
import time
import traceback

import numpy as np
import pytest
import support
from support import assert_same, flip, shards
from support.epochs import dataset, ids, loaders
from support.strategies import png

import recordfmt as rf
from recordfmt.samplers import Subset


def loader_threads():
    """Not those that the whole process shares, which an earlier test may have started."""
    return [thread for thread in threading.enumerate() if thread.name in ("recordfmt-worker", "recordfmt-ahead")]


@pytest.mark.parametrize("leave", ["break", "raise", "end"])
def test_threads_stop_when_the_loop_is_left(leave):
    loader = rf.Loader(dataset(41), 2, workers=3)
    try:
        for _ in loader:
            assert loader_threads()
            if leave == "raise":
                raise InterruptedError
            if leave == "break":
                break
    except InterruptedError:
        assert not loader_threads()
    assert not loader_threads()


@pytest.mark.parametrize(("read_ahead", "most"), [("1GB", 8), ("3.5MB", 3), (1, 1)])
def test_reading_ahead_goes_as_far_as_its_bound(read_ahead, most):
    started = threading.Semaphore(0)

    def megabyte(record):
        started.release()
        return {"x": np.zeros(10**6, np.uint8)}

    batches = iter(rf.Loader(dataset(41).map(megabyte), 1, workers=4, read_ahead=read_ahead))
    next(batches)
    assert all(started.acquire(timeout=30) for _ in range(1 + most))
    assert not started.acquire(timeout=0.1)


def test_workers_run_side_by_side():
    meeting = threading.Barrier(3, timeout=30)

    def meet(record):
        if record["id"]:
            meeting.wait()
        return record

    assert ids(rf.Loader(dataset(13).select("id").map(meet), 1, workers=3)) == list(range(13))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_failure_surfaces_in_order_with_its_traceback_and_row(workers):
    def fragile(record):
        return {"id": record["id"], "x": 1 / (record["id"] - 17)}

    loader, seen = rf.Loader(dataset(41).map(fragile), 4, workers=workers, on_corrupt="skip"), []
    with pytest.raises(ZeroDivisionError) as failure:
        seen.extend(loader)
    text = "".join(traceback.format_exception(failure.value))
    assert "in fragile" in text and "for row 17" in text
    assert (ids(seen), loader.state_dict()["cursor"], loader_threads()) == (list(range(16)), 16, [])


def test_collate():
    assert list(rf.Loader(dataset(3), 2, collate=lambda records: [r["id"] for r in records])) == [[0, 1], [2]]
    options = {"num_shards": 2, "shard_id": 1, "remainder": "mask"}
    assert rf.Loader(dataset(3), 2, collate=lambda records: [r["_valid"] for r in records], **options).peek() == [1, 0]
    assert rf.Loader(dataset(3), 2, collate=lambda records: {}, **options).peek()["_valid"].tolist() == [True, False]
    with pytest.raises(TypeError, match=r"for the batch of rows \[0, 1\]"):
        rf.Loader(dataset(3), 2, collate=sum).peek()
    with pytest.raises(rf.SchemaError, match="_valid"):
        rf.Loader(dataset(3).map(lambda record: {"_valid": 1}), 2, remainder="mask").peek()


def test_a_list_of_datasets_gives_the_batches_of_one(path):
    schema = {"a": "int8?", "b": "int8[-1]?", "c": "string", "d": "int8[2]"}
    rf.write(path, [(n % 2 or None, [n] * n or None, str(n), [n, n]) for n in range(9)], schema)
    whole = rf.open(path)
    for joined, single in zip(
        *(rf.Loader(data, 4, shuffle=True) for data in ([whole[:2], whole[:0], whole[2:]], whole)), strict=True
    ):
        assert_same(joined, single)


BAD = [4, 8, 10, 12, 13, 14, 15]


@pytest.fixture
def damaged(path):
    (shard,) = shards(support.write(path, 21))
    for row in BAD:
        flip(shard, b"blob-%06d" % row)
    return rf.open(path)


def test_damage_raises_by_default(damaged):
    with pytest.raises(rf.CorruptError, match="row 4"):
        list(rf.Loader(damaged, 2, workers=2))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("size", [1, 2, 11])
@pytest.mark.parametrize("remainder", ["mask", "repeat"])
def test_skipping_reports_the_loss_and_keeps_ranks_level(damaged, workers, size, remainder):
    group = loaders(damaged, 2, size, remainder=remainder, on_corrupt="skip", workers=workers)
    with pytest.warns(RuntimeWarning, match="skipped . damaged row.*'blob' fails its checksum"):
        shares = list(map(list, group))
    assert len(shares[0]) == len(shares[1]) == len(group[0])
    assert sorted(error.row for loader in group for error in loader.stats.skipped) == BAD
    delivered = ids(shares[0] + shares[1])
    assert sorted(delivered if remainder == "mask" else set(delivered)) == [n for n in range(21) if n not in BAD]
    sizes = [[len(batch["id"]) for batch in share] for share in shares]
    assert sizes[0] == sizes[1] if remainder == "mask" else min(sizes[0] + sizes[1]) >= 1


def test_a_stand_in_is_one_of_the_sampler_s_rows(damaged):
    with pytest.warns(RuntimeWarning, match="may now repeat"):
        assert ids(rf.Loader(damaged, 1, sampler=Subset([*BAD, 20]), on_corrupt="skip")) == [20] * 8


def test_a_pass_with_threads_does_not_hang_after_a_fork():
    code = """
        import os, pytest, support.epochs
        batches = iter(rf.Loader(support.epochs.dataset(41), 1, workers=2))
        next(batches)
        if not os.fork():
            with pytest.raises(rf.Error, match="forked process"):
                list(batches)
            os._exit(0)
        assert (os.wait()[1], len(list(batches))) == (0, 40)
    """
    support.run(code)


def test_a_failure_names_its_dataset_in_a_list():
    with pytest.raises(KeyError, match="in dataset 1 of"):
        list(rf.Loader([dataset(2).select("id").map(dict), dataset(2).map(lambda record: record["x"])], 2))


def test_stats_count_the_sampler(clock, monkeypatch):
    monkeypatch.setattr(Subset, "order", clock(Subset.order, 5))
    loader = rf.Loader(dataset(2), 1, sampler=Subset([0]))
    list(loader), list(loader)
    assert (loader.stats.sampling, loader.stats.waiting, loader.stats.bottleneck) == (10, 5, "sampling")


def test_skipping_gives_up_when_nothing_is_intact(damaged):
    with pytest.raises(rf.CorruptError, match="no intact row"):
        list(rf.Loader(damaged.subset(BAD), 2, on_corrupt="skip"))


@pytest.fixture
def clock(monkeypatch):
    """Time that passes only when a test says so."""
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    def slowed(function, seconds):
        def call(*arguments):
            now[0] += seconds
            return function(*arguments)

        return call

    return slowed


@pytest.mark.parametrize("slow", ["reading", "decoding", "function", "training"])
def test_stats_say_what_the_loop_waited_for(path, clock, monkeypatch, slow):
    from recordfmt.io.shard_set import ShardSet
    from recordfmt.schema import images

    seconds = dict.fromkeys(["reading", "decoding", "function", "training"], 1) | {slow: 1000}
    rf.write(path, [{"x": png(1, 1)}] * 4, {"x": "image"})
    monkeypatch.setattr(ShardSet, "read", clock(ShardSet.read, seconds["reading"]))
    monkeypatch.setattr(images, "decode", clock(images.decode, seconds["decoding"]))
    loader = rf.Loader(rf.open(path, mmap=False).map(clock(dict, seconds["function"])), 1)
    for _ in loader:
        clock(int, seconds["training"])()
    stats = loader.stats
    assert {kind: getattr(stats, kind) / 4 for kind in seconds} == pytest.approx(seconds)
    assert (stats.batches, stats.rows) == (4, 4)
    assert stats.waiting == pytest.approx(stats.reading + stats.decoding + stats.function)
    assert stats.bottleneck == (None if slow == "training" else slow)
    assert f"waited {stats.waiting:.2f} s" in str(stats)
