"""The tables and columns that a statement of `recordfmt query` can read."""

from collections.abc import Collection, Iterable

from recordfmt.format.index import IndexLayout
from recordfmt.index.indexed_path import IndexedPath
from recordfmt.index.indexes import Indexes
from recordfmt.schema import Field


class TableLayout(IndexLayout):
    """The layout of an index with what all of a catalog's snapshots index, and what else one statement needs.

    Args:
        indexes: The catalog's indexes.
        scanned: The fields with no index that the statement reads.
        paths: The indexed paths, and the others that the statement names.

    Attributes:
        by_column: Those paths, by the names of their columns.
    """

    def __init__(self, indexes: Indexes, scanned: Collection[Field], paths: Iterable[IndexedPath]) -> None:
        paths = list(paths)
        fields = [one.name for one in indexes.schema if one in scanned or not indexes.files.is_scanned(one)]
        super().__init__(indexes.schema, (*fields, *(path.key_path for path in paths)), has_offsets=False)
        self.lengths = indexes.layout.lengths
        self.by_column = {self.path_column(path.column): path for path in paths}

    def query_tables(self, path_columns: Collection[str]) -> dict[str, dict[str, type]]:
        """Return the tables, with the Python type of each column.

        Of the paths' columns it has only those given, and only if they have no lists, which takes a look at all rows.
        """
        tables = self.tables()
        del tables["shard"]
        for column, path in self.by_column.items():
            if column not in path_columns or path.has_lists:
                del tables["records"][column]
        return tables | {"records": {"_row": int} | tables["records"], "nans": {"_row": int, "field": str}}
