"""Find the tables in a folder that name its files, from a glance at their first rows."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from recordfmt.convert.common.binary_files import first_bytes
from recordfmt.convert.common.listed_files import HUGGING_FACE_COLUMN, is_column_of_files, last_name, plain_name
from recordfmt.convert.common.suffixes import format_suffix, medium_of
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.listings.class_folders import plain_folders
from recordfmt.convert.layout.listings.file_splits import split_of
from recordfmt.convert.layout.table_heads import TABLE_SUFFIXES, Head, read_head
from recordfmt.convert.layout.tree import Tree
from recordfmt.errors import Error
from recordfmt.export.folder import DESCRIPTION, LISTING

METADATA_NAMES = ("metadata.jsonl", "metadata.csv", "metadata.parquet")  # of two in one folder, the first is read
_DOCUMENT_SUFFIXES = (".dcm", ".nii", ".pdf")  # which, like pictures, are one sample each
_NO_LISTING = re.compile(r".*(submission|md5|sha[0-9]+|checksum).*|readme\b.*", re.IGNORECASE)
_MAX_TABLES_ALIKE = 32  # more with one ending in one folder describe one file each
_MAX_TABLES = 500


class Table(NamedTuple):
    """A table that lists files: its first rows, its columns of files, and the splits of the first files' folders."""

    path: Path
    head: Head
    file_columns: list[str]
    has_header: bool = True
    splits_of_files: frozenset[str | None] = frozenset()

    @property
    def is_bare_list(self) -> bool:
        return len(self.head.columns) == 1

    def column_names(self) -> set[str]:
        return set(self.head.columns) if self.has_header else {f"column{n}" for n in range(len(self.head.columns))}

    def first_file_column(self) -> str:
        """Return the name that the table's reader gives its first column of files."""
        column = self.file_columns[0]
        return column if self.has_header else f"column{list(self.head.columns).index(column)}"


_tables_by_tree: WeakKeyDictionary[Tree, list[Table]] = WeakKeyDictionary()


def exported_folders(tree: Tree) -> list[Path]:
    """Return the exported folders that the user has named, or else those further down if they hold most files."""

    def is_export(folder: Path) -> bool:
        return (folder / DESCRIPTION).is_file() and (folder / LISTING).is_file()

    if named := list(filter(is_export, tree.roots)):
        return named
    inner = [file.parent for file in tree.sample if file.name == DESCRIPTION and is_export(file.parent)]
    inside = sum(weight for file, weight in tree.sample.items() if any(map(file.is_relative_to, inner)))
    return inner if 2 * inside > sum(tree.sample.values()) else []


def may_be_listed(tree: Tree, file: Path) -> bool:
    """Return whether a file is of a sort that tables list. With `--files`, anything but a table is."""
    suffix = format_suffix(file)
    if tree.options.files:
        return suffix not in TABLE_SUFFIXES and file not in tree.roots
    return medium_of(file) is not None or suffix in _DOCUMENT_SUFFIXES


def metadata_table(file: Path) -> Table | None:
    """Return a file as a table if it is Hugging Face's metadata, which has a column such as file_name."""
    if file.name not in METADATA_NAMES or not file.is_file():
        return None
    head = read_head(file)
    columns = list(filter(HUGGING_FACE_COLUMN.fullmatch, head.columns))
    if columns:
        return Table(file, head, columns)
    # The glance fails on a first row that is damaged or very long, or on an odd delimiter. The reader may do better.
    may_have_failed = file.suffix == ".csv" or not head.columns
    if may_have_failed and re.search(rb"\bfile_name\b", first_bytes(file, 1 << 16).partition(b"\n")[0]):
        return Table(file, Head({}), ["file_name"])
    return None


def metadata_tables(tree: Tree, layout: Layout) -> list[Table]:
    """Return Hugging Face's tables. One speaks for all the files under its folder, so any other there is left out."""
    files = [file for file in tree.files() if file.name in METADATA_NAMES]
    files.sort(key=lambda file: (len(tree.names(file)), METADATA_NAMES.index(file.name)))
    by_folder: dict[Path, Table] = {}
    for table in filter(None, map(metadata_table, files)):
        if by_folder.keys().isdisjoint(table.path.parents):
            by_folder[table.path.parent] = table._replace(head=table.head._replace(columns={}))
        else:
            layout.left_out.add(table.path, "metadata tables below or beside the one that is read", is_doubtful=True)
    return list(by_folder.values())


def listing_tables(tree: Tree) -> list[Table]:
    """Return the tables with a column of files that may give the dataset its rows."""
    tables = tables_naming_files(tree)
    if tree.options.files:
        return tables
    if len(plain_folders(tree)) > 1:  # such lists go with class folders, whose names they do not repeat
        tables = [table for table in tables if table.has_header or format_suffix(table.path) != ".txt"]
    return [] if all(table.is_bare_list for table in tables) else tables  # which add nothing to the files themselves


def tables_naming_files(tree: Tree) -> list[Table]:
    """Return all the tables that have a column of files. It takes two walks, so the result is kept for each tree."""
    if tree not in _tables_by_tree:
        heads = _heads(tree)
        cells = (cell for head in heads.values() for name, own in head.columns.items() for cell in (name, *own))
        files = _files_named(tree, set(map(last_name, cells))) if heads else {}
        found = (_as_listing(tree, path, head, files) for path, head in heads.items())
        tables = [table for table in found if table.file_columns]
        # Every table has a column0 for --files to name. But the files may also lie outside the sources.
        _tables_by_tree[tree] = [table for table in tables if table.splits_of_files] or tables
    return _tables_by_tree[tree]


def _heads(tree: Tree) -> dict[Path, Head]:
    """Return the first rows of each file that may be a listing."""
    alike: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for file in tree.files():
        suffix = format_suffix(file)
        may_list = suffix in TABLE_SUFFIXES and not _NO_LISTING.fullmatch(file.name)
        if may_list and len(alike[file.parent, suffix]) <= _MAX_TABLES_ALIKE:
            alike[file.parent, suffix].append(file)
    candidates = [file for files in alike.values() if len(files) <= _MAX_TABLES_ALIKE for file in files]
    heads = {}
    for file in sorted(candidates, key=lambda file: len(file.parts))[:_MAX_TABLES]:
        with suppress(Error):  # an unreadable table is reported with the files that are left out
            heads[file] = read_head(file)
    return heads


def _files_named(tree: Tree, names: Collection[str]) -> dict[str, Path]:
    """Return a file for each of the names that one has, with or without its ending."""
    found: dict[str, Path] = {}
    for file in tree.files():
        if may_be_listed(tree, file):
            for name in map(plain_name, (file.name, file.stem)):
                if name in names:
                    found.setdefault(name, file)
    return found


def _as_listing(tree: Tree, path: Path, head: Head, files: dict[str, Path]) -> Table:
    """Return a table with those of its columns that name files, or that `--files` names."""
    table, given = Table(path, head, []), tree.options.files
    for position, (column, cells) in enumerate(head.columns.items()):
        is_cell = head.delimiter is not None and _is_like_the_cells(column, cells, files)
        names = [column, *cells] if is_cell else cells
        found = [name for name in names if last_name(name) in files]
        if column in given or f"column{position}" in given if given else is_column_of_files(column, names, found):
            table = table._replace(
                file_columns=[*table.file_columns, column],
                has_header=table.has_header and not is_cell,
                splits_of_files=table.splits_of_files | {split_of(tree, files[last_name(name)]) for name in found},
            )
    return table


def _is_like_the_cells(first: str, cells: list[str], files: Collection[str]) -> bool:
    """Return whether the first line's text in a column is one more file's name, and not the column's."""
    if last_name(first) in files or medium_of(Path(first)):
        return True
    return any(map(str.isdigit, first)) and re.sub("[0-9]", "0", first) in {re.sub("[0-9]", "0", c) for c in cells}
