"""The dtypes and shapes of a loader's batches, for frameworks that must know them before the first batch."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.dataset.dataset import plan_of
from recordfmt.errors import ArgumentTypeError, SchemaError
from recordfmt.format.record import Batch
from recordfmt.loader.adapter import LoaderHandle
from recordfmt.loader.dense import MASK, NULL, FieldPadding, Padding, companion, densify
from recordfmt.loader.fetch import SOURCE, VALID
from recordfmt.ragged import Ragged
from recordfmt.schema import Field, Schema
from recordfmt.schema.handles import refuse_handles
from recordfmt.schema.refusal import describe

_GIVE_SCHEMA = "give map a schema, with -1 for a size that varies and ? to allow None"


class ColumnSpec(NamedTuple):
    """The dtype and shape that one column has in every batch."""

    dtype: np.dtype[Any]  # for text, that of `str` or `bytes`; the arrays themselves hold objects, which keep a NUL
    shape: tuple[int | None, ...]  # of one row, with None where a size varies
    is_ragged: bool = False

    @property
    def is_text(self) -> bool:
        return self.dtype.kind in "US"


class Signature:
    """The columns that every batch of a loader has, and a callable that turns a batch into exactly those.

    They come from the dataset's schema or, after `collate` or a map that has none, from the first batch.

    Args:
        handle: The loader.
        pad: The adapter's `pad` argument.
        keep_ragged: Whether a field whose shape varies stays a Ragged, unless `pad` names it.
        fields: The only fields to keep, or None for all.
    """

    def __init__(
        self,
        handle: LoaderHandle,
        pad: Padding | None,
        keep_ragged: bool = False,
        fields: Collection[str] | None = None,
    ) -> None:
        if not isinstance(pad, Mapping | None):
            raise ArgumentTypeError(f"pad maps fields to shapes, as in {{'tokens': 128}}; got {describe(pad)}")
        self._pad, self._keep_ragged, self._fields = dict(pad or {}), keep_ragged, fields
        loader = handle.loader
        spelling = None if handle.has_collate else loader.dataset.schema
        schema = self._schema = None if spelling is None else Schema.parse(spelling)
        sample = self._picked(loader.peek() if schema is None else _empty_batch(handle))
        if len(loader) and (plan := plan_of(loader.dataset)).without_handles() is not plan:
            self._picked(loader.peek())  # which refuses handles before the framework can wrap the error
        densify(
            {name: sample[name] for name in self._pad if name in sample}, self._pad
        )  # so that a mistake shows at once
        self._names = set(sample)
        self._texts = {
            name: _seen_text(name, column) if schema is None else _declared_text(schema[name])
            for name, column in sample.items()
            if not isinstance(column, np.ndarray | Ragged)
        }
        self.columns: dict[str, ColumnSpec] = {}
        for name, column in sample.items():
            parts = self._parts(name, sample)
            shapes = FieldPadding(name, self._pad).static_shapes(column) if isinstance(column, Ragged) else {}
            for part, array in parts.items():
                self.columns[part] = self._column(name, array, shapes.get(part))
        if len(loader) and any(field.type == "image" for field in self._texts.values()):
            self(loader.peek())  # the schema does not say in which form images are read

    def __call__(self, given: object) -> Batch:
        """Return one of the loader's batches as the arrays that `columns` describes."""
        batch = self._picked(given)
        if batch.keys() != self._names:
            name = min(batch.keys() ^ self._names, key=str)
            raise SchemaError(f"field {name!r} is in some batches and not in others; {_GIVE_SCHEMA}", field=name)
        arrays = {part: array for name in batch for part, array in self._parts(name, batch).items()}
        if self._schema is None:
            self._check(arrays)
        return arrays

    def _picked(self, batch: object) -> Batch:
        """Return the columns of a batch that `fields` asks for."""
        if not isinstance(batch, Mapping):
            raise SchemaError(f"collate must give a dict of columns here, not {describe(batch)}")
        picked = {name: column for name, column in batch.items() if self._fields is None or name in self._fields}
        refuse_handles(picked)
        return picked

    def _parts(self, name: str, batch: Batch) -> Batch:
        """Return a field's array and its companion columns."""
        if name in self._texts:
            parts = _text_parts(self._texts[name], batch[name])
        elif name in self._pad:
            parts = densify({name: batch[name]}, {name: self._pad[name]})
        else:
            parts = densify({name: batch[name]}, keep_ragged=self._keep_ragged)
        return {part if part == name else companion(name, part[len(name) :], batch): parts[part] for part in parts}

    def _column(self, name: str, array: NDArray[Any] | Ragged, shape: tuple[int | None, ...] | None) -> ColumnSpec:
        """Return the spec of a sample array. If it was padded, `shape` is that of its rows in every batch."""
        dtype = (array.values if isinstance(array, Ragged) else array).dtype
        if dtype.kind == "O" and name in self._texts:
            dtype = np.dtype(_text_type(self._texts[name]))
        elif dtype.kind in "OUSMm":
            raise SchemaError(f"field {name!r} is an array of {dtype}; give numbers, or a list of text", field=name)
        if isinstance(array, Ragged):
            return ColumnSpec(dtype, tuple(None if size < 0 else size for size in array.declared), is_ragged=True)
        return ColumnSpec(dtype, array.shape[1:] if shape is None else shape)

    def _check(self, arrays: Batch) -> None:
        """Raise if a batch differs from the first, which gave the signature as there is no schema."""
        if arrays.keys() != self.columns.keys():
            name = min(arrays.keys() ^ self.columns.keys(), key=str)
            raise SchemaError(f"column {name!r} is in some batches and not in others; {_GIVE_SCHEMA}", field=name)
        for name, column in self.columns.items():
            array = arrays[name]
            if not column.is_text and not _fits(array, column):
                found = f"{array.dtype}{list(array.shape[1:])}" if isinstance(array, np.ndarray) else describe(array)
                raise SchemaError(
                    f"field {name!r} was {column.dtype}{list(column.shape)} in the first batch and is {found} in a "
                    f"later one; {_GIVE_SCHEMA}",
                    field=name,
                )


def _fits(array: object, column: ColumnSpec) -> bool:
    """Return whether an array is of the kind, dtype and shape that `column` says."""
    if not isinstance(array, Ragged | np.ndarray) or isinstance(array, Ragged) != column.is_ragged:
        return False
    dtype, shape = (array.values.dtype, array.declared) if isinstance(array, Ragged) else (array.dtype, array.shape[1:])
    alike = all(wanted in (None, size) for wanted, size in zip(column.shape, shape, strict=False))
    return bool(dtype == column.dtype) and len(shape) == len(column.shape) and alike


def _empty_batch(handle: LoaderHandle) -> Batch:
    """Return a batch of no rows, which shows the dtypes and shapes without reading anything."""
    batch = handle.loader.dataset.take(np.empty(0, np.int64))
    if handle.masks_repeats:
        batch[VALID] = np.empty(0, bool)
    if handle.with_source:
        batch[SOURCE] = np.empty(0, np.int64)
    return batch


def _no_array_error(name: str, value: str, advice: str) -> SchemaError:
    return SchemaError(f"field {name!r} holds {value}, of which no array can be made; {advice}", field=name)


def _declared_text(field: Field) -> Field:
    """Return a field whose column is a list, or raise if its values cannot be text or bytes."""
    if field.type == "msgpack":
        raise _no_array_error(field.name, "msgpack", "leave it out with select, or turn it into numbers with map")
    return field


def _seen_text(name: str, column: object) -> Field:
    """Return the field that a list of text or bytes implies, or raise if the column is anything else."""
    first = column[0] if isinstance(column, list) and column else column
    if not isinstance(column, list) or not isinstance(first, str | bytes):
        raise _no_array_error(name, describe(first), f"leave it out with select, or {_GIVE_SCHEMA}")
    return Field(name, "string" if isinstance(first, str) else "bytes")


def _text_type(field: Field) -> type:
    return str if field.type == "string" else bytes


def _text_parts(field: Field, rows: Any) -> Batch:
    """Return a text column as an array and its companions. None becomes empty, and lists become a Ragged."""
    name, kind = field.name, _text_type(field)
    blank = [] if field.shape else kind()
    filled = [blank if row is None and field.nullable else row for row in rows]
    items = [item for row in filled for item in row] if field.shape else filled
    for item in items:
        if not isinstance(item, kind):
            images = "open with images='bytes', or map it to a type such as uint8[-1,-1,3]"
            raise _no_array_error(name, describe(item), images if field.type == "image" else _GIVE_SCHEMA)
    values, nulls = np.array(items, object), np.array([row is None for row in rows], bool)
    if not field.shape:
        return {name: values, name + MASK: ~nulls} if field.nullable else {name: values}
    lengths = np.array(list(map(len, filled)), np.int64)
    ragged = Ragged(values, np.cumsum([0, *lengths], dtype=np.int64), lengths[:, None])
    return {name: ragged, name + NULL: nulls} if field.nullable else {name: ragged}
