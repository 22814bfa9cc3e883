"""Conversion of records and batches to tensors on the CPU."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from recordfmt.arguments import choice
from recordfmt.dataset import collate as collating
from recordfmt.errors import SchemaError
from recordfmt.format.record import Batch, Record
from recordfmt.loader.dense import Padding, densify
from recordfmt.ragged import Ragged
from recordfmt.schema import Schema
from recordfmt.schema.fields import ML_TYPES
from recordfmt.torch.casts import Casts, cast_columns, numpy_dtypes, token_dtypes
from recordfmt.torch.padding_guard import REMEDY, check_when_copied, check_when_made

RAGGED_FORMS = ("pad", "list", "jagged")


class TensorBatch(dict[str, Any]):
    """A batch as a dict, with methods that reach all its tensors, also those inside lists, tuples and dicts."""

    def __init__(self, /, *arguments: Any, **columns: Any) -> None:
        super().__init__(*arguments, **columns)
        if "input_ids" in self:
            check_when_copied(self, sys._getframe(1))

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "TensorBatch":
        """Return the batch with every tensor on a device.

        Args:
            device: The device, as `torch.Tensor.to` takes it.
            non_blocking: Whether a copy from pinned memory may still be under way when this returns.
        """
        return self._each(lambda tensor: tensor.to(device=device, non_blocking=non_blocking))

    def pin_memory(self) -> "TensorBatch":
        """Return the batch with every tensor in pinned memory."""
        return self._each(torch.Tensor.pin_memory)

    def _each(self, change: Callable[[torch.Tensor], torch.Tensor]) -> "TensorBatch":
        return TensorBatch({name: _within(column, torch.Tensor, change) for name, column in self.items()})


def _within(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to each `kind` within a value. A map may give containers, such as a dict of boxes for a row."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, list) or type(value) is tuple:
        deeper = (kind, list, tuple, dict)
        items = [_within(item, kind, change) if isinstance(item, deeper) else item for item in value]
        return items if isinstance(value, list) else tuple(items)
    return {key: _within(item, kind, change) for key, item in value.items()} if type(value) is dict else value


def _tensor(array: NDArray[Any]) -> torch.Tensor:
    """Return an array as a tensor, which shares its memory wherever torch can use that."""
    flags = array.flags
    if not (flags.writeable and flags.c_contiguous and array.dtype.isnative and min(array.strides, default=0) >= 0):
        array = np.array(array, array.dtype.newbyteorder("="), order="C")  # as after a flip in a user's map
    if (name := array.dtype.type.__name__) in ML_TYPES and hasattr(torch, name):
        return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, name))
    return torch.from_numpy(array)


def _converted(name: str, value: object) -> object:
    """Return a field's value with every array in it as a tensor."""
    try:
        return _tensor(value) if type(value) is np.ndarray else _within(value, np.ndarray, _tensor)
    except TypeError:
        kind = getattr(value, "dtype", "these arrays")
        raise SchemaError(f"field {name!r}: torch has no tensor of {kind}; convert it with map", field=name) from None


def to_tensors(record: Mapping[str, object]) -> Record:
    """Return a record with its arrays as tensors, for use in a map. Python scalars stay as they are.

    Args:
        record: A record, as a dataset gives it.
    """
    return {name: _converted(name, value) for name, value in densify(dict(record)).items()}


def batch_to_tensors(batch: Batch, ragged: str, pad: Padding | None) -> TensorBatch:
    """Return a batch of columns as tensors, with `ragged` and `pad` as `DataLoader` takes them."""
    tensors = TensorBatch()
    for name, column in densify(batch, pad, keep_ragged=ragged != "pad").items():
        if isinstance(column, Ragged):
            tensors[name] = _jagged(name, column) if ragged == "jagged" else _converted(name, list(column))
        else:
            tensors[name] = _converted(name, column)
    return tensors


def plain_batch(
    batch: Batch, ragged: str, pad: Padding | None, dtypes: Mapping[str, np.dtype[Any]], is_packed: bool
) -> TensorBatch:
    """Return the batch that `DataLoader` and `collate` give for some columns."""
    if is_packed:
        dtypes = {**token_dtypes(batch), **dtypes}
    tensors = batch_to_tensors(cast_columns(batch, dtypes) if dtypes else batch, ragged, pad)
    check_when_made(tensors)
    return tensors


def _jagged(name: str, column: Ragged) -> torch.Tensor:
    """Return a ragged column as a nested tensor with the jagged layout."""
    if -1 in column.declared[1:]:
        raise SchemaError(
            f"field {name!r} has the shape {list(column.declared)}, and in a jagged tensor only the first dimension "
            "can vary; pass ragged='pad' or ragged='list'",
            field=name,
        )
    lengths = column.shapes[:, 0]
    values = _tensor(column.values.reshape(int(lengths.sum()), *column.declared[1:]))
    offsets = torch.from_numpy(np.concatenate([[0], np.cumsum(lengths)]))
    shortest, longest = (int(lengths.min()), int(lengths.max())) if len(lengths) else (0, 0)
    return torch.nested.nested_tensor_from_jagged(values, offsets, min_seqlen=shortest, max_seqlen=longest)


def columns_of(records: Sequence[Record]) -> Batch:
    """Return records as a batch of columns. Those that torch fetched from a dataset carry the schema for it."""
    spelling = getattr(records, "schema", None)
    if spelling is None:
        return collating.by_values(records, np.arange(len(records)))
    return collating.by_schema(Schema.parse(spelling), records, getattr(records, "rgb_fields", ()))


def collate(
    records: Sequence[Record], ragged: str = "pad", pad: Padding | None = None, *, cast: Casts | None = None
) -> TensorBatch:
    """Return the batch that `recordfmt.torch.DataLoader` would give. This is a `collate_fn` for torch's own loader.

    Args:
        records: The batch's records. Those that torch fetched from a dataset carry its schema, which gives the dtypes.
        ragged: The form of a field whose shape varies: "pad", "list" or "jagged", as for `DataLoader`.
        pad: For each field named, the shape of a padded row or the arguments of `Ragged.pad`.
        cast: For each field named, the torch dtype that it is to have, as for `DataLoader`.
    """
    choice("ragged", ragged, RAGGED_FORMS)
    try:
        columns = columns_of(records)
    except SchemaError as error:
        if error.field != "input_ids":
            raise
        # Transformers' Trainer copies the records, which loses their schema.
        raise SchemaError(f"{error}; under Trainer, {REMEDY}", row=error.row, field=error.field) from None
    return plain_batch(columns, ragged, pad, numpy_dtypes(cast), getattr(records, "is_packed", False))
