"""The column `_source`. Each dataset's ids lie in a hundred of their own, so an id says where its row is from."""

import pytest
from support import changes

import recordfmt as rf

pytestmark = pytest.mark.once


@pytest.fixture
def paths(tmp_path):
    sizes = {0: 20, 1: 0, 2: 13}
    return [changes.write(tmp_path / str(at), range(100 * at, 100 * at + size)) for at, size in sizes.items()]


def check(batches):
    batches = list(batches)
    assert {number for batch in batches for number in batch["_source"].tolist()} == {0, 2}
    for batch in batches:
        assert batch["_source"].dtype == "int64"
        assert batch["_source"].tolist() == (batch["id"].reshape(len(batch["id"]), -1)[:, 0] // 100).tolist()


LISTS = {
    "datasets": lambda paths: [rf.open(path, "id").shuffle(1)[:9].map(dict) for path in paths],
    "paths": rf.open,
    "a view of paths": lambda paths: rf.open(paths, ["id", "_row_id"]).where("label < 2").shuffle(0).map(dict),
    "windows of paths": lambda paths: rf.open(paths, "id").windows(2),
}


@pytest.mark.parametrize("given", LISTS)
def test_a_batch_says_each_rows_source(paths, given):
    check(rf.Loader(LISTS[given](paths), 4, shuffle=True, workers=2, with_source=True))


@pytest.mark.parametrize("given", ["datasets", "paths"])
def test_it_does_so_in_an_epoch_that_is_continued_on_changed_data(paths, given):
    state, _ = changes.stop(rf.Loader(LISTS[given](paths), 2, shuffle=True))
    changes.delete(paths[0], {1, 2, 3})
    check(changes.continued(rf.Loader(LISTS[given](paths), 2, shuffle=True, with_source=True), state))


def test_collate_gets_it_and_cannot_lose_it(paths):
    def collate(records):
        return {"seen": [record["_source"] for record in records]}

    options = {"num_shards": 2, "shard_id": 1, "remainder": "mask", "with_source": True}
    (batch,) = rf.Loader(rf.open(paths), 99, collate=collate, **options)
    assert batch["seen"] == batch["_source"].tolist() == [0] * 10 + [2] * 6 + [0]
    assert batch["_valid"].tolist() == [True] * 16 + [False]


def test_a_lone_dataset_is_source_0_and_no_field_is_replaced(paths):
    assert rf.Loader(rf.open(paths[2])[3:], 2, with_source=True).peek()["_source"].tolist() == [0, 0]
    assert "_source" not in rf.Loader(rf.open(paths), 2).peek()
    with pytest.raises(rf.errors.SchemaError, match="with_source=True adds the field '_source'"):
        rf.Loader(rf.open(paths).map(lambda record: {"_source": "web"}), 2, with_source=True).peek()
