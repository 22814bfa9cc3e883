"""Reusing the SQL of a lookup, such as `where("id = ?", [key])` or `where(id=key)`, for other keys.

Compiling a condition takes about as long as finding one row. In a lookup, every value reaches SQLite just as it was
given, so its SQL depends only on the condition's text, the keywords' names and the types of the values.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from recordfmt.index.predicate.tree import COMPARISONS, Name, Node, Operation, Parameter, Value, walk
from recordfmt.index.predicate.values import fits_sqlite
from recordfmt.schema import Field
from recordfmt.table.catalog import ROW_ID


class Arguments(NamedTuple):
    """The arguments of one call of `where`, split into what its SQL depends on and what is bound to that SQL."""

    shape: Hashable
    values: list[Value]


def lookup_arguments(sql: str | None, parameters: object, equals: Mapping[str, object]) -> Arguments | None:
    """Return the arguments of `where` if SQLite can take each value with no conversion or check, and else None."""
    if not isinstance(parameters, (list, tuple)) or (sql is None and parameters):
        return None
    values: list[Any] = [*parameters, *equals.values()]
    for value in values:
        if not (fits_sqlite(value) if type(value) is int else type(value) is str and value.isascii()):
            return None
    return Arguments((sql, *equals, *map(type, values)), values)


def is_lookup(parsed: Node | None, fields: Iterable[Field]) -> bool:
    """Return whether a parsed condition, or None for keywords alone, binds its parameters once each and in order."""
    # An integer is converted before it is compared with a float, and a row id becomes a record's number. A value
    # that is compared with a path becomes one or more cells.
    if any(field.is_float or field is ROW_ID or field.type == "msgpack" for field in fields):
        return False
    if parsed is None:
        return True
    keys = [node.key for node in walk(parsed) if isinstance(node, Parameter)]
    return _compares_names_with_parameters(parsed) and keys == list(range(1, len(keys) + 1))


def _compares_names_with_parameters(node: Node) -> bool:
    if not isinstance(node, Operation):
        return False
    if node.operator in ("AND", "OR"):
        return all(map(_compares_names_with_parameters, node.operands))
    return node.operator in COMPARISONS and list(map(type, node.operands)) == [Name, Parameter]
