"""Finding the stored rows that meet a condition, by asking each fragment's index."""

import functools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.format.index import PathColumn
from recordfmt.format.key_paths import KeyPath
from recordfmt.index.files import IndexFiles
from recordfmt.index.indexes import Indexes
from recordfmt.index.names import field_of
from recordfmt.index.predicate.checks import Probe, check_tree
from recordfmt.index.predicate.compiler import compile_tree
from recordfmt.index.predicate.lookups import is_lookup, lookup_arguments
from recordfmt.index.predicate.resolve import resolve_condition, resolve_keyword
from recordfmt.index.predicate.scope import Scope
from recordfmt.index.predicate.tree import Node, Value, join, subject_read_by, walk
from recordfmt.index.rowset import RowSet
from recordfmt.kernel.contract import Integers
from recordfmt.runtime.caller import warn_caller
from recordfmt.schema import Field
from recordfmt.table.catalog import ROW_ID

if TYPE_CHECKING:
    from recordfmt.index.edited_search import EditedSearch

_LONGEST_CACHED = 10_000  # characters; longer SQL is mostly a list of values, which seldom comes again
_MOST_LOOKUPS = 64


class Selection(NamedTuple):
    """The answer to a condition."""

    rows: RowSet  # the stored rows that meet it
    fields: frozenset[str]  # the fields whose value or length it reads
    paths: frozenset[KeyPath]  # the paths into those that it reads


class Query(NamedTuple):
    """A condition that is ready to run, given the values of its `?`."""

    condition: str  # the SQL for the index of any shard in an unedited catalog, which all have the same names
    files: IndexFiles  # on which it runs
    search: "EditedSearch | None"  # what runs in its place, if that SQL will not do
    fields: frozenset[str]  # the stored fields whose value or length it reads
    paths: frozenset[KeyPath]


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
        return _answer(indexes, lookup, arguments.values)
    try:
        parsed = None if sql is None else _parse_cached(sql) if len(sql) <= _LONGEST_CACHED else _parse(sql)
        conditions = [] if parsed is None else [resolve_condition(indexes, parsed, parameters)]
        conditions += [resolve_keyword(indexes, name, wanted) for name, wanted in equals.items()]
        tree = join("AND", conditions)
        text, values = compile_tree(Scope([indexes.names]), tree)
        for probe in check_tree(tree):
            _run_probe(indexes, probe)
    except RecursionError:
        raise ArgumentError("the query is nested too deeply") from None
    except (ArgumentError, SchemaError) as error:
        if sql is None:
            raise
        from recordfmt.index.predicate.mistakes import explained

        raise explained(error, sql, indexes.schema) from None
    read = _fields_read(tree)
    fields = frozenset([field.name for field in read if field is not ROW_ID])
    query = Query(text, _files_for(indexes, tree), _edited_search(indexes, tree, read), fields, _paths_read(tree))
    if arguments is not None and is_lookup(parsed, read):
        if len(indexes.lookups) >= _MOST_LOOKUPS:
            indexes.lookups.clear()
        indexes.lookups[arguments.shape] = query
    return _answer(indexes, query, values)


def _parse(sql: str) -> Node:
    from recordfmt.index.predicate import parser  # sqlglot is slow to import, and keywords do without it

    return parser.parse_condition(sql)


_parse_cached = functools.lru_cache(256)(_parse)  # parsing takes longer than looking up a key


def _run_probe(indexes: Indexes, probe: Probe) -> None:
    """Raise or warn if any row meets a probe's condition."""
    text, values = compile_tree(Scope([indexes.names]), probe.condition)
    if search := _edited_search(indexes, probe.condition, _fields_read(probe.condition)):
        is_met = any(map(len, search.matching_rows(values)))
    else:
        select = f"SELECT 1 FROM records WHERE {text} LIMIT 1"
        files = _files_for(indexes, probe.condition)
        is_met = any(files.ask(shard, select, values) for shard in range(len(indexes)))
    if is_met and probe.is_fatal:
        raise ArgumentError(probe.message)
    if is_met:
        warn_caller(probe.message)


def _files_for(indexes: Indexes, tree: Node) -> IndexFiles:
    return indexes.files.covering([subject for subject in map(subject_read_by, walk(tree)) if subject is not None])


def _fields_read(tree: Node) -> list[Field]:
    return [field_of(subject) for subject in map(subject_read_by, walk(tree)) if subject is not None]


def _paths_read(tree: Node) -> frozenset[KeyPath]:
    subjects = map(subject_read_by, walk(tree))
    return frozenset([KeyPath(one.field.name, one.keys) for one in subjects if isinstance(one, PathColumn)])


def _edited_search(indexes: Indexes, tree: Node, read: list[Field]) -> "EditedSearch | None":
    """Return the search for a condition, or None if each shard's index can answer it just as it is."""
    if not (indexes.catalog.is_edited or any(field is ROW_ID for field in read)):
        return None
    from recordfmt.index.edited_search import EditedSearch

    return EditedSearch(indexes.sources, tree)


def _answer(indexes: Indexes, query: Query, values: list[Value]) -> Selection:
    rows = query.search.matching_rows(values) if query.search else _matching_rows(indexes, query, values)
    return Selection(RowSet.of(rows), query.fields, query.paths)


def _matching_rows(indexes: Indexes, query: Query, values: list[Value]) -> Iterator[Integers]:
    """Yield the stored rows of an unedited catalog that meet a condition, one fragment's at a time."""
    select, files = f"SELECT group_concat(_row) FROM records WHERE {query.condition}", query.files
    for shard in range(len(indexes)):
        ((text,),) = files.ask(shard, select, values)
        if text:
            yield files.parse_records(shard, text) + indexes.starts[shard]
