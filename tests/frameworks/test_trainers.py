"""Lightning, Accelerate and PyTorch Geometric, over the torch adapter."""

import json
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch
from support.epochs import dataset, ids, loaders, stored
from support.ranks import run_ranks

import recordfmt as rf

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
LIGHTNING = """
    import json, os, sys, lightning, torch, recordfmt as rf

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.seen = torch.nn.Linear(1, 1), {"train": [], "valid": []}

        def training_step(self, batch):
            self.seen["train"].append(batch["id"].tolist())
            return self.layer(batch["weight"][:, None]).sum()

        def validation_step(self, batch):
            if not self.trainer.sanity_checking:
                self.seen["valid"] += batch["id"][batch["_valid"]].tolist()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    data, ranks = rf.open(sys.argv[1]), int(os.environ["WORLD_SIZE"])
    for checkpoint in [None, *sys.argv[2:]]:
        train = rf.torch.DataLoader(data, 4, shuffle=True, num_workers=1)  # the first, before there is a group
        saving = lightning.pytorch.callbacks.ModelCheckpoint(".", "{step}", save_top_k=-1, every_n_train_steps=1)
        model, trainer = Model(), lightning.Trainer(
            accelerator="cpu", devices=ranks, strategy="ddp", max_epochs=3, logger=False, enable_progress_bar=False,
            enable_model_summary=False, callbacks=[] if checkpoint else [saving],
        )
        trainer.fit(model, train, rf.torch.DataLoader(data, 4, remainder="mask"), ckpt_path=checkpoint)
        print(json.dumps(model.seen))
"""


def test_lightning_shards_once_and_resumes_at_any_step(tmp_path):
    (tmp_path / "train.py").write_text(textwrap.dedent(LIGHTNING))
    steps = [2, 6, 8]  # of 6 in an epoch
    outputs = run_ranks(2, "train.py", stored(41), *(f"step={step}.ckpt" for step in steps), cwd=tmp_path)
    validated = []
    for output, core in zip(outputs, loaders(dataset(41), 2, 4, shuffle=True), strict=True):
        unbroken, *resumed = map(json.loads, output.splitlines())
        assert unbroken["train"] == [batch["id"].tolist() for _ in range(3) for batch in core]
        assert [one["train"] for one in resumed] == [unbroken["train"][step:] for step in steps]
        validated += unbroken["valid"]
    assert sorted(validated) == sorted(list(range(41)) * 3)


ACCELERATE = """
    import json, sys, accelerate, torch, recordfmt as rf

    accelerator = accelerate.Accelerator(cpu=True)
    loader = rf.torch.DataLoader(rf.open(sys.argv[1]), 4, shuffle=True)
    model, loader = accelerator.prepare(torch.nn.Linear(1, 1), loader)
    accelerator.register_for_checkpointing(loader)
    seen = []
    for step, batch in enumerate(loader):
        accelerator.backward(model(batch.to(accelerator.device)["weight"][:, None]).sum())
        seen += batch["id"].tolist()
        if step == 1:
            accelerator.save_state("saved")
    accelerator.wait_for_everyone()
    accelerator.load_state("saved")
    print(json.dumps([seen, [row for batch in loader for row in batch["id"].tolist()]]))
    accelerator.end_training()
"""


def test_accelerate_shards_once_and_resumes(tmp_path):
    (tmp_path / "train.py").write_text(textwrap.dedent(ACCELERATE))
    outputs = run_ranks(2, "train.py", stored(41), cwd=tmp_path)
    for output, core in zip(outputs, loaders(dataset(41), 2, 4, shuffle=True), strict=True):
        seen, resumed = json.loads(output)
        assert (seen, resumed) == (ids(core), seen[8:])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_graphs_are_batched_correctly_in_every_epoch(path):
    output = subprocess.check_output([sys.executable, EXAMPLES / "graphs.py", path], text=True)
    assert output == "epoch 0: 100 graphs\nepoch 1: 100 graphs\n"
    example, orders = runpy.run_path(str(EXAMPLES / "graphs.py")), []
    loader = example["load"](path)
    for _ in range(2):
        orders.append([])
        for batch in loader:
            numbers = batch.y[:, 0].long().tolist()
            rings = list(map(example["ring"], numbers))
            assert batch.x.device.type == "cpu" and batch.y.shape == (len(numbers), 3)
            assert torch.equal(batch.x, torch.cat([ring["x"] for ring in rings]).float())
            shifted = [ring["edge_index"] + start for ring, start in zip(rings, batch.ptr, strict=False)]
            assert torch.equal(batch.edge_index, torch.cat(shifted, 1))
            orders[-1] += numbers
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(len(rf.open(path)))) and orders[0] != orders[1]
