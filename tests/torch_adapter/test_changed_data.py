"""The torch loader on data that is edited before it starts, while it runs, and while it is stopped."""

import multiprocessing

import pytest
from support import changes, edits
from support.changes import DELETED, ids, stop, without

import recordfmt as rf
from recordfmt.torch import DataLoader

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]
FORK = {"num_workers": 2, "multiprocessing_context": "fork", "prefetch_factor": 1}


def test_batches_of_an_edited_dataset(path):
    model = edits.edited(path)
    batches = list(DataLoader(rf.open(path).select(["_row_id", "score", "remark", "tokens"]), 7, ragged="list", **FORK))
    assert [n for batch in batches for n in batch["_row_id"].tolist()] == list(model)
    for batch in batches:
        rows = [model[n] for n in batch["_row_id"].tolist()]
        assert batch["score"].tolist() == [row["score"] for row in rows]
        assert batch["remark"] == [row["remark"] for row in rows]
        assert [one.tolist() for one in batch["tokens"]] == [row["tokens"].tolist() for row in rows]


def test_no_job_disturbs_the_workers_of_this_epoch_or_the_next(path):
    loader = DataLoader(rf.open(changes.write(path)), 4, **FORK)
    batches = iter(loader)
    found = [next(batches) for _ in changes.upheavals(path)] + list(batches) + list(loader)
    assert ids(found) == [n for batch in found for n in batch["x"].tolist()] == list(range(changes.ROWS)) * 2


def test_persistent_workers_continue_an_epoch(path):
    old = rf.open(changes.write(path))
    state, rest = stop(DataLoader(old, 8, shuffle=True))
    new = rf.open(changes.change(path))
    with pytest.raises(rf.Error, match="other data"):
        DataLoader(new, 8, shuffle=True).load_state_dict(state)
    options = {"num_workers": 1, "multiprocessing_context": "fork", "persistent_workers": True}
    loader, fresh = DataLoader(new, 8, shuffle=True, changed="continue", **options), rf.Loader(new, 8, shuffle=True)
    assert ids(loader) == ids(fresh)  # so that workers with the usual plan are there already
    loader.load_state_dict(state)
    assert ids(loader) == without(DELETED, rest)
    assert ids(loader) == ids(fresh)
    with pytest.raises(rf.Error, match="other data"):
        loader.load_state_dict(state, changed="error")
    del loader
    assert not multiprocessing.active_children()
