"""Batches of JAX arrays whose shapes never change."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from recordfmt.dataset.dataset import Dataset
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.extras import needs_extra
from recordfmt.format.record import Batch
from recordfmt.loader.adapter import AdaptedLoader
from recordfmt.loader.fetch import VALID
from recordfmt.loader.jobs import Job, jax_job
from recordfmt.loader.loader import Loader
from recordfmt.loader.passes import Tally, forms_batches, read
from recordfmt.loader.signature import Column, Signature
from recordfmt.samplers.orders import Batches
from recordfmt.schema.numbers import to_numbers
from recordfmt.schema.refusal import Refusal, describe

with needs_extra("jax"):
    import jax

__all__ = ["batches"]


def batches(
    ds: Dataset | Sequence[Dataset],
    batch_size: int | None = None,
    *,
    device: Any = None,
    pad: Mapping[str, Any] | None = None,
    **loader_options: Any,
) -> "_Batches":
    """`rf.Loader`'s batches as dicts of arrays on `device`, which may be a Sharding. Each pass is an epoch.

    `pad` gives a shape for each field whose own varies. Unless `drop_last` leaves it out, a short batch is filled up
    with repeats, and every batch has a column `_valid` that is False for them.
    """
    if device is not None and not isinstance(device, jax.Device | jax.sharding.Sharding):
        raise ArgumentTypeError(f"device must be a jax.Device or a Sharding, not {describe(device)}")
    if not isinstance(device, jax.sharding.Sharding) or device.is_fully_addressable:
        return _Batches(AdaptedLoader(jax_job, ds, batch_size, **loader_options), device, pad, 1)
    job = _data_parallel_job(device)
    given = loader_options.get("num_shards"), loader_options.get("shard_id")
    if given == (jax.process_count(), jax.process_index()) and job.size < len(_processes_of(device)):
        raise ArgumentError(
            f"{job.evidence}, so some processes hold replicas and must read the same rows, which "
            f"num_shards={given[0]} prevents; leave out num_shards and shard_id"
        )
    return _Batches(AdaptedLoader(job.itself, ds, batch_size, **loader_options), device, pad, job.size)


def _processes_of(sharding: Any) -> set[int]:
    return {device.process_index for device in sharding.device_set}


def _data_parallel_job(sharding: Any) -> Job:
    """Return the groups of processes that hold different rows under `sharding`, as the ranks of a job."""
    axes = max(len(getattr(sharding, "spec", ())), 1)
    divisible_shape = (len(sharding.device_set),) * axes
    first_rows: dict[int, set[int]] = collections.defaultdict(set)  # of the slices that each process holds
    for device, index in sharding.devices_indices_map(divisible_shape).items():
        first_rows[device.process_index].add(index[0].start or 0)
    if jax.process_index() not in first_rows:
        raise ArgumentError(f"the sharding has no device of this process, number {jax.process_index()}")
    parts = sorted({tuple(sorted(rows)) for rows in first_rows.values()})
    overlap = sum(map(len, parts)) > len({row for part in parts for row in part})
    if overlap or len(set(map(len, parts))) > 1:
        raise ArgumentError(
            "the sharding gives processes unequal or overlapping parts of a batch's rows; order the mesh's devices so "
            "that any two processes hold either the same rows, or as many different ones"
        )
    own = parts.index(tuple(sorted(first_rows[jax.process_index()])))
    return Job(len(parts), own, f"the sharding divides a batch into {len(parts)} part(s) among processes")


class _Batches:
    def __init__(self, loader: Loader, device: Any, pad: Mapping[str, Any] | None, parts: int) -> None:
        self._parts = parts
        self.loader, self._device, self._signature = loader, device, Signature(loader, pad)
        self._size = loader._sharing.batch_size or _largest_batch(loader)
        self._fills = forms_batches(loader) or not loader._sharing.drop_last
        if self._fills and VALID in self._signature.columns and loader._sharing.remainder != "mask":
            raise SchemaError(f"field {VALID!r} has the name that marks filled rows; rename it with map", field=VALID)
        for name, column in self._signature.columns.items():
            _check_static(name, column)
            self._check_divisible(name, column.shape)
        if self._fills:
            self._check_divisible(VALID, ())

    def __len__(self) -> int:
        jax.devices()  # on a TPU pod, JAX knows of the other processes only once its backend has started
        return len(self.loader)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        jax.devices()  # as in `__len__`
        return self._deliver(Tally(self.loader))

    def state_dict(self, batches: int | None = None) -> dict[str, Any]:
        """As the loader's. Nothing is taken ahead here, so `batches` is only for a caller that prefetches."""
        return self.loader.state_dict(batches)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.loader.load_state_dict(state)

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)

    def _deliver(self, tally: Tally) -> Iterator[dict[str, Any]]:
        for batch in read(self.loader, tally.schedule.start):
            arrays = self._signature(batch)
            arrays = self._filled(arrays) if self._fills else arrays
            placed = {name: self._place(_narrowed(name, array)) for name, array in arrays.items()}
            tally.count()
            yield placed
        tally.end()

    def _filled(self, arrays: Batch) -> Batch:
        rows = len(next(iter(arrays.values())))
        if rows > self._size:
            raise ArgumentError(
                f"a batch has {rows} rows, and the first epoch's largest had {self._size}; pass a batch_size"
            )
        places = np.arange(self._size)
        if rows < self._size:  # with real rows, as zeros could make a NaN, which no mask takes away
            arrays = {name: array[places % rows] for name, array in arrays.items()}
        return {**arrays, VALID: (places < rows) & arrays.get(VALID, True)}

    def _place(self, array: Any) -> Any:
        if isinstance(self._device, jax.sharding.Sharding):
            shape = (len(array) * self._parts, *array.shape[1:])
            return jax.make_array_from_process_local_data(self._device, array, shape)
        return jax.device_put(array, self._device)

    def _check_divisible(self, name: str, row_shape: tuple[int | None, ...]) -> None:
        if isinstance(self._device, jax.sharding.Sharding):
            shape = (self._size * self._parts, *row_shape)
            try:
                self._device.shard_shape(shape)
            except (ValueError, IndexError, AssertionError) as error:
                raise SchemaError(
                    f"field {name!r} has the shape {list(shape)} in a batch, which the sharding cannot divide; shard "
                    "only the first axis, and make batch_size a multiple of its devices",
                    field=name,
                ) from error


def _largest_batch(loader: Loader) -> int:
    order = loader._order(loader.epoch)
    assert isinstance(order, Batches)
    return max((len(order.batch(unit)) for unit in range(len(order))), default=0)


def _check_static(name: str, column: Column) -> None:
    if column.is_text:
        raise SchemaError(
            f"field {name!r} holds text or bytes, for which JAX has no arrays; leave it out with select, or turn it "
            "into numbers with map",
            field=name,
        )
    if None in column.shape:
        shape = ", ".join("<size>" if size is None else str(size) for size in column.shape)
        raise SchemaError(
            f"field {name!r} varies in shape, and each new shape would compile again; pass pad={{{name!r}: [{shape}]}}",
            field=name,
        )


def _narrowed(name: str, array: Any) -> Any:
    """With x64 off JAX narrows 64-bit numbers itself, and does not say when that changes one."""
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    try:
        return array if dtype == array.dtype else to_numbers(array, dtype)
    except Refusal as refusal:
        raise SchemaError(
            f"field {name!r}: JAX holds {array.dtype} as {dtype}, but got {refusal}; turn on jax_enable_x64, or leave "
            "it out with select",
            field=name,
        ) from None
