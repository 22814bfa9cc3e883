"""Any number of maps in a row gives what a few would, were there no limit to Python's stack."""

import pickle
import random

import numpy as np
import pytest

import recordfmt as rf
from recordfmt.dataset.dataset import plan_of
from recordfmt.dataset.plan import map_chain
from recordfmt.dataset.plan.concat import Concat

pytestmark = pytest.mark.once

SCHEMA = {"id": "int64", "a": "int64", "b": "int64"}


def add_one(values):
    return {**values, "a": values["a"] + 1}


def add_noise(record, rng):
    return {**record, "a": record["a"] + int(rng.integers(1000))}


def add_batch_size(batch):
    return {**batch, "a": batch["a"] + len(batch["a"])}


@pytest.fixture
def ds(path):
    rf.write(path, [(n, 0, -n) for n in range(12)], SCHEMA)
    return rf.open(path)


def test_thousands_of_maps_can_be_read_pickled_described_and_written(ds, tmp_path):
    view = ds
    for _ in range(300):
        view = view.map(add_one).map_batches(add_one, schema=SCHEMA)[::-1].select(["a", "b", "id"])
        view = view.map(add_one, update={"a": "int64"}).map(add_one, schema=SCHEMA)
    assert view[1] == {"id": 1, "a": 1200, "b": -1}
    assert pickle.loads(pickle.dumps(view)).take([3, 2])["a"].tolist() == [1200, 1200]
    assert repr(view).count("add_one") == 1200
    loader = rf.Loader(view[:2], 2)
    assert next(iter(loader))["a"].tolist() == [1200, 1200]
    assert loader.state_dict()
    rf.write(tmp_path / "copy", view[5:6])
    assert list(rf.open(tmp_path / "copy")) == [{"id": 5, "a": 1200, "b": -5}]


UPDATES = [
    lambda view: view.map(add_one, update={"a": "int64"}),
    lambda view: view.random_map(add_noise, update={"a": "int64"}),
    lambda view: view.map_batches(add_batch_size, update={"a": "int64"}),
    lambda view: view.shuffle(3),
    lambda view: view[::-1],
    lambda view: view.select(["b", "a", "id"]),
]
STEPS = [
    *UPDATES,
    lambda view: view.map(add_one, schema=SCHEMA),
    lambda view: view.random_map(add_noise, schema=SCHEMA),
    lambda view: view.map_batches(add_batch_size, schema=SCHEMA),
]


def outcomes(view):
    loader = rf.Loader(view, 5, shuffle=True, seed=2)
    plan = plan_of(view)
    return repr(
        [
            (view[4], view.take([7, 1, 7]), view.take([]), list(view), list(loader), loader.describe()),
            (view.select("b").take([2]), view.select("a")[3], view.row_ids(), view.shuffle(1).take([0, 1])),
            (plan.identity(), plan.identity(True), sorted(plan.unmapped_fields()), plan.maps_batches(), view.schema),
        ]
    )


@pytest.mark.parametrize("seed", range(12))
def test_a_folded_plan_gives_what_the_nested_one_does(ds, monkeypatch, seed):
    steps, found = random.Random(seed).choices(UPDATES if seed % 3 == 0 else STEPS, k=14), []
    for levels in (99, 3):
        monkeypatch.setattr(map_chain, "_MOST_LEVELS", levels)
        view = ds
        for step in steps:
            view = step(view)
        found.append(outcomes(view))
    assert found[0] == found[1]


def test_an_error_deep_in_a_chain_names_its_row(ds):
    view = ds[::-1].map(lambda record: {**record, "a": 1 // record["id"]})
    for _ in range(100):
        view = view.map(add_one)
    with pytest.raises(ZeroDivisionError) as caught:
        view.take([3, 11])
    assert "for row 11 (stored row 0)" in caught.value.__notes__[0]


def test_a_loader_over_a_chain_resumes_on_changed_data(ds, path):
    def loader_of(view):
        for _ in range(50):
            view = view.map(add_one, schema=SCHEMA)[:]
        return rf.Loader(view, 4)

    loader = loader_of(ds)
    next(iter(loader))
    resumed = loader_of(rf.delete(ds.where(id=5)))
    resumed.load_state_dict(loader.state_dict(), changed="continue")
    assert np.concatenate([batch["id"] for batch in resumed]).tolist() == [4, 6, 7, 8, 9, 10, 11]


def test_lists_in_lists_are_refused_by_the_loader_that_goes_too_deep(ds):
    plan = plan_of(ds)
    for _ in range(2000):
        plan = Concat([plan])
    with pytest.raises(rf.Error, match="one flat list"):
        rf.Loader([rf.Dataset(plan), ds], 2)
