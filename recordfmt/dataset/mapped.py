"""The view of a user's function."""

import copy
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from recordfmt.dataset import collate
from recordfmt.dataset.dataset import Dataset, View
from recordfmt.dataset.draws import Draws
from recordfmt.errors import ArgumentTypeError, SchemaError
from recordfmt.format.record import Batch, Record
from recordfmt.kernel.contract import Integers
from recordfmt.runtime.timing import SPENT
from recordfmt.schema import Schema
from recordfmt.schema.conform import conform
from recordfmt.schema.refusal import describe


def call_user(function: Callable[..., Any], arguments: tuple[Any, ...], place: Callable[[], str]) -> Any:
    """Its exceptions keep their type and traceback, and gain a note of the place."""
    start, decoding, inner = time.perf_counter(), SPENT.decoding, SPENT.function
    try:
        return function(*arguments)
    except StopIteration as error:  # which would end a loop over the data as if all was well
        raise RuntimeError(f"{_name_of(function)} raised StopIteration for {place()}") from error
    except Exception as error:
        error.add_note(f"recordfmt: raised by {_name_of(function)} for {place()}")
        raise
    finally:
        SPENT.decoding, SPENT.function = decoding, inner + time.perf_counter() - start


def _name_of(function: Any) -> str:
    function = getattr(function, "func", function)
    return str(getattr(function, "__qualname__", type(function).__qualname__))


class Mapped(View):
    def __init__(
        self, parent: Dataset, function: Callable[..., Any], schema: Mapping[str, Any] | None, random: bool
    ) -> None:
        if not callable(function):
            raise ArgumentTypeError(f"map needs a function, not {describe(function)}")
        super().__init__(parent, len(parent))
        self._function, self._random = function, random
        self._declared = self._schema = None if schema is None else Schema.parse(schema)
        self._columns: list[str] | None = None
        self._is_whole = parent._is_whole
        self._random_maps += random

    @property
    def schema(self) -> dict[str, str] | None:
        return None if self._schema is None else self._schema.spelling()

    def _records(self, rows: Integers, draws: Draws | None) -> list[Record]:
        records = self._parent._records(rows, draws)
        if self._random:
            draws = draws or self._parent._draws(rows)
        for at, record in enumerate(records):
            arguments = (record, draws.generator(at, self._random_maps)) if draws and self._random else (record,)
            records[at] = self._apply(arguments, rows[at : at + 1])
        return records

    def _apply(self, arguments: tuple[Any, ...], row: Integers) -> Any:
        def place() -> str:
            stored = self._stored_rows(row)[0]
            return f"row {row[0]}" + (f" (stored row {stored})" if stored != row[0] else "")

        result = call_user(self._function, arguments, place)
        try:
            if result is None:
                raise SchemaError("it is None, where the function must return the record")
            if self._declared is not None:
                result = conform(self._declared, result)
            for name in self._columns or ():
                if not isinstance(result, Mapping) or name not in result:
                    raise SchemaError(f"there is no field {name!r} to select", field=name)
        except SchemaError as error:
            message = f"the result of {_name_of(self._function)} for {place()}: {error}"
            raise SchemaError(message, row=int(row[0]), field=error.field) from None
        return result if self._columns is None else {name: result[name] for name in self._columns}

    def _batch(self, rows: Integers, draws: Draws | None) -> Batch:
        records = self._records(rows, draws)
        return collate.by_values(records, rows) if self._schema is None else collate.by_schema(self._schema, records)

    def _project(self, columns: str | Iterable[str] | None, images: str | None) -> Dataset:
        """The function gets its records as before."""
        if columns is None:
            return self
        view = copy.copy(self)
        view._columns = [columns] if isinstance(columns, str) else list(columns)
        if self._schema is not None:
            view._schema = Schema(self._schema.pick(view._columns))
        return view

    def _recipe(self, maps: bool) -> str:
        own = f".{'random_map' if self._random else 'map'}({_name_of(self._function)})"
        return self._parent._recipe(maps) + own * maps

    def _stored_rows(self, rows: Integers, field: str | None = None) -> Integers:
        return self._parent._stored_rows(rows, field)

    def _are_among(self, rows: Integers, stored: Integers) -> Any:
        return self._parent._are_among(rows, stored)

    def _draws(self, rows: Integers) -> Draws:
        return self._parent._draws(rows)

    def _part_sizes(self) -> list[int] | None:
        return self._parent._part_sizes()
