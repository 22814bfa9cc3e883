"""Trains a model to give each pixel a class, on photos and masks that get the same random crop and flip.

    recordfmt convert scenes/ data    # scenes/images/1.jpg, scenes/masks/1.png, ...
    python segmentation.py data CLASSES

A mask holds each pixel's class, or 255 where it has none.
"""

import sys

import torch
from torch import nn

import recordfmt as rf
from recordfmt import images
from recordfmt.torch import DataLoader, Normalize

SIDE, BATCH, EPOCHS, THREADS = 64, 8, 6, 2  # a real run has larger numbers, and a larger model
UNLABELLED = 255


def open_data(path: str, transform: images.RandomResizedCrop | images.Resize) -> rf.Dataset:
    return rf.open(path, ["image", "mask"], images={"image": transform, "mask": images.Follow("image", dtype="int64")})


def main(path: str, classes: int) -> None:
    # A split depends only on the number of rows and the seed, so these two share no row.
    train, _ = open_data(path, images.RandomResizedCrop(SIDE, scale=(0.25, 1), flip=True)).split([0.8, 0.2])
    _, valid = open_data(path, images.Resize((SIDE, SIDE))).split([0.8, 0.2])
    normalize = {"image": Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))}
    loader = DataLoader(train, BATCH, shuffle=True, workers=THREADS, normalize=normalize)

    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, classes, 1))
    optimizer = torch.optim.AdamW(model.parameters(), 2e-2)
    for epoch in range(EPOCHS):
        for batch in loader:  # batch["mask"] is int64 [rows, SIDE, SIDE]
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(batch["image"]), batch["mask"], ignore_index=UNLABELLED)
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}")

    right = labelled = 0
    with torch.no_grad():
        for batch in DataLoader(valid, BATCH, workers=THREADS, normalize=normalize):
            right += (model(batch["image"]).argmax(1) == batch["mask"]).sum().item()
            labelled += (batch["mask"] != UNLABELLED).sum().item()
    print(f"accuracy {right / labelled:.3f}")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
