"""`explain` and `steps_of` against the batches that all ranks really delivered."""

import functools
import itertools
import json
import pickle
import shutil

import pytest
from support import changes, epochs
from support.tracing import Run, in_batch, named, write_source

import recordfmt as rf
from recordfmt.loader.adapter import LoaderHandle
from recordfmt.loader.timeline import MOST_PHASES
from recordfmt.samplers import PK, Blocks, Buckets, Mix, Subset

pytestmark = pytest.mark.once

SAMPLERS = [*epochs.PERMUTING, *epochs.DRAWING, *epochs.PERMUTING_BATCHES, lambda n: PK(k=2, p=2)]
REMAINDERS = ["repeat", "mask", "drop", "uneven"]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    return [write_source(folder / name, source, count) for source, (name, count) in enumerate([("a", 41), ("b", 23)])]


def maker(data, size=None, **options):
    return functools.partial(rf.Loader, data, size, **options)


def shuffled(size, length=41, **options):
    return maker(epochs.dataset(length), size, shuffle=True, **options)


@pytest.mark.parametrize("number", range(len(SAMPLERS)))
def test_every_sampler(number):
    make = maker(epochs.dataset(23), 4, sampler=SAMPLERS[number](23), seed=3, remainder=REMAINDERS[number % 4])
    run = Run().train(make, 2, 7).check()
    run.check(make(num_shards=2, shard_id=0)).check_reverse([0, 9, 22])


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("remainder", REMAINDERS)
def test_repeats_are_flagged(remainder, drop_last):
    run = Run().train(shuffled(2, 13, remainder=remainder, drop_last=drop_last), 4, 4).check()
    run.check_reverse(range(13))
    documents = [one for step in range(run.epochs.count(0)) for one in run.loader.explain(step)]
    firsts = [one["row_id"] for one in documents if not one["repeat"]]
    assert len(firsts) == len(set(firsts))
    assert len(documents) - len(firsts) == (3 if remainder in ("repeat", "mask") else 0)


def test_the_dicts(sources):
    loader = rf.Loader(rf.open(sources)[40:], 2)
    shared = {"step": 0, "epoch": 0, "rank": 0, "batch": 0, "repeat": False}
    assert json.loads(json.dumps(loader.explain(0))) == [
        shared | {"place": 0, "source": 0, "path": str(sources[0]), "row_id": 40},
        shared | {"place": 1, "source": 1, "path": str(sources[1]), "row_id": 0},
    ]
    assert [(one["step"], one["source"]) for one in rf.Loader(rf.open(sources), 10).steps_of(2)] == [(0, 0), (4, 1)]
    assert loader.steps_of(3, source=0) == loader.steps_of(10**15) == []


VIEWS = {
    "paths": lambda paths: rf.open(paths).where("label > 0").shuffle(1)[3:],
    "list": lambda paths: [rf.open(paths[0], "id").split([33, 8])[0], rf.open(paths[1], "id").subset([4, 4]).map(dict)],
    "ids alone": lambda paths: rf.open(paths, ["id", "_row_id"])[::2],
    "windows": lambda paths: rf.open(paths, "id").windows(3, 2, by="series"),
    "concat": lambda paths: rf.open(paths).shuffle(2).pack("tokens", 9),
    "best fit": lambda paths: [rf.open(path).pack("tokens", 10, method="best_fit")[1:] for path in paths],
}


@pytest.mark.parametrize("name", VIEWS)
def test_views(sources, name):
    Run().train(maker(VIEWS[name](sources), 4, shuffle=True), 2, 9).check().check_reverse([2, 4, 18, 40, 1004, 1022])


def test_a_source_of_several_datasets_names_each_path(sources):
    loader = rf.Loader([rf.open(sources[1])[:1], rf.open(sources)[40:42]], 3)
    found = [(one["source"], one["path"], one["row_id"]) for one in loader.explain(0)]
    assert found == [(0, str(sources[1]), 0), (1, str(sources[0]), 40), (1, str(sources[1]), 0)]
    assert [one["place"] for one in loader.steps_of(0, source=1)] == [2]


def test_no_record_is_read(sources, tmp_path):
    packs = rf.open(shutil.copytree(sources[0], tmp_path / "copy")).pack("tokens", 9, separator=0)
    for shard in (tmp_path / "copy").glob("*.rec"):
        shard.unlink()
    loader = rf.Loader(packs, 1)
    assert named(loader.explain(0)) == [(0, 0, 0, 0, 0, 2, 0), (0, 0, 0, 1, 0, 7, 2)]
    assert [(one["step"], one["start"], one["stop"]) for one in loader.steps_of(2)] == [(1, 0, 9), (2, 9, 12)]


@pytest.mark.parametrize("remainder", REMAINDERS)
def test_steps_go_on_through_resumes_on_other_ranks_and_batch_sizes(remainder):
    run = Run()
    for ranks, size, steps in [(3, 2, 2), (3, 2, 1), (3, 1, 2), (2, 4, 9), (1, 5, 3)]:
        run.train(shuffled(size, remainder=remainder), ranks, steps)
    run.check().check_reverse(range(0, 41, 5))
    resumed = shuffled(3, remainder=remainder)(num_shards=4, shard_id=1)
    resumed.load_state_dict(run.state)
    run.train(shuffled(3, remainder=remainder), 4, 6).check(resumed).check(pickle.loads(pickle.dumps(resumed)), 20)


def test_a_resume_that_changes_nothing_leaves_no_trace():
    assert Run().train(shuffled(3), 2, 3).train(shuffled(3), 2, 9).state == Run().train(shuffled(3), 2, 12).state


def test_epochs_of_different_lengths_are_measured():
    make = maker(epochs.dataset(41), sampler=Buckets("tokens", max_tokens=30), num_samples=14)
    run = Run().train(make, 1, 9).train(make, 2, 9).check()
    assert len({run.epochs.count(epoch) for epoch in range(run.epochs[-1])}) > 1


def test_accumulated_steps():
    run = Run().train(shuffled(2), 2, 6, accumulate=3).train(shuffled(2), 1, 5, accumulate=6).check()
    run.check_reverse([0, 7])
    loader = shuffled(2)()
    loader.load_state_dict(run.state)  # which knows how steps were counted
    run.check(loader)
    loader.count_steps(6, first=1)
    assert named(loader.explain(1)) == named(loader.explain(0, epoch=0)) == run.steps[0]
    assert [one["step"] - 1 for one in loader.steps_of(7)] == [one["step"] for one in run.loader.steps_of(7)]
    with pytest.raises(rf.Error, match="step must be at least 1"):
        loader.explain(0)


def test_a_row_that_comes_twice_in_a_step_is_listed_by_rank_and_then_by_batch():
    Run().train(maker(epochs.dataset(41), 1, sampler=Subset([0, 7, 7, 1]), remainder="drop"), 2, 1, 2).check_reverse(
        [7]
    )


def test_accumulation_can_be_said_after_the_fact():
    loader = Run().train(shuffled(2), 2, 15).loader
    loader.count_steps(3)
    Run().train(shuffled(2), 2, 9, accumulate=3).check(loader)
    loader = Run().train(shuffled(2), 2, 3).train(shuffled(4), 1, 3).loader
    loader.count_steps(3)
    with pytest.warns(RuntimeWarning, match="begins with step 3 .* each batch counts as a step"):
        assert len(loader.explain(3)) == 12


def test_a_state_within_a_step_cuts_that_step_short():
    loader, resumed = (rf.Loader(epochs.dataset(41), size) for size in (2, 5))
    for one in (loader, resumed):
        one.count_steps(3)
    list(itertools.islice(loader, 4))
    resumed.load_state_dict(loader.state_dict())
    assert [[one["row_id"] for one in resumed.explain(step)] for step in (1, 2)] == [[6, 7], list(range(8, 23))]


def test_a_prefetching_caller_has_the_steps_that_it_consumed():
    loader = shuffled(4)()
    counter = LoaderHandle(loader).begin_counting()
    counter.finish()
    run = Run().train(shuffled(4), 1, 3)
    assert counter.state_after(3) == loader.state_dict(batches=3) == loader.describe(batches=3)["state"] == run.state


@pytest.mark.parametrize("options", [{"remainder": "mask"}, {"drop_last": True}, {"remainder": "uneven"}], ids=str)
@pytest.mark.parametrize("size", [1, 3])
def test_changed_data(path, size, options):
    run = Run().train(maker(rf.open(changes.write(path)), 4, **{"remainder": "drop"} | options), 2, 2)
    changes.delete(path, {1, 17, *range(20, 41), 43, 45, 47, 59})
    rf.compact(path)
    make = maker(rf.open(path), size, **{"remainder": "drop"} | options)
    run.train(make, 2, 2).train(make, 2, 17).check().check_reverse([1, 16, 17, 18, 19, 42, 44, 58])
    first_epoch = [one for step in range(run.epochs.count(0)) for one in run.loader.explain(step)]
    firsts = [one["row_id"] for one in first_epoch if not one["repeat"]]
    assert len(firsts) == len(set(firsts))


def test_only_a_description_keeps_the_steps_just_after_a_continued_epoch(path):
    run = Run().train(maker(rf.open(changes.write(path)), 20, shuffle=True), 1, 1)
    changes.delete(path, {5})
    make = maker(rf.open(path), 20, shuffle=True)
    run.train(make, 1, 2)
    (loader := make()).load_state_dict(run.state)
    with pytest.raises(rf.Error, match="no known numbers"):
        loader.explain(3)
    with pytest.warns(RuntimeWarning, match="as if it always had .* this data"):
        loader.explain(0, epoch=0)
    run.state = run.description["state"]
    run.train(make, 1, 2).check(first=3)


def test_packs_on_changed_data(path):
    def make():
        return maker(rf.open(path).pack("tokens", 12), 2, shuffle=True)

    write_source(path, 0, 41)
    run = Run().train(make(), 2, 2)
    rf.update(rf.open(path)[26:36], {"tokens": [[n * 100 + at for at in range(n % 4 * 3)] for n in range(26, 36)]})
    rf.delete(rf.open(path)[10:25])
    run.train(make(), 1, 12).check().check_reverse([3, 12, 30])


def test_steps_on_data_that_is_no_longer_known_are_refused(path):
    run = Run().train(maker(rf.open(changes.write(path)), 20, shuffle=True), 1, 3)
    changes.delete(path, {5})
    run.train(maker(rf.open(path), 20), 1, 3).check(first=3)
    with pytest.raises(rf.Error, match=r"before step 3 \(step 0 of epoch 1\) were on an earlier version"):
        run.loader.explain(2)
    with pytest.warns(RuntimeWarning, match="some steps were not searched"):
        assert [one["step"] for one in run.loader.steps_of(0)] == [3, 6]


@pytest.mark.parametrize("options", [{}, {"by": "tokens"}, {"within": Blocks(4)}], ids=str)
def test_a_mix_whose_weights_change(sources, options):
    run, packs = Run(), [rf.open(path).pack("tokens", 16) for path in sources]
    for weights, ranks, steps in [([3, 7], 2, 7), ([9, 1], 1, 3), ([1, 1], 1, 9), ([3, 7], 3, 4)]:
        run.train(maker(packs, 3, sampler=Mix(weights, **options)), ranks, steps)
    run.check().check_reverse([5, 1005])


@pytest.mark.parametrize("options", [{}, {"by": "tokens"}], ids=str)
@pytest.mark.filterwarnings("ignore:datasets .* of the mix have changed")
def test_weights_and_data_change_at_once(tmp_path, options):
    def make(weights):
        return maker(list(map(rf.open, paths)), 4, sampler=Mix(weights, **options))

    paths = [write_source(tmp_path / str(source), source, 20) for source in range(2)]
    run = Run().train(make([1, 3]), 2, 6).train(make([1, 1]), 2, 1)
    rf.delete(rf.open(paths[0])[:5])
    run.train(make([4, 1]), 1, 12).check().check_reverse([2, 7, 1007])
    rf.restore(paths[0], 1)
    run.train(make([1, 9]), 1, 12).check(first=19)
    with pytest.raises(rf.Error, match="earlier version"):
        run.loader.explain(0)  # on the present data, but with weights that the state no longer has


def test_after_set_epoch_only_steps_within_an_epoch_are_known():
    loader = shuffled(8)()
    first = [in_batch(batch) for batch in itertools.islice(loader, 2)]
    loader.set_epoch(1)
    second = list(map(in_batch, loader))
    (resumed := shuffled(8)()).load_state_dict(loader.state_dict())
    assert [one[2:] for one in named(resumed.explain(1))] == first[1]
    assert [one[2:] for one in named(resumed.explain(3, epoch=1))] == second[3]
    (started_late := shuffled(8)()).set_epoch(1)
    for ask in (lambda: resumed.explain(2), lambda: resumed.steps_of(0), lambda: started_late.explain(0)):
        with pytest.raises(rf.Error, match="no known numbers, as set_epoch .* name the epoch"):
            ask()
    assert started_late.explain(3, epoch=1) == resumed.explain(3, epoch=1)
    assert started_late.steps_of(4, epoch=1) == resumed.steps_of(4, epoch=1) != []


def test_an_epoch_that_is_begun_anew_has_its_latest_steps():
    loader = Run().train(shuffled(2), 1, 3).train(shuffled(5), 1, 8).loader
    loader.set_epoch(0)
    assert [one[2:] for one in named(loader.explain(1, epoch=0))] == list(map(in_batch, loader))[1]
    assert len(loader.explain(1)) == 2


def test_a_state_with_no_record_of_its_steps():
    run = Run().train(shuffled(3), 2, 9)
    run.state = {key: run.state[key] for key in run.state.keys() - {"versions", "lineage"}}
    other = shuffled(4)()
    other.load_state_dict(run.state)
    run.train(shuffled(3), 2, 6)
    with pytest.warns(RuntimeWarning, match="as if it always had 2 rank.s., batch_size=3"):
        run.check()
    with pytest.raises(rf.Error, match="no known numbers, as it was resumed from a state"):
        other.explain(10)
    with pytest.raises(rf.Error, match="lies before step 0 of epoch 1, where the record of the run begins"):
        other.explain(0, epoch=0)
    with pytest.warns(RuntimeWarning, match="in epoch 1 from the resume on"):
        assert [one[2:] for one in named(other.explain(0, epoch=1))] == in_batch(other.peek())


def test_a_state_stays_small_by_forgetting_the_earliest_changes():
    run = Run()
    for number in range(MOST_PHASES + 2):
        run.train(shuffled(1 + number % 2), 1, 1)
    assert len(json.dumps(run.state)) < 1500
    run.check(first=2)
    with pytest.raises(rf.Error, match=f"step 1 lies before step 2 .* only the last {MOST_PHASES} changes"):
        run.loader.explain(1)


def test_a_sharded_view_knows_only_its_own_rank():
    with pytest.warns(RuntimeWarning, match="only the rows of rank 2"):
        assert named(rf.Loader(epochs.dataset(41).shard(4, 2), 2).explain(1)) == [(2, 0, 0, 10), (2, 0, 1, 14)]


def test_mistakes():
    loader = shuffled(8)()
    next(iter(loader))
    state = loader.state_dict()
    for ask, message in [
        (lambda: loader.explain(6, epoch=2), "epoch 2 has 6 steps, counted from 0, and so no step 6"),
        (lambda: loader.explain(-1), "step must be at least 0"),
        (lambda: loader.explain(1.0), "step must be an integer"),
        (lambda: loader.explain(0, epoch=-1), "epoch must be at least 0"),
        (lambda: loader.steps_of(0, source=1), "there is no source 1: the loader has 1 source"),
        (lambda: loader.count_steps(0), "accumulate must be at least 1"),
        (lambda: rf.Loader(epochs.dataset(0), 2).explain(0), "the run has no batch"),
        (lambda: loader.load_state_dict(state | {"lineage": state["lineage"] + ":x"}), "expected what Loader.state"),
    ]:
        with pytest.raises(rf.Error, match=message):
            ask()
