"""`rf.add_fields` with a function, where no lock keeps two runs apart."""

import pytest

import recordfmt as rf
from recordfmt.edit import checkpoints
from recordfmt.edit.staging import find_staging, remove_staging
from recordfmt.storage import folder_at

pytestmark = pytest.mark.once
Y = {"y": "int64"}


@pytest.fixture
def ds(bucket):
    rf.write(bucket / "data", [{"x": n} for n in range(20)], shard_rows=8)
    return rf.open(bucket / "data")


def times(factor, stop_at=None):
    def function(batch):
        if stop_at in batch["x"]:
            raise LookupError
        return {"y": factor * batch["x"]}

    return function


def column(dataset):
    return dataset.take(range(len(dataset)))["y"].tolist()


def staged(bucket):
    return [name for name in bucket.names() if name.startswith(".staging")]


def test_processes_resume_on_a_later_version(ds, bucket):
    with pytest.raises(LookupError):
        rf.add_fields(ds, times(1, stop_at=12), Y, batch_size=4)
    with pytest.raises(rf.UnfinishedError, match="12 rows checkpointed.*may still be at work"):
        rf.add_fields(ds, times(1), Y)
    assert rf.verify(bucket / "data").ok
    later = rf.update(rf.delete(ds[:2])[:1], {"x": 50})
    done = rf.add_fields(later, times(-1), Y, batch_size=4, processes=2, resume=True)
    assert column(done) == [-50, *range(3, 12), *range(-12, -20, -1)]
    assert (done.version, staged(bucket)) == (4, [])


@pytest.mark.parametrize("at", [8, 20])
def test_of_two_runs_for_one_field_one_lands_with_only_its_own_values(ds, bucket, monkeypatch, at):
    monkeypatch.setattr(checkpoints, "_PART_BYTES", 1)

    def second(done, total):
        if done == at:
            rf.add_fields(ds, times(-1), Y, resume=False)

    with pytest.raises(rf.ConflictError):
        rf.add_fields(ds, times(1), Y, batch_size=4, progress=second)
    assert (column(rf.open(bucket / "data")), staged(bucket)) == ([-n for n in range(20)], [])


def test_runs_for_two_fields_both_land(ds, bucket):
    def second(done, total):
        if done == total:
            rf.add_fields(ds, lambda batch: {"z": batch["x"] + 1})

    assert rf.add_fields(ds, times(2), progress=second)[5] == {"x": 5, "z": 6, "y": 10}
    assert staged(bucket) == []


def test_staging_is_found_and_removed(ds, bucket):
    with pytest.raises(LookupError):
        rf.add_fields(ds, times(1, stop_at=12), Y, batch_size=4)
    folder = folder_at(bucket / "data")
    (found,) = find_staging(folder)
    assert found.startswith(bucket / "data/.staging/y-")
    assert remove_staging(folder) == [found]
    assert staged(bucket) == find_staging(folder) == []


def test_a_dataset_that_cannot_be_written_is_refused_before_any_work(ds, bucket, proxy):
    with pytest.raises(rf.DeniedError, match="a web server is only read"):
        rf.add_fields(rf.open(bucket.over_http(proxy)), times(1, stop_at=0), Y)
