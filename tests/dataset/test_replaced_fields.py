"""Whatever asks the index about a field warns if a map has changed it. Any other warning fails these tests."""

import math
import random

import numpy as np
import pytest
import support
import torch
from support.strategies import png

import recordfmt as rf
from recordfmt.dataset import probe
from recordfmt.samplers import PK, Balanced, Buckets, Random, Weighted

SCHEMA = {"label": "int64", "score": "float32", "tokens": "int32[-1]", "image": "image"}
USES_OF_LABEL = {
    "keyword": lambda view: view.where(label=1),
    "sql": lambda view: view.where("score < 9 AND label + 1 > 1"),
    "counts": lambda view: view.counts("label"),
    "counts of a slice": lambda view: view[2:].counts("label"),
    "split": lambda view: view.split([0.5, 0.5], by="label"),
    "windows": lambda view: view.select("label").windows(1, by="label"),
    "Balanced": lambda view: rf.Loader(view, 2, sampler=Balanced()),
    "chained PK": lambda view: rf.Loader(view, 2, sampler=Random().then(PK(k=1))),
    "Weighted on a list": lambda view: rf.Loader([view, view[:3]], 2, sampler=Weighted("label")),
}


@pytest.fixture(autouse=True)
def no_deadline(monkeypatch):
    monkeypatch.setattr(probe, "_MAX_SECONDS", math.inf)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("replaced")
    rf.write(path, [(n % 5, np.nan if n % 2 else n, range(n % 9), png(4, 6)) for n in range(40)], SCHEMA)
    return rf.open(path)


def merge_last_class(record):
    record["label"] = min(record["label"], 3)
    return record


@pytest.mark.parametrize("use", USES_OF_LABEL.values(), ids=USES_OF_LABEL)
def test_a_changed_value(data, use):
    with pytest.warns(RuntimeWarning, match="a map changes the value of field 'label'") as caught:
        use(data.map(merge_last_class, SCHEMA).map(dict, SCHEMA))
    assert {warning.filename for warning in caught} == {__file__}
    use(data.map(lambda record: record | {"tokens": [], "label": np.int8(record["label"])}, SCHEMA))


def test_the_stored_value_still_decides(data):
    with pytest.warns(RuntimeWarning):
        assert [record["label"] for record in data.map(merge_last_class).where(label=4)] == [3] * 8


def test_a_field_that_a_map_makes_anew_under_a_stored_name(data):
    with pytest.warns(RuntimeWarning, match="'label'"):
        data.select("tokens").random_map(lambda record, rng: {"label": 0}).where(label=1)


@pytest.mark.parametrize(
    ("field", "change"),
    [("tokens", lambda tokens: tokens[:4]), ("image", lambda image: image[::2, ::2]), ("image", np.rot90)],
)
def test_a_changed_length(data, field, change):
    view = data.map(lambda record: record | {field: change(record[field])})
    with pytest.warns(RuntimeWarning, match=f"changes the length of field '{field}'"):
        rf.Loader(view, 2, sampler=Buckets(field))
    with pytest.warns(RuntimeWarning, match=f"field '{field}'"):
        view.where(f"{'len' if field == 'tokens' else 'height'}({field}) > 1")


def test_what_leaves_the_field_as_it_is_does_not_warn(data):
    view = data.map(
        lambda record: record | {"tokens": record["tokens"] + 1, "image": record["image"].transpose(2, 0, 1) / 255}
    )
    assert len(view.where("score > 3")) == 18 and len(view.where("len(tokens) > 7")) == 4
    assert view.lengths("tokens").max() == 8 and view.lengths("image").max() == 6
    assert len(data.map(lambda record: (record["image"], record["label"])).where(label=1)) == 8
    assert len(data.map(lambda record: {"y": record["label"]}).where(label=1)) == 8
    assert len(data.where(label=4).map(merge_last_class)) == 8


def test_a_map_is_tried_once_and_on_few_rows(path):
    calls = []
    view = rf.open(support.write(path, 1000)).map(lambda record: calls.append(1) or record)
    view = view.map(dict)
    for n in range(3):
        view.where(id=n)
    assert len(calls) == 128 + 3  # one sample, and each query's own row


def test_probing_leaves_the_global_generators_as_they_were(data):
    def draws_after(query):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(0)
        view = data.map(lambda record: record | {"noise": (random.random(), np.random.rand(), torch.rand(1).item())})
        query(view)
        return view[0]["noise"]

    assert draws_after(lambda view: view.counts("label")) == draws_after(len)


@pytest.mark.parametrize(
    "use",
    [
        lambda view: view.where(id=777),
        lambda view: view[770:780].counts("id"),
        lambda view: rf.Loader(view, 2, sampler=Balanced("id")),
    ],
)
def test_a_change_to_one_value_among_many(tmp_path, use):
    rf.write(tmp_path, [{"id": n} for n in range(1000)])
    view = rf.open(tmp_path).map(lambda record: {"id": 3 if record["id"] == 777 else record["id"]})
    with pytest.warns(RuntimeWarning, match="changes the value of field 'id'"):
        use(view)
    assert len(view[:700].where("id > 5")) == 694


def test_only_what_comes_out_of_the_last_map_counts(data):
    as_tuple = data.map(lambda record: (record["tokens"], record["label"]))
    assert len(as_tuple.map(lambda pair: {"label": pair[1]}).where(label=1)) == 8
    with pytest.warns(RuntimeWarning, match="'label'"):
        as_tuple.map(lambda pair: {"label": pair[1] + 1}).where(label=1)


def test_a_row_that_the_map_refuses_does_not_stop_the_query(data):
    view = data.map(lambda record: record | {"inverse": 1 / record["label"]}).where("label > 0")
    assert len(list(view)) == 32
