"""Tell whether the user's files are a folder with tables that list them."""

from recordfmt.convert.common.suffixes import format_suffix, medium_of
from recordfmt.convert.layout.listings.class_folders import is_class_tree
from recordfmt.convert.layout.listings.tables import (
    METADATA_NAMES,
    Table,
    exported_folders,
    listing_tables,
    may_be_listed,
    metadata_table,
)
from recordfmt.convert.layout.table_heads import HEAD_ROWS, TABLE_SUFFIXES
from recordfmt.convert.layout.tree import Tree


def has_listings(tree: Tree) -> bool:
    """Return whether the sources are files with tables that list them, and not class folders with a table beside."""
    options = tree.options
    if exported_folders(tree):
        return True
    if options.label_map is not None or options.class_level is not None:
        return False
    if options.as_release_1:
        has_images = any(medium_of(file) == "image" for file in tree.sample)
        return has_images and any(metadata_table(tree.roots[0] / name) for name in METADATA_NAMES[:2])
    has_files = any(may_be_listed(tree, file) for file in tree.sample)
    if not has_files or not any(format_suffix(file) in TABLE_SUFFIXES for file in tree.sample):
        return False
    if _has_metadata(tree):
        return True
    if options.files:
        return bool(listing_tables(tree))
    return not is_class_tree(tree) and bool(tables := listing_tables(tree)) and not _list_a_few(tree, tables)


def is_guess(tree: Tree) -> bool:
    """Return whether only their cells suggest that a tree's tables list its files, and no convention or option."""
    options = tree.options
    return not (options.files or options.as_release_1 or exported_folders(tree) or _has_metadata(tree))


def _has_metadata(tree: Tree) -> bool:
    return any(map(medium_of, tree.sample)) and any(map(metadata_table, tree.sample))


def _list_a_few(tree: Tree, tables: list[Table]) -> bool:
    """Return whether the sources are a flat folder of pictures, of which short tables list half at most."""
    pictures = {file: weight for file, weight in tree.sample.items() if medium_of(file) == "image"}
    rows = [max(map(len, table.head.columns.values())) + (not table.has_header) for table in tables]
    is_flat = all(len(tree.names(file)) == 1 for file in pictures)
    return is_flat and max(rows) < HEAD_ROWS and 2 * sum(rows) <= sum(pictures.values())
