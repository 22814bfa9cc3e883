"""Steps of a continued epoch whose rows have all been deleted, and the errors after a purge."""

import itertools

import pytest
import support
from support.changes import ROWS, continued, delete, ids, stop, without, write

import recordfmt as rf
from recordfmt.samplers import Balanced, Random, Sampler

pytestmark = pytest.mark.once
GONE = {*range(8, 31), 33, *range(36, 47), *range(52, 59)}


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    path = write(tmp_path_factory.mktemp("gaps"))
    old = rf.open(path)
    delete(path, GONE)
    return old.select("id"), rf.open(path).select("id")


class Pairs(Sampler):
    def order(self, dataset, seed, epoch):
        return [[row, row + 1] for row in range(0, len(dataset) - 1, 2)]


@pytest.mark.parametrize("options", [{"batch_size": 1}, {"batch_size": 5, "workers": 2}, {"sampler": Pairs()}], ids=str)
def test_one_rank_repeats_no_row_and_resumes_after_any_batch(versions, options):
    old, new = versions
    state, rest = stop(rf.Loader(old, **options))
    loader = continued(rf.Loader(new, **options), state)
    length, batches = len(loader), list(loader)
    assert ids(batches) == without(GONE, rest)
    assert length == 2 + len(batches)
    for count in range(len(batches)):
        resumed = rf.Loader(new, **options)
        resumed.load_state_dict(loader.state_dict(batches=count))
        assert ids([resumed.peek()]) == ids([batches[count]])
        assert ids(resumed) == ids(batches[count:])
    assert loader.state_dict(batches=len(batches)) == loader.state_dict() == resumed.state_dict()
    assert loader.epoch == 1


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("remainder", ["repeat", "mask", "drop", "uneven"])
def test_ranks_leave_out_just_the_steps_in_which_none_has_a_row(versions, remainder, drop_last):
    old, new = versions
    for ranks, size, seen in itertools.product([2, 3], [1, 2, 4], [1, 5]):
        state, _ = stop(rf.Loader(old, seen), 1)
        options = {"num_shards": ranks, "remainder": remainder, "drop_last": drop_last}
        planned, group = (
            [continued(rf.Loader(ds, size, shard_id=rank, **options), state) for rank in range(ranks)]
            for ds in (old, new)
        )
        planned = [[batch["id"].tolist() for batch in loader] for loader in planned]
        kept = [
            number
            for number, step in enumerate(itertools.zip_longest(*planned, fillvalue=[]))
            if any(row >= seen + number * size * ranks and row not in GONE for rows in step for row in rows)
        ]
        for own, loader in zip(planned, group, strict=True):
            for rows, batch in zip([own[number] for number in kept if number < len(own)], loader, strict=True):
                left = set(rows) - GONE
                assert set(ids([batch])) == left or not left
                if remainder == "mask":
                    assert set(batch["id"][batch["_valid"]].tolist()) <= left
        for count in range(len(kept) - 1):
            states = [loader.state_dict(batches=count + 1) for loader in group]
            assert states == [states[0]] * ranks
            assert states[0]["cursor"] == seen + (kept[count] + 1) * size * ranks


def test_a_long_epoch_of_mostly_empty_steps(versions):
    rows = [0, *[8] * 9000, 1, *[8] * 9000]
    state, _ = stop(rf.Loader(versions[0].subset(rows), 1), 1)
    assert ids(continued(rf.Loader(versions[1].subset(rows), 2), state)) == [1]


def test_a_damaged_batch_after_an_empty_step_keeps_its_own_size(path):
    support.write(path, 5)
    state, _ = stop(rf.Loader(rf.open(path), 2), 1)
    rf.delete(rf.open(path)[2:4])
    support.flip(support.shards(path)[0], b"blob-%06d" % 4)
    loader = continued(rf.Loader(rf.open(path), 2, remainder="mask", on_corrupt="skip"), state)
    with pytest.warns(RuntimeWarning, match="skipped 1 damaged"):
        assert [batch["_valid"].tolist() for batch in loader] == [[False]]


@pytest.mark.parametrize(
    ("sampler", "had_gap", "steps", "can_continue"),
    [
        (Random(), False, 2, True),
        (Random(), True, 2, False),
        (Balanced(), False, 2, False),
        (Balanced(), True, ROWS // 6, True),  # between epochs
    ],
)
def test_after_a_purge_continuing_is_offered_only_if_it_works(path, sampler, had_gap, steps, can_continue):
    def make():
        return rf.Loader(rf.open(path), 6, sampler=sampler)

    write(path)
    if had_gap:
        delete(path, {3})
    state, _ = stop(make(), steps)
    delete(path, {9})
    rf.purge(path)
    with pytest.raises(rf.Error, match="other data") as refusal:
        make().load_state_dict(state)
    assert ('changed="continue"' in str(refusal.value)) == can_continue
    if can_continue:
        assert 9 not in ids(continued(make(), state))
        return
    with pytest.raises(rf.NotFoundError, match="set_epoch.*purge only after the epoch has ended") as failure:
        continued(make(), state)
    assert str(failure.value) in str(refusal.value)
