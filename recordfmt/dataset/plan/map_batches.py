"""The node behind `map_batches`: a user's function of many rows at once."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from recordfmt.dataset import collate
from recordfmt.dataset.columns import column_values, conform_column, field_of_array, record_values, result_columns
from recordfmt.dataset.plan.map import FunctionNode
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.user_code import call_user, name_of
from recordfmt.errors import SchemaError
from recordfmt.format.record import Batch, Record
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field
from recordfmt.schema.conform import in_schema_order
from recordfmt.schema.infer import Inference


class BatchResult(NamedTuple):
    """What the function gave for one batch.

    Attributes:
        columns: Lists, arrays and `Ragged`s with a value for each row. With a schema, they have a scan's form.
        fields: The field of each column that has a type of its own: an array, or a list of the input that came back.
    """

    columns: Batch
    fields: dict[str, Field]

    def records(self) -> list[Record]:
        """Return the rows. As from a scan, a scalar is a Python number and a masked row is None."""
        rows = zip(*map(record_values, self.columns.values()), strict=True)
        return [dict(zip(self.columns, values, strict=True)) for values in rows]


class MapBatches(FunctionNode):
    """A node that calls a function once for each request, with its child's batch of those rows."""

    def records(self, request: ReadRequest) -> list[Record]:
        return self.result(request).records() if len(request.rows) else []

    def stream(self, request: ReadRequest) -> Iterator[Record]:
        yield from self.records(request)  # in one call, so that a later map does not change how rows are batched

    def batch(self, request: ReadRequest) -> Batch:
        schema = self.properties.schema
        if not len(request.rows):  # which many functions would fail on
            return {} if schema is None else collate.by_schema(schema, [], self.properties.rgb_fields)
        columns, fields = self.result(request)
        if schema is not None:
            return columns
        return {name: one if name in fields else _stacked(name, one, request.rows) for name, one in columns.items()}

    def maps_batches(self) -> bool:
        return True

    def reads_batches(self, for_batch: bool) -> bool:
        return True

    def result(self, request: ReadRequest) -> BatchResult:
        """Call the function with some rows, of which there is at least one, and return its checked result."""
        return self._result_for(self.child.batch(request), request.rows)

    def _result_for(self, batch: Batch, rows: Integers) -> BatchResult:
        typed_lists = self._typed_lists(batch)
        returned = call_user(self.function, (batch,), lambda: self._places(rows))
        try:
            columns = self._checked(result_columns(returned, len(rows)))
        except SchemaError as error:
            row = int(rows[error.row or 0])
            place = self._places(rows) if error.row is None else self._place(row)
            message = f"the result of {name_of(self.function)} for {place}: {error}"
            raise SchemaError(message, row=row, field=error.field) from None
        fields = {name: field_of_array(name, one) or _same_as(name, one, typed_lists) for name, one in columns.items()}
        return BatchResult(columns, {name: field for name, field in fields.items() if field is not None})

    def _typed_lists(self, batch: Batch) -> list[tuple[Field, list[object]]]:
        """Return each list of a batch whose field is known, as a copy that the function cannot change."""
        fields = (field for field in self.child.properties.schema or () if field.type != "image")
        return [(field, list(batch[field.name])) for field in fields if isinstance(batch.get(field.name), list)]

    def _checked(self, columns: Batch) -> Batch:
        """Return the selected columns, in the form of the declared schema if there is one."""
        if self._declared is not None:
            given = zip(self._declared, in_schema_order(self._declared, columns, "result"), strict=True)
            columns = {field.name: conform_column(field, column) for field, column in given}
        for name in self.selected or ():
            if name not in columns:
                raise SchemaError(f"there is no field {name!r} to select", field=name)
        return columns if self.selected is None else {name: columns[name] for name in self.selected}

    def _places(self, rows: Integers) -> str:
        if len(rows) == 1:
            return self._place(int(rows[0]))
        if (np.diff(rows) == 1).all():
            return f"rows {rows[0]} to {rows[-1]}"
        return f"the batch of rows {rows.tolist()}"


class InstanceOf:
    """A callable that stands for the instance of a user's class, which each process makes at its first call."""

    def __init__(self, user_class: type) -> None:
        self.func = self.__wrapped__ = user_class  # under the names that `name_of` and `fingerprint` look for
        self._instance: Any = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type["InstanceOf"], tuple[type]]:
        return InstanceOf, (self.func,)

    def __call__(self, batch: Batch) -> object:
        if self._instance is None:
            with self._lock:
                self._instance = self.func() if self._instance is None else self._instance
        return self._instance(batch)


def _same_as(name: str, column: Any, typed_lists: list[tuple[Field, list[object]]]) -> Field | None:
    """Return a field with the type of the input's list that holds the very same objects as a column, if one does."""
    for field, values in sorted(typed_lists, key=lambda pair: pair[0].name != name):
        is_blank = field.name != name and all(value is None for value in values)  # which shows nothing
        if not is_blank and all(value is other for value, other in zip(values, column, strict=True)):
            return Field(name, field.type, field.shape, field.nullable)
    return None


def _stacked(name: str, column: Any, rows: Integers) -> Any:
    """Return a column with no type: lists of numbers as a `Ragged`, and any other values as `map` would give them."""
    values = list(column_values(column))
    if all(isinstance(value, list | tuple | None) for value in values):
        inference = Inference()
        with contextlib.suppress(SchemaError):  # they make no arrays, or are all empty
            for value in values:
                inference.see({name: value})
            if (field := inference.schema().fields[0]).is_numeric:
                return conform_column(field, values)
        return values
    return collate.stack(name, values, rows)
