"""Find the tables that list a folder's files, and the split of each.

The surest sign wins: the description that `recordfmt export` leaves, then Hugging Face's metadata tables, and then any
table with a column whose first cells name files in the folder.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from recordfmt.convert.common.binary_files import first_bytes
from recordfmt.convert.common.listed_files import HUGGING_FACE_COLUMN, is_column_of_files, last_name, plain_name
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.suffixes import format_suffix, medium_of
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.media.meanings import MAIN_KIND
from recordfmt.convert.layout.splits import find_split, given_split, split_order, without_suffixes
from recordfmt.convert.layout.table_heads import HEAD_ROWS, TABLE_SUFFIXES, Head, read_head
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput, Part, TextOptions
from recordfmt.display import natural_order
from recordfmt.errors import Error
from recordfmt.export.folder import DESCRIPTION, LISTING

_METADATA_NAMES = ("metadata.jsonl", "metadata.csv", "metadata.parquet")  # of two in one folder, the first is read
_DOCUMENT_SUFFIXES = (".dcm", ".nii", ".pdf")  # which, like pictures, are one sample each
_NO_LISTING = re.compile(r".*(submission|md5|sha[0-9]+|checksum).*|readme\b.*", re.IGNORECASE)
_MAX_TABLES_ALIKE = 32  # more with one ending in one folder describe one file each
_MAX_TABLES = 500
# Folders that hold a kind of file, or one of several lots, and so are no classes.
_STORAGE_FOLDER = re.compile(
    rf"({MAIN_KIND.pattern}|masks|labels|annotations|data|sources?|targets?)[\W_]?[0-9]*"
    r"|(.*[\W_])?(fold|part|batch|chunk|shard)[\W_]?[0-9]+",
    re.IGNORECASE,
)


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


class _Table(NamedTuple):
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


_tables_by_tree: WeakKeyDictionary[Tree, list[_Table]] = WeakKeyDictionary()


def has_listings(tree: Tree) -> bool:
    """Return whether the sources are files with tables that list them, and not class folders with a table beside."""
    options = tree.options
    if _exports(tree):
        return True
    if options.label_map is not None or options.class_level is not None:
        return False
    if options.as_release_1:
        has_images = any(medium_of(file) == "image" for file in tree.sample)
        return has_images and any(_metadata_table(tree.roots[0] / name) for name in _METADATA_NAMES[:2])
    has_files = any(_may_be_listed(tree, file) for file in tree.sample)
    if not has_files or not any(format_suffix(file) in TABLE_SUFFIXES for file in tree.sample):
        return False
    if any(map(medium_of, tree.sample)) and any(map(_metadata_table, tree.sample)):
        return True
    if options.files:
        return bool(_listing_tables(tree))
    return not _is_class_tree(tree) and bool(tables := _listing_tables(tree)) and not _list_a_few(tree, tables)


def find_listings(tree: Tree) -> ListingLayout:
    """Return the tables that list the sources' files, or raise a `BadInput` if there are none or they compete."""
    if exports := _exports(tree):
        if exports != tree.roots[:1] or len(tree.roots) > 1:
            raise BadInput(
                f"{exports[0]} is from `recordfmt export`, and such folders convert one at a time; --mode append joins "
                "them, and --from images leaves their tables out"
            )
        return ListingLayout([Part(exports[0] / LISTING)], tree=tree, is_export=True)
    layout = ListingLayout([], tree=tree)
    if tables := _metadata_tables(tree, layout):
        layout.is_hugging_face = True
        splits = {table.path: split_of(tree, table.path) for table in tables}
    else:
        if not (tables := _listing_tables(tree)):
            raise BadInput(
                f"{tree} has no table with a column that names its files; name the table itself, and its column with "
                "--files COLUMN=FOLDER"
            )
        splits = _splits_of_tables(tree, tables)
        if not (tree.options.splits and any(splits.values())):
            tables = _choose(tables, splits, layout)
            _refuse_rivals(tables, splits)
        if len(_plain_folders(tree)) > 1:
            layout.notes.append("the table gives the fields, and no folder's name is a label, as with --from images")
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


def split_of(tree: Tree, file: Path, by_file_name: bool = False) -> str | None:
    """Return the split that `--split` gives a file, or else the one in the names of its folders and perhaps its own."""
    if tree.options.splits:
        return given_split(tree, file)
    *names, own = tree.names(file)
    return _split_in((*names, without_suffixes(own)) if by_file_name else tuple(names))


@lru_cache(maxsize=1024)  # since every file of a folder asks the same
def _split_in(names: tuple[str, ...]) -> str | None:
    found = list(filter(None, map(find_split, names)))
    plain = [one for one in found if not one.rest]
    return (plain or found)[-1].split if found else None


def are_train_and_test(one: str | None, other: str | None) -> bool:
    """Return whether one split is for training and the other for testing, which should never share files."""
    return {(one or "").removesuffix("ing"), (other or "").removesuffix("ing")} == {"train", "test"}


def _exports(tree: Tree) -> list[Path]:
    """Return the exported folders that the user has named, or else those further down if they hold most files."""

    def is_export(folder: Path) -> bool:
        return (folder / DESCRIPTION).is_file() and (folder / LISTING).is_file()

    if named := list(filter(is_export, tree.roots)):
        return named
    inner = [file.parent for file in tree.sample if file.name == DESCRIPTION and is_export(file.parent)]
    inside = sum(weight for file, weight in tree.sample.items() if any(map(file.is_relative_to, inner)))
    return inner if 2 * inside > sum(tree.sample.values()) else []


def _may_be_listed(tree: Tree, file: Path) -> bool:
    """Return whether a file is of a sort that tables list. With `--files`, anything but a table is."""
    suffix = format_suffix(file)
    if tree.options.files:
        return suffix not in TABLE_SUFFIXES and file not in tree.roots
    return medium_of(file) is not None or suffix in _DOCUMENT_SUFFIXES


def _metadata_table(file: Path) -> _Table | None:
    """Return a file as a table if it is Hugging Face's metadata, which has a column such as file_name."""
    if file.name not in _METADATA_NAMES or not file.is_file():
        return None
    head = read_head(file)
    columns = list(filter(HUGGING_FACE_COLUMN.fullmatch, head.columns))
    if columns:
        return _Table(file, head, columns)
    # The glance fails on a first row that is damaged or very long, or on an odd delimiter. The reader may do better.
    may_have_failed = file.suffix == ".csv" or not head.columns
    if may_have_failed and re.search(rb"\bfile_name\b", first_bytes(file, 1 << 16).partition(b"\n")[0]):
        return _Table(file, Head({}), ["file_name"])
    return None


def _metadata_tables(tree: Tree, layout: Layout) -> list[_Table]:
    """Return Hugging Face's tables. One speaks for all the files under its folder, so any other there is left out."""
    files = [file for file in tree.files() if file.name in _METADATA_NAMES]
    files.sort(key=lambda file: (len(tree.names(file)), _METADATA_NAMES.index(file.name)))
    by_folder: dict[Path, _Table] = {}
    for table in filter(None, map(_metadata_table, files)):
        if by_folder.keys().isdisjoint(table.path.parents):
            by_folder[table.path.parent] = table._replace(head=table.head._replace(columns={}))
        else:
            layout.left_out.add(table.path, "metadata tables below or beside the one that is read", is_doubtful=True)
    return list(by_folder.values())


def _listing_tables(tree: Tree) -> list[_Table]:
    """Return the tables that have a column of files. It takes two walks, so the result is kept for each tree."""
    if tree not in _tables_by_tree:
        heads = _heads(tree)
        cells = (cell for head in heads.values() for name, own in head.columns.items() for cell in (name, *own))
        files = _files_named(tree, set(map(last_name, cells))) if heads else {}
        found = (_as_listing(tree, path, head, files) for path, head in heads.items())
        tables = [table for table in found if table.file_columns]
        if not tree.options.files:
            if len(_plain_folders(tree)) > 1:  # such lists go with class folders, whose names they do not repeat
                tables = [table for table in tables if table.has_header or format_suffix(table.path) != ".txt"]
            if all(table.is_bare_list for table in tables):  # which add nothing to the files themselves
                tables = []
        _tables_by_tree[tree] = tables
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
        if _may_be_listed(tree, file):
            for name in map(plain_name, (file.name, file.stem)):
                if name in names:
                    found.setdefault(name, file)
    return found


def _as_listing(tree: Tree, path: Path, head: Head, files: dict[str, Path]) -> _Table:
    """Return a table with those of its columns that name files, or that `--files` names."""
    table, given = _Table(path, head, []), tree.options.files
    for position, (column, cells) in enumerate(head.columns.items()):
        is_cell = head.delimiter is not None and _is_like_the_cells(column, cells, files)
        names = [last_name(cell) for cell in ([column, *cells] if is_cell else cells)]
        found = [name for name in names if name in files]
        if column in given or f"column{position}" in given if given else is_column_of_files(column, names, found):
            table = table._replace(
                file_columns=[*table.file_columns, column],
                has_header=table.has_header and not is_cell,
                splits_of_files=table.splits_of_files | {split_of(tree, files[name]) for name in found},
            )
    return table


def _is_like_the_cells(first: str, cells: list[str], files: Collection[str]) -> bool:
    """Return whether the first line's text in a column is one more file's name, and not the column's."""
    if last_name(first) in files or medium_of(Path(first)):
        return True
    return any(map(str.isdigit, first)) and re.sub("[0-9]", "0", first) in {re.sub("[0-9]", "0", c) for c in cells}


def _splits_of_tables(tree: Tree, tables: list[_Table]) -> dict[Path, str | None]:
    """Return the split in each table's path, unless one word alone means something else, as in list_eval_partition."""
    splits = {table.path: split_of(tree, table.path, by_file_name=True) for table in tables}
    is_plain = any(without_suffixes(path.name).lower() == split for path, split in splits.items())
    if len(set(splits.values()) - {None}) == 1 and None in splits.values() and not (is_plain or tree.options.splits):
        return dict.fromkeys(splits)
    return splits


def _choose(tables: list[_Table], splits: dict[Path, str | None], layout: Layout) -> list[_Table]:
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
        elif not table.is_bare_list and not table.column_names() <= columns:
            layout.left_out.add(table.path, "tables that list files too, with other columns", is_doubtful=True)
        else:
            layout.left_out.add(table.path, "tables that list files too")
    return chosen


def _refuse_rivals(tables: list[_Table], splits: dict[Path, str | None]) -> None:
    """Raise if the tables of one split are not parts of one table, but each say something else of the files."""
    for split in dict.fromkeys(splits[table.path] for table in tables):
        first, *rest = rivals = [table for table in tables if splits[table.path] == split]
        if any(table.column_names() != first.column_names() for table in rest):
            column = (
                first.file_columns[0]
                if first.has_header
                else f"column{list(first.head.columns).index(first.file_columns[0])}"
            )
            raise BadInput(
                f"several tables with different columns list the files: {_listed(rivals)}; choose with --exclude, or "
                f"as in --include {first.path.name} --files {shlex.quote(column)}, and add the others with "
                "`recordfmt join`"
            )


def _listed(tables: Iterable[_Table]) -> str:
    return short_list([str(table.path) for table in tables])


def _is_plain_folder(name: str, file: Path) -> bool:
    """Return whether a folder above a file may be its class, since its name means nothing else."""
    is_lot = len(name) == 5 and file.stem.isdigit() and len(file.stem) > 5 and file.stem.startswith(name)  # img2dataset
    return not (is_lot or find_split(name) or _STORAGE_FOLDER.fullmatch(name))


def _plain_folders(tree: Tree) -> set[str]:
    """Return the name of the deepest folder that may be a class, for each sampled file that has one."""
    folders = (
        [name for name in tree.names(file)[:-1] if _is_plain_folder(name, file)]
        for file in tree.sample
        if medium_of(file)
    )
    return {names[-1] for names in folders if names}


def _list_a_few(tree: Tree, tables: list[_Table]) -> bool:
    """Return whether the sources are a flat folder of pictures, of which short tables list half at most."""
    pictures = {file: weight for file, weight in tree.sample.items() if medium_of(file) == "image"}
    rows = [max(map(len, table.head.columns.values())) + (not table.has_header) for table in tables]
    is_flat = all(len(tree.names(file)) == 1 for file in pictures)
    return is_flat and max(rows) < HEAD_ROWS and 2 * sum(rows) <= sum(pictures.values())


def _is_class_tree(tree: Tree) -> bool:
    """Return whether most pictures are in class folders at the top, or directly in the folders of splits."""
    weights: dict[str | None, float] = defaultdict(float)
    for file, weight in tree.sample.items():
        if medium_of(file) == "image":
            folders = tree.names(file)[:-1]
            if len(folders) > 1 and find_split(folders[0]):
                folders = folders[1:]
            is_in_class = bool(folders) and all(_is_plain_folder(name, file) for name in folders)
            weights[folders[0] if is_in_class else None] += weight
    others = weights.pop(None, 0)
    return len(weights) > 1 and sum(weights.values()) > others and not _belies_classes(tree)


def _belies_classes(tree: Tree) -> bool:
    """Return whether the splits' subfolders have no name in common, as patients' have not, or other folders adjoin."""
    top = tree.listing(tree.folder).folders if tree.folder else [root for root in tree.roots if root.is_dir()]
    splits = [folder for folder in top if find_split(folder.name)]
    inner = [names for split in splits if (names := {folder.name for folder in tree.listing(split).folders})]
    if len(inner) > 1 and not set.intersection(*inner):
        return True
    return bool(inner) and len(splits) < len(top) <= 2 * len(splits)
