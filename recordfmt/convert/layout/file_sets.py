"""Lay out a source that is a set of files of one format, such as the shards of a table."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.layout.by_products import (
    is_description,
    numbering_warnings,
    variant_warnings,
    without_by_products,
)
from recordfmt.convert.layout.decision import Layout, LeftOut
from recordfmt.convert.layout.splits import assign_splits, find_minor_split, find_split, split_order, words_of
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput, Part, Source
from recordfmt.display import natural_order

_LABEL_WORDS = frozenset({"label", "labels", "targets", "answers", "gold"})
_LIST_SUFFIXES = (".txt", ".lst", ".list", ".label", ".labels")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def arrange_files(tree: Tree, kind: type[Source]) -> Layout:
    """Return the layout of the files named, and of the files of this format in the folders named."""
    layout = Layout([], tree.roots)
    roots_by_file = _find_files(tree, kind, layout.left_out)
    if not roots_by_file:
        raise BadInput(f"{tree}: no {kind.description} files are there; name any that have other endings")
    release_1_files = _as_release_1(roots_by_file, kind)
    if tree.options.as_release_1:
        has_partitions = kind.name == "parquet"
        layout.parts = [part_of(file, roots_by_file[file] if has_partitions else file) for file in release_1_files]
        return layout

    files = without_by_products(tree, list(roots_by_file), layout.left_out)
    layout.parts = [part_of(file, roots_by_file[file]) for file in files]
    assign_splits(tree, layout, by_file_name=not kind.has_own_splits)
    positions = {root: position for position, root in enumerate(_in_numeric_order(tree.roots))}
    layout.parts.sort(
        key=lambda part: (
            positions[roots_by_file[part.path]],
            split_order(part.split),
            [natural_order(name) for name in part.path.parts],
        )
    )
    layout.warnings += numbering_warnings(layout.files)
    if kind.is_table:
        layout.notes += joined_folders_note(tree, layout.files)
        layout.warnings += variant_warnings(tree, layout.parts)
    if layout.files != release_1_files:
        layout.revision = repr([tree.names(file) for file in layout.files])
    return layout


def is_read_by(reads: Callable[[Path], bool], file: Path) -> bool:
    """Return whether a reader's `reads` or `may_read` accepts a file. A failure to look into it is a no."""
    with suppress(BadInput):
        return file.is_file() and reads(file)
    return False


def _find_files(tree: Tree, kind: type[Source], left_out: LeftOut) -> dict[Path, Path]:
    """Return each file of the format once, in the order of the walk, with the root that it is under."""
    found: dict[str, tuple[Path, Path]] = {}
    for root in tree.roots:
        files = list(tree.files(root, left_out))
        if root.is_dir():
            files = _choose_in_folder(tree, root, files, kind, left_out)
        for file in files:
            # Two links to one file are two files in a download cache, which stores equal shards of a table once.
            found.setdefault(os.path.abspath(file) if kind.is_table else os.path.realpath(file), (file, root))
    return dict(found.values())


def _choose_in_folder(tree: Tree, folder: Path, files: list[Path], kind: type[Source], left_out: LeftOut) -> list[Path]:
    """Return those of the files under a folder that are the format's data, and count the others."""
    # A broken link that is named as the format must be an error, and not a file of another kind.
    chosen = [file for file in files if (kind.reads(file) if file.is_file() else _is_named_as(kind, file))]
    chosen = chosen or [file for file in files if is_read_by(kind.may_read, file)]
    if tree.options.include and not chosen:  # the user has picked the files, whatever they are called
        chosen = files
    others = sorted(set(files) - set(chosen))
    possible = {file for file in others if is_read_by(kind.may_read, file) and not is_description(file)}
    size = sum(file.stat().st_size for file in chosen if file.exists()) if possible else 0
    for file in others:
        if file in possible and (file.stat().st_size > size // 4 or find_split(file.stem)):
            left_out.add(file, f"{file.suffix} files, which convert if they are named", is_doubtful=True)
        elif kind.is_table and _may_hold_labels(file):
            left_out.add(file, "lists that may hold the rows' labels, which rf.add_fields can add", is_doubtful=True)
        elif file.name != "_SUCCESS":
            left_out.add(file, f"files that are not {kind.description}")
    if kind.is_table or not any(file.parent == folder for file in chosen):
        return chosen
    kept = []
    for file in chosen:
        if file.parent == folder or find_split(file.relative_to(folder).parts[0]):
            kept.append(file)
        else:
            left_out.add(file, "files in subfolders, which convert if they are named too", is_doubtful=True)
    return kept


def _may_hold_labels(file: Path) -> bool:
    """Return whether a file beside a table is named like train-labels.lst, which has a line for each row."""
    is_named = find_split(file.stem) is not None or not _LABEL_WORDS.isdisjoint(words_of(file.name))
    return is_named and file.suffix.lower() in _LIST_SUFFIXES


def _is_named_as(kind: type[Source], file: Path) -> bool:
    """Return whether a broken link has the name of one of a format's files."""
    with suppress(BadInput, OSError):
        return not file.exists() and kind.reads(file)
    return False


def _as_release_1(roots_by_file: dict[Path, Path], kind: type[Source]) -> list[Path]:
    """Return the files that release 1 read, in its order: tables by name as text, and others from a folder's top."""
    if kind.is_table:
        return list(roots_by_file)
    positions = {root: position for position, root in enumerate(dict.fromkeys(roots_by_file.values()))}
    at_top = [file for file, root in roots_by_file.items() if root in (file, file.parent)]
    return sorted(at_top, key=lambda file: (positions[roots_by_file[file]], natural_order(file.name)))


def part_of(file: Path, root: Path) -> Part:
    """Return a file as a part, with the values that Spark and others keep only in folders' names, as in year=2024."""
    pairs = (name.split("=", 1) for name in file.relative_to(root).parts[:-1] if "=" in name)
    values = {unquote(key): None if text == _HIVE_NULL else unquote(text) for key, text in pairs}
    return Part(file, partitions=tuple(values.items()))


def _in_numeric_order(roots: list[Path]) -> list[Path]:
    """Return the roots as the user gave them, unless a shell has put numbered ones in the order of text: 1, 10, 2."""
    alike: dict[str, list[int]] = {}
    for position, root in enumerate(roots):
        alike.setdefault(re.sub("[0-9]+", "0", str(root)), []).append(position)
    ordered = list(roots)
    for positions in alike.values():
        names = [str(roots[position]) for position in positions]
        # In most locales, a shell sorts as if there were no punctuation.
        if names in (sorted(names), sorted(names, key=lambda name: re.sub(r"[\W_]", "", name))):
            for position, name in zip(positions, sorted(names, key=natural_order), strict=True):
                ordered[position] = Path(name)
    return ordered


def joined_folders_note(tree: Tree, files: list[Path]) -> list[str]:
    """Return a note if the files are in several folders whose names become no field, as en/ and fr/ do not."""

    def is_explained(name: str) -> bool:
        return "=" in name or bool(find_split(name) or find_minor_split(name))

    folders = {"/".join(name for name in tree.names(file)[:-1] if not is_explained(name)): None for file in files}
    if tree.folder is None or len({re.sub("[0-9]+", "0", folder) for folder in folders}) < 2:
        return []
    names = short_list([folder or "." for folder in folders])
    return [f"joined the folders {names}, and no field tells them apart; --include picks some, and --split marks them"]
