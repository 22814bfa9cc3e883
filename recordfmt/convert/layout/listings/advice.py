"""Spell out the command that converts a table by itself, with the files that it lists."""

import os
import shlex

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.suffixes import format_suffix
from recordfmt.convert.layout.listings.file_splits import split_of
from recordfmt.convert.layout.listings.tables import Table, tables_naming_files
from recordfmt.convert.layout.splits import split_order
from recordfmt.convert.layout.table_heads import DELIMITED_SUFFIXES
from recordfmt.convert.layout.tree import Tree


def command_for(tree: Tree, tables: list[Table]) -> str:
    """Return the command for some tables of a tree that are written alike."""
    first = tables[0]
    words = ["recordfmt", "convert", *(str(table.path) for table in tables), "DEST"]
    if format_suffix(first.path) in DELIMITED_SUFFIXES:
        if format_suffix(first.path) == ".txt":
            words += ["--from", "csv"]
        if not first.has_header:
            words.append("--no-header")
        if not first.is_bare_list and first.head.delimiter not in (None, ","):
            words += ["--delimiter", str(first.head.delimiter).replace("\t", r"\t")]
        if first.head.has_plain_quotes:
            words += ["--quote", ""]
    column = first.first_file_column()
    folder = tree.options.files.get(column) or tree.folder or os.path.commonpath(map(os.path.abspath, tree.roots))
    return shlex.join([*words, "--files", f"{column}={folder}"])


def why_no_listing(tree: Tree) -> str:
    """Return the words for a tree whose tables, if it has any, do not give it its rows."""
    tables = tables_naming_files(tree)
    if not tables:
        return (
            f"{tree} has no table with a column that names its files; --from images converts pictures, sounds or "
            "videos without one. A table that was not noticed converts with `recordfmt convert TABLE DEST --files "
            "COLUMN=FOLDER`, and a .txt table also needs --from csv, and often --no-header and --delimiter"
        )
    splits = {table.path: split_of(tree, table.path, by_file_name=True) for table in tables}
    tables = sorted(tables, key=lambda table: (-len(table.head.columns), split_order(splits[table.path])))
    first = tables[0]
    by_split = {splits[first.path]: first}
    for table in tables:
        if splits[first.path] and splits[table.path] and _writing(table) == _writing(first):
            by_split.setdefault(splits[table.path], table)
    chosen = list(by_split.values())
    others = [str(table.path) for table in tables if table not in chosen]
    return (
        f"the tables that name files in {tree} are bare lists or have no header, so they are read only if named; "
        f"--from images converts the files by their folders, and `{command_for(tree, chosen)}` by "
        f"{'that table' if len(chosen) == 1 else 'those tables'}"
    ) + (f". Other such tables: {short_list(others)}" if others else "")


def _writing(table: Table) -> tuple[object, ...]:
    """Return what tables must share in order to be read with the same options."""
    return format_suffix(table.path), table.head.delimiter, table.column_names(), table.first_file_column()
