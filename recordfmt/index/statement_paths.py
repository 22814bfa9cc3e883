"""Names with dots in a statement for `recordfmt query`, such as `meta.source`, which SQLite would take for a table's.

They are replaced with the names of single columns and tables before `statement` reads the text.
"""

from collections.abc import Iterator
from typing import NamedTuple

from recordfmt.errors import SchemaError
from recordfmt.format.index import quote
from recordfmt.format.key_paths import KeyPath, NamePart, find_parts, split_name
from recordfmt.format.path_cells import Kind
from recordfmt.index.indexed_path import IndexedPath, kinds_text
from recordfmt.index.indexes import Indexes
from recordfmt.index.measures import MEASURES
from recordfmt.index.predicate.tree import Call, Name, Node, Span
from recordfmt.schema import Field

_ITEMS = "items_"


class Replacement(NamedTuple):
    """The one name that stands for a stretch of a statement."""

    span: Span
    name: str
    path: IndexedPath | None = None  # whose column or table that is


def stand_in(path: IndexedPath) -> Field:
    """Return a field whose column is like a path's in a query. Only a large integer needs converting to be compared."""
    has_large_integers = Kind.LARGE_INTEGERS in path.kinds | path.item_kinds and len(path.families) == 1
    return Field(path.name, "uint64" if has_large_integers else "msgpack")


def dotted_names(indexes: Indexes, nodes: list[Node]) -> Iterator[Replacement]:
    """Yield a replacement for each name of a path, of its table of items, or of a field with dots in it.

    The name of a table or an alias wins: `meta.label` is a column of `records AS meta`, as it is in release 1.
    """
    names = list(dict.fromkeys(node for node in nodes if isinstance(node, Name)))
    measured = {one for node in nodes if isinstance(node, Call) and node.function in MEASURES for one in node.operands}
    tables = {"main", "records", "nans"}
    tables.update(name.text.lower() for name in names if len(name.parts) == 1 and name not in measured)
    aliases = {name.text for name in names if name.is_alias}
    for name in names:
        first = next((at for at, part in enumerate(name.parts) if part.text.lower() not in tables), -1)
        parts, span = list(name.parts[first:]), (name.starts[first], name.span[1])
        if len(parts) == 1:
            if name.text in indexes.schema.positions or name.text in aliases:
                continue
            parts = split_name(name.text)  # it may be a whole path in one pair of quotes
        found = find_parts(indexes.schema, parts)
        if isinstance(found, Field) and len(parts) > 1:
            yield Replacement(span, found.name)
        elif isinstance(found, KeyPath):
            named = indexes.path(found)
            yield Replacement(span, _column(indexes, named), named)
        elif path := _path_of_items(indexes, name):
            yield Replacement((name.starts[0], name.span[1]), indexes.layout.items_table(path.items), path)


def _column(indexes: Indexes, path: IndexedPath) -> str:
    if path.has_lists:
        where = f"the table {quote(_ITEMS + path.name)}, with the columns _row and value"
        raise SchemaError(f"the path {path.name!r} has lists; its items are in {where}", field=path.name)
    return indexes.layout.path_column(path.column)


def _path_of_items(indexes: Indexes, name: Name) -> IndexedPath | None:
    """Return the path whose table of items a name such as `items_messages.role` stands for, or None."""
    first, *others = name.parts
    rest = first.text.removeprefix(_ITEMS)
    if rest == first.text or (rest in indexes.layout.columns.values() and not others):
        return None
    found = find_parts(indexes.schema, [NamePart(rest, first.is_quoted), *others] if others else split_name(rest))
    return indexes.path(found) if isinstance(found, KeyPath) else None


def path_caveats(path: IndexedPath, is_asked_for_nan: bool) -> Iterator[str]:
    """Yield a warning for each way in which a path's values may make a result mislead."""
    kinds = path.kinds | path.item_kinds
    if len(families := path.families - {Kind.MAPS}) > 1:
        yield (
            f"the path {path.name!r} has {kinds_text(families)}; SQL sorts all numbers before text, and converts one "
            "to the other as it computes, so tell them apart with typeof()"
        )
    if Kind.MAPS in kinds:
        yield f"the path {path.name!r} has maps, which SQL takes for NULL; index a key within them"
    if Kind.NANS in kinds and not is_asked_for_nan:
        name = "value" if path.has_lists else path.name
        yield f"the path {path.name!r} has NaN, which SQL takes for NULL; isnan({name}) tells those rows apart"
    if Kind.LARGE_INTEGERS in kinds:
        yield f"the path {path.name!r} has integers from 2^63, which SQL holds as text of 20 digits"
