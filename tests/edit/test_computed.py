"""`rf.add_fields` with a function, in the calling process."""

import io
import shutil
import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import support
from PIL import Image
from support import edits

import recordfmt as rf
from recordfmt.edit import checkpoints, computed
from recordfmt.edit.staging import Staging, find_staging, remove_staging
from recordfmt.storage import Folder

pytestmark = pytest.mark.once
Y = {"y": "int64"}


class Stop(Exception):
    pass


class Double:
    """Doubles `x`, remembers the values that it has seen, and raises at one."""

    def __init__(self, stop_at=None):
        self.stop_at, self.seen = stop_at, []

    def __call__(self, batch):
        if self.stop_at in batch["x"]:
            raise Stop
        self.seen += batch["x"].tolist()
        return {"y": 2 * batch["x"]}


@pytest.fixture
def ds(path):
    rf.write(path, [{"x": n, "other": -n} for n in range(20)], shard_rows=8)
    return rf.open(path)


def interrupt(view, schema=Y, at=12):
    with pytest.raises(Stop) as caught:
        rf.add_fields(view, Double(at), schema, batch_size=4)
    return caught.value


def column(dataset, name):
    return [record[name] for record in dataset]


def assert_doubled(dataset, path):
    assert column(dataset, "y") == [2 * x for x in column(dataset, "x")]
    assert not (path / ".staging").exists()


def meanwhile(action):
    """A `progress` that does something once the last batch is computed."""
    return lambda done, total: done == total and action()


def test_values_reach_their_rows_in_a_shuffled_part_of_an_edited_dataset(path):
    model, steps = edits.edited(path), []
    before = rf.open(path)
    view = before.shuffle(1)[:25].select(["_row_id", "tokens"])

    def function(batch):
        return {"copy": batch["tokens"], "name": [f"row {n}" for n in batch["_row_id"]]}

    after = rf.add_fields(view, function, batch_size=10, progress=lambda *step: steps.append(step), compression="zstd")
    picked = set(view.row_ids().tolist())
    for n, record in model.items():
        record |= {"copy": record["tokens"], "name": f"row {n}"} if n in picked else {"copy": None, "name": None}
    edits.check(after, model)
    assert steps == [(10, 25), (20, 25), (25, 25)]
    assert (after.version, after.schema["copy"]) == (before.version + 1, "int32[-1]?")
    assert not (path / ".staging").exists()


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pa.table])
def test_a_result_may_be_a_table(ds, path, table):
    assert_doubled(rf.add_fields(ds, lambda batch: table({"y": 2 * batch["x"]}), batch_size=7), path)


def test_a_buffer_may_be_reused_and_a_class_is_instantiated_once(ds, path):
    made = []

    class Model:
        def __init__(self):
            made.append(self)
            self.output = np.zeros(5, np.int64)

        def __call__(self, batch):
            return {"y": np.multiply(batch["x"], 2, out=self.output)}

    assert_doubled(rf.add_fields(ds, Model, batch_size=5), path)
    assert len(made) == 1


def test_an_image_keeps_its_file_and_a_field_may_be_called_row_id(ds, path):
    Image.new("RGB", (4, 4), "red").save(file := io.BytesIO(), "JPEG")
    schema = {"photo": "image", "_row_id": "float16"}
    rf.add_fields(ds, lambda batch: {"_row_id": batch["x"] / 3, "photo": [file.getvalue()] * 20}, schema)
    assert rf.open(path, images="bytes")[7] == {
        "x": 7,
        "other": -7,
        "photo": file.getvalue(),
        "_row_id": np.float16(7 / 3),
    }


def test_a_view_with_no_rows_needs_a_schema(ds):
    with pytest.raises(rf.SchemaError, match="no rows; pass a schema"):
        rf.add_fields(ds[:0], Double())
    assert column(rf.add_fields(ds[:0], Double(), Y), "y") == [None] * 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schema": {"x": "int64"}}, "has a field 'x' already"),
        ({"schema": {"y": "int63"}}, "int63"),
        ({"schema": Y, "index": "z"}, "'z'"),
        ({"schema": {"y": "int64[2,2]"}, "index": "y"}, "cannot be indexed"),
        ({"schema": Y, "compression": {"z": "zstd"}}, "'z'"),
        ({"compression": "gzip"}, "compression must be"),
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"processes": -1}, "processes must be at least 0"),
        ({"resume": "yes"}, "resume must be"),
        ({"progress": True}, "progress must be a function"),
    ],
)
def test_arguments_are_checked_before_any_work(ds, path, options, message):
    function, before = Double(), support.files(path)
    with pytest.raises(rf.Error, match=message):
        rf.add_fields(ds, function, **options)
    assert (function.seen, support.files(path)) == ([], before)


def test_options_for_a_function_are_refused_with_columns(ds):
    with pytest.raises(rf.Error, match="are for a function"):
        rf.add_fields(ds, {"y": range(20)}, processes=2)


@pytest.mark.parametrize(
    ("result", "message", "row", "field"),
    [
        ({"y": [1, 2, 3]}, "rows 0 to 3 of the view: field 'y' has 3 values for 4 rows", 0, "y"),
        ({"y": [1, 2, "3", 4]}, "row 2 of the view: field 'y': expected int64", 2, "y"),
        ({"y": np.array([1, 2.5, 3, 4])}, "row 1 of the view: field 'y'", 1, "y"),
        ({"y": 5}, "field 'y': expected a column of values", 0, "y"),
        ({"z": [1] * 4}, "field 'y'.* is missing", 0, "y"),
        ({"y": [1] * 4, "z": [1] * 4}, "field 'z' is not in the schema", 0, "z"),
        (None, "expected a table or a dict of columns", 0, None),
    ],
)
def test_a_wrong_result_is_named_and_changes_nothing(ds, path, result, message, row, field):
    before = sorted(path.rglob("*"))
    with pytest.raises(rf.SchemaError, match=message) as caught:
        rf.add_fields(ds, lambda batch: result, Y, batch_size=4)
    assert (caught.value.row, caught.value.field, sorted(path.rglob("*"))) == (row, field, before)


@pytest.mark.parametrize(
    ("early", "late", "wider"),
    [
        (np.float32(0.5), 0.1, "float64"),
        (1, 1.5, "float64"),
        ("a", None, "string?"),
        (np.ones(2, np.uint8), np.ones(3, np.uint8), "uint8[-1]"),
    ],
)
def test_an_inferred_type_never_rounds_and_the_advised_schema_keeps_the_work(ds, early, late, wider):
    seen = []

    def function(batch):
        seen.extend(batch["x"].tolist())
        return {"y": [early if x < 13 else late for x in batch["x"]]}

    with pytest.raises(rf.SchemaError, match=r"row 13 of the view.* inferred") as caught:
        rf.add_fields(ds, function, batch_size=4)
    assert str(caught.value).endswith(f"pass schema={ {'y': wider} }")
    seen.clear()
    got = column(rf.add_fields(ds, function, {"y": wider}, resume=True), "y")
    assert seen == list(range(12, 20))
    assert all(map(np.array_equal, got, [early] * 13 + [late] * 7))


@pytest.mark.parametrize("schema", [Y, None])
def test_a_failed_run_is_resumed_or_discarded_only_on_request(ds, path, schema):
    notes = "\n".join(interrupt(ds, schema).__notes__)
    assert "rows 12 to 15 of the view" in notes and "12 of 20 rows are kept" in notes
    with pytest.raises(rf.UnfinishedError, match="12 rows checkpointed"):
        rf.add_fields(ds, Double(), schema)
    with pytest.raises(Stop):
        rf.add_fields(ds, Double(16), schema, batch_size=4, resume=True)
    function, steps = Double(), []
    done = rf.add_fields(ds, function, Y, resume=True, progress=lambda *step: steps.append(step))
    assert (function.seen, steps) == ([16, 17, 18, 19], [(16, 20), (20, 20)])
    assert_doubled(done, path)


def test_discarded_results_are_not_used(ds):
    interrupt(ds)
    assert column(rf.add_fields(ds, lambda batch: {"y": batch["other"]}, resume=False), "y") == column(ds, "other")


def crash_after(monkeypatch, step, view):
    """Have a run end with no cleaning up, as a killed one does, once the commit is announced or made."""
    announce = Staging.announce

    def announce_and_stop(staging, publication):
        announce(staging, publication)
        raise Stop

    def discard(staging):
        if staging.announced():
            raise Stop

    with monkeypatch.context() as patch:
        patch.setattr(computed._Job, "_keep_results", lambda *arguments: None)
        patch.setattr(Staging, *(("announce", announce_and_stop) if step == "announcement" else ("discard", discard)))
        interrupt(view, at=None)


@pytest.mark.parametrize(("resume", "is_expired"), [(True, False), (True, True), (None, False)])
def test_results_that_were_published_are_not_used_again(ds, path, monkeypatch, resume, is_expired):
    crash_after(monkeypatch, "commit", ds.select("x"))
    ds = rf.drop_fields(rf.open(path), "y")
    if is_expired:
        rf.expire(path)
    ds = rf.add_fields(ds.select("x"), lambda batch: {"y": 3 * batch["x"]}, Y, resume=resume)
    assert column(ds, "y") == list(range(0, 60, 3)) and not (path / ".staging").exists()


@pytest.mark.parametrize("has_other_job", [False, True])
def test_results_outlive_a_crash_just_before_their_commit(ds, path, monkeypatch, has_other_job):
    crash_after(monkeypatch, "announcement", ds.select("x"))
    if has_other_job:  # which gets the version's number and the field's id
        ds = rf.add_fields(ds, {"z": range(20)})
    assert_doubled(rf.add_fields(ds.select("x"), Double(stop_at=0), Y, resume=True), path)


def test_a_resume_goes_by_row_id_and_computes_changed_inputs_again(ds, path):
    interrupt(ds.select("x"))
    rf.write(path, [{"x": 20, "other": 0}], mode="append")
    later = rf.delete(rf.open(path)[1:3])
    later = rf.update(later.subset([3]), {"x": 500})
    later = rf.update(later.subset([4]), {"other": 1})
    rf.add_fields(later, {"unrelated": range(19)})
    rf.compact(path)
    function = Double()
    assert_doubled(rf.add_fields(rf.open(path).shuffle(3).select("x"), function, Y, resume=True), path)
    assert sorted(function.seen) == [*range(12, 21), 500]


def test_a_resume_outlives_the_version_only_if_nothing_was_removed(ds, path):
    interrupt(ds.select("x"))
    rf.add_fields(ds, {"unrelated": range(20)})
    rf.compact(path)
    rf.expire(path, keep=1)
    shutil.copytree(path, changed := path.with_name("changed"))
    function = Double()
    assert_doubled(rf.add_fields(rf.open(path).select("x"), function, Y, resume=True), path)
    assert function.seen == list(range(12, 20))
    with pytest.raises(rf.ConflictError, match="version 1, which can no longer be read"):
        rf.add_fields(rf.update(rf.open(changed)[:1], {"x": 7}).select("x"), Double(), Y, resume=True)


def test_results_for_an_overwritten_dataset_are_not_used(ds, path):
    interrupt(ds)
    rf.write(path, [{"x": n + 100, "other": -n} for n in range(20)], mode="overwrite")
    with pytest.raises(rf.ConflictError, match="resume=False"):
        rf.add_fields(rf.open(path), Double(), Y, resume=True)


def test_a_resume_with_other_inputs_or_types_is_refused(ds, path):
    interrupt(ds)
    for view in (ds.select("x"), ds.map(dict), rf.add_fields(ds, {"unrelated": range(20)})):
        with pytest.raises(rf.UnfinishedError, match=r"make the same view.*version=1"):
            rf.add_fields(view, Double(), Y, resume=True)
    with pytest.raises(rf.SchemaError, match="which has schema={'y': 'int64'}"):
        rf.add_fields(ds, Double(), {"y": "int8"}, resume=True)
    assert_doubled(rf.add_fields(rf.open(path, version=1), function := Double(), Y, resume=True), path)
    assert function.seen == list(range(12, 20))


def test_a_random_map_resumes_only_in_the_same_order(ds):
    def noisy(record, rng):
        return record | {"other": rng.integers(100)}

    interrupt(ds.shuffle(1).random_map(noisy), at=ds.shuffle(1)[19]["x"])
    with pytest.raises(rf.UnfinishedError, match="had the order"):
        rf.add_fields(ds.shuffle(2).random_map(noisy), Double(), Y, resume=True)


def test_other_jobs_land_while_the_function_runs(ds, path):
    def edit():
        rf.write(path, [{"x": 20, "other": 0}], mode="append")
        rf.add_fields(rf.delete(rf.open(path)[:2]), lambda batch: {"z": batch["x"] + 1})
        rf.drop_fields(rf.open(path), "other")

    done = rf.add_fields(ds, Double(), progress=meanwhile(edit))
    assert list(done) == [{"x": x, "z": x + 1, "y": 2 * x if x < 20 else None} for x in range(2, 21)]


def test_an_updated_input_refuses_the_results_but_keeps_them(ds, path):
    with pytest.raises(rf.ConflictError, match="field 'x' of the view's row 5 was updated") as caught:
        rf.add_fields(ds, Double(), Y, progress=meanwhile(lambda: rf.update(ds[5:6], {"x": 50})))
    assert "20 of 20 rows are kept" in caught.value.__notes__[0]
    assert_doubled(rf.add_fields(rf.open(path), function := Double(), Y, resume=True), path)
    assert function.seen == [50]


def test_rows_that_were_purged_are_not_staged_from_an_open_view(ds, path):
    assert len(list(ds)) == 20  # so that its files are open
    rf.delete(ds[:3])
    rf.purge(path)
    function = Double()
    with pytest.raises(rf.ConflictError, match="not among those that the dataset keeps"):
        rf.add_fields(ds, function, Y)
    assert function.seen == [] and not (path / ".staging").exists()


def test_a_second_run_for_the_same_field_is_refused(ds, path):
    def second():
        with pytest.raises(rf.LockedError, match=r"another add_fields is computing \['y'\]"):
            rf.add_fields(ds, Double(), Y, resume=False)

    assert_doubled(rf.add_fields(ds, Double(), Y, progress=meanwhile(second)), path)
    with pytest.raises(rf.ConflictError, match="has got a field 'y'"):
        rf.add_fields(ds, Double(0), Y)


def test_a_held_lock_is_waited_for_and_costs_no_result(ds, path, monkeypatch):
    lock = Folder(path).lock()
    with monkeypatch.context() as patch:
        patch.setattr(computed, "_MAX_WAIT_SECONDS", 0)
        with pytest.raises(rf.LockedError):
            rf.add_fields(ds, Double(), Y)
    release = threading.Timer(0.3, lock.release)
    assert_doubled(rf.add_fields(ds, Double(0), Y, resume=True, progress=meanwhile(release.start)), path)
    release.join()


def test_staging_is_found_ignored_and_removed(ds, path):
    interrupt(ds)
    (found,) = find_staging(Folder(path))
    assert found.startswith(str(path / ".staging" / "y-"))
    assert rf.verify(path).ok and list(rf.open(path)) == list(ds)
    assert remove_staging(Folder(path)) == [found]
    assert not (path / ".staging").exists() and remove_staging(Folder(path)) == []


@pytest.mark.parametrize("at", [8, 20])
def test_a_run_whose_staging_is_removed_stops_and_leaves_nothing(ds, path, monkeypatch, at):
    monkeypatch.setattr(checkpoints, "_PART_BYTES", 1)

    def purge(done, total):
        if done == at:
            remove_staging(Folder(path))

    with pytest.raises(rf.ConflictError, match="were deleted meanwhile"):
        rf.add_fields(ds, Double(), Y, batch_size=4, progress=purge)
    assert rf.open(path).version == 1 and not (path / ".staging").exists()
