"""Find the layout that the tool which wrote some files has recorded beside them."""

from collections.abc import Sequence

from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import Source


def find_declared_layout(tree: Tree, kinds: Sequence[type[Source]]) -> Layout | None:
    """Return the files of one format that their tool counts as the data, or None if no tool has left a record.

    The caller applies `--include`, `--exclude`, `--split` and `--no-splits` to the result. This applies `--subset`.
    """
    return None
