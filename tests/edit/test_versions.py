"""History, tags, restoring and comparing versions, and edits through a view of an earlier one."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest
import support

import recordfmt as rf

pytestmark = pytest.mark.once


@pytest.fixture
def ds(path):
    return rf.open(support.write(path, 8, shard_rows=4, metadata={"a": 1}))


def test_history_starts_with_the_first_edit(ds, path):
    support.write(path, [8], mode="append")
    assert [(one.version, one.operation, one.rows) for one in rf.history(path)] == [(2, "write", 9)]
    with pytest.raises(rf.NotFoundError, match="no longer has version 1: .* from the first edit or tag on"):
        rf.open(path, version=1)
    rf.delete(rf.open(path)[:2])
    support.write(path, [9], mode="append")
    support.write(path, [0], mode="overwrite")
    history = rf.history(path)
    assert [one[2:4] for one in history] == [("write", 9), ("delete", 7), ("append", 8), ("overwrite", 1)]
    times = [one.time for one in history]
    assert times == sorted(times)
    assert abs(datetime.now(UTC) - times[0]) < timedelta(hours=1)
    assert support.ids(rf.open(path, version=4)) == list(range(2, 10))


def test_tags(ds, path):
    assert rf.tag(path, "first") == rf.tag(path, "first") == rf.open(path).version == 1
    rf.delete(ds[:1])
    assert (rf.tag(path, "also", "first"), rf.tag(path, "später")) == (1, 2)
    assert [one.tags for one in rf.history(path)] == [("also", "first"), ("später",)]
    assert len(rf.open(path, version="first")) == 8
    with pytest.raises(rf.ExistsError, match="tag of version 1"):
        rf.tag(path, "first")
    rf.untag(path, "first")
    for call in (lambda: rf.open(path, version="first"), lambda: rf.untag(path, "first")):
        with pytest.raises(rf.NotFoundError, match="no tag 'first'; choose from 'also'"):
            call()
    for name in ("", "7", " x", "a\nb", 7):
        with pytest.raises(rf.Error, match="tag"):
            rf.tag(path, name)


@pytest.mark.parametrize(
    ("version", "message"),
    [(2, "the latest is 1"), (0, "no version 0"), (-1, "no version -1"), ("1", "as an int"), (1.0, "an integer")],
)
def test_a_version_that_there_is_not(ds, path, version, message):
    for call in (lambda: rf.open(path, version=version), lambda: rf.restore(path, version)):
        with pytest.raises(rf.Error, match=message):
            call()


def test_a_copy_without_its_versions_is_whole(ds, path, tmp_path):
    rf.delete(ds[:1])
    copy = shutil.copytree(path, tmp_path / "copy", ignore=shutil.ignore_patterns("versions", ".*"))
    assert support.ids(rf.delete(rf.open(copy)[:1])) == list(range(2, 8))
    assert [one.version for one in rf.history(copy)] == [2, 3]
    (path / "versions/history.json").unlink()
    assert [one.version for one in rf.history(path)] == [1, 2]


def test_diff(ds, path):
    new = rf.update(rf.delete(ds[:2])[:3], {"id": [2, -3, 4], "note": ["other", "note 3", "note 4"]})
    new = rf.update_metadata(rf.drop_fields(rf.add_fields(new, {"n": range(6)}), "blob"), {"b": 2})
    new = rf.rename_fields(new, {"id": "key"})
    rf.write(path, [new[0]], mode="append")
    for latest in (rf.open(path), rf.compact(path)):
        diff = rf.diff(ds, latest)
        assert [view.row_ids().tolist() for view in (diff.added, diff.removed, diff.changed)] == [[8], [0, 1], [2, 3]]
        assert (support.ids(diff.removed), diff.changed[1]["key"]) == ([0, 1], -3)
        assert (diff.changed_fields, diff.changed_metadata) == ({"key": 1, "note": 1}, ["b"])
        assert (diff.added_fields, diff.dropped_fields, diff.renamed_fields) == (["n"], ["blob"], {"id": "key"})
    assert rf.diff(ds[::-1].select("note"), latest[:3].select("note")).changed.row_ids().tolist() == [2]
    assert not rf.diff(ds, rf.restore(path, 1))


def test_diff_reads_no_value_that_both_versions_share(ds, path):
    new = rf.update(ds[:1], {"id": 5})
    support.shards(path)[1].unlink()
    assert len(rf.diff(rf.open(path, version=1), new).changed) == 1


def test_a_stale_view_is_applied_by_id(ds, path):
    rf.rename_fields(rf.update(rf.delete(ds[:2])[:1], {"id": 20}), {"note": "remark"})
    rf.write(path, [rf.open(path)[0]], mode="append")
    rf.compact(path)
    rf.delete(ds[1:4:2])
    rf.update(ds[2:5:2], {"note": ["two", "four"]})
    rf.update_metadata(ds, {"b": 2})
    latest = rf.add_fields(ds, {"n": range(8)}).select(["_row_id", "id", "remark", "n"])
    assert [tuple(row.values()) for row in latest.subset([0, 1, -1])] == [
        (2, 20, "two", 2),
        (4, 4, "four", 4),
        (8, 20, "note 2", None),
    ]


def test_a_stale_delete_lands_if_its_condition_still_holds(ds, path):
    rf.update(rf.update(ds[:1], {"id": -1})[6:], {"note": "other"})
    assert len(rf.delete(ds.where("id = 7"))) == 7
    rf.drop_fields(rf.open(path), "id")
    assert len(rf.delete(ds.where("id = 6"))) == 6


def test_equal_side_files_of_other_shards_are_other_data(ds, path):
    first = rf.update(ds[:4], {"id": 0})
    second = rf.update(rf.restore(path, 1)[4:], {"id": 0})
    with pytest.raises(ValueError, match="other data"):
        rf.Loader(second, 2).load_state_dict(rf.Loader(first, 2).state_dict())


def test_a_view_from_before_an_append_that_no_history_kept(ds, path):
    support.write(path, [8], mode="append")
    rf.delete(ds[:1])
    assert support.ids(rf.delete(ds[1:2])) == list(range(2, 9))


def overwrite(path):
    support.write(path, range(10, 18), shard_rows=4, mode="overwrite")


CONFLICTS = {
    "row 1 was deleted": (lambda ds, path: rf.delete(ds[1:2]), lambda ds: rf.update(ds[:2], {"id": 0})),
    "'id' of the view's row 1 was updated": (
        lambda ds, path: (rf.update(ds[1:2], {"id": 9}), rf.compact(path)),
        lambda ds: rf.update(ds[:2], {"id": 0}),
    ),
    "'id' of the view's row 0 was updated": (
        lambda ds, path: rf.update(ds[6:7], {"id": 0}),
        lambda ds: rf.delete(ds.where("id > 5").select("note")),
    ),
    "'id' was dropped": (
        lambda ds, path: rf.add_fields(rf.drop_fields(ds, "id"), {"id": range(8)}),
        lambda ds: rf.update(ds, {"id": 0}),
    ),
    "got a field 'n'": (
        lambda ds, path: rf.add_fields(ds, {"n": range(8)}),
        lambda ds: rf.add_fields(ds, {"n": range(8)}),
    ),
    "renamed to 'x'": (
        lambda ds, path: rf.rename_fields(ds, {"id": "x"}),
        lambda ds: rf.rename_fields(ds, {"id": "y"}),
    ),
    "'a'] was changed": (
        lambda ds, path: rf.update_metadata(ds, {"a": 2}),
        lambda ds: rf.update_metadata(ds, {"a": 3}),
    ),
    "overwritten meanwhile, or": (lambda ds, path: overwrite(path), rf.delete),
    "overwritten meanwhile;": (lambda ds, path: (rf.tag(path, "t"), overwrite(path)), rf.delete),
    "not among those": (lambda ds, path: (rf.delete(ds[:1]), rf.expire(path)), rf.delete),
}


@pytest.mark.parametrize("message", CONFLICTS)
def test_a_stale_view_that_would_undo_a_change_is_refused(ds, path, message):
    other_job, edit = CONFLICTS[message]
    other_job(ds, path)
    before = support.files(path)
    with pytest.raises(rf.ConflictError, match=message):
        edit(ds)
    assert support.files(path) == before
