"""The loader that a trainer trains from, built from its arguments or from the user's own loader."""

import contextlib
import functools
import random
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy.random
import torch
from transformers import TrainingArguments

from recordfmt.dataset.dataset import Dataset
from recordfmt.dataset.probe import random_state_kept
from recordfmt.errors import ArgumentError
from recordfmt.huggingface.collation import Collator
from recordfmt.loader.adapter import LoaderHandle
from recordfmt.loader.fetch import BatchReader, Fetched
from recordfmt.loader.hooks import Hooks, Runner, ThreadRunner
from recordfmt.loader.loader import Loader
from recordfmt.loader.schedule import Step
from recordfmt.samplers import Random, Sampler, Sequential
from recordfmt.torch.workers import make_runner


class Ranks(NamedTuple):
    """The number of a job's ranks that train on different rows, and which of them this process is."""

    size: int
    own: int


def new_loader(
    dataset: Dataset, sampler: Sampler | None, batch_size: int, ranks: Ranks, args: TrainingArguments
) -> Loader:
    """Return the loader that a trainer's arguments ask for."""
    if args.accelerator_config.split_batches:
        raise ArgumentError("split_batches is not supported; give per_device_train_batch_size the rows of one rank")
    if args.train_sampling_strategy not in ("random", "sequential"):
        raise ArgumentError(
            f"train_sampling_strategy={args.train_sampling_strategy!r} would read every row for its length; leave it "
            "out, and give the trainer sampler=recordfmt.samplers.Buckets(field)"
        )
    if sampler is None:
        sampler = Random() if args.train_sampling_strategy == "random" else Sequential()
    return Loader(
        dataset,
        batch_size,
        sampler=sampler,
        seed=args.seed if args.data_seed is None else args.data_seed,
        num_shards=ranks.size,
        shard_id=ranks.own,
        remainder="drop" if args.dataloader_drop_last else "repeat",
        drop_last=args.dataloader_drop_last,
    )


def for_training(loader: Loader, collate: Collator, ranks: Ranks, args: TrainingArguments) -> Loader:
    """Return a copy of a loader that reads this rank's share, and makes batches with `collate` in Trainer's workers."""
    handle = LoaderHandle(loader)
    request = handle.request
    if request.num_shards is not None and (request.num_shards, request.shard_id or 0) != ranks:
        raise ArgumentError(
            f"the loader is for rank {request.shard_id or 0} of {request.num_shards}, and the trainer is rank "
            f"{ranks.own} of {ranks.size}; every rank needs the same dataset and a share of its own"
        )
    if ranks.size > 1 and request.remainder in ("mask", "uneven"):
        raise ArgumentError(f"Trainer cannot train with remainder={request.remainder!r}; use 'repeat' or 'drop'")
    options = worker_options(args, getattr(loader, "num_workers", 0) or handle.threads)
    hooks = Hooks(make_runner=functools.partial(_seeded_runner, options))
    return handle.copy(hooks, collate, ranks.size, ranks.own)


def worker_options(args: TrainingArguments, processes: int = 0) -> dict[str, Any]:
    """Return the arguments of torch's DataLoader that concern workers. `processes` overrides Trainer's number."""
    return {
        "num_workers": processes or args.dataloader_num_workers,
        "pin_memory": args.dataloader_pin_memory and args.device.type not in ("cpu", "mps"),
        "prefetch_factor": args.dataloader_prefetch_factor,
        "persistent_workers": args.dataloader_persistent_workers,
        "multiprocessing_context": args.dataloader_multiprocessing_context,
        # Without its own, each loop draws from the generator that dropout uses, and a resumed run has other loops.
        "generator": torch.Generator(),
    }


def _seeded_runner(options: Mapping[str, Any], threads: ThreadRunner) -> Runner:
    """Return a runner with no threads, as those would share the global generators with the model."""
    return make_runner(replace(threads, batch_reader=_SeededReader(**vars(threads.batch_reader)), workers=0), options)


class _SeededReader(BatchReader):
    """A reader that seeds the global generators by a batch's place, so that random collators and maps resume too."""

    def __call__(self, epoch: int, step: Step) -> Fetched:
        with _generators_seeded(f"{self.seed}/{epoch}/{step.positions[0]}"):
            return super().__call__(epoch, step)


@contextlib.contextmanager
def _generators_seeded(key: str) -> Iterator[None]:
    """Seed the generators of Python, NumPy and torch on the CPU, and afterwards put them back as they were."""
    with random_state_kept():
        random.seed(key)
        numpy.random.seed(random.getrandbits(32))
        torch.default_generator.manual_seed(random.getrandbits(63))
        yield
