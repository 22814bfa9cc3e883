"""The data that is written and read. Every workload has an int64 `label`."""

import functools
import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import fashion_mnist
import numpy as np
from numpy.typing import NDArray
from PIL import Image

import recordfmt as rf
from benchmarks import Failure

BATCH = 256
Record = dict[str, Any]


@dataclass(frozen=True)
class Field:
    name: str
    form: Literal["scalar", "fixed", "ragged", "string", "bytes", "image"]
    dtype: str = ""
    shape: tuple[int, ...] = ()

    @property
    def type(self) -> str:
        """In recordfmt's spelling."""
        if self.form in ("fixed", "ragged"):
            return f"{self.dtype}[{','.join(map(str, self.shape or [-1]))}]"
        return self.dtype or self.form


class Workload:
    """The same rows as `columns`, in the form of a batch, and as `records`."""

    def __init__(self, name: str, columns: dict[Field, Any], shards: int | None = None) -> None:
        self.name, self.fields = name, list(columns)
        self.schema = {field.name: field.type for field in columns}
        self.columns = {field.name: column for field, column in columns.items()}
        cells = [column.tolist() if field.form == "scalar" else column for field, column in columns.items()]
        self.records = [dict(zip(self.columns, row, strict=True)) for row in zip(*cells, strict=True)]
        self.shard_rows = shards and len(self.records) // shards
        self.images = [field.name for field in columns if field.form == "image"]
        self.expected = [record | {name: decode(record[name]) for name in self.images} for record in self.records]
        self.bytes = sum(map(_size, columns.values()))

    def __len__(self) -> int:
        return len(self.records)

    def shuffled_batches(self, seed: int) -> list[NDArray[np.int64]]:
        """One epoch, less a last short batch."""
        order = np.random.default_rng(seed).permutation(len(self))
        return list(order[len(self) % BATCH :].reshape(-1, BATCH))


def decode(file: Any) -> NDArray[np.uint8]:
    return np.asarray(Image.open(io.BytesIO(file)))


def _size(column: Any) -> int:
    if isinstance(column, list):
        return sum(len(value.encode() if isinstance(value, str) else value) for value in column)
    return (column.values if isinstance(column, rf.Ragged) else column).nbytes


def _ragged(values: NDArray[Any], lengths: NDArray[np.int64]) -> rf.Ragged:
    return rf.Ragged(values, np.concatenate([[0], np.cumsum(lengths)]), lengths[:, None])


_LABEL = Field("label", "scalar", "int64")


def fashion(count: int) -> Workload:
    images, labels = fashion_mnist.load()
    image = Field("image", "fixed", "uint8", (28, 28))
    return Workload("fashion", {image: images[:count], _LABEL: labels[:count].astype(np.int64)})


def tokens(count: int) -> Workload:
    """Text: log-normal lengths with a mean of about 250, and Zipf-distributed words."""
    rng = np.random.default_rng(0)
    lengths = np.clip(rng.lognormal(5.2, 0.8, count).astype(np.int64), 1, 4096)
    words = _ragged((rng.zipf(1.2, lengths.sum()) % 50_000).astype(np.int32), lengths)
    return Workload("tokens", {Field("tokens", "ragged", "int32"): words, _LABEL: np.arange(count) % 1000})


def blobs(count: int) -> Workload:
    """Files of ImageNet's size, 60 to 160 kB, that do not compress."""
    rng = np.random.default_rng(0)
    files = [rng.bytes(int(size)) for size in rng.integers(60_000, 160_000, count)]
    return Workload("blobs", {Field("data", "bytes"): files, _LABEL: np.arange(count) % 1000})


def _photographs() -> list[Image.Image]:
    folder = Path(os.environ.get("PHOTOGRAPHS", "/usr/share/backgrounds/mate/nature"))
    photographs = [Image.open(file).convert("RGB") for file in sorted(folder.glob("*.jpg"))]
    if not photographs:
        raise Failure(f"there is no *.jpg in {folder}; set PHOTOGRAPHS to a folder of photographs")
    return photographs


def _jpeg_crops(scenes: list[Image.Image], count: int, sizes: list[tuple[int, int]], **options: Any) -> list[bytes]:
    rng, files = np.random.default_rng(0), []
    for row in range(count):
        scene, file = scenes[row % len(scenes)], io.BytesIO()
        width, height = sizes[rng.integers(len(sizes))]
        left, top = rng.integers(max(1, scene.width - width)), rng.integers(max(1, scene.height - height))
        scene.crop((left, top, left + width, top + height)).save(file, "JPEG", **options)
        files.append(file.getvalue())
    return files


def small_photos(count: int) -> list[bytes]:
    """Crops of photographs in ImageNet's commonest sizes, at high quality."""
    # Scaled down first, so that a crop has the detail of a whole picture.
    scenes = [photograph.reduce(max(1, min(photograph.size) // 500)) for photograph in _photographs()]
    return _jpeg_crops(scenes, count, [(500, 375), (500, 333), (375, 500)], quality=96, subsampling="4:4:4")


def large_photos(count: int) -> list[bytes]:
    """Crops of photographs like those on the web."""
    return _jpeg_crops(_photographs(), count, [(1280, 960)], quality=90)


def jpeg(count: int) -> Workload:
    return Workload("jpeg", {Field("image", "image"): small_photos(count), _LABEL: np.arange(count) % 1000})


def mixed(count: int) -> Workload:
    """A dozen fields of every common kind, in 100 shards."""
    rng = np.random.default_rng(0)
    words, tags = rng.integers(8, 128, count), rng.integers(1, 8, count)
    columns = {
        Field("id", "scalar", "int64"): np.arange(count) + 10**12,
        _LABEL: rng.integers(0, 1000, count),
        Field("source", "scalar", "int32"): rng.integers(0, 50, count, np.int32),
        Field("score", "scalar", "float32"): rng.random(count, np.float32),
        Field("time", "scalar", "float64"): 1.7e9 + rng.random(count) * 1e7,
        Field("safe", "scalar", "bool"): rng.random(count) < 0.9,
        Field("embedding", "fixed", "float32", (64,)): rng.standard_normal((count, 64), np.float32),
        Field("box", "fixed", "float32", (4,)): rng.random((count, 4), np.float32),
        Field("tokens", "ragged", "int32"): _ragged(rng.integers(0, 50_000, words.sum(), np.int32), words),
        Field("tags", "ragged", "int64"): _ragged(rng.integers(0, 5000, tags.sum()), tags),
        Field("caption", "string"): [f"photo {row} of " + "a thing " * size for row, size in enumerate(tags.tolist())],
        Field("thumbnail", "bytes"): [rng.bytes(size) for size in rng.integers(100, 700, count).tolist()],
    }
    return Workload("mixed", columns, shards=100)


def small_columns(count: int) -> dict[str, Any]:
    """Rows of about 130 bytes, as in a log of clicks. They are too many to be held as a `Workload`'s records."""
    rng = np.random.default_rng(0)
    tags = rng.integers(1, 8, count)
    return {
        "id": rng.permutation(count),
        "label": rng.integers(0, 1000, count),
        "score": rng.random(count, np.float32),
        "box": rng.random((count, 4), np.float32),
        "tags": _ragged(rng.integers(0, 5000, tags.sum()), tags),
        "user": [b"user%d" % user for user in rng.integers(0, 10**6, count).tolist()],
    }


# With the rows of a full run, and of a quick one.
WORKLOADS: dict[str, tuple[Callable[[int], Workload], int, int]] = {
    "fashion": (fashion, 60_000, 3000),
    "tokens": (tokens, 200_000, 5000),
    "blobs": (blobs, 5000, 640),
    "jpeg": (jpeg, 1024, 256),
    "mixed": (mixed, 100_000, 2000),
}


@functools.cache
def load(name: str, quick: bool) -> Workload:
    make, full, few = WORKLOADS[name]
    return make(few if quick else full)
