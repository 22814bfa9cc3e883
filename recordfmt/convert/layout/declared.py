"""Find the layout that the tool which wrote some files has recorded beside them.

Such a folder holds more files of the data's format than the data has: earlier versions, failed attempts, cached results
and other configurations. So it is read by the tool's record, or is refused.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.layout.by_products import numbering_warnings
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.hugging_face.repository import repository_layout
from recordfmt.convert.layout.recognition import kind_of_file, main_share, shares_of
from recordfmt.convert.layout.recorded import RecordedLayout
from recordfmt.convert.layout.recorded_folders import REPOSITORY, RecordedFolder, find_recorded_folders
from recordfmt.convert.layout.splits import assign_splits, find_minor_split, find_split, split_order
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput, FolderSource, Source
from recordfmt.display import natural_order
from recordfmt.errors import ArgumentError

_SHARD_NUMBER = re.compile(r"^[0-9]+$|(batch|chunk|part|shard)[-_]?[0-9]+$", re.IGNORECASE)


def find_declared_layout(tree: Tree, kinds: Sequence[type[Source]]) -> Layout | None:
    """Return the files of one format that their tool counts as the data, or None if no tool has left a record.

    The caller applies `--include`, `--exclude`, `--split` and `--no-splits` to the result. This applies `--subset`.

    Args:
        tree: The sources.
        kinds: The formats that the data may be in.
    """
    found = [one for root in tree.roots if root.is_dir() for one in _folders_with_data(tree, root, kinds)]
    if not found:
        return None
    layout = RecordedLayout([])
    chosen = _choose(tree, found)
    for folder in chosen:
        if (own := _layout_of(tree, folder, kinds)) is None:
            return None
        layout.extend(own)
    if not layout.parts:
        raise BadInput(f"{chosen[0].path} is {chosen[0].tool.description} that has no rows")
    if len(chosen) > 1:
        layout.notes.append(f"joined {short_list([str(folder.path) for folder in chosen])}")
    _account_for_other_files(tree, found, kinds, layout)
    if not tree.options.splits and not any(part.split for part in layout.parts):
        assign_splits(tree, layout, by_file_name=False)
    layout.warnings = list(dict.fromkeys([*layout.warnings, *numbering_warnings(layout.files)]))
    return layout


def _folders_with_data(tree: Tree, root: Path, kinds: Sequence[type[Source]]) -> list[RecordedFolder]:
    """Return the recorded folders under a root, without those that are beside the point."""
    found = [
        folder
        for folder in find_recorded_folders(tree, root)
        if folder.tool.suffix is None or any(kind.reads(Path(f"data{folder.tool.suffix}")) for kind in kinds)
    ]
    if not found or found[0].extent == root:
        return found
    shares = shares_of(tree, root, kinds)
    return [] if shares and issubclass(main_share(shares).kind, FolderSource) else found  # they lie among images


def _choose(tree: Tree, found: list[RecordedFolder]) -> list[RecordedFolder]:
    """Return the folders to convert, in order. Several are joined only if they are splits or shards of one dataset."""
    subset = tree.options.subset
    if subset is not None and not all(folder.tool is REPOSITORY for folder in found):
        found = [folder for folder in found if subset in tree.names(folder.path)]
        if not found:
            raise ArgumentError(f"--subset: {tree} has no configuration or dataset named {subset!r}")
    chosen: list[RecordedFolder] = []
    for root in tree.roots:
        own = [folder for folder in found if folder.extent.is_relative_to(root) and folder not in chosen]
        names = {folder: folder.path.relative_to(root).parts for folder in own} if len(own) > 1 else {}
        if len({(folder.tool, *map(_dataset_name, path)) for folder, path in names.items()}) > 1:
            raise BadInput(
                f"{root} holds {len(own):,} datasets: {short_list(['/'.join(path) for path in names.values()])}; "
                "choose one by its folder's name with --subset, or name the folders to join"
            )
        chosen += sorted(own, key=lambda folder: (split_order(folder.path.name), natural_order(str(folder.path))))
    return chosen


def _dataset_name(name: str) -> tuple[str, ...]:
    """Return what is left of a folder's name without a split or a shard's number. Other numbers may be versions."""
    split = find_split(name) or find_minor_split(name)
    return split.rest if split else (_SHARD_NUMBER.sub("#", name),)


def _layout_of(tree: Tree, folder: RecordedFolder, kinds: Sequence[type[Source]]) -> RecordedLayout | None:
    """Return the layout of one folder, or None if it is a repository whose card does not decide that."""
    path, tool, extent = folder
    if tool is REPOSITORY:
        layout = repository_layout(tree, path, kinds)
        if layout is None and path != extent:
            raise BadInput(f"{extent} is a folder of the Hub's cache; name its snapshot, {path}")
        return layout
    if tool.find_layout is None:
        raise BadInput(
            f"{path} is {tool.description}, which cannot be converted, as only its own records tell which files and "
            "rows are current; write it out as plain Parquet with its library, or name the files to convert them all"
        )
    layout = tool.find_layout(path)
    if not Path(os.path.abspath(path)).is_relative_to(os.path.abspath(extent)):
        layout.keep_within(extent)
    return layout


def _account_for_other_files(
    tree: Tree, found: list[RecordedFolder], kinds: Sequence[type[Source]], layout: RecordedLayout
) -> None:
    """Note the files of data that are not in the layout, and refuse any of its format that no record covers."""
    main, counted = kind_of_file(layout.files[0], kinds), set(layout.files)
    by_extent = {folder.extent: folder for folder in found}
    for file in tree.files():
        if file in counted:
            continue
        folder = next((by_extent[parent] for parent in file.parents if parent in by_extent), None)
        if folder is not None:  # a repository's layout has its own account, and a log is not worth a note
            is_data = folder.tool is not REPOSITORY and file.suffix == layout.files[0].suffix
            if is_data and not file.parent.name.startswith("_"):
                layout.left_out.add(file, "files that the dataset's own records do not count")
        elif (kind := kind_of_file(file, kinds)) is not None and (kind is main or file in tree.roots):
            raise BadInput(
                f"{found[0].path} is {found[0].tool.description}, and {file} is no part of it; convert each by "
                "itself, or leave one out with --exclude"
            )
        elif kind is not None:
            layout.left_out.add(file, f"{kind.description} files, which --from {kind.name} converts")
