"""Trains on Fashion-MNIST on any number of processes, and goes on exactly where it stopped on any other number.

    torchrun --nproc-per-node 2 --master-addr 127.0.0.1 fashion_ddp.py train TRAIN_DATASET RUN_FOLDER
    torchrun --nproc-per-node 3 --master-addr 127.0.0.1 fashion_ddp.py evaluate TEST_DATASET RUN_FOLDER

The datasets have the fields `id` (int64), `image` (uint8[28,28]) and `label` (int64).
"""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import recordfmt as rf
from recordfmt.torch import DataLoader

EPOCHS, ROWS_PER_STEP, STEPS_PER_CHECKPOINT = 2, 200, 20


def train(model: nn.Module, data: rf.Dataset, run: Path) -> None:
    loader = DataLoader(data, ROWS_PER_STEP // dist.get_world_size(), shuffle=True, seed=0, num_workers=1)
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    step = 0
    if (run / "last.pt").exists():
        saved = torch.load(run / "last.pt")
        step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    parallel = nn.parallel.DistributedDataParallel(model)
    with open(run / f"rows-from-{step}-rank-{dist.get_rank()}.txt", "w", buffering=1) as log:
        while loader.epoch < EPOCHS:
            for batch in loader:
                optimizer.zero_grad()
                nn.functional.cross_entropy(parallel(batch["image"] / 255), batch["label"]).backward()
                print(step, *batch["id"].tolist(), file=log)
                optimizer.step()
                step += 1
                if step % STEPS_PER_CHECKPOINT == 0:
                    dist.barrier()
                    if dist.get_rank() == 0:  # the loader's state is the same on every rank
                        torch.save(
                            {name: part.state_dict() for name, part in parts.items()} | {"step": step}, run / "new"
                        )
                        (run / "new").replace(run / "last.pt")


@torch.no_grad()
def evaluate(model: nn.Module, data: rf.Dataset, run: Path) -> None:
    model.load_state_dict(torch.load(run / "last.pt")["model"])
    totals = torch.zeros(2, dtype=torch.int64)
    for batch in DataLoader(data, 256, remainder="mask"):
        right = model(batch["image"] / 255).argmax(1) == batch["label"]
        totals += torch.stack([(right & batch["_valid"]).sum(), batch["_valid"].sum()])
    dist.all_reduce(totals)
    if dist.get_rank() == 0:
        print(f"{totals[0]} of {totals[1]} right")


if __name__ == "__main__":
    command, dataset, folder = sys.argv[1:]
    Path(folder).mkdir(exist_ok=True)
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    network = nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    {"train": train, "evaluate": evaluate}[command](network, rf.open(dataset), Path(folder))
    dist.destroy_process_group()
