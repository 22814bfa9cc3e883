"""Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research; MIT licence) from its IDX files."""

import gzip
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def load(folder: Path | None = None, split: str = "train") -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Images [n, 28, 28] and labels [n]. `split` is "train" or "t10k"."""
    folder = folder or Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
    images, labels = (_read(folder, f"{split}-{part}-ubyte") for part in ("images-idx3", "labels-idx1"))
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28), np.frombuffer(labels, np.uint8, offset=8)


def _read(folder: Path, name: str) -> bytes:
    if (folder / name).is_file():
        return (folder / name).read_bytes()
    return gzip.decompress((folder / f"{name}.gz").read_bytes())
