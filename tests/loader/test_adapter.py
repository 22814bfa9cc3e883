"""The interface that adapters use, with no framework."""

import copy
import itertools
import pickle

import pytest
from support.epochs import dataset, ids

import recordfmt as rf
from recordfmt.loader.adapter import AdaptedLoader, LoaderHandle
from recordfmt.loader.hooks import Hooks
from recordfmt.loader.jobs import DistributedJob
from recordfmt.samplers import Mix


def shuffled():
    return rf.Loader(dataset(13), 4, shuffle=True)


def test_reading_moves_nothing_and_counting_reads_nothing():
    handle, plain = LoaderHandle(shuffled()), shuffled()
    assert ids(handle.read(handle.start)) == ids(shuffled())
    assert handle.loader.state_dict() == plain.state_dict()
    counter = handle.begin_counting()
    for _ in plain:
        counter.count()
        assert handle.loader.state_dict() == plain.state_dict()
    assert (handle.loader.epoch, handle.loader.stats.batches) == (1, 4)


def test_a_stale_counter_does_not_move_the_loader():
    handle = LoaderHandle(shuffled())
    counter = handle.begin_counting()
    handle.loader.set_epoch(5)
    counter.finish()
    assert (counter.is_stale, counter.is_latest, handle.loader.epoch) == (True, False, 5)


@pytest.mark.parametrize("epoch", [0, 1])
def test_a_counter_gives_the_loader_s_own_states(epoch):
    loader, plain = (rf.Loader([dataset(13), dataset(8)], 4, sampler=Mix([0.7, 0.3])) for _ in range(2))
    loader.set_epoch(epoch)
    plain.set_epoch(epoch)
    counter = LoaderHandle(loader).begin_counting()
    for taken, _ in enumerate(plain, 1):
        assert counter.state_after(taken) == plain.state_dict()


def test_the_job_is_asked_for_at_every_epoch_unless_num_shards_is_given():
    jobs = [None]
    hooks = Hooks(job=lambda: jobs[-1])
    following, fixed = (AdaptedLoader(hooks, dataset(8), 2, remainder="drop", num_shards=count) for count in (None, 1))
    assert ids(following) == list(range(8))
    jobs.append(DistributedJob(4, 1, "there are 4 ranks"))
    assert (ids(following), ids(fixed)) == ([1, 5], list(range(8)))
    jobs.append(DistributedJob(4, 1, "there are 4 ranks", is_data_parallel=False))
    with pytest.raises(rf.Error, match="there are 4 ranks, so pass num_shards"):
        iter(following)


@pytest.mark.parametrize("duplicate", [copy.copy, lambda loader: pickle.loads(pickle.dumps(loader))])
def test_a_copy_moves_on_its_own(duplicate):
    loader = shuffled()
    list(itertools.islice(loader, 2))
    before, twin = loader.state_dict(), duplicate(loader)
    assert ids(twin) == ids(shuffled())
    assert (twin.epoch, loader.state_dict()) == (1, before)
