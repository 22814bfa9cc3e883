"""Correct the count of files that a table's layout has left out, once it is known which of them its rows store."""

from pathlib import Path

from recordfmt.convert.attaching.file_index import ListedSet
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.declared import find_declared_layout
from recordfmt.convert.layout.file_sets import arrange_files
from recordfmt.convert.layout.recorded import RecordedLayout
from recordfmt.convert.layout.tree import EXCLUDED, Listing, Tree
from recordfmt.convert.source import FolderSource, Source


class _TreeWithout(Tree):
    """A layout's sources, as they would be without the files that are stored."""

    def __init__(self, layout: Layout, stored: ListedSet) -> None:
        super().__init__(layout.roots, layout.options)
        self._stored, self._tables = stored, set(layout.files)

    def listing(self, folder: Path) -> Listing:
        whole = super().listing(folder)
        return whole._replace(files=self._unstored(whole.files), excluded=self._unstored(whole.excluded))

    def _unstored(self, paths: list[Path]) -> list[Path]:
        return [path for path in paths if path in self._tables or path not in self._stored]


def recount_left_out(layout: Layout, kind: type[Source], stored: ListedSet) -> None:
    """Take the stored files out of a layout's `left_out`. That holds only counts, so the layout is found again."""
    if issubclass(kind, FolderSource) or not layout.left_out.first_paths:
        return
    tree = _TreeWithout(layout, stored)
    again = find_declared_layout(tree, [kind]) if isinstance(layout, RecordedLayout) else arrange_files(tree, kind)
    if again is not None:
        read = set(layout.files)
        for file in again.files:
            if file not in read:  # the user's patterns are applied to a declared layout afterwards
                again.left_out.add(file, EXCLUDED)
        layout.left_out = again.left_out
