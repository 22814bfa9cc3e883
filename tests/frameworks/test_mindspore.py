"""recordfmt.mindspore, under MindSpore's iterators and Model."""

import itertools
import json
import re
import time
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
import support
from PIL import Image
from support import epochs

import recordfmt as rf
from recordfmt.mindspore import dataset
from recordfmt.samplers import Buckets
from recordfmt.schema.fields import ITEM_SIZES, numeric_dtype


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def dicts(data, **options):
    return data.create_dict_iterator(output_numpy=True, **options)


def shuffled(make=dataset, batch_size=8, **options):
    return make(epochs.dataset(41).select("id"), batch_size, shuffle=True, **options)


def three_epochs():
    loader = shuffled(rf.Loader)
    return [ids(loader) for _ in range(3)]


def state_after(steps):
    loader = shuffled(rf.Loader)
    assert len(list(itertools.islice(itertools.chain(loader, loader, loader), steps))) == steps
    return json.loads(json.dumps(loader.state_dict()))


def without_steps(state):
    """Leave out how the run was cut into steps, which differs where later stages batch or repeat the rows."""
    return state | {"lineage": state["lineage"].partition(" @ ")[0]}


def column(path, kind, values):
    rf.write(path, [{"value": value} for value in values], {"value": kind})
    return rf.open(path)


def wait_until_read(data, batches):
    deadline = time.monotonic() + 10
    while data.loader.stats.batches < batches:
        assert time.monotonic() < deadline
        time.sleep(0.01)


PIPELINES = {
    "batches": lambda: shuffled(),
    "mapped": lambda: shuffled(workers=2).map(lambda rows: rows, "id").rename("id", "id2").rename("id2", "id"),
    "records": lambda: shuffled(batch_size=None).batch(8),
}
pipelines = pytest.mark.parametrize("pipeline", PIPELINES.values(), ids=PIPELINES)


@pipelines
@pytest.mark.parametrize("num_epochs", [3, -1])
def test_one_iterator_for_all_epochs(pipeline, num_epochs):
    data = pipeline()
    running = dicts(data, num_epochs=num_epochs)
    assert [ids(running) for _ in range(3)] == three_epochs()
    assert without_steps(data.state_dict()) == without_steps(state_after(18))


@pipelines
@pytest.mark.parametrize("steps", [None, 6], ids=["to the end", "exactly its length"])
def test_an_iterator_for_each_epoch(pipeline, steps):
    data = pipeline()
    assert (data.get_dataset_size(), data.output_shapes(), data.get_col_names()) == (6, [[8]], ["id"])
    assert ids([next(dicts(data))]) == three_epochs()[0][:1]
    assert [ids(itertools.islice(dicts(data), steps)) for _ in range(3)] == three_epochs()


def test_tuples_of_tensors():
    data = dataset(epochs.dataset(5).select(["label", "id"]), 3)
    assert isinstance(data, ms.dataset.GeneratorDataset)
    assert [(label.dtype, rows.asnumpy().tolist()) for label, rows in data] == [(ms.int8, [0, 1, 2]), (ms.int8, [3, 4])]
    running = data.create_tuple_iterator(["id"], num_epochs=1, output_numpy=True)
    assert [rows.tolist() for (rows,) in running] == [[0, 1, 2], [3, 4]]
    assert data.loader.epoch == 2
    with pytest.raises(RuntimeError, match="EOF"):
        next(running)


@pipelines
def test_reading_epochs_ahead_leaves_the_state_exact(pipeline):
    data = pipeline()
    running = dicts(data, num_epochs=3)
    next(running), next(running)
    wait_until_read(data, len(data.loader) + 1)
    assert without_steps(data.state_dict()) == without_steps(state_after(2))
    assert without_steps(data.state_dict(batches=1)) == without_steps(state_after(1))


@pipelines
def test_a_resumed_pass_is_shorter(pipeline):
    data, expected = pipeline(), three_epochs()
    data.load_state_dict(state_after(10))
    assert (data.get_dataset_size(), data.output_types()) == (6, [np.int64])
    running = dicts(data, num_epochs=2)
    assert [ids(running), ids(running)] == [expected[1][4:], expected[2]]


def test_moving_the_loader_under_an_iterator():
    data, expected = shuffled(), three_epochs()
    running = dicts(data, num_epochs=3)
    data.set_epoch(2)
    assert ids(running) == expected[2]
    data.load_state_dict(state_after(1))
    assert [ids(running), ids(running)] == [expected[0][1:], expected[1]]


def test_mindspores_own_way_to_resume_is_refused():
    data = shuffled()
    data.set_init_step(8)
    with pytest.raises(ValueError, match="resume with load_state_dict"):
        dicts(data)


def test_a_map_in_worker_processes():
    data = shuffled().map(np.negative, "id", num_parallel_workers=2, python_multiprocessing=True)
    assert [-row for batch in ids(dicts(data, num_epochs=1)) for row in batch] == epochs.ids(shuffled(rf.Loader))
    assert data.state_dict() == state_after(6)


def test_padded_batch():
    data = dataset(epochs.dataset(5)[2:].select("tokens")).padded_batch(2, pad_info={})
    running = dicts(data)
    assert next(running)["tokens"].tolist() == [list(range(10)), [0, 1] + [0] * 8]
    assert data.state_dict()["cursor"] == 2


def test_a_dropped_remainder_ends_the_epoch():
    data = shuffled(batch_size=None).batch(8, drop_remainder=True)
    assert [ids(itertools.islice(dicts(data), 5)) for _ in range(3)] == [one[:5] for one in three_epochs()]


def test_stages_that_hide_the_place():
    data, expected = shuffled().filter(lambda rows: len(rows) == 8).repeat(2), three_epochs()
    assert data.get_dataset_size() == 10
    running = dicts(data)
    first = next(running)
    with pytest.raises(ValueError, match="pass batches="):
        data.state_dict()
    assert data.state_dict(batches=1) == state_after(1)
    assert ids([first, *running]) == expected[0][:5] + expected[1][:5]
    assert without_steps(data.state_dict()) == without_steps(state_after(12))
    assert ids(running)[:5] == expected[2][:5]


def test_zip_goes_through_the_epochs_and_has_no_state():
    data = shuffled()
    both = ms.dataset.zip((data, shuffled().rename("id", "other")))
    assert both.get_dataset_size() == 6
    assert [ids(dicts(both, num_epochs=1)) for _ in range(3)] == three_epochs()
    with pytest.raises(ValueError, match="resume with set_epoch"):
        data.state_dict()
    data.load_state_dict(state_after(1))
    with pytest.raises(RuntimeError):
        list(dicts(both, num_epochs=1))


@pytest.mark.parametrize("batch_size", [None, 4])
def test_sharded_exactly_once(batch_size):
    seen = []
    for rank in range(3):
        options = {"num_shards": 3, "shard_id": rank, "remainder": "mask"}
        data = shuffled(batch_size=batch_size, **options)
        batches = list(dicts(data, num_epochs=1))
        assert data.get_dataset_size() == len(batches) == (4 if batch_size else 14)
        assert epochs.ids(batches) == epochs.ids(shuffled(rf.Loader, **options))
        seen += epochs.ids(batches)
    assert sorted(seen) == list(range(41))


def test_a_sampler_that_forms_batches():
    ds, sampler = epochs.dataset(41), Buckets("tokens", max_tokens=30)
    assert ids(dicts(dataset(ds, sampler=sampler))) == ids(rf.Loader(ds, sampler=sampler))
    with pytest.raises(ValueError, match="batch_size"):
        dataset(ds, sampler=Buckets("tokens"))
    with pytest.raises(ValueError, match="needs a shard_id"):
        dataset(ds, num_shards=2)


def test_numbers_keep_every_bit(path):
    bits = np.random.default_rng(0).bytes
    sizes = {kind: size for kind, size in ITEM_SIZES.items() if not kind.startswith(("complex", "bfloat", "float8"))}
    arrays = {kind: np.frombuffer(bits(6 * size), numeric_dtype(kind)).reshape(3, 2) for kind, size in sizes.items()}
    arrays["bool"] = arrays["int8"] > 0
    with rf.Writer(path, {kind: f"{kind}[2]" for kind in arrays}) as writer:
        writer.write_batch(arrays)
    (tensors,) = dataset(rf.open(path), 3)
    support.assert_same([tensor.asnumpy() for tensor in tensors], list(arrays.values()))


def test_masks_padding_and_text(path):
    schema = {"score": "float32?", "tokens": "int16[-1]?", "name": "string?", "blob": "bytes"}
    rf.write(path, [(None, [1, 2], "é\0a", b"\0\xff"), (2.0, None, None, b"")], schema)
    (batch,) = dicts(dataset(rf.open(path), 2, pad={"tokens": {"shape": 3, "value": -1}}))
    assert [(name, array.tolist()) for name, array in batch.items()] == [
        ("score", [0, 2]),
        ("score_mask", [False, True]),
        ("tokens", [[1, 2, -1], [-1, -1, -1]]),
        ("tokens_mask", [[True, True, False], [False] * 3]),
        ("tokens_null", [False, True]),
        ("name", ["é\0a", ""]),
        ("name_mask", [True, False]),
        ("blob", [b"\0\xff", b""]),
    ]


def test_single_records_are_not_padded(path):
    rows = [(Image.new("RGB", (n + 1, 2)), ["a"] * n, str(n)) for n in range(3)]
    rf.write(path, rows, {"image": "image", "words": "string[-1]", "name": "string"})
    found = [
        (image.shape, words.tolist(), name.item())
        for image, words, name in dataset(rf.open(path)).create_tuple_iterator(output_numpy=True)
    ]
    assert found == [((2, n + 1, 3), ["a"] * n, str(n)) for n in range(3)]


@pytest.mark.parametrize(
    ("kind", "value"), [("bfloat16", 1), ("float8_e5m2", 1), ("complex64[1]", [1]), ("msgpack", 1), ("string[-1]", [])]
)
def test_what_mindspore_lacks_is_refused_at_once(path, kind, value):
    with pytest.raises(rf.SchemaError, match="'value'.*map"):
        dataset(column(path, kind, [value]), 1)


@pytest.mark.parametrize("batch_size", [None, 1])
@pytest.mark.parametrize(("kind", "value"), [("string", "a\0"), ("bytes", b"a\0")])
def test_a_trailing_nul_is_not_cut(path, kind, value, batch_size):
    with pytest.raises(RuntimeError, match="'value' has a value that ends in NUL"):
        list(dicts(dataset(column(path, kind, [value]), batch_size)))


class Recorder(ms.Callback):
    def __init__(self, data):
        self.data, self.seen, self.states = data, [], []

    def on_train_step_end(self, run_context):
        self.seen.append(run_context.original_args().train_dataset_element[0].asnumpy().ravel().astype(int).tolist())
        self.states.append(self.data.state_dict())


def train(state, epochs_in_all, **options):
    schema = {"x": "float32[1]", "y": "float32[1]"}
    pairs = epochs.dataset(41).map(lambda record: {"x": [record["id"]], "y": [0]}, schema)
    data, net = dataset(pairs, 8, shuffle=True), ms.nn.Dense(1, 1)
    data.load_state_dict(state)
    recorder = Recorder(data)
    model = ms.Model(net, ms.nn.L1Loss(), ms.nn.SGD(net.trainable_params(), 1e-3))
    model.train(epochs_in_all, data, recorder, **options)
    return recorder


def test_model_train_is_stopped_and_resumed():
    steps, whole = [batch for epoch in three_epochs() for batch in epoch], train(state_after(0), 3)
    assert whole.seen == steps
    assert whole.states == [state_after(done + 1) for done in range(18)]
    assert train(whole.states[7], 2).seen == steps[8:]
    assert train(whole.states[7], 3, initial_epoch=1).seen == steps[8:]


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs/mindspore.md").read_text()
    exec("\n".join(re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)), {})
    assert len(rf.open("train")) == 100
