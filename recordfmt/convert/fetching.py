"""Turn the user's sources into local files and folders."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from recordfmt.convert.layout.options import LayoutOptions
from recordfmt.convert.locations import source_paths
from recordfmt.storage import AnyFolder, LocalPath


class LocalSources:
    """The sources as local paths.

    Attributes:
        paths: The files and folders to convert.
        notes: Sentences for the user.
    """

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths
        self.notes: list[str] = []

    def as_named(self, text: str) -> str:
        """Return a message with the sources in it spelled as the user named them."""
        return text


@contextmanager
def local_sources(
    sources: LocalPath | Iterable[LocalPath],
    destination: AnyFolder,
    kind: str | None,
    layout_options: LayoutOptions,
    dry_run: bool,
) -> Iterator[LocalSources]:
    """Provide the sources as local paths, for as long as the `with` block lasts."""
    yield LocalSources(source_paths(sources, destination))
