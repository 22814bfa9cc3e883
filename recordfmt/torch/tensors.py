"""Conversion of records and batches to tensors on the CPU."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from recordfmt.arguments import choice, suggestion
from recordfmt.dataset import collate as collating
from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.format.record import Batch, Record
from recordfmt.loader.dense import FieldPadding, Padding, check_padded_fields, dense_columns, densify, null_column
from recordfmt.ragged import Ragged
from recordfmt.schema import Schema
from recordfmt.schema.fields import ML_TYPES
from recordfmt.schema.handles import refuse_handles
from recordfmt.torch.casts import Casts, cast_columns, numpy_dtypes, token_dtypes
from recordfmt.torch.normalize import Normalizers, checked_normalizers, normalized_columns
from recordfmt.torch.padding_guard import REMEDY, check_when_copied, check_when_made

RAGGED_FORMS = ("pad", "list", "jagged")
RaggedForms = str | Mapping[str, str]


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


class BatchConverter:
    """A callable that turns a batch of columns into tensors. It checks the arguments, which are `DataLoader`'s."""

    def __init__(
        self,
        ragged: RaggedForms = "pad",
        pad: Padding | None = None,
        cast: Casts | None = None,
        normalize: Normalizers | None = None,
    ) -> None:
        self._default_form, self._forms = ("pad", dict(ragged)) if isinstance(ragged, Mapping) else (ragged, {})
        choice("ragged", self._default_form, RAGGED_FORMS)
        self._pad, self._dtypes, self._normalizers = pad, numpy_dtypes(cast), checked_normalizers(normalize)
        for name, form in self._forms.items():
            choice(f"ragged[{name!r}]", form, RAGGED_FORMS)
            if form != "pad" and name in (pad or ()):
                raise ArgumentError(f"pad[{name!r}] has no meaning with ragged[{name!r}]={form!r}")
        for name in self._normalizers:
            if name in self._dtypes:
                raise ArgumentError(f"cast and normalize both name {name!r}; give Normalize the dtype")

    def __call__(self, batch: Batch, is_packed: bool = False) -> TensorBatch:
        """Return the batch that `DataLoader` and `collate` give for some columns, which may be those of packs."""
        refuse_handles(batch)
        self._check_names(batch)
        dtypes = {**token_dtypes(batch), **self._dtypes} if is_packed else self._dtypes
        tensors = self.tensors(cast_columns(batch, dtypes) if dtypes else batch)
        check_when_made(tensors)
        return tensors

    def tensors(self, batch: Batch) -> TensorBatch:
        """Return each field in its form, and its companion columns, with no casts and no checks."""
        tensors = TensorBatch()
        for name, column in batch.items():
            if type(column) is np.ndarray and name not in self._normalizers:
                tensors[name] = _converted(name, column)
            else:
                tensors.update({part: _converted(part, value) for part, value in self._columns(name, batch).items()})
        return tensors

    def _columns(self, name: str, batch: Batch) -> Batch:
        form = self._forms.get(name, self._default_form)
        if name in self._normalizers:
            if form == "jagged" and isinstance(batch[name], Ragged):
                raise SchemaError(
                    f"field {name!r}: normalised images make no jagged tensor; pad or list them", field=name
                )
            padding = FieldPadding(name, self._pad) if form == "pad" else None
            return normalized_columns(name, batch, self._normalizers[name], padding) | null_column(name, batch)
        columns = dense_columns(name, batch, self._pad, keep_ragged=form != "pad")
        if isinstance(column := columns[name], Ragged):
            columns[name] = _jagged(name, column) if form == "jagged" else list(column)
        return columns

    def _check_names(self, batch: Batch) -> None:
        """Raise if an argument names a field that it cannot apply to."""
        check_padded_fields(batch, self._pad)
        for name, form in self._forms.items():
            column = batch.get(name)
            if not isinstance(column, Ragged) and not (form == "list" and isinstance(column, list)):
                raise SchemaError(f"ragged names {name!r}, which is no field whose shape varies", field=name)
        for name in self._normalizers:
            if name not in batch:
                raise SchemaError(f"normalize names {name!r}, which is no field; {suggestion(name, batch)}", field=name)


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
    records: Sequence[Record],
    ragged: RaggedForms = "pad",
    pad: Padding | None = None,
    *,
    cast: Casts | None = None,
    normalize: Normalizers | None = None,
) -> TensorBatch:
    """Return the batch that `recordfmt.torch.DataLoader` would give. This is a `collate_fn` for torch's own loader.

    Args:
        records: The batch's records. Those that torch fetched from a dataset carry its schema, which gives the dtypes.
        ragged: The form of fields whose shape varies, "pad", "list" or "jagged", or a dict of those by field.
        pad: For each field named, the shape of a padded row or a dict of options, as for `DataLoader`.
        cast: For each field named, the torch dtype that it is to have, as for `DataLoader`.
        normalize: For each field of uint8 images named, the `Normalize` that makes a model's input of it.
    """
    convert = BatchConverter(ragged, pad, cast, normalize)
    try:
        columns = columns_of(records)
    except SchemaError as error:
        if error.field != "input_ids":
            raise
        # Transformers' Trainer copies the records, which loses their schema.
        raise SchemaError(f"{error}; under Trainer, {REMEDY}", row=error.row, field=error.field) from None
    return convert(columns, getattr(records, "is_packed", False))
