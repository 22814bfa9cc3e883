"""Every adapter goes on with new weights, and gives the column `_source`."""

import json

import pytest
import support
import torch.distributed.checkpoint as checkpoints
from support.mixes import SPAN, ids_of, run, write_source

import recordfmt as rf
from recordfmt.samplers import Mix

PREAMBLE = """
    import json, os

    os.environ |= {"NO_GCE_CHECK": "true"}
    sources, state, seen = [rf.open(path, "id") for path in sys.argv[2:]], json.loads(sys.argv[1]), []
    options = {"sampler": rf.samplers.Mix([1, 4], by="tokens"), "with_source": True}
"""
MAKE = {
    "jax": "data = loop = rf.jax.batches(sources, 5, **options)",
    "tensorflow": "data = loop = rf.tensorflow.dataset(sources, 5, **options)",
    "mindspore": "data = rf.mindspore.dataset(sources, 5, **options); loop = None",
    "torch": "data = loop = rf.torch.DataLoader(sources, 5, num_workers=1, **options)",
}
LOOP = """
    data.load_state_dict(state, changed="continue")
    for _ in range(2):
        for batch in data.create_dict_iterator(1, output_numpy=True) if loop is None else loop:
            seen += zip(*(np.asarray(batch[name]).tolist() for name in ("id", "_source")))
    print(json.dumps([seen, data.state_dict()]))
"""


@pytest.fixture
def sources(tmp_path):
    return [write_source(tmp_path / str(number), number, 20, lambda row: 1 + row).select("id") for number in range(2)]


def state_of_old_mix(sources):
    return run(lambda **options: rf.Loader(sources, 5, sampler=Mix([4, 1]), **options), 1, 3)[1]


@pytest.mark.parametrize("name", MAKE)
def test_an_adapter_takes_new_weights(sources, tmp_path, name):
    state, loader = state_of_old_mix(sources), rf.Loader(sources, 5, sampler=Mix([1, 4], by="tokens"))
    program = f"{PREAMBLE}\n    import numpy as np\n    {MAKE[name]}{LOOP}"
    output = support.run(program, json.dumps(state), tmp_path / "0", tmp_path / "1")
    seen, last_state = json.loads(output.splitlines()[-1])
    loader.load_state_dict(state, changed="continue")
    assert seen == [[one, one // SPAN] for one in ids_of(loader, 2).tolist()]
    assert last_state["sampler"] == loader.state_dict()["sampler"]


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_distributed_checkpoints_carry_a_change_of_weights(sources, tmp_path):
    def resumed(loader, folder, weights, **options):
        next(iter(loader))
        checkpoints.save({"loader": loader}, checkpoint_id=tmp_path / folder)
        later, expected = (rf.torch.DataLoader(sources, 5, sampler=Mix(weights), **options) for _ in range(2))
        checkpoints.load({"loader": later}, checkpoint_id=tmp_path / folder)
        expected.load_state_dict(loader.state_dict())
        assert later.peek()["id"].tolist() == expected.peek()["id"].tolist()
        assert later.state_dict()["sampler"] == expected.state_dict()["sampler"]
        return later

    changed = resumed(rf.torch.DataLoader(sources, 5, sampler=Mix([4, 1])), "first", [1, 4], changed="continue")
    resumed(changed, "second", [1, 4])
