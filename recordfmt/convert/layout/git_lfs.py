"""Notice the pointer files that a clone has in place of its large files until Git LFS has fetched them."""

from pathlib import Path

from recordfmt.convert.common.binary_files import first_bytes
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput

_POINTER_START = b"version https://git-lfs.github.com/spec/"
_MAX_POINTER_BYTES = 1024


def refuse_lfs_pointers(tree: Tree, layout: Layout) -> None:
    """Raise a `BadInput` if a part of the layout is a pointer, or is a folder in which a sample finds one."""
    paths = set(layout.files)
    inside = [file for file in tree.sample if not paths.isdisjoint(file.parents)]
    if pointer := next(filter(_is_pointer, [*layout.files, *inside]), None):
        raise BadInput(f"{pointer} is a Git LFS pointer and not the data; run `git lfs pull` in its repository")


def _is_pointer(file: Path) -> bool:
    is_small_file = file.is_file() and file.stat().st_size < _MAX_POINTER_BYTES
    return is_small_file and first_bytes(file, len(_POINTER_START)) == _POINTER_START
