"""recordfmt's torch loader against the stock one and Pillow, the cost of shaping images, and what a worker holds."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import recordfmt as rf
from benchmarks import Failure, probes
from benchmarks.contenders.ours import Recordfmt
from benchmarks.plan import Plan
from benchmarks.probes import in_new_process
from benchmarks.results import Result
from benchmarks.timing import interleave
from benchmarks.workloads import BATCH, Workload, decode

_IMAGES, _IMAGE_BATCH = 256, 32
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def run(plan: Plan) -> Iterator[Result]:
    for workload in plan.workloads("fashion"):  # the stock loader cannot batch ragged arrays
        yield _against_stock(plan, workload)
    for workload in plan.workloads("jpeg"):
        Recordfmt(plan.scratch / "photos", workload).write(workload.records)
        photos = rf.open(plan.scratch / "photos")[:_IMAGES]
        yield _against_pillow(plan, workload, photos)
        yield from _padding_costs(plan, workload, photos)
        yield from _normalising_costs(plan, workload)
    many, few = (100_000, 10_000) if plan.quick else (10_000_000, 100_000)
    folders = {f"{rows:,} rows": plan.scratch / str(rows) for rows in (many, few)}
    for rows, folder in zip((many, few), folders.values(), strict=True):
        with rf.Writer(folder, {"x": "int64"}, index=[]) as writer:
            writer.write_batch({"x": np.arange(rows)})
    memory = in_new_process(probes.torch_worker, list(folders.values()), few // BATCH)
    samples = {title: [megabytes] for title, megabytes in zip(folders, memory, strict=True)}
    yield Result("rows", "a worker's private memory", "MB", samples, list(folders)[1:])


def _against_stock(plan: Plan, workload: Workload) -> Result:
    from torch.utils.data import DataLoader

    Recordfmt(plan.scratch / "data", workload).write(workload.records)
    records = [record | {"image": record["image"].copy()} for record in workload.records]
    loaders = {
        "recordfmt": rf.torch.DataLoader(rf.open(plan.scratch / "data"), BATCH, shuffle=True),
        "stock": DataLoader(records, BATCH, shuffle=True),
        "stock, 2 workers": DataLoader(records, BATCH, shuffle=True, num_workers=2, persistent_workers=True),
    }
    for title, loader in loaders.items():
        read = [row for batch in loader for row in _rows(batch["image"].numpy(), batch["label"].numpy())]
        if sorted(read) != sorted(_rows(workload.columns["image"], workload.columns["label"])):
            raise Failure(f"the {title} loader gave the wrong rows")
    samples = interleave({title: partial(_epoch, loader) for title, loader in loaders.items()}, plan.rounds(9))
    return Result(workload.name, "shuffled epoch", "rows/s", samples, list(loaders)[1:], at_least=10)


def _against_pillow(plan: Plan, workload: Workload, photos: rf.Dataset) -> Result:
    """The loader reads, decodes, pads and masks. Pillow only decodes, files that are in memory already."""
    loader, files = rf.torch.DataLoader(photos, _IMAGE_BATCH), workload.columns["image"][:_IMAGES]
    unpadded = (
        image[mask]
        for batch in loader
        for image, mask in zip(batch["image"].numpy(), batch["image_mask"].numpy(), strict=True)
    )
    pairs = zip(unpadded, workload.expected[:_IMAGES], strict=True)
    if not all(np.array_equal(pixels, record["image"].ravel()) for pixels, record in pairs):
        raise Failure("the torch loader gave the wrong pixels")

    def pillow() -> None:
        for file in files:
            decode(file)

    loops = {"recordfmt": partial(_epoch, loader), "Pillow": pillow}
    trials = {title: lambda loop=loop: len(files) / _cpu_seconds(loop) for title, loop in loops.items()}
    samples = interleave(trials, plan.rounds(9))
    return Result(workload.name, "default loader, per CPU-second", "images/s", samples, ["Pillow"])


def _padding_costs(plan: Plan, workload: Workload, photos: rf.Dataset) -> Iterator[Result]:
    column = photos.take(range(_IMAGE_BATCH))["image"]
    calls = {
        "`mask()`": column.mask,
        "`mask(axes=(0, 1))`": partial(column.mask, axes=(0, 1)),
        "`pad()`": column.pad,
        "decoding": partial(photos.take, range(_IMAGE_BATCH)),
    }
    costs = _microseconds(plan, calls)
    for title in list(calls)[:-1]:
        samples = {title: costs[title], "decoding": costs["decoding"]}
        yield Result(workload.name, f"{title} of an image, against decoding it", "us", samples, ["decoding"])


def _normalising_costs(plan: Plan, workload: Workload) -> Iterator[Result]:
    """The loader's step alone, against the same arithmetic on a whole batch in torch, for crops of 224 by 224."""
    import torch

    from recordfmt.torch.tensors import BatchConverter

    crops = np.stack([record["image"][:224, :224] for record in workload.expected[:_IMAGE_BATCH]])
    for dtype in (torch.float32, torch.bfloat16):
        normalize = rf.torch.Normalize(_MEAN, _STD, dtype=dtype)
        ours = partial(BatchConverter(normalize={"image": normalize}), {"image": crops})
        theirs = partial(normalize, torch.from_numpy(crops))
        if not torch.equal(ours()["image"], theirs()):
            raise Failure("the torch loader normalised wrongly")
        samples = _microseconds(plan, {"`normalize=`": ours, "torch's operators": theirs})
        figure = f"normalising a crop to {str(dtype).removeprefix('torch.')}"
        yield Result(workload.name, figure, "us", samples, ["torch's operators"])


def _microseconds(plan: Plan, calls: dict[str, Callable[[], object]]) -> dict[str, list[float]]:
    """The CPU time for each image of calls that each handle one batch."""
    trials = {title: lambda call=call: _cpu_seconds(call) * 1e6 / _IMAGE_BATCH for title, call in calls.items()}
    return interleave(trials, plan.rounds(15))


def _cpu_seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def _rows(images: Any, labels: Any) -> list[tuple[bytes, int]]:
    return list(zip(map(bytes, images), labels.tolist(), strict=True))


def _epoch(loader: Any) -> float:
    start = time.perf_counter()
    rows = sum(len(batch["label"]) for batch in loader)
    return rows / (time.perf_counter() - start)
