"""Choosing how to find the rows that meet a condition. Every way gives the same rows.

The planner keeps no statistics. It asks the B-trees of each part of the condition for a bounded number of matches, and
so learns at a bounded cost whether that part is selective. In order, it takes the first of these that applies:

1. A part has few matches: the rest of the condition is tested on only those. Far fewer count as few if the condition's
   columns are in the machine's cache, and this is not tried if a sample of them shows that there are many.
2. The condition is direct and its columns are in the cache: NumPy evaluates it on them.
3. The condition is direct and concerns much of the dataset: its columns are built, and then as in 2.
4. Only the rows of a view are read from the indexes, or SQLite tests them.
"""

from collections.abc import Callable

import numpy as np

from recordfmt import cache
from recordfmt.index.block_columns import BlockColumn, built_column, cached_column, indexed_column
from recordfmt.index.column_search import Columns, fits_columns, search_columns
from recordfmt.index.indexes import Indexes
from recordfmt.index.names import Subject, is_list
from recordfmt.index.predicate.direct import b_tree_searches, conjuncts, direct_tests, subjects_read
from recordfmt.index.predicate.long_lists import LongLists
from recordfmt.index.predicate.tree import Node, join
from recordfmt.index.rowset import RowSet
from recordfmt.index.sql_search import SqlSearch
from recordfmt.table.catalog import ROW_ID

# Finding and testing one match through a B-tree takes about as long as each of these takes for so many rows.
_ROWS_EVALUATED_PER_MATCH = 4096  # on cached columns
_ROWS_BUILT_PER_MATCH = 64  # of a column
_MOST_UNPLANNED_MATCHES = 1 << 14  # finding so many in vain takes about as long as planning twice
_SMALL_SHARE = 8  # a view or a condition that concerns less than one in so many rows builds no column
_MOST_UNTOUCHED = 0.25  # nor does a view, if the shards that it leaves alone have a larger share of the rows
_SAMPLED_RUNS, _SAMPLED_ROWS = 2, 1024  # the latter in each run
_MOST_SAMPLED_MATCHES = 8

_ColumnSource = Callable[[Indexes, Subject], BlockColumn | None]


def few_matches(indexes: Indexes, within: RowSet | None) -> int | None:
    """Return how many matches B-trees find sooner than any other way would, or None if SQLite is always the way."""
    if indexes.catalog.rows < cache.LEAST_ROWS:
        return None
    rows = indexes.catalog.rows if within is None else len(within)
    return max(cache.LEAST_ROWS // _ROWS_BUILT_PER_MATCH, rows // _ROWS_EVALUATED_PER_MATCH)


def unplanned_matches(indexes: Indexes, within: RowSet | None) -> int | None:
    """Return what `few_matches` does for a condition that B-trees answer whole, and that skips the planner if so."""
    if (few := few_matches(indexes, within)) is None:
        return None
    rows = indexes.catalog.rows if within is None else len(within)
    return max(few, min(rows // _ROWS_BUILT_PER_MATCH, _MOST_UNPLANNED_MATCHES))


class Planner:
    """Finds the stored rows that meet a condition, or parts of it.

    Args:
        indexes: The indexes of the dataset.
        lists: The condition's long lists.
    """

    def __init__(self, indexes: Indexes, lists: LongLists) -> None:
        self._indexes, self._catalog, self._lists = indexes, indexes.catalog, lists

    def rows(self, tree: Node, within: RowSet | None) -> RowSet:
        """Return the rows that meet a resolved condition, among those `within`, or among all if that is None."""
        if within is not None and not len(within):
            return within
        if (parts := self._split_off_scans(tree)) is not None:  # a scan is paid for each file, so it comes last
            return self.rows(parts[1], self.rows(parts[0], within))
        if (few := few_matches(self._indexes, within)) is None:
            return self._sql(tree).rows(within)
        count, is_for_columns = self._catalog.rows if within is None else len(within), fits_columns(tree)
        if count > few:
            columns = self._columns(tree, cached_column) if is_for_columns else None
            limit = few if columns is not None else max(few, count // _ROWS_BUILT_PER_MATCH)
            may_be_selective = columns is None or not self._is_common(tree, columns)
            if may_be_selective and (found := self._through_b_trees(tree, within, limit)) is not None:
                return found
            if columns is not None:
                return self._on_columns(tree, columns, within)
        source = self._source_of_columns(tree, within) if is_for_columns else None
        if source and (columns := self._columns(tree, source)) is not None:
            return self._on_columns(tree, columns, within)
        return self._sql(tree).rows(within)

    def has_rows(self, test: Node, required: list[Node], within: RowSet | None) -> bool:
        """Return whether any row passes a test and meets some direct conditions. It builds no column."""
        tree = join("AND", [*required, test])
        if (few := few_matches(self._indexes, within)) is not None and (within is None or len(within) > few):
            # The conditions come first, as in the user's own query, so that no more indexes are opened than for that.
            columns = self._columns(tree, cached_column) if fits_columns(tree) else None
            narrowed = None
            if required and (columns is None or not self._is_common(join("AND", required), columns)):
                narrowed = self._narrowed(join("AND", required), within, few)
            if narrowed is None and columns is not None:
                return len(self._on_columns(tree, columns, within)) > 0
            if (narrowed := narrowed or self._narrowed(test, within, few)) is not None:
                within = narrowed[0]
        return self._sql(tree).has_rows(within)

    def _sql(self, tree: Node) -> SqlSearch:
        return SqlSearch(self._indexes, tree, self._lists)

    def _is_scanned(self, tree: Node) -> bool:
        return any(map(self._indexes.files.is_scanned, subjects_read(tree)))

    def _split_off_scans(self, tree: Node) -> tuple[Node, Node] | None:
        """Return a condition's direct parts that indexes can answer, and its others, if those need a scan."""
        if not self._is_scanned(tree):
            return None
        indexed: list[Node] = []
        others: list[Node] = []
        for part in conjuncts(tree):
            (others if direct_tests(part) is None or self._is_scanned(part) else indexed).append(part)
        return (join("AND", indexed), join("AND", others)) if indexed else None

    def _through_b_trees(self, tree: Node, within: RowSet | None, limit: int) -> RowSet | None:
        """Return the rows that meet a condition, or None if no part of it is known to have at most `limit` matches."""
        if (narrowed := self._narrowed(tree, within, limit)) is None:
            return None
        found, rest = narrowed
        return found if rest is None else self.rows(rest, found)

    def _narrowed(self, tree: Node, within: RowSet | None, limit: int) -> tuple[RowSet, Node | None] | None:
        """Return the matches of a condition's first part that has at most `limit`, and the rest of the condition."""
        for driver, rest in b_tree_searches(tree):
            # A value costs as much as a match, even if no row has it.
            is_long = sum(len(test.values) - 1 for test in direct_tests(driver) or ()) > limit
            if is_long or self._is_scanned(driver):
                continue
            if (found := self._sql(driver).few_rows(limit, within)) is not None:
                return found, rest
        return None

    def _source_of_columns(self, tree: Node, within: RowSet | None) -> _ColumnSource | None:
        """Return where to get the columns of a condition if they are not all in the cache, or None to ask SQLite."""
        catalog, subjects = self._catalog, subjects_read(tree)
        if within is not None and _SMALL_SHARE * len(within) < catalog.rows:
            # SQLite would go through all of a shard's matching items or ids, or gather all patched rows.
            is_dear_in_sql = catalog.is_edited or any(is_list(one) or one is ROW_ID for one in subjects)
            return indexed_column if is_dear_in_sql else None
        if all(subject is ROW_ID for subject in subjects):
            return cached_column
        if self._is_scanned(tree):
            return None
        sizes = np.diff(catalog.starts)
        needed = int(sizes[self._sql(tree).shards(within)].sum())
        if catalog.is_remote:  # where only the indexes that can match are downloaded
            return built_column if needed == catalog.rows else None
        untouched = 0 if within is None else int(sizes[np.diff(within.ranks(catalog.starts)) == 0].sum())
        is_worth_building = _SMALL_SHARE * needed >= catalog.rows and untouched <= _MOST_UNTOUCHED * catalog.rows
        return built_column if is_worth_building else None

    def _columns(self, tree: Node, source: _ColumnSource) -> Columns | None:
        """Return the columns that a condition reads, or None if the source lacks one."""
        columns = {}
        for subject in sorted(subjects_read(tree), key=lambda one: one.name):  # so that ranks build in one order
            if (column := source(self._indexes, subject)) is None:
                return None
            columns[subject] = column
        return columns

    def _on_columns(self, tree: Node, columns: Columns, within: RowSet | None) -> RowSet:
        return search_columns(tree, columns, self._catalog.rows if within is None else within)

    def _is_common(self, tree: Node, columns: Columns) -> bool:
        """Return whether a sample of rows shows that B-trees would find too many, so that no index need be opened."""
        rows = self._catalog.rows
        if any(len(test.values) > _SAMPLED_ROWS for test in direct_tests(tree) or ()):  # which is slow to prepare
            return False
        firsts = (rows * (2 * run + 1) // (2 * _SAMPLED_RUNS) for run in range(_SAMPLED_RUNS))
        sample = RowSet.of(np.arange(first, min(first + _SAMPLED_ROWS, rows)) for first in firsts)
        return len(search_columns(tree, columns, sample)) > _MOST_SAMPLED_MATCHES
