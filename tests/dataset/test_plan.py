"""Plan nodes: what a new view needs, where rows come from, and lists of datasets."""

import math
import pickle

import numpy as np
import pytest
import support
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same
from support.strategies import png

import recordfmt as rf
from recordfmt.dataset.dataset import plan_of
from recordfmt.dataset.plan.node import Node
from recordfmt.samplers import Balanced, Blocks, Buckets


class Repeat(Node):
    """Each row several times over: a whole view, with only the methods that `Node` demands."""

    def __init__(self, child, times):
        self.children, self.times = (child,), times
        self.properties = child.properties.rearranged(child.properties.length * times)

    def inputs(self, rows):
        yield self.children[0], rows // self.times

    def records(self, request):
        return self.children[0].records(request.for_rows(request.rows // self.times, request.random_key))

    def batch(self, request):
        return self.children[0].batch(request.for_rows(request.rows // self.times, request.random_key))

    def identity(self, with_maps=False):
        return f"{self.children[0].identity(with_maps)}.repeat({self.times})"

    def with_children(self, children):
        return Repeat(children[0], self.times)


def joined(*members):
    return rf.Loader(members, 2).dataset


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return rf.open(support.write(tmp_path_factory.mktemp("plan"), 20, shard_rows=6))


def test_a_new_view_works_with_everything_else(data):
    view = rf.Dataset(Repeat(plan_of(data.subset([4, 9, 2])), 2))
    assert support.ids(view) == support.ids(pickle.loads(pickle.dumps(view))) == [4, 4, 9, 9, 2, 2]
    assert support.ids(view.where("id < 5")) == [4, 4, 2, 2]
    assert (view.counts("id"), view.lengths("tokens").tolist()) == ({2: 2, 4: 2, 9: 2}, [4, 4, 2, 2, 2, 2])
    assert view.select("id").map(lambda record: {"x": -record["id"]}).take([5, 0])["x"].tolist() == [-2, -4]
    assert rf.Dataset(plan_of(view).excerpt(np.array([2, 3])))[3]["id"] == 9
    loader, resumed = (rf.Loader(view, 2, sampler=Balanced("id")) for _ in range(2))
    batches = iter(loader)
    next(batches)
    resumed.load_state_dict(loader.state_dict())
    assert [batch["id"].tolist() for batch in resumed] == [batch["id"].tolist() for batch in batches]


def test_a_view_that_combines_rows_cannot_pass_for_one_that_picks_them(data):
    class Pairs(Repeat):
        def inputs(self, rows):
            yield self.children[0], np.repeat(rows, 2)

    with pytest.raises(TypeError, match="combines rows, so it must override"):
        rf.Dataset(Pairs(plan_of(data), 1)).where(id=3)


def test_nor_can_a_view_with_several_children(data):
    node = Repeat(plan_of(data), 1)
    node.children *= 2
    for ask in (lambda view: view.where(id=-1), lambda view: view.counts("id")):
        with pytest.raises(TypeError, match="has several children, so it must override"):
            ask(rf.Dataset(node))


def test_a_new_view_passes_on_a_shuffle_s_random_key(data):
    def draws(epoch, wrap):
        return list(wrap(data.shuffle(0, epoch)).random_map(lambda record, rng: rng.random()))

    def repeat_once(view):
        return rf.Dataset(Repeat(plan_of(view), 1))

    assert draws(0, repeat_once) != draws(1, repeat_once) == draws(1, lambda view: view)


def test_views_say_where_their_rows_come_from(data, tmp_path):
    other = rf.open(support.write(tmp_path, range(100, 110)))
    view = joined(data.select("id")[4:].windows(2), other.select("id").windows(2, stride=3)).subset([16, 0])
    origins = {
        str(scan.opened.catalog.snapshots[0]): rows.tolist() for scan, rows in plan_of(view).origins(np.arange(2))
    }
    assert origins == {str(plan_of(data).properties.snapshots[0]): [4, 5], str(tmp_path): [3, 4]}
    assert view.take([0, 1])["id"].tolist() == [[103, 104], [4, 5]]


MEMBERS = {
    "whole": lambda data: data,
    "slice": lambda data: data[3:15],
    "empty": lambda data: data[:0],
    "shuffled": lambda data: data.shuffle(1),
    "filtered": lambda data: data.where("id % 3 > 0"),
    "mapped": lambda data: data.map(dict, data.schema),
}


@given(st.lists(st.sampled_from(sorted(MEMBERS)), min_size=1, max_size=3), st.integers(0, 20))
def test_a_list_answers_as_its_members_do(data, names, bound):
    members = [MEMBERS[name](data) for name in names]
    together = joined(*members)
    streamed = together.shuffle(2).map(dict).__getitems__(range(len(together)))
    assert [record["id"] for record in streamed] == support.ids(together.shuffle(2))
    assert support.ids(together.where("id < ?", iter([bound]))) == [
        n for one in members for n in support.ids(one) if n < bound
    ]
    assert together.lengths("tokens").tolist() == [n for one in members for n in one.lengths("tokens").tolist()]
    all_ids = support.ids(together)
    assert together.counts("id") == {n: all_ids.count(n) for n in sorted(all_ids)}


def test_a_list_keeps_its_members_windows(path):
    rf.write(path, [{"ok": ok} for ok in (1, 1, 1, 0, 1, 1, 1, 1)])
    series = rf.open(path)
    together = joined(series.windows(3), series[3:].windows(3))
    assert [record["ok"].tolist() for record in together.where(ok=1)] == [[1, 1, 1]] * 5
    with pytest.raises(ValueError, match="same rows on both sides"):
        together.split([0.5, 0.5])
    with pytest.raises(rf.SchemaError, match="a window has many values"):
        together.counts("ok")
    for members in ([series.windows(2)], [series, series.shuffle()], [series.shard(2, 0)]):
        with pytest.raises(ValueError, match="windows need consecutive stored rows"):
            joined(*members).windows(2)


def test_a_list_s_images_have_one_form_in_every_batch(path):
    rf.write(path, [{"image": png(2, 3)}] * 2, {"image": "image"})
    stored = rf.open(path)
    mapped = stored.map(dict, stored.schema)
    for rows in ([0], [2], [3, 0], []):
        assert type(joined(stored, mapped).take(rows)["image"]) is rf.Ragged
        assert type(joined(mapped, stored).take(rows)["image"]) is list
    assert_same(joined(stored, mapped).take([3, 0])["image"], stored.take([1, 0])["image"])
    assert joined(stored, stored).__getitems__([0]).rgb_fields == ("image",)
    for rows in ([0], [2], [3, 0]):
        assert type(joined(stored, rf.open(path, images="bytes")).take(rows)["image"]) is list
    gray = stored.map(lambda record: {"image": record["image"][..., 0]}, stored.schema)
    assert [image.shape for image in joined(stored, gray).take([0, 2])["image"]] == [(3, 2, 3), (3, 2)]


def test_a_list_needs_only_the_field_that_is_asked_about_to_agree(tmp_path):
    rf.write(tmp_path / "a", [(math.nan, [1], 0), (2.0, [1, 2], 0)], {"y": "float32", "v": "int8[-1]", "x": "int8"})
    rf.write(
        tmp_path / "b",
        [(None, None, "p"), (math.nan, [], "q"), (1.0, [3], "r")],
        {"y": "float32?", "v": "int8[-1]?", "x": "string"},
        index=["y", "x"],
    )
    together = joined(*(rf.open(tmp_path / name).map(dict) for name in "ab"))
    assert str(together.counts("y")) == "{1.0: 1, 2.0: 1, nan: 2, None: 1}"
    assert together.lengths("v").tolist() == [1, 2, None, 0, 1]
    assert [record["x"] for record in together.where("y > 0")] == [0, "r"]
    with pytest.raises(rf.SchemaError, match="'x' is stored as int8 in one dataset and as string in another"):
        together.counts("x")


def test_samplers_see_a_list_as_they_see_its_paths(tmp_path):
    paths = [support.write(tmp_path / name, rows, shard_rows=4) for name, rows in (("a", 10), ("b", range(10, 23)))]
    for sampler in (Blocks("shard", streams=2), Blocks(), Balanced("id"), Buckets("tokens")):
        listed, opened = (rf.Loader(one, 3, sampler=sampler) for one in (list(map(rf.open, paths)), rf.open(paths)))
        assert [batch["id"].tolist() for batch in listed] == [batch["id"].tolist() for batch in opened]
