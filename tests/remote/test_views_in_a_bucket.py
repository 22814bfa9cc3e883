"""Writing a view from a bucket into a bucket."""

import pytest
import support

import recordfmt as rf

pytestmark = pytest.mark.once


def failing_at(row):
    def function(batch):
        if row in batch["id"].tolist():
            raise LookupError
        return batch

    return function


@pytest.fixture
def data(bucket):
    return rf.open(support.write(bucket / "data", 100, shard_rows=30))


@pytest.mark.parametrize("processes", [0, 2])
def test_a_copy(data, bucket, processes):
    rf.write(bucket / "copy", data.shuffle(), processes=processes, batch_size=16)
    assert support.ids(bucket / "copy") == support.ids(data.shuffle())


@pytest.mark.parametrize(("processes", "shard_rows"), [(0, None), (2, 21)])
def test_a_job_resumes_and_is_not_run_again(data, bucket, processes, shard_rows):
    def write(bad_row, **options):
        view = data.map_batches(failing_at(bad_row), data.schema)
        return rf.write(bucket / "copy", view, processes=processes, batch_size=8, shard_rows=shard_rows, **options)

    with pytest.raises(LookupError):
        write(60)
    with pytest.raises(rf.UnfinishedError, match="56 rows checkpointed"):
        write(None)
    with pytest.warns(RuntimeWarning, match="functions have changed"):
        assert write(40, resume=True) == 100
    assert write(40, resume=True) == 100
    assert support.ids(bucket / "copy") == list(range(100))
    assert not [name for name in bucket.names("copy") if ".staging" in name or ".pending" in name]
