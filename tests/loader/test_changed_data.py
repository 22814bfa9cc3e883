"""Resuming after edits and appends. The oracle is a loader that goes on reading the version that it opened."""

import copy
import itertools
import pickle
import shutil
import warnings

import numpy as np
import pytest
import support
from support import changes
from support.changes import DELETED, ROWS, UPDATED, append, continued, delete, ids, stop, without, write
from support.epochs import DRAWING, PERMUTING, PERMUTING_BATCHES

import recordfmt as rf
from recordfmt.samplers import PK, Balanced, Blocks, Mix, Random, Weighted

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("ignore:rows were deleted or appended, so split")]


@pytest.fixture(scope="module", params=["edited", "compacted"])
def versions(request, tmp_path_factory):
    """The data before and after. The compacted one had gaps in its ids, and a patch, from the start."""
    path = write(tmp_path_factory.mktemp("changed"))
    if request.param == "compacted":
        delete(path, {3, 35})
        rf.update(rf.open(path)[:1], {"label": 2})
    old = rf.open(path)
    rf.tag(path, "start")
    changes.change(path)
    if request.param == "compacted":
        rf.compact(path)
    return old, rf.open(path)


def noisy(record, rng):
    return {"id": record["id"], "x": record["x"], "noise": rng.random()}


def check_continues(make, old, new, epoch=1):
    """Each batch must be the unbroken run's less its deleted rows, with the same random numbers and new values."""
    first = make(old)
    first.set_epoch(epoch)
    state, expected = stop(first)
    with pytest.raises(rf.Error, match=rf"version={old.version}\).*changed=\"continue\""):
        make(new).load_state_dict(state)
    loader = continued(make(new), state)
    ahead = copy.copy(loader)
    assert ids([loader.peek()]) == ids([next(iter(ahead), None) or next(iter(ahead))])  # all the rest may be deleted
    assert expected
    masks = [~np.isin(one["id"], list(DELETED)).reshape(len(one["id"]), -1).any(axis=1) for one in expected]
    surviving = [(before, kept) for before, kept in zip(expected, masks, strict=True) if kept.any()]
    for (before, kept), batch in zip(surviving, loader, strict=True):
        for name in {"id", "noise"} & set(before):
            assert batch[name].tolist() == before[name][kept].tolist()
        assert not DELETED & set(batch["id"].ravel().tolist())
        assert batch["x"].tolist() == np.where(np.isin(batch["id"], list(UPDATED)), -1, batch["id"]).tolist()
    fresh = make(new)
    fresh.set_epoch(epoch + 1)
    assert (loader.state_dict(), ids(loader)) == (fresh.state_dict(), ids(fresh))


def flat(ds):
    return ds.select(["id", "x"])


VIEWS = {
    "whole": lambda ds: ds,
    "select": lambda ds: ds.select(["x", "id", "_row_id"]),
    "random_map": lambda ds: ds.random_map(noisy),
    "where": lambda ds: ds.where("label < ?", iter([2])),
    "where after map": lambda ds: ds.map(dict).where(label=[0, 1]).random_map(noisy)[1:],
    "where by id": lambda ds: ds.where("_row_id > 4"),
    "slices": lambda ds: ds[2:][:-3][::-1],
    "subset": lambda ds: ds.subset(range(50, 5, -1)),
    "shuffle and shard": lambda ds: ds.shuffle(4, 2).shard(2, 1).random_map(noisy),
    "split": lambda ds: ds.split([0.2, 0.8], seed=3)[1],
    "split in order": lambda ds: ds.split([0.2, 0.8], shuffle=False)[1],
    "split by": lambda ds: ds.split([0.7, 0.3], by="series")[0],
    "sort": lambda ds: ds.sort(["label", "weight"], [True, False])[2:].random_map(noisy),
    "windows of a sort": lambda ds: pickle.loads(pickle.dumps(flat(ds.sort("label")).windows(2, by="label"))),
    "windows": lambda ds: flat(ds).random_map(noisy).windows(3, 2),
    "windows by": lambda ds: flat(ds.where("id != 50")).windows(2, by="series").shuffle(1),
    "list": lambda ds: [ds.where(label=0).random_map(noisy), ds[10:].random_map(noisy)],
    "pickled": lambda ds: pickle.loads(pickle.dumps(ds.where(label=[0, 1]).split([0.9, 0.1])[0].shuffle()[1:])),
}


@pytest.mark.parametrize("view", VIEWS)
def test_every_view_goes_on_in_its_saved_order(versions, view):
    check_continues(lambda ds: rf.Loader(VIEWS[view](ds), 4, shuffle=True, seed=3), *versions)


# Those that are given an array have one that suits every version.
SAMPLERS = [make(50) for make in PERMUTING + DRAWING + PERMUTING_BATCHES]
SAMPLERS = [one for one in SAMPLERS if "Weighted(weights=<" not in repr(one)] + [PK(k=2, p=2), Blocks("shard")]


@pytest.mark.parametrize("sampler", SAMPLERS, ids=repr)
def test_every_sampler_goes_on_in_its_saved_order(versions, sampler):
    size = 4 if "p=2" in repr(sampler) else 2
    check_continues(lambda ds: rf.Loader(ds.random_map(noisy), size, sampler=sampler, workers=1), *versions)


@pytest.mark.parametrize("epoch", [0, 2])
def test_a_mix_of_a_changed_and_an_unchanged_dataset(versions, path, epoch):
    other = rf.open(write(path, range(1000, 1013)))
    check_continues(lambda ds: rf.Loader([other, ds], 4, sampler=Mix([0.3, 0.7])), *versions, epoch)


def test_a_list_of_paths_names_each_version(tmp_path):
    paths = [write(tmp_path / name, range(first, first + 20)) for name, first in [("a", 0), ("b", 20), ("c", 40)]]
    delete(paths[0], {1})

    def make(**options):
        return rf.Loader(rf.open(paths, **options), 8, sampler=Mix([1, 2, 1]))

    state, rest = stop(make())
    assert state["versions"] == [2, 1, 1]
    delete(paths[0], {5, 6, 12})
    append(paths[1])
    assert ids(continued(make(), state)) == without({5, 6, 12}, rest)
    rf.purge(paths[0])
    with pytest.raises(rf.Error, match="version 2 of .*a, which was expired or purged"):
        continued(make(), state)
    with pytest.raises(rf.Error, match="from 3 dataset.s., and this loader has 1"):
        continued(rf.Loader(rf.open(paths[0]), 8), state)


@pytest.mark.parametrize("options", [{"remainder": "mask"}, {"drop_last": True}, {"remainder": "repeat"}], ids=str)
def test_other_ranks_stay_level_and_give_each_row_once(versions, options):
    old, new = versions
    options = {"remainder": "drop"} | options
    state, _ = stop(rf.Loader(old, 3, num_shards=2, shard_id=0, **options))
    group = [continued(rf.Loader(new, 2, num_shards=3, shard_id=rank, **options), state) for rank in range(3)]
    steps = []
    for batches in zip(*group, strict=True):
        steps += batches
        assert all(loader.state_dict() == group[0].state_dict() for loader in group)
    assert not any(loader.stats.skipped for loader in group)
    assert not DELETED & set(ids(steps))
    rest = without(DELETED, [old.take(range(12, len(old)))])
    if options["remainder"] == "mask":
        assert sorted(n for batch in steps for n in batch["id"][batch["_valid"]].tolist()) == rest
    elif "drop_last" in options:
        assert {len(batch["id"]) for batch in steps} == {2}
    else:
        assert set(ids(steps)) >= set(rest)


def shuffled(path, size=6, **options):
    return rf.Loader(rf.open(path, **options), size, shuffle=True)


def balanced(path, field="label"):
    return rf.Loader(rf.open(path).where(f"{field} < 3"), 6, sampler=Balanced(field))


def test_a_state_from_a_continued_epoch_resumes_again(path):
    state, rest = stop(balanced(write(path)))
    delete(path, {2, 9})
    state, _ = stop(continued(balanced(path), state), 1)
    loader = balanced(path)
    loader.load_state_dict(state)
    assert (loader.state_dict(), state["versions"]) == (state, [2])
    assert ids(pickle.loads(pickle.dumps(loader))) == ids(loader) == without({2, 9}, rest[1:])
    delete(path, {11, 40})
    rf.compact(path)
    with pytest.raises(rf.Error, match=r"version=2\)"):
        balanced(path).load_state_dict(state)
    assert ids(continued(balanced(path), state)) == without({2, 9, 11, 40}, rest[1:])
    rf.restore(path, 1)
    assert ids(continued(balanced(path), state)) == ids(rest[1:])
    with pytest.raises(rf.Error, match="another order"):
        rf.Loader(rf.open(path, version=2).where("label < 3"), 6, shuffle=True).load_state_dict(state)


@pytest.mark.parametrize("seed", range(3))
def test_any_jobs_between_any_steps(path, seed):
    rng = np.random.default_rng(seed)

    def some_rows():
        ds = rf.open(path)
        return ds.subset(rng.random(len(ds)) < 0.1)

    jobs = [
        lambda: append(path),
        lambda: rf.delete(some_rows()),
        lambda: rf.update(some_rows(), {"label": 1, "x": int(rng.integers(100))}),
        lambda: rf.compact(path),
        lambda: rf.restore(path, int(rng.choice([one.version for one in rf.history(path)]))),
    ]

    def run_jobs():
        for job in rng.choice(jobs, rng.integers(3)):
            job()

    write(path)
    run_jobs()
    state, rest = stop(balanced(path), 1)
    for before in rest[:4]:
        run_jobs()
        loader, values = continued(balanced(path), state), {row["id"]: row["x"] for row in rf.open(path)}
        batch, state = next(iter(loader)), loader.state_dict()
        assert ids([batch]) == [n for n in ids([before]) if n in values] or not values.keys() & ids([before])
        assert batch["x"].tolist() == [values[n] for n in ids([batch])]


def test_a_split_that_changes_is_warned_of(path):
    def make():
        return rf.Loader([rf.open(path).split([0.9, 0.1])[0].select("id").map(dict)], 6)

    write(path)
    state, _ = stop(make())
    rf.update(rf.open(path)[:3], {"x": 0})
    with warnings.catch_warnings(action="error"):
        continued(make(), state)
    append(path)
    with pytest.warns(RuntimeWarning, match="may train on rows that were held out"):
        continued(make(), state)


def test_an_earlier_version_can_be_continued_on(path):
    rf.tag(write(path), "start")
    append(path, 3)
    state, rest = stop(shuffled(path))
    assert ids(continued(shuffled(path, version=1), state)) == without(range(100, 103), rest)


def test_set_epoch_keeps_the_saved_order_only_with_the_place(versions):
    old, new = versions
    loader = continued(rf.Loader(new, 2), stop(rf.Loader(old, 2))[0])
    loader.set_epoch(0)
    assert (len(loader), ids([loader.peek()])[-1] < 7) == (-(-len(new) // 2), True)
    loader.set_epoch(1)
    loader.set_epoch(0)
    assert (len(loader), ids(loader)) == (-(-len(new) // 2), [row["id"] for row in new])


def test_ending_the_epoch_at_the_length_of_a_new_one_is_warned_of(versions):
    old, new = versions
    state, rest = stop(rf.Loader(old, 1), 40)  # most of the deleted rows had been delivered
    loader = continued(rf.Loader(new, 1), state)
    taken = len(list(itertools.islice(loader, len(new) - 40)))
    with pytest.warns(RuntimeWarning, match=f"left with {len(without(DELETED, rest)) - taken} batch"):
        loader.set_epoch(1)


def test_appends_need_no_history(path):
    state, rest = stop(balanced(write(path)))
    append(path)
    append(path)
    with pytest.raises(rf.Error, match='version 1 is no longer kept; .*changed="continue"'):
        balanced(path).load_state_dict(state)
    assert ids(continued(balanced(path), state)) == ids(rest)
    # Nor does it matter that a history starts later, and is expired, while the shards are there.
    delete(path, {8, 10})
    rf.add_fields(rf.open(path), {"more": np.arange(len(rf.open(path)))})
    rf.update(rf.open(path)[::2], {"label": 1})
    rf.expire(path, keep=1)
    assert ids(continued(balanced(path), state)) == without({8, 10}, rest)


def test_fields_are_added_renamed_and_dropped(path):
    def make(field, function, *others):
        fields = ["id", field, *others]
        view = rf.open(path, fields).where(f"{field} < 3").sort(field).map(function).split([0.9, 0.1], by="series")[0]
        return rf.Loader(view, 6, sampler=Balanced(field))

    write(path)
    state, rest = stop(make("label", dict))
    ds = rf.add_fields(rf.drop_fields(rf.open(path), "x"), {"score": np.arange(ROWS) * 2})
    rf.rename_fields(ds, {"label": "x"})
    batches = list(continued(make("x", lambda row: row | {"half": row["score"] // 2}, "score"), state))
    assert ids(batches) == ids(rest) == [n for batch in batches for n in batch["half"].tolist()]
    assert [batch["x"].tolist() for batch in batches] == [batch["label"].tolist() for batch in rest]


@pytest.mark.parametrize("is_edited", [False, True])
def test_tags_metadata_and_indexes_change_no_state(path, is_edited):
    write(path)
    if is_edited:
        changes.change(path)
    state, rest = stop(shuffled(path))
    rf.tag(path, "now")
    rf.update_metadata(rf.open(path), {"note": "new"})
    support.command("reindex", path, "--index", "id,x")
    loader = shuffled(path)
    loader.load_state_dict(state)
    assert ids(loader) == ids(rest)


def test_a_tag_on_a_version_with_the_same_rows_will_do(path):
    delete(write(path), {3})
    rf.tag(path, "start")
    rf.update_metadata(rf.open(path), {"note": "new"})
    state, rest = stop(balanced(path))
    delete(path, {9})
    rf.compact(path)
    rf.expire(path, keep=1)
    with pytest.raises(rf.Error, match=r"saved at version 3 .*version=2\)"):
        balanced(path).load_state_dict(state)
    assert ids(continued(balanced(path), state)) == without({9}, rest)


def test_a_run_in_release_1_s_order_of_a_mix_finishes_its_epoch_in_it(versions, path):
    def make(ds):
        return rf.Loader([other, ds], 4, sampler=Mix([0.37, 0.63]))

    other, (old, new) = rf.open(write(path, range(1000, 1013))), versions
    first, corrected = make(old), make(old)
    first.load_state_dict(first.state_dict() | {"epoch": 5})  # which lacks the mark of the corrected order
    corrected.set_epoch(5)
    state, rest = stop(first)
    assert ids(continued(make(new), state)) == without(DELETED, rest) != without(DELETED, stop(corrected)[1])


def test_a_plain_shuffle_outlives_its_version(path):
    def make(sampler):
        return rf.Loader(rf.open(path).split([0.9, 0.1])[0], 6, sampler=sampler)

    write(path)
    state, rest = stop(make(Random()))
    by_values = [(sampler, stop(make(sampler))[0]) for sampler in (Balanced(), Weighted("weight"), Blocks())]
    delete(path, {4, 33})
    append(path)
    rf.purge(path)
    assert ids(continued(make(Random()), state)) == without({4, 33}, rest)
    for sampler, refused in by_values:
        with pytest.raises(rf.NotFoundError, match="version 1 of .* expired or purged"):
            continued(make(sampler), refused)


def test_an_expired_version_with_gaps_is_known_until_rows_are_removed(path):
    delete(write(path), {4, 33})
    state, rest = stop(shuffled(path))
    append(path)
    rf.compact(path)
    rf.expire(path, keep=1)
    assert ids(continued(shuffled(path), state)) == ids(rest)
    delete(path, {5})
    with pytest.raises(rf.NotFoundError, match="expired or purged"):
        continued(shuffled(path), state)


def test_between_epochs_nothing_of_the_old_version_is_needed(path):
    loader = balanced(changes.change(write(path)))
    list(loader)
    delete(path, {1})
    rf.purge(path)
    fresh = balanced(path)
    fresh.set_epoch(1)
    assert ids(continued(balanced(path), loader.state_dict())) == ids(fresh)


@pytest.mark.parametrize("steps", [2, 10])
@pytest.mark.parametrize("has_history", [False, True])
def test_an_overwritten_or_unrelated_dataset_is_refused(path, tmp_path, has_history, steps):
    state, _ = stop(shuffled(write(path)), steps)
    if has_history:
        rf.tag(path, "start")
    write(path, range(1, ROWS + 1), mode="overwrite")
    for other in (path, write(tmp_path / "other", range(2, ROWS + 2))):
        for changed in ("error", "continue"):
            with pytest.raises(rf.Error, match="other data: .*overwritten") as caught:
                shuffled(other).load_state_dict(state, changed=changed)
            assert 'changed="continue"' not in str(caught.value)


def test_a_copy_that_was_edited_in_another_way_is_refused(path, tmp_path):
    rf.write(path, [{"n": n} for n in range(20)])
    twin = shutil.copytree(path, tmp_path / "twin")
    loader = rf.Loader(rf.delete(rf.open(path)[2:4]), 4)
    next(iter(loader))
    other = rf.add_fields(rf.delete(rf.open(twin)[12:14]), {"score": range(18)})
    with pytest.raises(rf.Error, match="has another version 2"):
        rf.Loader(other, 4).load_state_dict(loader.state_dict(), changed="continue")


def test_what_cannot_be_replayed_is_refused_and_moves_nothing(versions):
    old, new = versions
    for make, cause in [
        (lambda ds: rf.Loader(ds[: len(ds) - 5], 4), "other rows than the state's"),
        (lambda ds: rf.Loader(ds.subset([row["label"] == 1 for row in ds]), 4), "other rows than the state's"),
        (lambda ds: rf.Loader(ds.where(label=int(ds is new)), 4), "other rows than the state's"),
        (lambda ds: rf.Loader(ds, 4, sampler=Weighted(np.ones(len(ds)))), "sampler cannot order .* weights for"),
        (lambda ds: rf.Loader(ds, 4, shuffle=ds is new), "another order"),
    ]:
        loader = make(new)
        with pytest.raises(rf.Error, match=rf"{cause}.*version={old.version}\).*set_epoch"):
            continued(loader, stop(make(old))[0])
        assert loader.state_dict() == make(new).state_dict()
    with pytest.raises(rf.Error, match="seed=0"):
        continued(rf.Loader(new, 4, seed=1), stop(rf.Loader(old, 4))[0])
    with pytest.raises(rf.Error, match="a view picks other rows"):
        continued(rf.Loader(new[1:], 4), stop(rf.Loader(new, 4))[0])


def test_a_condition_on_a_new_field_is_refused(path):
    state, _ = stop(shuffled(write(path)))
    ds = rf.add_fields(rf.open(path), {"score": np.arange(ROWS)})
    with pytest.raises(rf.Error, match="cannot be made of the data as it was .*score"):
        continued(rf.Loader(ds.where("score > 3"), 6, shuffle=True), state)


def test_bad_states_and_arguments(versions):
    old, new = versions
    state, loader = stop(rf.Loader(old, 4))[0], rf.Loader(new, 4)
    with pytest.raises(rf.Error, match="changed must be"):
        loader.load_state_dict(state, changed="skip")
    with pytest.raises(rf.Error, match="names no version"):
        continued(loader, {key: state[key] for key in state.keys() - {"versions", "lineage"}})
    for lineage in (None, "1:2", "x" + state["lineage"], state["lineage"] + " < x", state["lineage"] + " < x y"):
        with pytest.raises(rf.Error, match="state"):
            continued(loader, state | {"lineage": lineage})
    with pytest.raises(rf.Error, match="beyond the end"):
        continued(loader, state | {"cursor": ROWS})


def test_a_lone_survivor_stands_in_and_no_limit_applies(path):
    write(path)
    state, _ = stop(rf.Loader(rf.open(path).subset([1] * 5000 + [0]), 1000))
    only_deleted, _ = stop(rf.Loader(rf.open(path).subset([1] * 5), 1))
    rf.update(rf.open(path)[:1], {"x": 5})
    delete(path, {1})
    view = rf.open(path).subset([1] * 5000 + [0])
    for rank in range(2):
        assert ids(continued(rf.Loader(view, 1000, num_shards=2, shard_id=rank, remainder="repeat"), state)) == [0]
    loader = continued(rf.Loader(rf.open(path).subset([1] * 5), 1), only_deleted)
    assert (list(loader), loader.epoch) == ([], 1)


def test_damage_is_still_skipped_or_raised(path):
    support.write(path, 12)
    state, _ = stop(rf.Loader(rf.open(path), 2), 1)
    rf.delete(rf.open(path).subset([2, 6]))
    for n in (3, 8):
        support.flip(support.shards(path)[0], b"blob-%06d" % n)
    loader = continued(rf.Loader(rf.open(path), 2, on_corrupt="skip"), state)
    with pytest.warns(RuntimeWarning, match="skipped 1 damaged"):
        stand_in, *rest = ids(loader)
    assert (stand_in in (2, 3, 6, 8), rest, len(loader.stats.skipped)) == (False, [4, 5, 7, 9, 10, 11], 2)
    with pytest.raises(rf.CorruptError):
        list(continued(rf.Loader(rf.open(path), 2), state))


def test_a_copy_elsewhere_continues_and_the_epoch_outlasts_an_expiry(path, tmp_path):
    delete(write(path), {3})
    state, rest = stop(balanced(path))
    delete(path, {9, 10})
    rf.compact(path)
    moved = shutil.copytree(path, tmp_path / "moved")
    loader = continued(balanced(moved), state)
    rf.expire(moved, keep=1)
    assert ids(loader) == without({9, 10}, rest)


def test_a_long_chain_of_slices_stays_small(versions):
    old, views = versions[0], versions
    for _ in range(3000):
        views = [view[:] for view in views]
    assert len(pickle.dumps(views[0])) < len(pickle.dumps(old)) + 1000
    with pytest.raises(rf.Error, match="does not remember"):
        continued(rf.Loader(views[1], 4), stop(rf.Loader(views[0], 4))[0])
