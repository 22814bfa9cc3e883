"""Writing a view again after the job was broken off: no row is lost or repeated, and few are computed twice."""

import functools
import os
import signal
import subprocess

import numpy as np
import pytest
import support

import recordfmt as rf
from recordfmt.runtime.fingerprint import fingerprint

pytestmark = pytest.mark.once
ROWS, BATCH = 100, 8
SCHEMA = {"id": "int64", "place": "int64", "note": "string?"}
EXPECTED = [{"id": n, "place": n % BATCH, "note": support.record(n)["note"]} for n in range(ROWS)]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return support.write(tmp_path_factory.mktemp("data"), ROWS)


class Function:
    """Fails at one row, and keeps the rows that it was called for."""

    def __init__(self, bad_row=None, failure=ZeroDivisionError):
        self.bad_row, self.failure, self.rows = bad_row, failure, []

    def __call__(self, batch):
        if self.bad_row in batch["id"].tolist():
            raise self.failure
        self.rows += batch["id"].tolist()
        return {"id": batch["id"], "place": np.arange(len(batch["id"])), "note": batch["note"]}


def write(path, source, function, schema=SCHEMA, **options):
    return rf.write(path, rf.open(source).map_batches(function, schema), **{"batch_size": BATCH} | options)


def break_off(path, source, row=60, schema=SCHEMA, failure=ZeroDivisionError, **options):
    with pytest.raises(failure) as caught:
        write(path, source, Function(row, failure), schema, **options)
    return caught.value


@pytest.mark.parametrize("failure", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize("shard_rows", [None, 21])
@pytest.mark.parametrize("mode", ["create", "append", "overwrite"])
def test_only_the_missing_batches_are_computed(source, path, tmp_path, mode, shard_rows, failure):
    options = {"mode": mode, "shard_rows": shard_rows}
    if mode != "create":
        for place in (path, tmp_path / "whole"):
            rf.write(place, EXPECTED[:1], SCHEMA)
    error = break_off(path, source, 30, failure=failure, **options)
    assert "24 of 100 rows are kept" in error.__notes__[-1]
    with pytest.raises(rf.UnfinishedError, match="24 rows checkpointed"):
        write(path, source, Function(), **options)
    break_off(path, source, 60, failure=failure, resume=True, **options)
    assert write(path, source, function := Function(), resume=True, **options) == ROWS
    assert function.rows == list(range(48, ROWS))  # the last kept batch is checked
    assert list(rf.open(path)) == (EXPECTED[:1] if mode == "append" else []) + EXPECTED
    write(tmp_path / "whole", source, Function(), **options)
    assert (path / "manifest.json").read_bytes() == (tmp_path / "whole/manifest.json").read_bytes()
    assert not (path / ".staging").exists()


def test_a_damaged_part_is_computed_again_in_the_same_batches(source, path):
    break_off(path, source, shard_rows=21)
    (part,) = path.glob(".staging/*/*.part")
    support.flip(part, -1)
    write(path, source, function := Function(), resume=True)
    assert (list(rf.open(path)), function.rows) == (EXPECTED, list(range(40, ROWS)))


def test_an_inferred_schema_is_not_inferred_again(source, path, monkeypatch):
    monkeypatch.setattr("recordfmt.writer.view_job.inferring.SAMPLE_ROWS", 10)
    break_off(path, source, schema=None)
    write(path, source, function := Function(), None, resume=True)
    assert (rf.open(path).schema, list(rf.open(path)), function.rows[0]) == (SCHEMA, EXPECTED, 48)


def test_the_fields_may_be_given_in_another_order(source, path):
    break_off(path, source)
    write(path, source, Function(), dict(reversed(SCHEMA.items())), resume=True)
    assert list(rf.open(path)) == EXPECTED


@pytest.mark.parametrize("shard_rows", [None, 21])
def test_another_view_or_other_settings_are_refused(source, path, shard_rows):
    break_off(path, source, shard_rows=shard_rows)
    data, same = rf.open(source), rf.open(source).map_batches(Function(), SCHEMA)
    for view, options, message in [
        (same.shuffle(), {}, "had the rows"),
        (same[:-1], {}, "had the rows"),
        (data.select(["id", "note"]).map_batches(Function(), SCHEMA), {}, "had the stored fields"),
        (same.map(dict, SCHEMA), {}, "had the maps"),
        (data.map_batches(lambda batch: batch, SCHEMA), {}, r"had the functions \['Function'\]"),
        (same, {"batch_size": 9}, "had the batch_size 8"),
        (same, {"schema": SCHEMA | {"id": "int32"}}, "the schemas differ"),
        (same, {"index": "note"}, "indexes"),
        (same, {"compression": "zstd"}, "compresses"),
        (same, {"mode": "overwrite"}, "has mode='create'"),
    ]:
        with pytest.raises(rf.Error, match=message):
            rf.write(path, view, **{"resume": True, "batch_size": BATCH} | options)
    write(path, source, function := Function(), resume=True, recheck=False)
    assert (list(rf.open(path)), function.rows[0]) == (EXPECTED, 56)


def test_a_job_that_wrote_no_view_is_refused(source, path):
    with pytest.raises(rf.SchemaError):
        rf.write(path, [*EXPECTED[:5], {}], SCHEMA, shard_rows=2)
    with pytest.raises(rf.UnfinishedError, match="not known to write this view"):
        write(path, source, Function(), resume=True)


def test_discarding_leaves_nothing_behind(source, path):
    break_off(path, source)
    write(path, source, function := Function(), resume=False)
    assert function.rows == list(range(ROWS))
    break_off(path, source, mode="append")
    with pytest.raises(rf.UnfinishedError, match="was writing a view"):
        rf.Writer(path, mode="append")
    assert "add_fields" not in support.command("info", path)
    rf.write(path, [], mode="append", resume=False)
    assert list(rf.open(path)) == EXPECTED and not (path / ".staging").exists()


def scaled(source, factor, bad_row=None):
    return rf.open(source).map(lambda record: {"x": record["id"] * factor // (record["id"] != bad_row)}, {"x": "int64"})


def test_changed_code_is_pointed_out(source, path):
    options = {"resume": True, "batch_size": BATCH}
    with pytest.raises(ZeroDivisionError):
        rf.write(path, scaled(source, 1, 60), **options)
    with pytest.warns(RuntimeWarning, match="first 60 rows stay as they were computed"):
        rf.write(path, scaled(source, 1), **options)
    assert rf.write(path, scaled(source, 1), **options) == ROWS
    with pytest.raises(rf.ExistsError):
        rf.write(path, scaled(source, 3), **options)


def test_a_call_of_release_1_keeps_only_checkpoints_and_refuses_a_finished_dataset(source, path):
    with pytest.raises(ZeroDivisionError):
        rf.write(path, scaled(source, 1, 60), resume=True)
    rf.write(path, scaled(source, 2), resume=True)
    assert [record["x"] for record in rf.open(path)] == list(range(0, 2 * ROWS, 2))
    assert not list(path.glob(".*"))
    with pytest.raises(rf.ExistsError):
        rf.write(path, scaled(source, 2), resume=True)


@pytest.mark.parametrize("schema", [SCHEMA, None])
def test_a_finished_job_is_not_run_again(source, path, schema):
    assert write(path, source, Function(), schema, resume=True) == ROWS
    before = support.files(path)
    assert write(path, source, Function(bad_row=0), schema, resume=True) == ROWS
    assert support.files(path) == before and rf.verify(path).ok
    for other in (
        lambda: write(path, source, Function(), schema),
        lambda: write(path, source, Function(), schema, resume=True, batch_size=9),
        lambda: write(path, source, Function(), schema, resume=True, metadata={"new": 1}),
        lambda: write(path, source, lambda batch: Function()(batch), schema, resume=True),
    ):
        with pytest.raises(rf.ExistsError):
            other()
    rf.delete(rf.open(path)[:1])
    with pytest.raises(rf.ExistsError, match="99 rows"):
        write(path, source, Function(), schema, resume=True)
    rf.write(path, EXPECTED[::-1], SCHEMA, mode="overwrite")
    with pytest.raises(rf.ExistsError):
        write(path, source, Function(), schema, resume=True)


def test_the_fingerprint_of_a_function():
    def made(code, **names):
        exec(code, names)
        return fingerprint([names["f"]])

    helper = "def g(x): return f(x) + {}\ndef f(x): return [g(n) for n in x]"
    assert made(helper.format(1)) == made("\n\n" + helper.format(1)) != made(helper.format(2))
    assert made("f = lambda x: x[:N]", N=1) != made("f = lambda x: x[:N]", N=2)
    assert made("f = lambda x: x[:N]", N=[1]) == made("f = lambda x: x[:N]", N=[2])
    assert fingerprint([functools.partial(round, ndigits=1)]) != fingerprint([functools.partial(round, ndigits=2)])


STALLING = """
import os, time
from recordfmt.runtime import timing
timing._MIN_SECONDS = timing._MAX_SECONDS = float(sys.argv[3])

class Function:
    def __call__(self, batch):
        if 60 in batch["id"]:
            os._exit(3) if os.environ["END"] == "worker" else time.sleep(60)
        return {"id": batch["id"], "place": np.arange(len(batch["id"])), "note": batch["note"]}

view = rf.open(sys.argv[1]).map_batches(Function(), {"id": "int64", "place": "int64", "note": "string?"})
report = lambda done, total: done == 56 and print(flush=True)
rf.write(sys.argv[2], view, processes=2, batch_size=8, shard_rows=21, resume=True, progress=report)
"""


@pytest.mark.parametrize(("end", "seconds"), [("SIGKILL", 0), ("SIGINT", 60), ("worker", 60)])
def test_after_a_process_is_ended(source, path, end, seconds):
    command, pipes = (
        support.script(STALLING, source, path, seconds),
        dict.fromkeys(["stdout", "stderr"], subprocess.PIPE),
    )
    with subprocess.Popen(command, env=os.environ | {"END": end}, text=True, **pipes) as job:
        assert job.stdout.readline()
        if end != "worker":
            job.send_signal(getattr(signal, end))
        errors = job.communicate(timeout=50)[1]  # which ends only when the workers have, as they share its pipe
    assert end == "SIGKILL" or "56 of 100 rows are kept" in errors
    assert end != "worker" or "exited with status 3 while it worked on rows 56 to 63 of the view" in errors
    with pytest.warns(RuntimeWarning, match="functions have changed"):
        write(path, source, function := Function(), resume=True)
    assert (list(rf.open(path)), function.rows[0]) == (EXPECTED, 48)
