"""Trains a classifier on folders of photos, with random crops, and validates it on centre crops.

recordfmt convert photos/ data    # photos/train/cat/1.jpg, photos/val/cat/2.jpg, ...
python classification.py data
"""

import sys

import torch
from torch import nn

import recordfmt as rf
from recordfmt import images
from recordfmt.torch import DataLoader, Normalize

SIDE, BATCH, EPOCHS, THREADS = 64, 16, 6, 2  # a real run has larger numbers, and a larger model


def make_model(classes: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 16, 4, stride=4),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, classes),
    )


def main(path: str) -> None:
    train = rf.open(path, ["image", "label"], images=images.RandomResizedCrop(SIDE, flip=True, exif=True))
    valid = rf.open(path, ["image", "label"], images=images.CenterCrop(SIDE, resize=SIDE * 8 // 7, exif=True))
    train, valid = train.where(split="train"), valid.where(split="val")
    normalize = {"image": Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))}
    loader = DataLoader(train, BATCH, shuffle=True, workers=THREADS, normalize=normalize, on_corrupt="skip")

    torch.manual_seed(0)
    model = make_model(classes=len(train.counts("label")))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    for epoch in range(EPOCHS):
        for batch in loader:  # batch["image"] is float32 [rows, 3, SIDE, SIDE]
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}")

    with torch.no_grad():
        batches = DataLoader(valid, BATCH, workers=THREADS, normalize=normalize)
        right = sum((model(batch["image"]).argmax(1) == batch["label"]).sum().item() for batch in batches)
    print(f"accuracy {right / len(valid):.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
