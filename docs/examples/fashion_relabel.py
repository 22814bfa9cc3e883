"""Cleans Fashion-MNIST with a model while that model trains on it, and resumes the training on the cleaned version.

    python fashion_relabel.py train DATASET RUN_FOLDER  # stops once RUN_FOLDER has a file `stop`; goes on if run again
    python fashion_relabel.py clean DATASET RUN_FOLDER  # at any time after the first checkpoint

The dataset has the fields `image` (uint8[28,28]) and `label` (int64), as `recordfmt convert` makes it.
"""

import sys
from pathlib import Path

import torch
from torch import nn

import recordfmt as rf
from recordfmt.torch import DataLoader

EPOCHS, BATCH_SIZE, STEPS_PER_CHECKPOINT = 2, 200, 50


def train(model: nn.Module, path: str, run: Path) -> None:
    data = rf.open(path, ["_row_id", "image", "label"])
    rf.tag(path, f"{run.name}-{data.version}", data.version)  # so that no `expire` takes what a checkpoint needs
    loader = DataLoader(data, BATCH_SIZE, shuffle=True, seed=0)
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)
    if (run / "last.pt").exists():
        saved = torch.load(run / "last.pt")
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        loader.load_state_dict(saved["loader"], changed="continue")
    while loader.epoch < EPOCHS:
        epoch = loader.epoch
        for step, batch in enumerate(loader, 1):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch["image"] / 255), batch["label"]).backward()
            optimizer.step()
            print(epoch, *map("{}:{}".format, batch["_row_id"].tolist(), batch["label"].tolist()), flush=True)
            if step % STEPS_PER_CHECKPOINT == 0:
                parts = {"model": model, "optimizer": optimizer, "loader": loader}
                torch.save({name: part.state_dict() for name, part in parts.items()}, run / "new")
                (run / "new").replace(run / "last.pt")
                if (run / "stop").exists():
                    return


def clean(model: nn.Module, path: str, run: Path) -> None:
    model.load_state_dict(torch.load(run / "last.pt")["model"])

    @torch.no_grad()
    def score(batch):
        chances = model(torch.from_numpy(batch["image"]) / 255).softmax(1)
        confidence, predicted = chances.max(1)
        of_label = chances[range(len(chances)), batch["label"]]
        return {"predicted": predicted, "confidence": confidence, "label_chance": of_label}

    data = rf.add_fields(rf.open(path), score, resume=True)
    sure = data.where("predicted != label AND confidence > 0.9")
    data = rf.update(sure, {"label": sure.select("predicted").take(range(len(sure)))["predicted"]})
    doubtful = data.where("predicted != label AND label_chance < 0.01")
    data = rf.delete(doubtful)
    print(f"version {data.version}: relabelled {len(sure)} rows and deleted {len(doubtful)}")


if __name__ == "__main__":
    command, dataset, folder = sys.argv[1:]
    Path(folder).mkdir(exist_ok=True)
    torch.manual_seed(0)
    network = nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    {"train": train, "clean": clean}[command](network, dataset, Path(folder))
