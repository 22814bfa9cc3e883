"""For one seed every loader gives the same rows in the same order, and each resumes from another's state."""

import json

import support
from support.epochs import augment, dataset, stored

import recordfmt as rf

LOADERS = ["torch.DataLoader", "tensorflow.dataset", "jax.batches", "mindspore.dataset"]
OPTIONS = {"shuffle": True, "seed": 3, "num_shards": 2, "shard_id": 1, "drop_last": True}
CODE = """
    import itertools, json, operator, os
    from support.epochs import augment

    os.environ |= {"NO_GCE_CHECK": "true", "JAX_ENABLE_X64": "1"}
    name, path, options, state = sys.argv[1], sys.argv[2], *map(json.loads, sys.argv[3:])
    loader = operator.attrgetter(name)(rf)(rf.open(path).random_map(augment), 3, **options)

    def run(steps=None):
        batches = loader.create_dict_iterator(1, output_numpy=True) if "mindspore" in name else loader
        return [[np.asarray(b[key]).tolist() for key in ("id", "noise")] for b in itertools.islice(batches, steps)]

    epochs = [run(), run()]
    loader.load_state_dict(state)
    print(json.dumps([epochs, run(1), loader.state_dict()]))
"""


def test_one_order_and_one_state_for_all():
    core = rf.Loader(dataset(41).random_map(augment), 3, **OPTIONS)
    state = core.state_dict()
    expected = [[[batch["id"].tolist(), batch["noise"].tolist()] for batch in core] for _ in range(2)]
    relay = []
    for name in LOADERS:
        epochs, step, state = json.loads(support.run(CODE, name, stored(41), json.dumps(OPTIONS), json.dumps(state)))
        assert epochs == expected, name
        relay += step
    core.load_state_dict(state)
    assert relay + [[batch["id"].tolist(), batch["noise"].tolist()] for batch in core] == expected[0]
