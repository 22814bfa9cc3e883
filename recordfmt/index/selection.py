"""Finding the stored rows that meet a condition, by asking each fragment's index."""

import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from recordfmt.errors import ArgumentError
from recordfmt.index.indexes import Indexes
from recordfmt.index.predicate.checks import Probe, check_tree
from recordfmt.index.predicate.compiler import compile_tree
from recordfmt.index.predicate.lookups import is_lookup, lookup_arguments
from recordfmt.index.predicate.resolve import resolve_condition, resolve_keyword
from recordfmt.index.predicate.tree import Node, Value, field_read_by, join, walk
from recordfmt.index.rowset import RowSet
from recordfmt.kernel.contract import Integers
from recordfmt.runtime.caller import warn_caller

_LONGEST_CACHED = 10_000  # characters; longer SQL is mostly a list of values, which seldom comes again
_MOST_LOOKUPS = 64


class Selection(NamedTuple):
    """The answer to a condition."""

    rows: RowSet  # the stored rows that meet it
    fields: frozenset[str]  # the fields whose value or length it reads


def select_rows(indexes: Indexes, sql: str | None, parameters: object, equals: Mapping[str, object]) -> Selection:
    """Return the stored rows that meet an SQL condition and equal some keywords. One of the two must be given.

    Args:
        indexes: The indexes of the dataset.
        sql: One SQLite condition, or None.
        parameters: The values of its parameters: a sequence for `?`, or a mapping for `:name`.
        equals: For each field, the value that it must have, or a list of which any will do.
    """
    arguments = lookup_arguments(sql, parameters, equals)
    if arguments is not None and (lookup := indexes.lookups.get(arguments.shape)):
        text, fields = lookup
        return Selection(RowSet.of(_matching_rows(indexes, text, arguments.values)), fields)
    try:
        parsed = None if sql is None else _parse_cached(sql) if len(sql) <= _LONGEST_CACHED else _parse(sql)
        conditions = [] if parsed is None else [resolve_condition(indexes, parsed, parameters)]
        conditions += [resolve_keyword(indexes, name, wanted) for name, wanted in equals.items()]
        tree = join("AND", conditions)
        # The names of the columns are the same in every fragment's index, so all get the same SQL.
        text, values = compile_tree(indexes.layout, tree)
        for probe in check_tree(tree):
            _run_probe(indexes, probe)
    except RecursionError:
        raise ArgumentError("the query is nested too deeply") from None
    read = [field for field in map(field_read_by, walk(tree)) if field is not None]
    fields = frozenset([field.name for field in read])
    if arguments is not None and is_lookup(parsed, read):
        if len(indexes.lookups) >= _MOST_LOOKUPS:
            indexes.lookups.clear()
        indexes.lookups[arguments.shape] = text, fields
    return Selection(RowSet.of(_matching_rows(indexes, text, values)), fields)


def _parse(sql: str) -> Node:
    from recordfmt.index.predicate import parser  # sqlglot is slow to import, and keywords do without it

    return parser.parse_condition(sql)


_parse_cached = functools.lru_cache(256)(_parse)  # parsing takes longer than looking up a key


def _run_probe(indexes: Indexes, probe: Probe) -> None:
    """Raise or warn if any row meets a probe's condition."""
    text, values = compile_tree(indexes.layout, probe.condition)
    if any(indexes.ask(shard, f"SELECT 1 FROM records WHERE {text} LIMIT 1", values) for shard in range(len(indexes))):
        if probe.is_fatal:
            raise ArgumentError(probe.message)
        warn_caller(probe.message)


def _matching_rows(indexes: Indexes, condition: str, values: list[Value]) -> Iterator[Integers]:
    """Yield the stored rows that meet a condition, one fragment's at a time."""
    select = f"SELECT group_concat(_row) FROM records WHERE {condition}"
    for shard in range(len(indexes)):
        ((text,),) = indexes.ask(shard, select, values)
        if text:
            yield indexes.parse_rows(shard, text) + indexes.starts[shard]
