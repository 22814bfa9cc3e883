"""The JAX adapter: a loader's batches as JAX arrays whose shapes never change, so a jitted step compiles once."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from recordfmt.dataset.dataset import Dataset
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.extras import needs_extra
from recordfmt.format.record import Batch
from recordfmt.loader.adapter import AdaptedLoader, BatchCounter, LoaderHandle, LoaderOptions, Resumable
from recordfmt.loader.dense import Padding
from recordfmt.loader.fetch import VALID
from recordfmt.loader.hooks import Hooks
from recordfmt.loader.jobs import DistributedJob, jax_job
from recordfmt.loader.loader import Loader
from recordfmt.loader.signature import ColumnSpec, Signature
from recordfmt.loader.state import LoaderState
from recordfmt.schema.float8 import is_float8
from recordfmt.schema.numbers import to_numbers
from recordfmt.schema.refusal import Refusal, describe

with needs_extra("jax"):
    import jax
    from jax.sharding import Sharding

__all__ = ["batches"]


def batches(
    ds: Dataset | Sequence[Dataset],
    batch_size: int | None = None,
    *,
    device: "jax.Device | Sharding | None" = None,
    pad: Padding | None = None,
    **loader_options: Unpack[LoaderOptions],
) -> "DeviceBatches":
    """Return an iterable over `rf.Loader`'s batches, as dicts of `jax.Array`. Each loop over it is an epoch.

    Unless `drop_last` leaves it out, a short batch is filled up with repeated rows, and every batch has a column
    `_valid` that is False for those.

    Args:
        ds: A dataset, or a list of datasets with one schema.
        batch_size: The rows that this process reads for each batch. It may be left out if the sampler forms batches.
        device: Where to put every column: a device, a sharding, or None for JAX's default device. With a sharding
            that spans processes, a batch is a global array of the rows of all of them.
        pad: For each field whose shape varies, the shape of a padded row or a dict of options: the arguments of
            `Ragged.pad`, `mask` (False, or the axes of a row that it has) and `lengths` (True for a column
            `<name>_lengths`).
        **loader_options: The other arguments of `rf.Loader`. Without `num_shards`, each of JAX's processes is a rank,
            except that those which hold the same rows under `device` are one.
    """
    if device is not None and not isinstance(device, jax.Device | Sharding):
        raise ArgumentTypeError(f"device must be a jax.Device or a Sharding, not {describe(device)}")
    if isinstance(device, Sharding) and not device.is_fully_addressable:
        job = _data_parallel_job(device)
        _check_replicas_agree(device, job, loader_options)
        hooks, parts = Hooks(job=job), job.size
    else:
        hooks, parts = Hooks(job=jax_job), 1
    return DeviceBatches(LoaderHandle(AdaptedLoader(hooks, ds, batch_size, **loader_options)), device, pad, parts)


def _data_parallel_job(sharding: Sharding) -> DistributedJob:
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
    return DistributedJob(len(parts), own, f"the sharding divides a batch into {len(parts)} part(s) among processes")


def _check_replicas_agree(sharding: Sharding, job: DistributedJob, options: LoaderOptions) -> None:
    """Raise if the user made each process a rank, though some hold replicas. JAX would not notice that they differ."""
    has_replicas = job.size < len({device.process_index for device in sharding.device_set})
    given = options.get("num_shards"), options.get("shard_id")
    if has_replicas and given == (jax.process_count(), jax.process_index()):
        raise ArgumentError(
            f"{job.evidence}, so some processes hold replicas and must read the same rows, which "
            f"num_shards={jax.process_count()} prevents; leave out num_shards and shard_id"
        )


class DeviceBatches(Resumable):
    """An iterable over a loader's batches on JAX's devices, which `batches` returns."""

    def __init__(
        self, handle: LoaderHandle, device: "jax.Device | Sharding | None", pad: Padding | None, parts: int
    ) -> None:
        self._handle, self._device, self._signature = handle, device, Signature(handle, pad)
        self._size = handle.largest_batch(handle.start)  # the rows that this process gives to every batch
        self._parts = parts  # how many such pieces, from different processes, make a batch
        self._fills = handle.forms_batches or not handle.drops_last
        if self._fills and VALID in self._signature.columns and not handle.masks_repeats:
            raise SchemaError(f"field {VALID!r} has the name that marks filled rows; rename it with map", field=VALID)
        for name, column in self._signature.columns.items():
            _check_static(name, column)
            self._check_divisible(name, column.shape)
        if self._fills:
            self._check_divisible(VALID, ())

    @property
    def loader(self) -> Loader:
        """The `rf.Loader` that reads the batches."""
        return self._handle.loader

    def __len__(self) -> int:
        """Return the number of batches in a full epoch."""
        _start_backend()
        return len(self.loader)

    def __iter__(self) -> Iterator[dict[str, jax.Array]]:
        _start_backend()
        return self._deliver(self._handle.begin_counting())

    def state_dict(self, batches: int | None = None) -> LoaderState:
        """Return the position after the batches delivered, as a small JSON value that is the same on all ranks.

        Args:
            batches: For a caller that prefetches: how many batches of the latest loop it has really consumed.
        """
        return self.loader.state_dict(batches)

    def load_state_dict(self, state: Mapping[str, object], *, changed: str = "error") -> None:
        """Make the next loop go on from a saved position.

        Args:
            state: What `state_dict` returned, here or on any loader with the same data, sampler and seed.
            changed: "error" or "continue": what to do if the data or a mix's weights have changed, as for `rf.Loader`.
        """
        super().load_state_dict(state, changed=changed)
        if self._handle.start.continued is not None:  # the sampler may have formed larger batches of the earlier data
            self._size = max(self._size, self._handle.largest_batch(self._handle.start))
            for name, column in self._signature.columns.items():
                self._check_divisible(name, column.shape)

    def _deliver(self, counter: BatchCounter) -> Iterator[dict[str, jax.Array]]:
        for batch in self._handle.read(counter.start):
            arrays = self._signature(batch)
            if self._fills:
                arrays = self._filled(arrays)
            on_device = {name: self._to_device(_narrowed(name, array)) for name, array in arrays.items()}
            counter.count()  # only here, so that a batch that was refused does not count
            yield on_device
        counter.finish()

    def _filled(self, arrays: Batch) -> Batch:
        """Return a batch filled up to the fixed size, with the column `_valid`."""
        rows = len(next(iter(arrays.values())))
        if rows > self._size:
            raise ArgumentError(
                f"a batch has {rows} rows, and the first epoch's largest had {self._size}; pass a batch_size"
            )
        slots = np.arange(self._size)
        if rows < self._size:  # with real rows, as zeros could make a NaN, which no mask takes away
            arrays = {name: array[slots % rows] for name, array in arrays.items()}
        return {**arrays, VALID: (slots < rows) & arrays.get(VALID, True)}

    def _to_device(self, array: NDArray[Any]) -> jax.Array:
        if isinstance(self._device, Sharding):
            global_shape = (len(array) * self._parts, *array.shape[1:])
            return jax.make_array_from_process_local_data(self._device, array, global_shape)
        return jax.device_put(array, self._device)

    def _check_divisible(self, name: str, row_shape: tuple[int | None, ...]) -> None:
        """Raise if the sharding cannot divide a column evenly among its devices."""
        if isinstance(self._device, Sharding):
            shape = (self._size * self._parts, *row_shape)
            try:
                self._device.shard_shape(shape)
            except (ValueError, IndexError, AssertionError) as error:
                raise SchemaError(
                    f"field {name!r} has the shape {list(shape)} in a batch, which the sharding cannot divide; shard "
                    "only the first axis, and make batch_size a multiple of its devices",
                    field=name,
                ) from error


def _start_backend() -> None:
    """Make JAX find its devices. On a TPU pod, it knows of the other processes only after that."""
    jax.devices()


def _check_static(name: str, column: ColumnSpec) -> None:
    """Raise unless a column is numbers of one shape in every batch."""
    if column.is_text:
        raise SchemaError(
            f"field {name!r} holds text or bytes, for which JAX has no arrays; leave it out with select, or turn it "
            "into numbers with map",
            field=name,
        )
    if is_float8(column.dtype) and not hasattr(jax.numpy, column.dtype.name):
        raise SchemaError(
            f"field {name!r} is {column.dtype}, which JAX lacks; map it to float32, which holds it exactly", field=name
        )
    if None in column.shape:
        shape = ", ".join("<size>" if size is None else str(size) for size in column.shape)
        raise SchemaError(
            f"field {name!r} varies in shape, and each new shape would compile again; pass pad={{{name!r}: [{shape}]}}",
            field=name,
        )


def _narrowed(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """Return an array in the dtype that JAX will give it, or raise if a number does not fit. JAX would not say."""
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    try:
        return array if dtype == array.dtype else to_numbers(array, dtype)
    except Refusal as refusal:
        raise SchemaError(
            f"field {name!r}: JAX holds {array.dtype} as {dtype}, but got {refusal}; turn on jax_enable_x64, or leave "
            "it out with select",
            field=name,
        ) from None
