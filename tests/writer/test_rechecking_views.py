"""Keeping an earlier run's rows only if the view still gives them, when an object that a function uses has changed."""

import itertools

import numpy as np
import pytest

import recordfmt as rf
from recordfmt.writer.view_job.recheck import runs_to_check

pytestmark = pytest.mark.once
ROWS = 40


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "source"
    rf.write(path, [{"n": n} for n in range(ROWS)])
    return rf.open(path)


class Model:
    """Stands for a tokenizer: its state is no part of its code."""

    def __init__(self, value_of, bad_row=None):
        self.value_of, self.bad_row = value_of, bad_row

    def __call__(self, batch):
        if self.bad_row in batch["n"].tolist():
            raise LookupError
        return {"x": [self.value_of(n) for n in batch["n"].tolist()]}


def write(path, source, value_of, kind="uint16[-1]", bad_row=None, **options):
    view = source.map_batches(Model(value_of, bad_row), {"x": kind})
    return rf.write(path, view, batch_size=8, resume=True, **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"processes": 1},
        {"shard_rows": 8, "compression": "zstd"},
        {"shard_rows": 5, "mode": "append"},
        {"shard_rows": 5, "mode": "overwrite"},
    ],
)
def test_an_unfinished_job(source, path, options):
    if "mode" in options:
        rf.write(path, [{"x": [0]}] * 3, {"x": "uint16[-1]"})
        rf.delete(rf.open(path)[:1])
    with pytest.raises(LookupError):
        write(path, source, lambda n: [n], bad_row=30, **options)
    with pytest.raises(rf.UnfinishedError, match="field 'x' of row 17: .*tokenizer"):
        write(path, source, lambda n: [n + (n == 17)], **options)
    assert write(path, source, lambda n: [n], **options) == ROWS
    assert [record["x"][0] for record in rf.open(path)[-ROWS:]] == list(range(ROWS))


def test_the_check_can_be_skipped(source, path):
    with pytest.raises(LookupError):
        write(path, source, lambda n: [1], bad_row=30)
    for _ in range(2):
        assert write(path, source, lambda n: [2], recheck=False) == ROWS
    assert [record["x"][0] for record in rf.open(path)] == [1] * 24 + [2] * 16


def test_a_batch_that_is_stored_in_part(source, path):
    with pytest.raises(LookupError):
        write(path, source, lambda n: [n], bad_row=8, shard_rows=5)
    for part in path.glob(".staging/*/*.part"):
        part.unlink()
    with pytest.raises(rf.UnfinishedError, match="row 4"):
        write(path, source, lambda n: [n + (n > 3)])
    assert write(path, source, lambda n: [n]) == ROWS


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("uint16[-1]?", [], None),
        ("string[-1]", ["a"], ["a", ""]),
        ("image", np.zeros((2, 2), np.uint8), np.ones((2, 2), np.uint8)),
        ("msgpack", {"a": [1, float("nan")]}, {"a": [2, float("nan")]}),
        ("float32", float("nan"), 1.0),
        ("bfloat16[2]", [1.0, 2.0], [2.0, 1.0]),
        ("float8_e4m3fn[-1]", [1.0], [1.0, 1.0]),
    ],
)
def test_a_finished_job(source, path, kind, old, new):
    for _ in range(2):
        assert write(path, source, lambda n: old, kind) == ROWS
    with pytest.raises(rf.ExistsError, match="field 'x' of row 32"):
        write(path, source, lambda n: new, kind)


def test_rounding_and_chance_only_warn(source, path):
    write(path, source, lambda n: {"score": n / 3}, "msgpack")
    with pytest.warns(RuntimeWarning, match="other hardware"):
        assert write(path, source, lambda n: {"score": n / 3.001}, "msgpack") == ROWS
    calls = itertools.count()
    with pytest.warns(RuntimeWarning, match="'x' differs at each call"):
        assert write(path, source, lambda n: next(calls), "msgpack") == ROWS


def test_which_batches_are_checked():
    assert runs_to_check(0, 10) == []
    assert runs_to_check(7, 10) == [range(7)]
    assert runs_to_check(199, 10) == [range(180, 190)]
    assert runs_to_check(1000, 10) == [range(start, start + 10) for start in (0, 330, 660, 990)]
