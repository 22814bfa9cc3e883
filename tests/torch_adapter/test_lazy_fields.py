"""Lazy fields in torch's workers and batches."""

import numpy as np
import pytest
import torch
from support import assert_same
from support.large_values import corner, open_lazily, read_whole, record, write

import recordfmt as rf
from recordfmt.torch import DataLoader, collate

pytestmark = pytest.mark.once


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_cut_patches_and_send_handles_back(path, context):
    dataset = open_lazily(write(path))
    both = rf.Loader([dataset.map(corner), dataset], 1).dataset
    got = [one for (one,) in DataLoader(both, 1, num_workers=1, multiprocessing_context=context, collate_fn=list)]
    assert [np.ravel(one["patch"]).tolist() for one in got[:3]] == [[0], [2000], [4000]]
    assert_same(list(map(read_whole, got[8:])), list(map(record, range(8))))


@pytest.mark.parametrize(("name", "remedy"), [("scan", "cut a slice of it"), ("file", "decode a part of it")])
def test_a_handle_in_a_batch_is_refused(path, name, remedy):
    view = open_lazily(write(path))[3:].select(["label", name])  # which starts with a null
    loaders = [
        DataLoader(view, 2),
        DataLoader(view.map(dict), 2),
        torch.utils.data.DataLoader(view, 2, collate_fn=collate),
    ]
    for loader in loaders:
        with pytest.raises(rf.SchemaError, match=f"field '{name}' is lazy, .*{remedy}"):
            next(iter(loader))
