"""Samplers on a dataset whose edits have left some fragments with one row or none."""

import numpy as np
import pytest
import support
from support.epochs import ids

import recordfmt as rf
from recordfmt.samplers import PK, Blocks, Random, Weighted

pytestmark = pytest.mark.once

KEPT = [7, *range(20, 26), 38, 39]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    stored = rf.open(support.write(tmp_path_factory.mktemp("edited") / "data", 50, shard_rows=10))
    stored = rf.add_fields(stored, {"label": np.arange(50) % 2, "weight": np.zeros(50)})
    stored = rf.delete(stored.where("id NOT IN ?", [KEPT]))
    return rf.update(stored.where(id=[21, 38]), {"label": 5, "weight": 1.0})


def epoch(data, sampler):
    return ids(rf.Loader(data.select("id"), 4, sampler=sampler))


@pytest.mark.parametrize("sampler", [Random(), Blocks(), Blocks("shard"), Blocks(2, window=3, streams=20)])
def test_each_row_comes_once(dataset, sampler):
    assert sorted(epoch(dataset, sampler)) == KEPT
    assert sorted(epoch(dataset[::2], sampler)) == KEPT[::2]
    assert epoch(dataset[:0], sampler) == []


def test_blocks_follow_the_shards(dataset):
    order = epoch(dataset, Blocks(streams=1))
    assert np.count_nonzero(np.diff(np.array(order) // 10)) == 2


def test_new_values_count(dataset):
    assert set(epoch(dataset, Weighted("weight", num_samples=40))) == {21, 38}
    assert epoch(dataset, PK(k=2, shuffle=False)) == [20, 22, 7, 23, 21, 38]


def test_a_dataset_whose_rows_were_all_deleted(path):
    empty = rf.delete(rf.open(support.write(path, 6, shard_rows=3)))
    assert (epoch(empty, Blocks()), empty.counts("id"), empty.lengths("tokens").tolist()) == ([], {}, [])
    assert len(empty.where("id > 0 OR _row_id = 1")) == len(empty.where(_row_id=1)) == 0
