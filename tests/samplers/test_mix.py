"""Mixing on a schedule, by tokens and in each source's own order."""

import pickle
import random

import numpy as np
import pytest
from support.mixes import SPAN, check_takes_turns, ids_of, worst_stretch, write_source

import recordfmt as rf
from recordfmt.samplers import Blocks, Buckets, Mix, Random, Sampler, Sequential, Subset

pytestmark = pytest.mark.once
SIZES = (300, 41, 120)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """Documents of about 6, 50 and 21 tokens."""
    paths = [tmp_path_factory.mktemp("source") for _ in SIZES]
    lengths = (lambda row: row % 13, lambda row: 30 + row, lambda row: 40 if row % 2 else 2)
    for number, path in enumerate(paths):
        write_source(path, number, SIZES[number], lengths[number], shard_rows=64)
    return paths


@pytest.fixture(scope="module")
def sources(paths):
    return [rf.open(path) for path in paths]


def order(datasets, sampler, epochs=1, **options):
    return ids_of(rf.Loader(datasets, 512, sampler=sampler, **options), epochs)


@pytest.mark.parametrize("seed", range(8))
def test_every_stretch_has_the_weights_and_no_row_comes_before_its_turn(sources, seed):
    chance = random.Random(seed)
    weights = [chance.choice([0, 0.001, 0.3, 1, chance.random()]) for _ in range(2)] + [chance.random()]
    within = chance.choice([None, Random(), Sequential()])
    ids = order(sources, Mix({0: weights}, chance.randint(100, 500), within=within), epochs=3, seed=seed)
    assert worst_stretch(ids // SPAN, weights) < 4
    check_takes_turns([], ids.tolist(), SIZES)


def test_many_sources_keep_their_shares(sources):
    weights = np.arange(1, 41)
    loader = rf.Loader([sources[0]] * 40, 5000, sampler=Mix({0: weights}), with_source=True)
    assert worst_stretch(loader.peek()["_source"], weights) < 6


@pytest.mark.parametrize("limits", [(200, None), (None, 200), (999, 200), (200, 999)])
def test_a_schedule_goes_on_through_the_epochs_whatever_their_length(sources, limits):
    schedule = {450: [0, 0, 1], 0: [1, 0, 0], 150: [1, 3, 0]}
    ids = order(sources, Mix(schedule, limits[0]), epochs=3, num_samples=limits[1])
    assert ids.tolist() == order(sources, Mix(schedule, 600)).tolist()
    assert set(ids[:150] // SPAN) == {0} and set(ids[150:450] // SPAN) == {0, 1} and set(ids[450:] // SPAN) == {2}
    assert worst_stretch(ids[150:450] // SPAN, [1, 3]) < 3
    check_takes_turns([], ids.tolist(), SIZES)


def test_short_stages_still_draw_a_rare_source(sources):
    schedule = {10 * stage: [99, 1 + stage % 2 / 100, 0] for stage in range(300)}
    assert 20 < np.count_nonzero(order(sources, Mix(schedule, 3000)) // SPAN) < 40


@pytest.mark.parametrize("within", [None, Blocks(8)], ids=repr)
@pytest.mark.parametrize("ranks", [2, 10, 16])
def test_no_rank_is_left_with_one_source(sources, ranks, within):
    sampler = Mix({0: [1, 1, 0]}, 400 * ranks, within=within)
    assert 0.4 < (order(sources, sampler, num_shards=ranks, shard_id=1) // SPAN).mean() < 0.6


def test_a_position_is_found_without_those_before_it(sources):
    change, sampler = 10**12, Mix({0: [0.5, 0.3, 0.2], 10**12: [0.1, 0.1, 0.8]}, 10**9, within=Sequential())
    rows = sampler.order(rf.Loader(sources, 1).dataset, 0, change // 10**9).many(np.arange(1000))
    owners = np.searchsorted(np.cumsum(SIZES), rows, side="right")
    assert worst_stretch(owners, [1, 1, 8]) < 4
    for source, share in enumerate([0.5, 0.3, 0.2]):
        own = rows[owners == source] - sum(SIZES[:source])
        assert (np.diff(own) % SIZES[source] == 1).all()
        assert (own[0] - round(change * share) + 2) % SIZES[source] <= 4


class Backwards(Sampler):
    def order(self, dataset, seed, epoch):
        return np.roll(dataset.lengths("tokens").argsort(kind="stable")[::-1], epoch)


@pytest.mark.parametrize("form", ["list", "paths", "mapped paths"])
def test_each_pass_is_an_epoch_of_the_sources_own_sampler(paths, sources, form):
    datasets = {"list": sources, "paths": rf.open(paths), "mapped paths": rf.open(paths).map(dict, sources[0].schema)}
    ids = order(datasets[form], Mix([1, 1, 1], within=Backwards()), epochs=2)
    own = ids[ids // SPAN == 1] - SPAN
    assert own[:123].tolist() == [row for epoch in range(3) for row in np.roll(range(40, -1, -1), epoch)]


def test_passes_and_sources_get_shuffles_of_their_own(sources):
    loader = rf.Loader([sources[1]] * 2, 200, sampler=Mix([1, 1], 200, within=Random()), with_source=True)
    batch = loader.peek()
    passes = [tuple(batch["id"][batch["_source"] == source][at : at + 41]) for source in (0, 1) for at in (0, 41)]
    assert len(set(passes)) == 4 and len({frozenset(one) for one in passes}) == 1
    assert ids_of(pickle.loads(pickle.dumps(loader))).tolist() == batch["id"].tolist()


def test_ranks_read_blocks_of_their_own(tmp_path):
    sources = [write_source(tmp_path / str(number), number, 800) for number in range(2)]
    sampler = Mix([0.7, 0.3], 1000, within=Blocks(20))
    blocks = [set(order(sources, sampler, num_shards=4, shard_id=rank) // 20) for rank in range(4)]
    assert sum(map(len, blocks)) == len(set.union(*blocks))


def token_shares(datasets, sampler, field="tokens"):
    """Every token of source d is d + 1, and padding is 0."""
    columns = [batch[field] for batch in rf.Loader(datasets, 4096, sampler=sampler)]
    counts = np.bincount(np.concatenate([getattr(one, "values", one).ravel() for one in columns]), minlength=4)[1:]
    return counts / counts.sum()


def keep(record):
    return record


VIEWS = {
    "whole": lambda ds: ds,
    "filtered": lambda ds: ds.where("id % 2 = 0"),
    "shuffled and cut": lambda ds: ds.shuffle(3)[:25],
    "mapped": lambda ds: ds.shuffle(1).map(keep, ds.schema),
    "concat": lambda ds: ds.pack("tokens", 600),
    "best fit": lambda ds: ds.pack("tokens", 75, method="best_fit").shuffle(0),
    "some packs": lambda ds: (packs := ds.pack("tokens", 75, method="best_fit")).map(keep, packs.schema)[::-2],
}


@pytest.mark.parametrize("view", VIEWS)
def test_weights_are_shares_of_tokens_without_padding(sources, view):
    shares = token_shares(list(map(VIEWS[view], sources)), Mix([5, 3, 2], 8000, by="tokens"))
    assert shares == pytest.approx([0.5, 0.3, 0.2], abs=0.004)


def test_tokens_are_counted_in_paths_and_in_the_rows_that_a_pass_has(paths):
    for within in (None, Blocks(), Subset([1, 3, 5])):
        shares = token_shares(rf.open(paths), Mix([1, 1, 2], 8000, by="tokens", within=within))
        assert shares == pytest.approx([0.25, 0.25, 0.5], abs=0.004)


@pytest.mark.parametrize("by", ["tokens", "input_ids"])
def test_the_field_may_be_called_input_ids(tmp_path, by):
    short, long = (write_source(tmp_path / str(n), n, 30, lambda row, n=n: 3 + 4 * n, "input_ids") for n in (0, 1))
    for datasets in ([short, long], [one.pack("input_ids", 8, method="best_fit") for one in (short, long)]):
        assert token_shares(datasets, Mix([1, 1], 2000, by=by), "input_ids")[0] == pytest.approx(0.5, abs=0.002)


@pytest.mark.parametrize(
    ("kind", "short", "long"),
    [
        ("string", ["a", "a"], ["abc"]),
        ("uint8[-1]?", [None, [1, 1]], [[1, 1, 1]]),
        ("uint8[{}]", [[1]], [[1, 1, 1]]),
        ("uint8[2,-1]", [[[1], [1]]], [[[1, 1, 1], [1, 1, 1]]]),  # as audio tokens of two codebooks are
    ],
)
def test_any_field_with_a_length_counts(tmp_path, kind, short, long):
    for name, values in {"short": short, "long": long}.items():
        rf.write(
            tmp_path / name, [{"id": 0, "x": one} for one in values], {"id": "int8", "x": kind.format(len(values[-1]))}
        )
    datasets = [rf.open(tmp_path / name, "id") for name in ("short", "long")]
    assert rf.Loader(datasets, 400, sampler=Mix([1, 1], 400, by="x"), with_source=True).peek()[
        "_source"
    ].sum() == pytest.approx(100, abs=1)


def test_a_source_with_no_rows_or_no_tokens_is_left_out(sources):
    for empty, options in ((sources[0][:0], {"within": Random()}), (sources[0][::13], {"by": "tokens"})):
        with pytest.warns(UserWarning, match=r"datasets \[0\] of the mix are empty"):
            assert set(order([empty, sources[1]], Mix([1, 1], **options)) // SPAN) == {1}
    with pytest.raises(rf.Error, match="every dataset that has any length in 'tokens' has the weight 0"):
        order([sources[0][::13]] * 2, Mix([1, 1], by="tokens"))
    assert not len(order([sources[0][:0]] * 2, Mix({0: [1, 1]}, by="tokens", within=Blocks())))


def test_a_map_that_changes_the_lengths_is_warned_of(sources):
    doubled = sources[1].map(lambda record: {**record, "tokens": np.tile(record["tokens"], 2)}, sources[1].schema)
    with pytest.warns(RuntimeWarning, match="a map changes the length of field 'tokens'"):
        rf.Loader([sources[0], doubled], 4, sampler=Mix([1, 1], by="tokens"))


class Shrinking(Sampler):
    def order(self, dataset, seed, epoch):
        return range(len(dataset) - epoch)


class Unseeded(Sampler):
    def order(self, dataset, seed, epoch):
        return np.random.default_rng().permutation(len(dataset))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Mix({5: [1, 1, 1]}), "needs the weights to start with"),
        (lambda: Mix({}), "needs the weights to start with"),
        (lambda: Mix({0: [1, 1, 1], -1: [1, 1, 1]}), "a schedule's position"),
        (lambda: Mix({0: [1, 1, 1], 0.5: [1, 1, 1]}), "a schedule's position"),
        (lambda: Mix({0: [1, 1, 1], 2**62: [1, 1, 1]}), "below 2"),
        (lambda: Mix({0: [1, 1, 1], 9: [1, 1]}), "3 weights at position 0 and 2 at position 9"),
        (lambda: Mix({0: [1, 1, 1], 9: [1, -1, 1]}), r"dataset 1 has the weight -1.*at position 9"),
        (lambda: Mix({0: [1, 1, 1], 9: [0, 0, 0]}), "has the weight 0 from position 9 on"),
        (lambda: Mix({0: [1, 1]}), "list of as many datasets"),
        (lambda: Mix([1, 1, 1], by=True), "by must be a field's name"),
        (lambda: Mix([1, 1, 1], by="token"), "no field 'token'"),
        (lambda: Mix([1, 1, 1], by="id"), "field 'id' has no lengths"),
        (lambda: Mix([1, 1, 1], by="rows"), "without `by`, the weights are shares of rows"),
        (lambda: Mix({"web": 0.7, "code": 0.3}), "a dict is a schedule.*give a list"),
        (lambda: Mix({0: 0.7, 1: 0.3}), "a dict is a schedule.*give a list"),
        (lambda: Mix([1, 1, 1], within=Blocks), r"within must be one sampler.*within=Blocks\(\), not the class Blocks"),
        (lambda: Mix([1, 1, 1], within=[Blocks()] * 3), "within must be one sampler for all the datasets"),
        (lambda: Mix([1, 1, 1], within=Buckets("tokens", 4)), "forms batches"),
        (lambda: Mix([1, 1, 1], within=Shrinking()), "41 rows of dataset 1 in its first epoch and 40 in epoch 1"),
        (lambda: Mix([1, 1, 1], within=Unseeded()), "gave two orders"),
    ],
)
def test_mistakes_are_named(sources, make, message):
    with pytest.raises(rf.Error, match=message):
        order(sources, make())


def test_a_pack_has_only_its_packed_fields_to_count(sources):
    with pytest.raises(rf.errors.SchemaError, match="field 'id' is not packed"):
        rf.Loader([one.pack("tokens", 9) for one in sources], 4, sampler=Mix([1, 1, 1], by="id"))
