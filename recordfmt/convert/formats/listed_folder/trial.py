"""Try out the guess that a folder's tables list its files, while it can still be converted without them."""

from recordfmt.convert.attaching.finding import FileSearch
from recordfmt.convert.common.suffixes import medium_of
from recordfmt.convert.layout.listings.file_splits import split_of
from recordfmt.convert.layout.listings.tables import listing_tables
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import Part


def tables_lead_to_files(tree: Tree) -> bool:
    """Return whether the first cells of some table mostly lead to one file each, and not to a picture and its mask.

    Files that are no pictures, sounds or videos convert only by a table, so for them any table will do.
    """
    if not any(map(medium_of, tree.sample)):
        return True
    search = FileSearch(tree, {})
    for table in listing_tables(tree):
        part = Part(table.path, split_of(tree, table.path, by_file_name=True))
        for column in table.file_columns:
            names = table.head.columns[column] or [column]  # the only row of a table with no header
            finder = search.finder(part, column, names)
            loses_masks = finder.has_told_masks_apart and len(table.file_columns) == 1
            if not loses_masks and 2 * sum(len(finder.matches(name)) == 1 for name in names) >= len(names):
                return True
    return False
