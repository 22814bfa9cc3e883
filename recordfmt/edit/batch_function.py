"""Calling the function of `add_fields` on one batch, and checking and encoding its result. Workers do this."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from recordfmt.dataset.columns import column_values, result_columns
from recordfmt.dataset.dataset import Dataset
from recordfmt.dataset.user_code import call_user, name_of
from recordfmt.edit.given_values import infer_field
from recordfmt.errors import SchemaError
from recordfmt.format.record.encoder import make_encoder
from recordfmt.kernel.contract import EVERYTHING, Bytes, Integers
from recordfmt.schema import Field, Schema
from recordfmt.schema.conform import in_schema_order
from recordfmt.writer.columns import InputBatch


class NewFields(NamedTuple):
    """The fields that a function computes. If their types were inferred, no value may be rounded to fit."""

    schema: Schema
    is_inferred: bool

    @property
    def staged_schema(self) -> Schema:
        """The schema of a staged record: its row's id, under a name that no new field has, and then the fields."""
        name = "_row_id"
        while name in self.schema.positions:
            name += "_"
        return Schema([Field(name, "int64"), *self.schema])


@dataclasses.dataclass(frozen=True)
class Request:
    """One batch to compute: some rows of the view, their ids, and the fields, or None if those are to be inferred."""

    rows: Integers
    ids: Integers
    fields: NewFields | None

    def __str__(self) -> str:
        first, last = self.rows[0], self.rows[-1]
        return f"row {first} of the view" if first == last else f"rows {first} to {last} of the view"


class Result(NamedTuple):
    """The staged records of some rows of the view, in a buffer."""

    rows: Integers
    fields: NewFields
    buffer: Bytes
    starts: Integers


class BatchFunction:
    """A user's function with the view that it reads. It answers a `Request` with a `Result`.

    Args:
        view: The function's input.
        function: A function of a batch, or a class of such functions. That is instantiated at the first request.
        arguments: Those of the class.
        keywords: Those of the class.
    """

    def __init__(
        self,
        view: Dataset,
        function: Callable[..., object],
        arguments: tuple[object, ...] = (),
        keywords: Mapping[str, object] | None = None,
    ) -> None:
        self._view, self._given, self._arguments, self._keywords = view, function, arguments, keywords or {}

    @functools.cached_property
    def _function(self) -> Any:
        return self._given(*self._arguments, **self._keywords) if isinstance(self._given, type) else self._given

    def __call__(self, request: Request) -> Result:
        returned = call_user(self._function, (self._view.take(request.rows),), request.__str__)
        try:
            return encode(request, returned)
        except SchemaError as error:
            row = int(request.rows[error.row or 0])
            place = request if error.row is None else f"row {row} of the view"
            message = f"the result of {name_of(self._given)} for {place}: {error}"
            raise SchemaError(message, row=row, field=error.field) from None


def encode(request: Request, returned: object) -> Result:
    """Return the columns for a request as staged records. A SchemaError's `row` counts from the start of the batch."""
    columns = result_columns(returned, len(request.rows))
    fields = request.fields or NewFields(Schema(map(infer_field, columns, columns.values())), is_inferred=True)
    in_schema_order(fields.schema, columns, "result")
    staged, rounding = fields.staged_schema, not fields.is_inferred
    encoder = make_encoder(staged, rounding=rounding)
    for chunk in InputBatch(staged, {staged.fields[0].name: request.ids, **columns}, rounding).chunks():
        try:
            encoder.extend(chunk.columns, 0, chunk.rows, EVERYTHING)
        except SchemaError as error:
            advice = _advice(fields.schema, columns) if fields.is_inferred else ""
            raise SchemaError(f"{error}{advice}", row=chunk.first_row + encoder.reached, field=error.field) from None
    buffer, bounds = encoder.drain()
    # Copied, as many results wait for one checkpoint, and each would hold on to the encoder's spare room.
    return Result(request.rows, fields, buffer[: bounds[-1]].copy(), bounds[:-1].copy())


def _advice(inferred: Schema, columns: Mapping[str, Any]) -> str:
    """Return the end of a message about columns that do not fit the inferred schema, with one that would hold them."""
    before, wider = inferred.spelling(), {field.name: str(_widened(field, columns[field.name])) for field in inferred}
    schema = f"schema={wider}" if wider != before else f"a schema other than {before}"
    return f". The types were inferred from the first batch; pass {schema}"


def _widened(field: Field, column: Any) -> Field:
    """Return a field that also holds a column's values, as far as there is one."""
    if any(value is None for value in column_values(column)):
        field = dataclasses.replace(field, nullable=True)
    with contextlib.suppress(SchemaError, TypeError):  # no type follows from the column, or none from both types
        other = infer_field(field.name, column)
        if field.is_numeric and other.is_numeric and len(field.shape or ()) == len(other.shape or ()):
            sizes = zip(field.shape or (), other.shape or (), strict=True)
            shape = tuple(size if size == other_size else -1 for size, other_size in sizes)
            return Field(field.name, np.result_type(field.dtype, other.dtype).name, shape or None, field.nullable)
    return field
