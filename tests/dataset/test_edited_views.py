"""Views of edited data, and readers that are open while the data changes."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
import support
from support import changes, edits, epochs

import recordfmt as rf
from recordfmt.samplers import Sampler


@pytest.fixture(scope="module", params=["edited", "compacted"])
def data(request, tmp_path_factory):
    """A dataset whose field `id` holds the row id, and those ids."""
    path = tmp_path_factory.mktemp("views")
    ids = list(edits.edited(path))
    if request.param == "compacted":
        rf.compact(path)
    return rf.open(path), ids


@pytest.mark.parametrize("pick", [slice(None), slice(4, 30), slice(1, None)])
def test_no_window_spans_a_deleted_row(data, pick):
    ds, ids = data
    windows = ds[pick].select(["_row_id", "id"]).windows(3)
    expected = [[n, n + 1, n + 2] for n in ids[pick] if {n + 1, n + 2} <= set(ids[pick])]
    assert [row["id"].tolist() for row in windows] == expected
    assert windows.take(range(len(windows)))["_row_id"].tolist() == expected
    assert [row["_row_id"].tolist() for row in ds[pick].select("id").windows(3).select("_row_id")] == expected
    with pytest.raises(rf.Error, match="no id"):
        windows.row_ids()


@pytest.mark.parametrize("is_compacted", [False, True])
@pytest.mark.parametrize("deleted", [set(), {3}, {4}])
def test_nor_one_at_the_seam_of_two_datasets(tmp_path, deleted, is_compacted):
    paths = [changes.write(tmp_path / "a", range(4)), changes.write(tmp_path / "b", range(4, 8))]
    for path in paths:
        changes.delete(path, deleted)
        rf.update(rf.open(path)[:1], {"x": 0})
        if is_compacted:
            rf.compact(path)
    expected = [[n, n + 1] for n in range(7) if not {n, n + 1} & deleted]
    for joined in (rf.open(paths, "id"), rf.Loader([rf.open(path, "id") for path in paths], 2).dataset):
        assert [row["id"].tolist() for row in joined.windows(2)] == expected
        assert joined.row_ids().tolist() == [n % 4 for n in range(8) if n not in deleted]
        assert joined.version is None


@pytest.mark.parametrize("columns", [["_row_id"], ["id", "_row_id", "score"]], ids=["alone", "with others"])
def test_row_ids_are_a_field_of_every_view(data, columns):
    ds, ids = data
    selected = ds.select(columns)
    order = [ids[row] for row in epochs.dataset(len(ids)).shuffle(3).row_ids()]
    for view, expected in [
        (selected, ids),
        (selected.map(dict), ids),
        (selected.random_map(lambda row, rng: row).shuffle(3), order),
        (ds.shuffle(3).select(columns)[2:9], order[2:9]),
        (selected.subset([5, 0, 5]).select("_row_id"), [ids[5], ids[0], ids[5]]),
        (selected.where("id >= 20").shard(2, 1), [n for n in ids if n >= 20][1::2]),
        (pickle.loads(pickle.dumps(selected[::-1])), ids[::-1]),
    ]:
        assert [row["_row_id"] for row in view] == view.row_ids().tolist() == expected
        assert view.take(range(len(view)))["_row_id"].tolist() == expected
        assert view.version == ds.version
        batches = list(rf.Loader([view, view], 4, workers=1))
        assert [n for batch in batches for n in batch["_row_id"].tolist()] == expected * 2
        assert all(batch["_row_id"].dtype == np.int64 for batch in batches)
    table = pa.table(selected.shuffle(3))
    assert (table.column_names, table["_row_id"].to_pylist()) == (columns, order)


def test_a_sampler_gets_the_row_ids_of_a_list(data):
    class ById(Sampler):
        def order(self, dataset, seed, epoch):
            return dataset.row_ids().argsort()

    ds, ids = data
    assert changes.ids(rf.Loader([ds[20:], ds[:20]], 8, sampler=ById())) == ids


@pytest.mark.parametrize("is_edited", [False, True])
def test_no_job_disturbs_a_reader_or_a_loader(path, is_edited, mmap):
    changes.write(path)
    if is_edited:
        changes.delete(path, {2, 17})
        rf.update(rf.open(path)[5:9], {"x": 3})
    ds, untouched, sent = (rf.open(path, mmap=mmap) for _ in range(3))
    version, sent, expected = ds.version, pickle.dumps(sent), list(rf.open(path))
    # It reads little ahead, and has opened only the first shard when the jobs begin.
    batches = iter(rf.Loader(ds, 4, workers=2, read_ahead=1))
    found = [next(batches) for _ in changes.upheavals(path)] + list(batches)
    support.assert_same([row for batch in found for row in support.records_of(batch, ds.schema)], expected)
    for reader in (ds, untouched, pickle.loads(sent)):
        support.assert_same(list(reader), expected)
        assert reader.version == version
        assert [row["id"] for row in reader.where(x=3)] == [row["id"] for row in expected if row["x"] == 3]
