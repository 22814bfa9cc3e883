"""The stored rows that meet a condition."""

from collections.abc import Mapping
from typing import NamedTuple

from recordfmt.index.conditions import matching_rows
from recordfmt.index.indexes import Indexes
from recordfmt.index.rowset import RowSet
from recordfmt.index.tokens import tokenize


class Selection(NamedTuple):
    """The answer to a condition."""

    rows: RowSet  # the stored rows that meet it
    fields: frozenset[str]  # the fields whose value or length it reads


def select_rows(indexes: Indexes, sql: str | None, parameters: object, equals: Mapping[str, object]) -> Selection:
    """Return the stored rows that meet the SQL condition, if any, and whose fields have the values in `equals`."""
    parameters = list(parameters) if hasattr(parameters, "__next__") else parameters  # type: ignore[call-overload]
    rows = RowSet.of([matching_rows(indexes, sql, parameters, equals)])
    tokens = [] if sql is None else tokenize(sql, parameters, indexes)
    fields = {token.value.name for token in tokens if token.kind == "c"}
    words = {token.value for token in tokens if token.kind == "x"}
    fields |= {column.field.name for column in indexes.layout.lengths if f'"{column.name}"' in words}
    return Selection(rows, frozenset({*fields, *equals}))
