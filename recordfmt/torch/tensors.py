"""Records and batches as tensors on the CPU."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from recordfmt.arguments import choice
from recordfmt.dataset import collate as collating
from recordfmt.errors import SchemaError
from recordfmt.format.record import Batch, Record
from recordfmt.loader.dense import densify
from recordfmt.ragged import Ragged
from recordfmt.schema import Schema

RAGGED_FORMS = ("pad", "list", "jagged")


class TensorBatch(dict[str, Any]):
    """A dict that moves as a whole, with the tensors in its lists and dicts."""

    def to(self, device: Any, non_blocking: bool = False) -> "TensorBatch":
        return self._each(lambda tensor: tensor.to(device=device, non_blocking=non_blocking))

    def pin_memory(self) -> "TensorBatch":
        return self._each(torch.Tensor.pin_memory)

    def _each(self, change: Callable[[Any], Any]) -> "TensorBatch":
        return TensorBatch({name: _within(column, torch.Tensor, change) for name, column in self.items()})


def _within(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """A map may give containers, such as a dict of boxes and labels for each row."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, list) or type(value) is tuple:
        deeper = (kind, list, tuple, dict)
        items = [_within(item, kind, change) if isinstance(item, deeper) else item for item in value]
        return items if isinstance(value, list) else tuple(items)
    return {key: _within(item, kind, change) for key, item in value.items()} if type(value) is dict else value


def _tensor(array: Any) -> torch.Tensor:
    flags = array.flags
    if not (flags.writeable and flags.c_contiguous and array.dtype.isnative and min(array.strides, default=0) >= 0):
        array = np.array(array, array.dtype.newbyteorder("="), order="C")  # as after a flip in a user's map
    if array.dtype.kind == "V" and array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _converted(name: str, value: Any) -> Any:
    try:
        return _tensor(value) if type(value) is np.ndarray else _within(value, np.ndarray, _tensor)
    except TypeError:
        kind = getattr(value, "dtype", "these arrays")
        raise SchemaError(f"field {name!r}: torch has no tensor of {kind}; convert it with map", field=name) from None


def to_tensors(record: Mapping[str, Any]) -> Record:
    """A record with its arrays as tensors, for use in a map. Python scalars stay as they are."""
    return {name: _converted(name, value) for name, value in densify(dict(record)).items()}


def batch_to_tensors(batch: Batch, ragged: str, pad: Mapping[str, Any] | None) -> TensorBatch:
    tensors = TensorBatch()
    for name, column in densify(batch, pad, keep_ragged=ragged != "pad").items():
        if isinstance(column, Ragged):
            tensors[name] = _jagged(name, column) if ragged == "jagged" else _converted(name, list(column))
        else:
            tensors[name] = _converted(name, column)
    return tensors


def _jagged(name: str, column: Ragged) -> torch.Tensor:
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


def collate(records: Sequence[Record], ragged: str = "pad", pad: Mapping[str, Any] | None = None) -> TensorBatch:
    """A `collate_fn` for torch's DataLoader that gives the batches of recordfmt's, with the schema's dtypes."""
    choice("ragged", ragged, RAGGED_FORMS)
    spelling = getattr(records, "schema", None)
    if spelling is None:
        return batch_to_tensors(collating.by_values(records, np.arange(len(records))), ragged, pad)
    batch = collating.by_schema(Schema.parse(spelling), records, getattr(records, "rgb_fields", ()))
    return batch_to_tensors(batch, ragged, pad)
