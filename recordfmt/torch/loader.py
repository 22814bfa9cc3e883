"""recordfmt.torch.DataLoader."""

import dataclasses
import functools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
import torch.utils.data

from recordfmt.arguments import choice, integer
from recordfmt.dataset.dataset import Dataset
from recordfmt.errors import ArgumentError
from recordfmt.loader.adapter import AdaptedLoader
from recordfmt.loader.fetch import Fetched, Fetcher
from recordfmt.loader.jobs import torch_job
from recordfmt.loader.schedule import Step
from recordfmt.samplers import Sampler
from recordfmt.torch import tensors


class DataLoader(AdaptedLoader):
    """An `rf.Loader` of tensors, with torch's worker processes, that takes its ranks from the process group.

    `ragged` is "pad" (with a column `<name>_mask`, and sizes and values from `pad`), "list" or "jagged". `num_workers`
    are processes and `workers` threads. It does not derive from torch's class, which Lightning and Accelerate would
    shard a second time.
    """

    batch_sampler = None  # Lightning reads it from whatever has a `sampler`

    def __init__(
        self,
        ds: Dataset | Sequence[Dataset],
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Sampler | None = None,
        *,
        ragged: str = "pad",
        pad: Mapping[str, Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        pin_memory: bool = False,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        multiprocessing_context: Any = None,
        worker_init_fn: Callable[[int], None] | None = None,
        timeout: float = 0,
        generator: torch.Generator | None = None,
        **options: Any,
    ) -> None:
        choice("ragged", ragged, tensors.RAGGED_FORMS)
        if pad and ragged != "pad":
            raise ArgumentError(f"pad has no meaning with ragged={ragged!r}")
        if integer("num_workers", num_workers, 0) and options.get("workers"):
            raise ArgumentError("pass num_workers for processes or workers for threads, not both")
        if collate_fn is not None and options.setdefault("collate", collate_fn) is not collate_fn:
            raise ArgumentError("collate and collate_fn are one argument; pass one")
        if options.get("collate") is tensors.collate:
            del options["collate"]  # the same batches, read whole
        if generator is not None:
            options.setdefault("seed", generator.initial_seed())
        super().__init__(torch_job, ds, batch_size, shuffle, sampler, **options)
        finish = functools.partial(tensors.batch_to_tensors, ragged=ragged, pad=pad)
        self._fetch = dataclasses.replace(self._fetch, finish=finish)
        self.batch_size, self.num_workers, self.pin_memory = batch_size, num_workers, pin_memory
        self._processes = _Processes(
            self._fetch,
            num_workers=num_workers,
            pin_memory=pin_memory,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            multiprocessing_context=multiprocessing_context,
            worker_init_fn=worker_init_fn,
            timeout=timeout,
            generator=generator,
        )

    @property
    def sampler(self) -> "_EpochSetter":
        """Lightning, and code written for DistributedSampler, set the epoch here."""
        return _EpochSetter(self.set_epoch)

    def __iter__(self) -> Iterator[Any]:
        """The pass begins with its first batch, as Lightning sets the epoch after it has made the iterator."""
        yield from super().__iter__()

    def _results(self, epoch: int, steps: Iterator[Step]) -> Generator[Fetched, None, None]:
        if self.num_workers:
            return self._processes.run((epoch, step) for step in steps)
        results = super()._results(epoch, steps)
        return _pinned(results) if self.pin_memory else results


@dataclasses.dataclass(frozen=True)
class _EpochSetter:
    set_epoch: Callable[[int], None]


def _unchanged(item: Any) -> Any:
    return item


class _Steps(torch.utils.data.Dataset[Fetched]):
    def __init__(self, fetch: Fetcher) -> None:
        self._fetch = fetch

    def __getitem__(self, key: tuple[int, Step]) -> Fetched:
        return self._fetch(*key)


class _Keys:
    """What torch takes for its sampler: the steps of the pass under way."""

    steps: Iterable[tuple[int, Step]] = ()

    def __iter__(self) -> Iterator[tuple[int, Step]]:
        return iter(self.steps)


class _Processes:
    """Torch's loader as a pool. Workers keep no place of their own, so the state is exact whatever they prefetch."""

    def __init__(self, fetch: Fetcher, **options: Any) -> None:
        self._fetch, self._options, self._keys = fetch, options, _Keys()
        keys: Any = self._keys
        try:
            self._pool = torch.utils.data.DataLoader(
                _Steps(fetch), None, sampler=keys, collate_fn=_unchanged, **options
            )
        except ValueError as error:
            raise ArgumentError(str(error)) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(_Processes, **self._options), (self._fetch,)

    def run(self, steps: Iterator[tuple[int, Step]]) -> Generator[Fetched, None, None]:
        self._keys.steps = steps
        for fetched in self._pool:
            yield fetched
            if self._keys.steps is not steps and self._pool.persistent_workers:
                raise ArgumentError(
                    "a later pass has taken over the persistent workers; use peek(), or a second loader"
                )


class _Ready(torch.utils.data.IterableDataset[Fetched]):
    def __init__(self, results: Iterable[Fetched]) -> None:
        self._results = results

    def __iter__(self) -> Iterator[Fetched]:
        return iter(self._results)


def _pinned(results: Generator[Fetched, None, None]) -> Generator[Fetched, None, None]:
    """Torch's loader knows when and how to pin."""
    try:
        yield from torch.utils.data.DataLoader(_Ready(results), None, collate_fn=_unchanged, pin_memory=True)
    finally:
        results.close()
