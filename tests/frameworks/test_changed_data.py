"""Every adapter reads edited data, and continues an epoch that began before the edits."""

import json
import textwrap

import pytest
import support
from support import changes
from support.changes import continued, stop
from support.ranks import run_ranks

import recordfmt as rf
from recordfmt.samplers import Buckets

PREAMBLE = """
    import json, operator, os

    os.environ |= {"NO_GCE_CHECK": "true", "JAX_ENABLE_X64": "1"}
    ds, state, seen = rf.open(sys.argv[1]).select(["id", "x"]), json.loads(sys.argv[2]), []
"""
# Each trains for the rest of the state's epoch and two more, and notes the batches in `seen`.
PROGRAMS = {
    "jax": """
    data = rf.jax.batches(ds, 8, shuffle=True)
    data.load_state_dict(state, changed="continue")
    for _ in range(3):
        seen += [[batch[name][batch["_valid"]].tolist() for name in ("id", "x")] for batch in data]
    """,
    "tensorflow": """
    import keras, tensorflow as tf

    class Model(keras.Model):
        def call(self, batch):
            return batch["id"]

        def train_step(self, batch):
            tf.numpy_function(lambda *both: seen.append([one.tolist() for one in both]), [batch["id"], batch["x"]], [])
            return {"loss": 0.0}

    data, model = rf.tensorflow.dataset(ds, 8, shuffle=True), Model()
    data.load_state_dict(state, changed="continue")
    model.compile(jit_compile=False)
    model.fit(data.prefetch(2), epochs=3, verbose=0, shuffle=False)
    """,
    "mindspore": """
    import mindspore as ms

    class Network(ms.nn.Cell):
        def construct(self, *both):
            seen.append([one.asnumpy().tolist() for one in both])
            return both[0].sum()

    data = rf.mindspore.dataset(ds, 8, shuffle=True)
    data.load_state_dict(state, changed="continue")
    ms.Model(Network()).train(3, data, dataset_sink_mode=False)
    """,
}


def change(path, how):
    third_step = set(rf.open(path).shuffle(0).take(range(16, 24))["id"].tolist())
    changes.change(path)
    if how == "shrunk":  # to fewer batches than are left of the saved epoch, of which one step is left out
        changes.delete(path, {*range(100, 109), *range(45, 60), *third_step})
    else:
        changes.append(path, 30)


def three_epochs(path, state):
    loader = continued(rf.Loader(rf.open(path), 8, shuffle=True), state)
    return [[batch["id"].tolist(), batch["x"].tolist()] for _ in range(3) for batch in loader]


@pytest.mark.parametrize("how", ["shrunk", "grown"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_an_adapter_continues(path, name, how):
    state, _ = stop(rf.Loader(rf.open(changes.write(path)), 8, shuffle=True), 1)
    change(path, how)
    output = support.run(PREAMBLE + PROGRAMS[name] + "print(json.dumps(seen))", path, json.dumps(state))
    assert json.loads(output.splitlines()[-1]) == three_epochs(path, state)


def test_spawned_torch_workers_continue(path):
    state, _ = stop(rf.Loader(rf.open(changes.write(path)), 8, shuffle=True), 1)
    change(path, "shrunk")
    options = {"num_workers": 1, "multiprocessing_context": "spawn"}
    loader = continued(rf.torch.DataLoader(rf.open(path), 8, shuffle=True, **options), state)
    assert [[batch["id"].tolist(), batch["x"].tolist()] for batch in loader] == three_epochs(path, state)[:6]


def test_jax_makes_room_for_the_batches_of_the_earlier_data(path):
    def make():
        return rf.jax.batches(rf.open(path).select("id"), sampler=Buckets("tokens", max_tokens=16))

    changes.write(path)
    state, rest = stop(make(), 1)
    rf.update(rf.open(path), {"tokens": [[1] * 8] * changes.ROWS})
    assert [batch["id"].tolist() for batch in continued(make(), state)] == [batch["id"].tolist() for batch in rest]


LIGHTNING = """
    import json, sys, lightning, torch, recordfmt as rf

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.seen, self.validations = torch.nn.Linear(1, 1), [], 0

        def training_step(self, batch):
            self.seen.append([batch["id"].tolist(), batch["x"].tolist()])
            return self.layer(batch["weight"][:, None]).sum()

        def validation_step(self, batch):
            self.validations += 1

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    def fit(version, callbacks, checkpoint):
        data, model = rf.open(sys.argv[1], version=version), Model()
        trainer = lightning.Trainer(
            accelerator="cpu", max_epochs=3, logger=False, enable_progress_bar=False, enable_model_summary=False,
            callbacks=callbacks, num_sanity_val_steps=0, reload_dataloaders_every_n_epochs=1,
        )
        train = rf.torch.DataLoader(data, 8, shuffle=True, changed="continue")
        if checkpoint:
            saved = torch.load(checkpoint, weights_only=True)
            train.load_state_dict(saved["loops"]["fit_loop"]["state_dict"]["combined_loader"][0])
        trainer.fit(model, train, rf.torch.DataLoader(data[:1], 1), ckpt_path=checkpoint)
        return model.seen, model.validations

    fit(1, [lightning.pytorch.callbacks.ModelCheckpoint(".", "{step}", save_top_k=-1, every_n_train_steps=1)], None)
    print(json.dumps(fit(None, [], "step=1.ckpt")))
"""


@pytest.mark.parametrize("how", ["shrunk", "grown"])
def test_lightning_continues(path, tmp_path, how):
    state, _ = stop(rf.Loader(rf.open(changes.write(path)), 8, shuffle=True), 1)
    rf.tag(path, "start")
    change(path, how)
    (tmp_path / "train.py").write_text(textwrap.dedent(LIGHTNING))
    (output,) = run_ranks(1, "train.py", path, cwd=tmp_path)
    seen, validations = json.loads(output)
    assert seen == three_epochs(path, state)
    assert validations == (3 if how == "shrunk" else 2)
