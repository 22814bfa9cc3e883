"""Finding the stored rows that meet a user's condition: parsing it, checking it, and handing it to the `planner`."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.index.indexes import Indexes
from recordfmt.index.names import Subject, field_of
from recordfmt.index.planner import Planner, unplanned_matches
from recordfmt.index.predicate.checks import Probe, check_tree, plain_conjuncts
from recordfmt.index.predicate.compiler import compile_tree
from recordfmt.index.predicate.direct import b_tree_searches, subjects_read
from recordfmt.index.predicate.long_lists import LongLists
from recordfmt.index.predicate.lookups import is_lookup, lookup_arguments
from recordfmt.index.predicate.resolve import resolve_condition, resolve_keyword
from recordfmt.index.predicate.scope import Scope
from recordfmt.index.predicate.tree import Node, Value, join
from recordfmt.index.rowset import RowSet
from recordfmt.index.sql_search import SqlSearch
from recordfmt.runtime.caller import warn_caller
from recordfmt.table.catalog import ROW_ID

_LONGEST_CACHED = 10_000  # characters; longer SQL is mostly a list of values, which seldom comes again
_MOST_LOOKUPS = 64


class Selection(NamedTuple):
    """The answer to a condition."""

    rows: RowSet  # the stored rows that meet it
    fields: frozenset[str]  # the fields whose value or length it reads
    subjects: frozenset[Subject]  # just what it reads of them: values, measures and paths


class Lookup(NamedTuple):
    """A condition that is ready to run again, given other values for its `?`."""

    search: SqlSearch
    is_one_search: bool  # whether B-trees find its matches at a cost that is in proportion to their number
    fields: frozenset[str]  # as in `Selection`
    subjects: frozenset[Subject]


def select_rows(
    indexes: Indexes, sql: str | None, parameters: object, equals: Mapping[str, object], within: RowSet | None = None
) -> Selection:
    """Return the stored rows that meet an SQL condition and equal some keywords. One of the two must be given.

    Args:
        indexes: The indexes of the dataset.
        sql: One SQLite condition, or None.
        parameters: The values of its parameters: a sequence for `?`, or a mapping for `:name`.
        equals: For each field, the value that it must have, or a list of which any will do.
        within: The only stored rows to look at, or None for all.
    """
    arguments = lookup_arguments(sql, parameters, equals)
    lookup = None if arguments is None else indexes.lookups.get(arguments.shape)
    if arguments and lookup and (rows := _look_up(indexes, lookup, arguments.values, within)) is not None:
        return Selection(rows, lookup.fields, lookup.subjects)
    try:
        parsed = None if sql is None else _parse_cached(sql) if len(sql) <= _LONGEST_CACHED else _parse(sql)
        conditions = [] if parsed is None else [resolve_condition(indexes, parsed, parameters)]
        conditions += [resolve_keyword(indexes, name, wanted) for name, wanted in equals.items()]
        tree, lists = join("AND", conditions), LongLists()
        compile_tree(Scope([indexes.names]), tree, lists=lists)  # whose errors must not depend on how it is run
        rows = _checked_rows(Planner(indexes, lists), tree, within)
    except RecursionError:
        raise ArgumentError("the query is nested too deeply") from None
    except (ArgumentError, SchemaError) as error:
        if sql is None:
            raise
        from recordfmt.index.predicate.mistakes import explained

        raise explained(error, sql, indexes.schema) from None
    subjects = subjects_read(tree)
    fields = frozenset([field_of(subject).name for subject in subjects if subject is not ROW_ID])
    is_new_lookup = not lookup and not any(map(indexes.files.is_scanned, subjects))
    if arguments and is_new_lookup and is_lookup(parsed, map(field_of, subjects)):
        if len(indexes.lookups) >= _MOST_LOOKUPS:
            indexes.lookups.clear()
        is_one_search = any(search.rest is None for search in b_tree_searches(tree))
        indexes.lookups[arguments.shape] = Lookup(SqlSearch(indexes, tree, lists), is_one_search, fields, subjects)
    return Selection(rows, fields, subjects)


def _parse(sql: str) -> Node:
    from recordfmt.index.predicate import parser  # sqlglot is slow to import, and keywords do without it

    return parser.parse_condition(sql)


_parse_cached = functools.lru_cache(256)(_parse)  # parsing takes longer than looking up a key


def _look_up(indexes: Indexes, lookup: Lookup, values: list[Value], within: RowSet | None) -> RowSet | None:
    """Return the rows that a recent lookup finds with new values, or None if the planner must choose a way."""
    few = unplanned_matches(indexes, within)
    if few is not None and not lookup.is_one_search:
        return None
    limit = indexes.catalog.rows if few is None else few
    return lookup.search.look_up(values, limit) if within is None else lookup.search.few_rows(limit, within, values)


def _checked_rows(planner: Planner, tree: Node, within: RowSet | None) -> RowSet:
    """Return the rows that meet a condition, and raise or warn if it would mislead for any row that it could keep."""
    if not (probes := check_tree(tree)):
        return planner.rows(tree, within)
    required = plain_conjuncts(tree)

    def is_met(probe: Probe) -> bool:
        return planner.has_rows(probe.condition, required, within)

    for probe in probes:
        if probe.is_fatal and is_met(probe):
            raise ArgumentError(probe.message)
    rows = planner.rows(tree, within)
    for probe in probes:  # last, so that they can use any columns that the condition has built
        if not probe.is_fatal and is_met(probe):
            warn_caller(probe.message)
    return rows
