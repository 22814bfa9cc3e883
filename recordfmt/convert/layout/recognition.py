"""Tell which format the user's files are in."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from recordfmt.convert.layout.file_sets import is_read_by
from recordfmt.convert.layout.hugging_face.by_path import has_files_by_path
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import FolderSource, Source

_FAR_LARGER = 20  # times the bytes
_MAX_ILLUSTRATIONS = 50
_ILLUSTRATION_FOLDERS = frozenset({"asset", "assets", "doc", "docs", "figs", "figures", "screenshots", "static"})
_RIVAL_SHARE = 0.25  # of the bytes that are converted


class Share(NamedTuple):
    """An estimate of how much of a tree is in one format."""

    kind: type[Source]
    files: float
    bytes: float
    example: Path
    folders: frozenset[Path]


def kind_of_file(file: Path, kinds: Sequence[type[Source]]) -> type[Source] | None:
    """Return the first format that reads a file, or else the first that may."""
    sure = (kind for kind in kinds if is_read_by(kind.reads, file))
    possible = (kind for kind in kinds if is_read_by(kind.may_read, file))
    return next(sure, None) or next(possible, None)


def shares_of(tree: Tree, folder: Path, kinds: Sequence[type[Source]]) -> list[Share]:
    """Return the share of each format that has files in one of a tree's folders, with the most bytes first.

    Files that a format only may read count if there are no others. So, after those, do a README's pictures.
    """
    sure: dict[type[Source], Share] = {}
    possible: dict[type[Source], Share] = {}
    illustrations: dict[type[Source], Share] = {}
    for file, weight in tree.sample_under(folder).items():
        if kind := kind_of_file(file, kinds):
            if issubclass(kind, FolderSource) and _is_illustration(file, folder, weight):
                shares = illustrations
            else:
                shares = sure if kind.reads(file) else possible
            share = shares.get(kind, Share(kind, 0, 0, file, frozenset()))
            size = share.bytes + weight * file.stat().st_size
            shares[kind] = Share(kind, share.files + weight, size, share.example, share.folders | {file.parent})
    return sorted((sure or possible or illustrations).values(), key=lambda share: -share.bytes)


def _is_illustration(file: Path, folder: Path, weight: float) -> bool:
    """Return whether a picture is one of a few in a folder such as assets/, beside a README."""
    top = file.relative_to(folder).parts[0]
    return top.lower() in _ILLUSTRATION_FOLDERS and weight == 1 and (folder / "README.md").exists()


def packed_share_at_top(tree: Tree, folder: Path, shares: list[Share]) -> Share | None:
    """Return the share of the arrays, records or tars at a folder's top, which are the data as they were in release 1.

    They are not if they are far smaller than the rest, or lie beside class folders.
    """
    loose = next((share for share in shares if issubclass(share.kind, FolderSource)), None)
    packed = next((one for one in shares if folder in one.folders and one is not loose and not one.kind.is_table), None)
    if packed is None or tree.options.as_release_1:
        return packed
    has_classes = loose is not None and len(loose.folders) > 1 and loose.files > packed.files
    return None if has_classes or shares[0].bytes > _FAR_LARGER * packed.bytes else packed


def main_share(shares: list[Share]) -> Share:
    """Return the share that is the data: the largest, unless it is a table or an array that goes with loose files.

    Conversely, loose files go with a table of Hugging Face's that names them.
    """
    largest = shares[0]
    loose = next((share for share in shares if issubclass(share.kind, FolderSource)), None)
    if loose and (table := next((share for share in shares if has_files_by_path(share.example)), None)):
        return table
    if loose is None or loose.files <= largest.files:
        return largest
    are_illustrations = loose.files <= _MAX_ILLUSTRATIONS and largest.bytes > _FAR_LARGER * loose.bytes
    return largest if are_illustrations else loose


def rival_warnings(main: Share, shares: list[Share]) -> list[str]:
    """Return a warning for each other format whose files may be data too."""
    return [
        f"read as {main.kind.name}, although {share.kind.description} files such as {share.example} are there too; "
        f"the dataset lacks what they hold, and --from {share.kind.name} converts them by themselves"
        for share in shares
        if share is not main and _is_rival(share, main)
    ]


def _is_rival(share: Share, main: Share) -> bool:
    if issubclass(main.kind, FolderSource):  # its layout looks at the tables beside the loose files
        return not share.kind.is_table and share.bytes > main.bytes
    if issubclass(share.kind, FolderSource) and has_files_by_path(main.example):
        return False
    if issubclass(share.kind, FolderSource):
        return share.bytes > _RIVAL_SHARE * main.bytes or share.files > _MAX_ILLUSTRATIONS
    # img2dataset puts a table of what it downloaded beside each tar.
    return not (share.kind.is_table and share.example.with_suffix(".tar").exists())
