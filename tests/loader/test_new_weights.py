"""Resuming a mix with new weights. The model counts how often each row has come: see `check_takes_turns`."""

import functools
import itertools
import json
import pickle
import random

import numpy as np
import pytest
from support.mixes import SPAN, check_takes_turns, ids_of, run, worst_stretch, write_source

import recordfmt as rf
from recordfmt.samplers import Blocks, Buckets, Mix, Random, Sequential

pytestmark = pytest.mark.once
SIZES = (70, 9, 33)
CONTINUE = {"changed": "continue"}


def write_sources(folder):
    return [
        write_source(folder / str(at), at, size, lambda row, at=at: 1 + at + row % 2) for at, size in enumerate(SIZES)
    ]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return write_sources(tmp_path_factory.mktemp("sources"))


def maker(sources, sampler, batch_size=2, **options):
    return functools.partial(rf.Loader, sources, batch_size, sampler=sampler, **options)


def any_mix(chance, num_samples, within):
    def weights():
        return chance.sample([chance.choice([0, 1, 5]), chance.choice([0, 0.37]), chance.random()], 3)

    schedule = {start: weights() for start in (0, *chance.sample(range(1, 400), 2))}
    return Mix(
        chance.choice([weights(), weights(), schedule]),
        num_samples,
        by=chance.choice([None, None, "tokens"]),
        within=within,
    )


@pytest.mark.parametrize("seed", range(24))
def test_each_source_goes_on_from_its_place_through_any_changes(sources, seed):
    chance = random.Random(seed)
    within = chance.choice([None, None, None, Blocks(5, streams=4), Random()])
    num_samples, state, stretches = chance.choice([None, 29, 500]), None, []
    sampler = Mix([1, 2.5, 1], num_samples) if within is None and seed % 3 else any_mix(chance, num_samples, within)
    for _ in range(4):
        make = maker(sources, sampler, chance.randint(1, 7), seed=seed)
        ids, state = run(make, chance.randint(1, 3), chance.randint(1, 20), state, **CONTINUE)
        more, state = run(make, chance.randint(1, 2), chance.randint(0, 5), state)  # the same weights need no leave
        stretches.append(ids + more)
        sampler = any_mix(chance, num_samples, within)
    first, *later = stretches
    check_takes_turns(first, [one for ids in later for one in ids], SIZES)
    assert len(json.dumps(state)) < 1500
    again = make()  # the orders before each change stay what they were
    again.load_state_dict(state)
    again.set_epoch(state["epoch"] + 1)
    again.set_epoch(0)
    delivered = [one for ids in stretches for one in ids]
    assert ids_of(again, state["epoch"] + 1)[: len(delivered)].tolist() == delivered


@pytest.mark.parametrize("steps", [1, 20, 56, 70])
def test_new_weights_hold_at_once_and_in_later_epochs(sources, steps):
    before, state = run(maker(sources, Mix([0.5, 0.3, 0.2])), 1, steps)
    after, _ = run(maker(sources, Mix([0.1, 0, 0.9])), 3, 60, state, **CONTINUE)
    assert worst_stretch(np.array(after) // SPAN, [1, 0, 9]) < 3
    check_takes_turns(before, after, SIZES)


@pytest.mark.parametrize("options", [{}, {"by": "tokens"}, {"within": Blocks(4)}], ids=repr)
def test_a_change_is_the_schedule_that_has_it_from_the_start(sources, options):
    old, new = {0: [3, 1, 1], 20: [1, 1, 1], 300: [0, 1, 0]}, {0: [9, 1, 1], 100: [1, 0, 4], 200: [1, 2, 0]}
    before, state = run(maker(sources, Mix(old, **options), 1), 1, 131)
    after, _ = run(maker(sources, Mix(new, **options), 1), 1, 205, state, **CONTINUE)
    both = Mix({0: old[0], 20: old[20], 131: new[100], 200: new[200]}, **options)
    assert before + after == ids_of(maker(sources, both)(), 3).tolist()


def test_a_loader_follows_whichever_state_it_loaded_last(sources):
    make = maker(sources, Mix([1, 1, 6]))
    own, other = (run(one, 1, 9)[1] for one in (make, maker(sources, Mix([6, 1, 1]))))
    loader = make()
    loader.load_state_dict(other, **CONTINUE)
    assert ids_of(pickle.loads(pickle.dumps(loader)), 2).tolist() == ids_of(loader, 2).tolist()
    loader.load_state_dict(own)
    assert ids_of(loader, 2).tolist() == ids_of(make(), 2)[18:].tolist()


def test_an_unused_state_has_no_order_to_keep(sources):
    loader, fresh = maker(sources, Mix([1, 1, 6]))(), maker(sources, Mix([1, 1, 6]))()
    loader.load_state_dict(maker(sources, Mix([6, 1, 1]))().state_dict(), **CONTINUE)
    assert (loader.state_dict(), ids_of(loader).tolist()) == (fresh.state_dict(), ids_of(fresh).tolist())


def test_a_changed_mix_needs_only_the_keys_of_a_new_loaders_state(sources):
    """Those are all that torch.distributed.checkpoint loads."""
    make = maker(sources, Mix([1, 1, 6]))
    _, state = run(make, 1, 4, run(maker(sources, Mix([6, 1, 1])), 1, 9)[1], **CONTINUE)
    assert run(make, 2, 40, {key: state[key] for key in make().state_dict()})[0] == run(make, 2, 40, state)[0]


def test_a_chain_takes_new_weights_between_epochs(sources):
    old, new = (maker(sources, Mix(one).then(Buckets("tokens")), 8)() for one in ([4, 1, 2], [1, 0, 1]))
    next(iter(old))
    with pytest.raises(rf.Error, match="only between epochs"):
        new.load_state_dict(old.state_dict(), **CONTINUE)
    first = ids_of(old)
    new.load_state_dict(old.state_dict(), **CONTINUE)
    second = ids_of(new)
    assert 1 not in second // SPAN
    counts = np.unique([*first, *second], return_counts=True)
    assert all(np.ptp(counts[1][counts[0] // SPAN == source]) <= 1 for source in range(3))
    new.set_epoch(0)
    assert ids_of(new).tolist() == first.tolist()


@pytest.mark.parametrize(
    ("saved", "sampler", "changed", "message"),
    [
        (Mix([1, 2, 3]), Mix([3, 2, 1]), "error", r'load_state_dict\(state, changed="continue"\) lets each dataset go'),
        (Mix([1, 2, 3]), Mix([1, 2, 3], within=Sequential()), "continue", "`within`.*must stay"),
        (Mix([1, 2, 3], within=Blocks(4)), Mix([3, 2, 1], within=Blocks(5)), "continue", "`within`.*must stay"),
        (Mix([1, 2, 3]), Mix([3, 2, 1]).then(Random()), "continue", "any sampler that follows it, must stay"),
        (Mix([1, 2, 3]), Mix([3, 2, 1], 500), "continue", "must keep their 112 rows; pass num_samples=112,"),
        (Random(), Mix([3, 2, 1]), "continue", "does not say where each dataset of its mix is"),
        (Mix({0: [1, 2, 3]}), Random(), "continue", "another order"),
    ],
)
def test_what_cannot_go_on_is_refused_and_changes_nothing(sources, saved, sampler, changed, message):
    loader = maker(sources, sampler)()
    with pytest.raises(rf.Error, match=message):
        loader.load_state_dict(run(maker(sources, saved), 1, 3)[1], changed=changed)
    assert ids_of(loader).tolist() == ids_of(maker(sources, sampler)()).tolist()


def test_a_state_of_release_1_takes_new_weights_once_it_is_saved_again(sources):
    old, new = maker(sources, Mix([1, 2, 4.1])), maker(sources, Mix([3, 2, 1]))
    state = {key: value for key, value in run(old, 1, 3)[1].items() if key not in ("versions", "lineage")} | {
        "epoch": 2
    }
    with pytest.raises(rf.Error, match="load it with the old ones, and save it again"):
        new().load_state_dict(state, **CONTINUE)
    loader = old()
    loader.load_state_dict(state | {"cursor": 0, "num_shards": 0})
    before = next(iter(loader))["id"].tolist()
    after, _ = run(new, 1, 30, loader.state_dict(), **CONTINUE)
    assert not set(before) & {one for one in after[:20] if one // SPAN != 1}


@pytest.mark.parametrize(
    "damage", [("[[0,", "[[-1,"), ("[1,2,3]", "[1,2]"), ("[1,2,3]", "[0,0,0]"), ("null", "7"), ("]]", "")]
)
def test_a_damaged_mix_state_is_refused(sources, damage):
    make = maker(sources, Mix({0: [1, 2, 3]}))
    state = run(make, 1, 3)[1]
    assert damage[0] in state["sampler"]
    with pytest.raises(rf.Error, match=r"expected what Loader\.state_dict"):
        make().load_state_dict(state | {"sampler": state["sampler"].replace(*damage)})


@pytest.mark.filterwarnings(r"ignore:datasets \[1\] of the mix have changed")
@pytest.mark.parametrize("new_weights", [False, True])
@pytest.mark.parametrize("steps", [56, 70])
@pytest.mark.parametrize("options", [{}, {"by": "tokens"}, {"within": Sequential()}], ids=repr)
def test_sources_keep_their_places_when_one_is_edited_too(tmp_path, options, steps, new_weights):
    sources, weights = write_sources(tmp_path), [1, 1, 1]
    if not options and not new_weights:
        weights = {0: weights}  # an unchanged plain mix goes on as a new run on this data does
    before, state = run(maker(sources, Mix(weights, **options)), 1, steps)
    rf.delete(sources[1][:2])
    sources[1] = write_source(tmp_path / "1", 1, 6, first=9, mode="append")
    make = maker(sources, Mix([4, 1, 2] if new_weights else weights, **options))
    after, middle = run(make, 1, 3, state, **CONTINUE)
    after += (rest := run(make, 2, 50, middle))[0]
    after += run(maker(sources, Mix([1, 1, 5], **options)), 1, 60, rest[1], **CONTINUE)[0]
    assert {one - SPAN for one in after if one // SPAN == 1} == set(range(2, 15))
    check_takes_turns(before, [one for one in after if one // SPAN != 1], SIZES)


@pytest.mark.filterwarnings(r"ignore:datasets \[0\] of the mix have changed")
def test_weights_change_again_within_an_epoch_that_is_continued_on_edited_data(tmp_path):
    sources = write_sources(tmp_path)
    before, state = run(maker(sources, Mix([1, 0, 1])), 1, 5)
    sources[0] = rf.delete(sources[0][60:])
    middle, state = run(maker(sources, Mix([1, 0, 1])), 1, 5, state, **CONTINUE)
    with pytest.raises(rf.Error, match='changed="continue"'):
        maker(sources, Mix([1, 0, 0]))().load_state_dict(state)
    after, _ = run(maker(sources, Mix([1, 0, 0])), 1, 40, state, **CONTINUE)
    unseen = set(range(60)) - {*before, *middle}
    assert sorted(after[: len(unseen)]) == sorted(unseen)


def test_a_source_that_loses_its_order_within_a_pass_is_warned_of(tmp_path):
    def make(within):
        return maker([rf.open(tmp_path / name) for name in "01"], Mix([1, 1], 40, within=within))

    write_source(tmp_path / "0", 0, 60, shard_size=300)
    write_source(tmp_path / "1", 1, 60)
    (before, counted), (_, by_files) = (run(make(within), 1, 20) for within in (Blocks(6, streams=2), Blocks()))
    whole_pass = run(make(Blocks(streams=2)), 1, 60)[1]
    rf.compact(tmp_path / "0")  # the rows stay, but blocks are pieces of files unless `block_rows` is given
    with pytest.warns(RuntimeWarning, match=r"datasets \[0\] of the mix .* another order from epoch 1 on"):
        run(make(Blocks()), 1, 1, by_files, **CONTINUE)
    check_takes_turns(before, run(make(Blocks(6, streams=2)), 1, 50, counted, **CONTINUE)[0], (60, 60))
    run(make(Blocks(streams=2)), 1, 1, whole_pass, **CONTINUE)


@pytest.mark.parametrize("steps", [0, 7, 20, 33])
@pytest.mark.parametrize("options", [{}, {"by": "tokens"}, {"within": Blocks(4, streams=2)}], ids=repr)
def test_a_dataset_that_joins_is_one_that_had_the_weight_0(sources, options, steps):
    before, state = run(maker(sources[:2], Mix([0.7, 0.31], 40, **options)), 1, steps)
    same, listed = run(maker(sources, Mix([0.7, 0.31, 0], 40, **options)), 1, steps)
    make = maker(sources, Mix([1, 1, 3], 40, **options))
    after, later = run(make, 2, 30, state, **CONTINUE)
    assert (before, (after, later)) == (same, run(make, 2, 30, listed, **CONTINUE))
    if steps:
        check_takes_turns(before, after, SIZES)
        loader = make()
        loader.load_state_dict(later)
        named = [one["source"] * SPAN + one["row_id"] for step in range(steps) for one in loader.explain(step)]
        assert named == before


@pytest.mark.parametrize(
    ("numbers", "sampler", "changed", "message"),
    [
        ([0, 1, 2], Mix([1, 1, 1], 79), "error", 'changed="continue"'),
        ([0, 1, 2], Mix([1, 1, 1]), "continue", "pass num_samples=79,"),
        ([0, 1, 2], Mix([1, 1, 1], 79, within=Random()), "continue", "`within`.*must stay"),
        ([2, 0, 1], Mix([1, 1, 1], 79), "continue", "put it at the end of the list"),
        ([0], Mix([1], 79), "continue", "give it the weight 0"),
    ],
)
def test_another_list_is_refused_with_the_remedy(sources, numbers, sampler, changed, message):
    loader = maker([sources[number] for number in numbers], sampler)()
    with pytest.raises(rf.Error, match=message):
        loader.load_state_dict(run(maker(sources[:2], Mix([1, 1])), 1, 3)[1], changed=changed)


def test_a_source_in_order_goes_on_into_its_appended_rows(tmp_path):
    sources = write_sources(tmp_path)
    sampler = Mix([1, 0, 0], 50, within=Sequential())
    _, state = run(maker(sources, sampler), 1, 25)
    sources[0] = write_source(tmp_path / "0", 0, 10, first=70, mode="append")
    assert run(maker(sources, sampler), 1, 20, state, **CONTINUE)[0] == [*range(50, 80), *range(10)]


def test_steps_before_a_change_are_still_explained(sources):
    before, state = run(maker(sources, Mix([5, 1, 1])), 1, 7)
    after, state = run(maker(sources, Mix([1, 1, 5], by="tokens")), 1, 60, state, **CONTINUE)
    loader = maker(sources, Mix([1, 0, 0]))()
    loader.load_state_dict(state, **CONTINUE)
    named = [one["source"] * SPAN + one["row_id"] for step in range(67) for one in loader.explain(step)]
    assert named == before + after


@pytest.mark.filterwarnings(r"ignore:datasets \[0\] of the mix have changed")
def test_packs_take_new_weights_while_documents_are_deleted(tmp_path):
    def make(weights):
        packs = [source.pack("tokens", 4) for source in sources]
        return rf.Loader(packs, 1, sampler=Mix(weights, by="tokens"), with_source=True)

    sources = write_sources(tmp_path)
    loader = make([1, 1, 1])
    list(itertools.islice(loader, 10))
    sources[0] = rf.delete(sources[0][:9])
    later = make([1, 0, 3])
    later.load_state_dict(loader.state_dict(), **CONTINUE)
    for _ in range(2):
        batches = list(later)
        assert all(batch["tokens"].max() == batch["_source"][0] + 1 != 2 for batch in batches)
        assert np.mean([batch["_source"][0] == 2 for batch in batches]) == pytest.approx(0.75, abs=0.05)
