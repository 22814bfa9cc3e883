"""Choose among the tables that list a folder's files, and give each its split."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.listings.advice import command_for, why_no_listing
from recordfmt.convert.layout.listings.class_folders import plain_folders
from recordfmt.convert.layout.listings.file_splits import split_of
from recordfmt.convert.layout.listings.tables import Table, exported_folders, listing_tables, metadata_tables
from recordfmt.convert.layout.splits import split_order, without_suffixes
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput, Part, TextOptions
from recordfmt.display import natural_order
from recordfmt.export.folder import LISTING

# Columns that tell only what the files themselves do, as in Common Voice's clip_durations.tsv.
_MEASUREMENT = re.compile(r"(duration|width|height|(file_?)?size|bytes|md5|sha[0-9]+|checksum)(\W|$)", re.IGNORECASE)


@dataclass(kw_only=True)
class ListingLayout(Layout):
    """A layout whose parts are tables that list files.

    Attributes:
        tree: The sources, in which the files are.
        columns: The columns that seemed at a glance to name files.
        is_export: Whether the one table is that of `recordfmt export`.
        is_hugging_face: Whether the tables follow Hugging Face's rules, by which names tell the columns of files.
        text: How delimited tables are written, as far as their files' names have shown it.
    """

    tree: Tree
    columns: Collection[str] = ()
    is_export: bool = False
    is_hugging_face: bool = False
    text: TextOptions = field(default_factory=TextOptions)


def find_listings(tree: Tree) -> ListingLayout:
    """Return the tables that list the sources' files, or raise a `BadInput` if there are none or they compete."""
    if exports := exported_folders(tree):
        if exports != tree.roots[:1] or len(tree.roots) > 1:
            raise BadInput(
                f"{exports[0]} is from `recordfmt export`, and such folders convert one at a time; --mode append joins "
                "them, and --from images leaves their tables out"
            )
        return ListingLayout([Part(exports[0] / LISTING)], tree=tree, is_export=True)
    layout = ListingLayout([], tree=tree)
    if tables := metadata_tables(tree, layout):
        layout.is_hugging_face = True
        splits = {table.path: split_of(tree, table.path) for table in tables}
    else:
        if not (tables := listing_tables(tree)):
            raise BadInput(why_no_listing(tree))
        splits = _splits_of_tables(tree, tables)
        if not (tree.options.splits and any(splits.values())):
            tables = _choose(tables, splits, layout)
            _refuse_rivals(tree, tables, splits)
        if len(plain_folders(tree)) > 1:
            layout.notes.append(
                "the fields are the table's, and the folders' names give no label; --from images makes them classes"
            )
    if tree.options.splits and any(splits.values()):
        for table in tables:
            if splits[table.path] is None:
                layout.left_out.add(table.path, "files that no --split matches")
        tables = [table for table in tables if splits[table.path]]
    if len({table.has_header for table in tables}) > 1:
        raise BadInput(f"only some of {_listed(tables)} have a header; --exclude leaves some out")
    layout.parts = [Part(table.path, splits[table.path]) for table in tables]
    layout.parts.sort(key=lambda part: (split_order(part.split), [natural_order(name) for name in part.path.parts]))
    layout.keeps_lone_split = bool(tree.options.splits)
    layout.columns = {column for table in tables for column in table.file_columns}
    head = tables[0].head
    layout.text = TextOptions(
        delimiter=head.delimiter if head.delimiter in (" ", "|") else None,  # beside which commas are mostly text
        quote="" if head.has_plain_quotes else None,
        header=tables[0].has_header,
    )
    return layout


def _splits_of_tables(tree: Tree, tables: list[Table]) -> dict[Path, str | None]:
    """Return the split in each table's path, unless one word alone means something else, as in list_eval_partition."""
    splits = {table.path: split_of(tree, table.path, by_file_name=True) for table in tables}
    is_plain = any(without_suffixes(path.name).lower() == split for path, split in splits.items())
    if len(set(splits.values()) - {None}) == 1 and None in splits.values() and not (is_plain or tree.options.splits):
        return dict.fromkeys(splits)
    return splits


def _choose(tables: list[Table], splits: dict[Path, str | None], layout: Layout) -> list[Table]:
    """Return the tables whose rows make the dataset, and count the others as left out."""
    named = set(splits.values()) - {None}
    of_splits = [
        table for table in tables if splits[table.path] and (splits[table.path] != "trainval" or "train" not in named)
    ]
    others = [table for table in tables if not splits[table.path]]
    others = [table for table in others if not table.is_bare_list] or others
    # Beside test.csv, labels.csv may list the folder train. But Common Voice's validated.tsv repeats its splits.
    apart = [table for table in others if table.splits_of_files and table.splits_of_files.isdisjoint({None, *named})]
    # Bare lists of splits must not displace the table that has the labels.
    are_bare = all(table.is_bare_list for table in of_splits) and not all(table.is_bare_list for table in others)
    chosen = others if not of_splits or (are_bare and not apart) else of_splits + apart
    columns = set().union(*(table.column_names() for table in chosen))
    for table in tables:
        if table in chosen:
            continue
        if table.is_bare_list and splits[table.path] and chosen is others:
            layout.left_out.add(table.path, "lists of a split's files, so no field tells that split", is_doubtful=True)
        elif not table.is_bare_list and not all(map(_MEASUREMENT.match, _other_columns(table) - columns)):
            layout.left_out.add(table.path, "tables that list files too, with other columns", is_doubtful=True)
        else:
            layout.left_out.add(table.path, "tables that list files too")
    return chosen


def _other_columns(table: Table) -> set[str]:
    return table.column_names() - {table.first_file_column()}


def _refuse_rivals(tree: Tree, tables: list[Table], splits: dict[Path, str | None]) -> None:
    """Raise if the tables of one split are not parts of one table, but each say something else of the files."""
    for split in dict.fromkeys(splits[table.path] for table in tables):
        first, *rest = rivals = [table for table in tables if splits[table.path] == split]
        if any(table.column_names() != first.column_names() for table in rest):
            raise BadInput(
                f"several tables with different columns list the files: {_listed(rivals)}; choose with --exclude, or "
                f"convert one with `{command_for(tree, [first])}`, and add the others with `recordfmt add-fields --on`"
            )


def _listed(tables: Iterable[Table]) -> str:
    return short_list([str(table.path) for table in tables])
