"""Torch's worker processes, after the parent has made requests of its own."""

import pytest
import torch.utils.data
from support import ids, run, write
from support.places import labels, sent, write_blobs

import recordfmt as rf
import recordfmt.torch
from recordfmt.samplers import Blocks

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_our_loader_fetches_once_for_all_its_workers(bucket, proxy, context, persistent):
    dataset = rf.open(write_blobs(bucket / "data", 200, shard_rows=70))
    options = {"num_workers": 2, "multiprocessing_context": context, "persistent_workers": persistent, "timeout": 120}
    loader = recordfmt.torch.DataLoader(dataset, 4, sampler=Blocks(10), **options)
    expected = rf.Loader(dataset, 4, sampler=Blocks(10))
    for _ in range(2):
        order = labels(expected)
        proxy.drain()
        assert labels(loader) == order
        assert sent(proxy.drain()) < 1.02 * bucket.size()
    next(iter(loader))  # a pass that is broken off leaves nothing behind
    assert labels(loader) == labels(expected)


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_that_make_their_own_requests(place, tmp_path, context):
    dataset = rf.open(write(place / "data", 900, shard_rows=400, compression="zstd"), cache=tmp_path / "cache")
    assert ids(dataset[:1]) == [0]
    options = {"num_workers": 2, "multiprocessing_context": context, "timeout": 120}
    stock = torch.utils.data.DataLoader(dataset, 100, collate_fn=recordfmt.torch.collate, **options)
    for loader in (stock, recordfmt.torch.DataLoader(dataset, 100, **options)):
        assert [i for batch in loader for i in batch["id"].tolist()] == list(range(900))
    assert ids(dataset[-1:]) == [899]


def test_a_forked_child_reads_writes_and_goes_on_with_a_pass(bucket):
    code = """
        import os
        dataset = rf.open(support.write(sys.argv[1], 40))
        batches = iter(rf.Loader(dataset, 4))
        next(batches), next(batches)
        if (child := os.fork()) == 0:
            assert [i for batch in batches for i in batch["id"]] == list(range(8, 40))
            support.write(sys.argv[1], [40], mode="append")
            try:
                rf.open(sys.argv[1] + "-other")
            except rf.NotFoundError:
                sys.exit(7)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        print(len(list(batches)), len(rf.open(sys.argv[1])))
    """
    assert run(code, bucket / "data") == "8 41\n"
