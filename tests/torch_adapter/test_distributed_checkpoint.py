"""torch.distributed.checkpoint loads just the keys that a new loader's state has, and demands each of them."""

import pytest
import support
import torch.distributed.checkpoint as dcp

import recordfmt as rf
from recordfmt.torch import DataLoader

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("ignore:torch.distributed is")]


def loader_of(path, **options):
    return DataLoader(rf.open(path, "id"), 2, **options)


def ids(loader):
    return [row for batch in loader for row in batch["id"].tolist()]


def test_checkpoints_of_release_1_and_of_today_load(path, tmp_path):
    loader = loader_of(support.write(path, 6))
    unused = loader.state_dict()
    next(iter(loader))
    of_release_1 = {key: value for key, value in loader.state_dict().items() if key not in ("versions", "lineage")}
    dcp.save({"loader": of_release_1}, checkpoint_id=tmp_path / "old")
    dcp.save({"loader": loader}, checkpoint_id=tmp_path / "new")

    def restored(checkpoint, **options):
        dcp.load({"loader": (fresh := loader_of(path, **options))}, checkpoint_id=tmp_path / checkpoint)
        return ids(fresh)

    assert restored("old") == restored("new") == [2, 3, 4, 5]
    support.write(path, [6], mode="append")
    assert restored("new", changed="continue") == [2, 3, 4, 5]
    rf.delete(rf.open(path)[3:4])
    assert restored("new", changed="continue") == [2, 4, 5]
    with pytest.raises(ValueError, match="version 1"):
        restored("new")
    (loader := loader_of(path)).load_state_dict(unused, changed="continue")
    assert ids(loader) == [0, 1, 2, 4, 5, 6]
