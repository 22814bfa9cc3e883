"""Every loader gives the same rows in the same order and pads them alike, and each resumes from another's state."""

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
    step = run(1)
    traced = [loader.explain(5), loader.steps_of(7), loader.describe()]
    print(json.dumps([epochs, step, loader.state_dict(), traced]))
"""


def test_one_order_and_one_state_for_all():
    core = rf.Loader(dataset(41).random_map(augment), 3, **OPTIONS)
    state = core.state_dict()
    expected = [[[batch["id"].tolist(), batch["noise"].tolist()] for batch in core] for _ in range(2)]
    relay = []
    for name in LOADERS:
        output = support.run(CODE, name, stored(41), json.dumps(OPTIONS), json.dumps(state))
        epochs, step, state, traced = json.loads(output)
        assert epochs == expected, name
        core.load_state_dict(state)
        assert traced == [core.explain(5), core.steps_of(7), core.describe()], name
        assert [one["row_id"] for one in traced[0] if one["rank"] == 1] == epochs[0][5][0]
        relay += step
    assert relay + [[batch["id"].tolist(), batch["noise"].tolist()] for batch in core] == expected[0]


PADDED = """
    import json, operator, os

    os.environ |= {"NO_GCE_CHECK": "true"}
    name, path, pad = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
    loader = operator.attrgetter(name)(rf)(rf.open(path), 2, pad=pad, drop_last=True)
    (batch,) = loader.create_dict_iterator(1, output_numpy=True) if "mindspore" in name else loader
    print(json.dumps({key: np.asarray(column).tolist() for key, column in batch.items()}))
"""


def test_one_padding_for_all(path):
    rf.write(path, [([1, 2, 3], [[[1, 1]] * 3]), ([4], [[[2, 2]]] * 2)], {"text": "int32[-1]", "map": "uint8[-1,-1,2]"})
    pad = {
        "text": {"shape": 2, "cut": True, "mask": False, "lengths": True},
        "map": {"shape": [2, 3, None], "multiple_of": [1, 2, None], "value": 9, "mask": [1], "lengths": True},
    }
    expected = {
        "text": [[1, 2], [4, 0]],
        "text_lengths": [2, 1],
        "map": [[[[1, 1]] * 3 + [[9, 9]], [[9, 9]] * 4], [[[2, 2]] + [[9, 9]] * 3] * 2],
        "map_mask": [[True, True, True, False], [True, False, False, False]],
        "map_lengths": [[1, 3], [2, 1]],
    }
    for name in LOADERS:
        assert json.loads(support.run(PADDED, name, path, json.dumps(pad))) == expected, name
