"""Find the folders in a source whose tools have left a record of their files, however deep they lie."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from recordfmt.convert.layout.delta import delta_layout, is_delta_table
from recordfmt.convert.layout.hugging_face.repository import current_snapshot, is_repository, lists_its_files
from recordfmt.convert.layout.hugging_face.saved import cached_layout, is_cached, is_saved, saved_layout
from recordfmt.convert.layout.recorded import RecordedLayout
from recordfmt.convert.layout.spark_stream import is_spark_stream, spark_stream_layout
from recordfmt.convert.layout.tree import Tree

_TABLE_SUFFIXES = (".parquet", ".arrow", ".lance")


class Tool(NamedTuple):
    """A sort of folder that has a record of its files.

    Attributes:
        description: What messages call such a folder.
        recognises: Whether a folder is one.
        suffix: That of its data files, if only one format is read from it.
        find_layout: The function that reads the record, if there is one that needs only the folder.
    """

    description: str
    recognises: Callable[[Path], bool]
    suffix: str | None = None
    find_layout: Callable[[Path], RecordedLayout] | None = None


class RecordedFolder(NamedTuple):
    """One such folder.

    Attributes:
        path: The folder that has the record.
        tool: Its sort.
        extent: The folder in the source that it accounts for. That is another than `path` for a snapshot in the Hub's
            cache, and if the user has named one partition of a table.
    """

    path: Path
    tool: Tool
    extent: Path


REPOSITORY = Tool("a Hugging Face repository", is_repository)
_PARTITIONED = (
    Tool("a Delta table", is_delta_table, ".parquet", delta_layout),
    Tool("the output of a Spark stream", is_spark_stream, None, spark_stream_layout),
    Tool("an Iceberg table", lambda folder: any(folder.glob("metadata/*.metadata.json*")), ".parquet"),
    Tool("a Hudi table", lambda folder: (folder / ".hoodie").is_dir(), ".parquet"),
)
_TOOLS = (
    *_PARTITIONED,
    Tool("a Lance dataset", lambda folder: any(folder.glob("_versions/*.manifest"))),
    Tool("a saved Hugging Face dataset", is_saved, ".arrow", saved_layout),
    Tool("a cached Hugging Face dataset", is_cached, ".arrow", cached_layout),
)


def find_recorded_folders(tree: Tree, root: Path) -> list[RecordedFolder]:
    """Return those at or under one of a tree's folders, or the table of which that folder is a partition."""
    for folder in _folders_above_partition(root):
        if tool := next((tool for tool in _PARTITIONED if tool.recognises(folder)), None):
            return [RecordedFolder(folder, tool, root)]
    sample = tree.sample_under(root)
    # Tables are walked in full anyway, whereas a tree of images may be too large to walk once more.
    files = tree.files(root) if any(file.suffix in _TABLE_SUFFIXES for file in sample) else sample
    subfolders: dict[Path, dict[Path, None]] = defaultdict(dict)
    for folder in dict.fromkeys(file.parent for file in files):
        while folder != root:
            subfolders[folder.parent][folder] = None
            folder = folder.parent
    return _search(root, subfolders, is_top=True)


def _search(folder: Path, subfolders: Mapping[Path, Mapping[Path, None]], is_top: bool) -> list[RecordedFolder]:
    if tool := next((tool for tool in _TOOLS if tool.recognises(folder)), None):
        return [RecordedFolder(folder, tool, folder)]
    if snapshot := current_snapshot(folder):
        inside = _search(snapshot, subfolders, is_top=True) or [RecordedFolder(snapshot, REPOSITORY, snapshot)]
        return [one._replace(extent=folder) for one in inside]
    if lists_its_files(folder):
        return [RecordedFolder(folder, REPOSITORY, folder)]
    inside = [one for inner in subfolders.get(folder, ()) for one in _search(inner, subfolders, is_top=False)]
    # Deeper down, a script or a card that lists no files may be a mere accessory of other data.
    return [RecordedFolder(folder, REPOSITORY, folder)] if is_top and not inside and is_repository(folder) else inside


def _folders_above_partition(folder: Path) -> Iterator[Path]:
    """Yield the folders above one that is named like year=2024, or like Iceberg's data/year=2024."""
    folder = folder.resolve() if folder.name in ("", "..") else folder
    while "=" in folder.name or folder.name == "data":
        folder = folder.parent if folder.parent.name else folder.absolute().parent
        yield folder
