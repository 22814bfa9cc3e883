"""The plan of `Dataset.lookup`: the one row that has each key, in the order of the keys.

`where` finds the rows, so keys compare as they do there. Each row's own value then says which key it belongs to.
"""

import math
import reprlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from recordfmt.dataset import view_columns
from recordfmt.dataset.filtering import matching_rows
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.pick import pick
from recordfmt.dataset.selectors import RowList
from recordfmt.errors import ArgumentError, ArgumentTypeError
from recordfmt.index.predicate.tree import Value
from recordfmt.index.predicate.values import is_narrow_float, plain_value, rounded
from recordfmt.kernel.contract import Integers
from recordfmt.schema.numbers import series_items

_NO_KEY = -1
_SHOWN_ROWS = 3

# The values that one field has in the keys. An array is one of integers, which need no Python object for each.
Column: TypeAlias = list[Value] | NDArray[np.integer[Any]]
Keys: TypeAlias = Mapping[str, Column]


class _Matches(NamedTuple):
    """Each pair of a key and a row that has it."""

    keys: Integers  # positions among the keys
    rows: Integers
    fields: tuple[str, ...]  # the stored fields that were read


def lookup(given: Mapping[str, object], node: Node) -> Node:
    """Return the plan of `Dataset.lookup`."""
    if not given:
        raise ArgumentTypeError("lookup takes a field with its keys, as in lookup(id=[3, 1])")
    keys = {name: _column(name, values) for name, values in given.items()}
    if len(keys) > 1 and len(set(map(len, keys.values()))) > 1:
        lengths = " and ".join(f"{len(column):,} for {name!r}" for name, column in keys.items())
        raise ArgumentError(f"the fields of a compound key need equally many values, but there are {lengths}")
    return looked_up(keys, node)


def looked_up(keys: Keys, node: Node) -> Node:
    """Return the plan for keys that `lookup` has checked and copied."""
    if _count(keys) == 1:  # to which every row that is found belongs
        found = matching_rows(node, None, (), {name: _value(column, 0) for name, column in keys.items()})
        if len(found) == 1:
            return pick(node, found, partial(looked_up, keys))
        rows = found.many(np.arange(len(found)))
        matches = _Matches(np.zeros(len(rows), np.int64), rows, found.condition_fields)
    else:
        matches = _match_integers(keys, node) if _are_integers(keys, node) else _match_values(keys, node)
    return pick(node, RowList(_row_of_each(keys, matches), matches.fields), partial(looked_up, keys))


def _column(name: str, given: object) -> Column:
    """Return a copy of one keyword's values, since the caller may change them."""
    if type(given) is int or type(given) is str:
        return [given]
    if isinstance(given, set | frozenset):
        raise ArgumentTypeError(f"lookup keeps the order of its keys, but those for {name!r} are a set; sort them")
    if type(given) is np.ndarray and given.ndim == 1 and given.dtype.kind in "iu":
        return given.copy()
    items = list(given) if isinstance(given, Iterator) else series_items(given) if hasattr(given, "__len__") else None
    values = plain_value(given if items is None else items)
    return values if isinstance(values, list) else [values]


def _count(keys: Keys) -> int:
    return len(next(iter(keys.values())))


def _value(column: Column, position: int) -> Value:
    return column[position] if isinstance(column, list) else int(column[position])


def _are_integers(keys: Keys, node: Node) -> bool:
    """Return whether the keys are one array of integers, and each row has one integer to compare them with."""
    (name, column), *others = keys.items()
    if others or isinstance(column, list) or node.properties.windows:
        return False
    schemas = [one.catalog.schema for one in node.properties.catalogs]
    fields = [schema[name] for schema in schemas if name in schema.positions]
    are_plain = all(one.is_numeric and not one.is_float and one.shape is None for one in fields)
    return _is_row_id(node, name) or (are_plain and len(fields) == len(schemas))


def _is_row_id(node: Node, name: str) -> bool:
    return node.properties.catalogs[0].indexes.is_row_id(name)


def _row_ids(node: Node) -> Integers:
    return node.properties.row_ids(node.stored_rows(np.arange(node.properties.length)))


def _match_integers(keys: Keys, node: Node) -> _Matches:
    """Match an array of integers with the rows, by bisection."""
    ((name, column),) = keys.items()
    assert not isinstance(column, list)
    order = np.argsort(column, kind="stable")
    rising = column[order]
    if len(repeats := np.flatnonzero(rising[1:] == rising[:-1])):
        first = repeats[order[repeats + 1].argmin()]
        raise _asked_twice(keys, order[first], order[first + 1])
    found = matching_rows(node, None, (), {name: rising})
    view, positions = pick(node, found), [np.zeros(0, np.int64)]
    if len(found):
        chunks = [_row_ids(view)] if _is_row_id(node, name) else _numbers(view, name)
        positions += (order[np.searchsorted(rising, values.astype(rising.dtype))] for values in chunks)
    return _Matches(np.concatenate(positions), found.many(np.arange(len(found))), found.condition_fields)


def _numbers(view: Node, name: str) -> Iterable[NDArray[Any]]:
    return (chunk.values for chunk in view_columns.numbers(view, name).chunks())


def _match_values(keys: Keys, node: Node) -> _Matches:
    """Match keys of any kind with the rows, through a dict."""
    position_of = _positions(keys, node)
    if node.properties.windows and position_of:  # a window has a key only if all its rows have that very one
        return _match_one_by_one(keys, node)
    found = matching_rows(node, None, (), keys)
    rows = found.many(np.arange(len(found)))
    if not len(rows):
        return _Matches(rows, rows, found.condition_fields)
    columns = [_stored_values(pick(node, found), name) for name in keys]
    if any(owners is not None for _, owners in columns):
        (column, *others), (_, owners) = keys.values(), columns[0]
        if others or None in column:  # a list that is None has no items to be known by
            return _match_one_by_one(keys, node)
        rows = rows[owners]
    stored = _combined([values for values, _ in columns])
    positions = np.fromiter((position_of.get(key, _NO_KEY) for key in stored), np.int64, len(rows))
    return _Matches(positions[positions != _NO_KEY], rows[positions != _NO_KEY], found.condition_fields)


def _match_one_by_one(keys: Keys, node: Node) -> _Matches:
    """Match keys with the rows by one query for each."""
    rows = []
    for position in range(_count(keys)):
        found = matching_rows(node, None, (), {name: _value(column, position) for name, column in keys.items()})
        rows.append(found.many(np.arange(len(found))))
    positions = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    return _Matches(positions, np.concatenate(rows), found.condition_fields)


def _positions(keys: Keys, node: Node) -> dict[Hashable, int]:
    """Return each key's position, by the value that a row with it has. Refuse a key that is there twice."""
    schema, columns = node.properties.catalogs[0].catalog.schema, []
    for name, column in keys.items():
        values: list[Value] = column if isinstance(column, list) else column.tolist()
        if name in schema.positions and is_narrow_float(field := schema[name]):
            values = [rounded(field, one) if isinstance(one, float) and math.isfinite(one) else one for one in values]
        columns.append(_with_one_nan(values))
    position_of: dict[Hashable, int] = {}
    for position, key in enumerate(_combined(columns)):
        if (first := position_of.setdefault(key, position)) != position:
            raise _asked_twice(keys, first, position)
    return position_of


def _stored_values(view: Node, name: str) -> tuple[list[Value], Integers | None]:
    """Return each row's value or, if there are lists, each row's distinct items and the row of each."""
    if _is_row_id(view, name):
        return _row_ids(view).tolist(), None
    classes = view_columns.classes(view, name)
    values = _with_one_nan(classes.values())
    owners = None if classes.owners is None else classes.owners.whole().astype(np.int64)
    return list(map(values.__getitem__, classes.codes.whole().tolist())), owners


def _with_one_nan(values: list[Value]) -> list[Value]:
    """Return values in which every NaN is the same object, which a dict then finds."""
    return [value if value == value else math.nan for value in values]


def _combined(columns: list[list[Value]]) -> Iterable[Hashable]:
    return columns[0] if len(columns) == 1 else zip(*columns, strict=True)


def _row_of_each(keys: Keys, matches: _Matches) -> Integers:
    """Return the row of each key, or raise the error for the first key that has none or several."""
    counts = np.bincount(matches.keys, minlength=_count(keys))
    if len(missing := np.flatnonzero(counts == 0)):
        others = f", and {len(missing) - 1:,} more of the {len(counts):,} keys are missing" if len(missing) > 1 else ""
        raise ArgumentError(f"no row has {_spell(keys, missing[0])}{others}; `where` gives the rows that there are")
    if len(shared := np.flatnonzero(counts > 1)):
        own = np.sort(matches.rows[matches.keys == shared[0]])
        shown = ", ".join([*map(str, own[:_SHOWN_ROWS].tolist()), *(["..."] if len(own) > _SHOWN_ROWS else [])])
        raise ArgumentError(
            f"{len(own):,} rows have {_spell(keys, shared[0])} (rows {shown}), where lookup needs one; "
            "`where` gives them all"
        )
    rows = np.empty(len(counts), np.int64)
    rows[matches.keys] = matches.rows
    return rows


def _asked_twice(keys: Keys, first: int, second: int) -> ArgumentError:
    return ArgumentError(
        f"the key {_spell(keys, second)} is repeated, at positions {first} and {second}; to have a row twice, look it "
        "up once and use `subset`"
    )


def _spell(keys: Keys, position: int) -> str:
    """Return one key as the keywords that ask for it."""
    shortened = reprlib.Repr()
    shortened.maxstring = shortened.maxother = 200
    return ", ".join(f"{name}={shortened.repr(_value(column, position))}" for name, column in keys.items())
