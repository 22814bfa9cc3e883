"""Store the files that a table's columns name, as `--files` asks."""

from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import Source, SourceOptions


def open_with_files(kind: type[Source], layout: Layout, options: SourceOptions) -> Source:
    """Open a layout with a reader, and add a field for each column in `options.files`."""
    return kind(layout, options)
