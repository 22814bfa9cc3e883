"""Finding the rows of a plan that meet the condition of `Dataset.where`.

Each catalog is asked by itself, so the datasets of a list need to agree only in the fields that are asked about.
"""

import math
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from recordfmt.dataset.index_queries import warn_if_replaced
from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.pick import Pick
from recordfmt.dataset.rows import chunks
from recordfmt.dataset.selectors import HeldRows, RowBitmap, RowList, RowRange, rising_rows
from recordfmt.format.index import PathColumn, index_names
from recordfmt.format.key_paths import KeyPath
from recordfmt.index.rowset import CHUNK_ROWS, RowSet, RowSetBuilder
from recordfmt.index.selection import Selection, select_rows
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field

_PROBED_MATCHES = 4
_SMALL_SHARE = 8  # a view is small if it uses at most one in so many stored rows


def matching_rows(node: Node, sql: str | None, parameters: object, equals: Mapping[str, object]) -> HeldRows:
    """Return the node's rows that meet a condition, in rising order. `parameters` must not be an iterator."""
    reached = reached_rows(node).items()
    selections = {one: select_rows(one.indexes, sql, parameters, equals, within) for one, within in reached}
    fields = tuple(sorted({name for one in selections.values() for name in one.fields}))
    rows = rising_rows(node.matching_rows(lambda catalog: selections[catalog].rows), fields)
    if node.properties.is_mapped:
        _warn_of_maps(node, selections.values(), rows)
    return rows


def reached_rows(node: Node) -> dict[OpenCatalog, RowSet | None]:
    """Return, for each of a node's catalogs, stored rows among which are all that it uses, or None for all rows.

    For a small view they are exactly its own. Listing those of a large one would take longer than most conditions do.
    """
    catalogs = node.properties.catalogs
    if node.properties.is_whole:
        return dict.fromkeys(catalogs)
    builders: dict[OpenCatalog, RowSetBuilder] = {catalog: RowSetBuilder() for catalog in catalogs}
    whole: set[OpenCatalog] = set()
    waiting = [node]
    while waiting:
        properties = (node := waiting.pop()).properties
        rows_each = math.prod(settings.size for settings in properties.windows)
        if properties.is_whole or properties.packs:  # packed rows meet no condition, as `matching_rows` will say
            whole.update(properties.catalogs)
        elif _SMALL_SHARE * rows_each * properties.length <= properties.stored_length:
            for rows in chunks(properties.length, max(CHUNK_ROWS // rows_each, 1)):
                for catalog, stored in _stored_rows(node, rows):
                    builders[catalog].add(stored)
        elif isinstance(node, Pick) and _is_one_whole(node.child) and (rows_picked := _first_picked(node)) is not None:
            builders[properties.catalogs[0]].add_set(rows_picked)
        else:
            waiting += node.children
    return {catalog: None if catalog in whole else builder.finish() for catalog, builder in builders.items()}


def probed_matches(rows: HeldRows) -> Integers:
    """Return the first few of a query's matches, which are read to see whether a map changes a queried field."""
    return rows.many(np.arange(min(len(rows), _PROBED_MATCHES)))


def _is_one_whole(node: Node) -> bool:
    return node.properties.is_whole and len(node.properties.catalogs) == 1


def _stored_rows(node: Node, rows: Integers) -> Iterator[tuple[OpenCatalog, Integers]]:
    """Yield each catalog with its stored rows that some rows are made of, even if reading them would not touch it."""
    waiting = [(node, rows)]
    while waiting:
        node, rows = waiting.pop()
        if _is_one_whole(node):
            yield node.properties.catalogs[0], rows
        else:
            waiting += node.inputs(rows)


def _first_picked(node: Pick) -> RowSet | None:
    """Return the child's rows that the earliest of a pick's selectors keeps, if that is quick to tell."""
    selector = node.selectors[-1]
    if isinstance(selector, RowBitmap):
        return selector.row_set
    if isinstance(selector, RowRange):
        ends = selector.one(0), selector.one(len(selector) - 1)
        return RowSet.of_range(min(ends), max(ends) + 1)
    return RowSet.of(map(selector.many, chunks(len(selector)))) if isinstance(selector, RowList) else None


def _warn_of_maps(node: Node, selections: Collection[Selection], rows: HeldRows) -> None:
    """Warn of each field or path that a condition has read, and that the node's maps change."""
    first_matches = probed_matches(rows)
    subjects = {subject for one in selections for subject in one.subjects}
    paths = {KeyPath(one.field.name, one.keys) for one in subjects if isinstance(one, PathColumn)}
    valued = {*node.properties.snapshots[0].manifest.index, *(one.name for one in subjects if isinstance(one, Field))}
    for name in sorted(index_names(node.properties.catalogs[0].catalog.schema, paths)):
        warn_if_replaced(node, name, "value", first_matches)
    for name in sorted(set(rows.condition_fields) - {path.field for path in paths}):
        warn_if_replaced(node, name, "value" if name in valued else "length", first_matches)
