"""Provide a conversion's sources as local paths, and clear up afterwards."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from recordfmt.convert.fetching.archive_names import is_archive
from recordfmt.convert.fetching.archives import unpack_archives
from recordfmt.convert.fetching.buckets import download_from_bucket
from recordfmt.convert.fetching.downloads import Downloads
from recordfmt.convert.fetching.hub import download_from_hub
from recordfmt.convert.fetching.scratch import Scratch
from recordfmt.convert.fetching.workspace import Workspace
from recordfmt.convert.layout.options import LayoutOptions
from recordfmt.convert.locations import check_source, scheme_of
from recordfmt.convert.source import BadInput
from recordfmt.errors import ArgumentError, Error
from recordfmt.storage import AnyFolder, LocalPath, RemoteFolder, StorageOptions

_NO_NEIGHBOURS = "the files beside a URL are not downloaded with it; name those too, or their folder in a bucket"
_HAS_NEIGHBOURS = re.compile(r"-ubyte|\.mindrecord|\.(bin|idx|mds|xml|yaml)$|^(instances_.*\.json$|metadata\.)")


class LocalSources(NamedTuple):
    """The sources as local paths.

    Attributes:
        paths: The files and folders to convert.
        layout: The options with which to lay them out.
        notes: Sentences for the user.
        warnings: Sentences about what may well have lost data.
        as_named: A function that returns a message with the sources in it spelled as the user named them.
    """

    paths: list[Path]
    layout: LayoutOptions
    notes: list[str]
    warnings: list[str]
    as_named: Callable[[str], str]


@contextmanager
def local_sources(
    sources: LocalPath | Iterable[LocalPath],
    destination: AnyFolder,
    kind: str | None,
    layout_options: LayoutOptions,
    dry_run: bool,
    storage_options: StorageOptions,
    source_options: StorageOptions,
) -> Iterator[LocalSources]:
    """Provide the sources as local paths, for as long as the `with` block lasts.

    An error that leaves the block names the sources as the user did. The downloads are then kept for the next run.

    Args:
        sources: The user's paths and URLs.
        destination: The folder of the new dataset.
        kind: The format that the user has named, if any.
        layout_options: The user's options, whose patterns spare downloads.
        dry_run: Whether to keep nothing, even after a failure.
        storage_options: The settings for the destination's store, which may serve the sources too.
        source_options: The settings for the sources' store or server, if they have their own.
    """
    named = [sources] if isinstance(sources, str | bytes | os.PathLike) else list(sources)
    if not named:
        raise ArgumentError("there are no sources to convert")
    checked: dict[Path | RemoteFolder | str, StorageOptions] = {}
    for source in named:
        # The keys for one kind of store must not be sent to another.
        may_share = scheme_of(destination) in ("", scheme_of(source))
        options = source_options or (storage_options if may_share else None)
        checked[check_source(source, destination, options)] = options
    workspace = Workspace(Scratch(None if dry_run else destination), layout_options)
    with_neighbours: list[Path] = []
    try:
        paths = _download(workspace, checked)
        with_neighbours = [path for path in paths if path not in checked and _has_neighbours(path, layout_options)]
        if len(with_neighbours) == 1:
            workspace.notes.append(_NO_NEIGHBOURS)
        paths = unpack_archives(workspace, paths, kind)
        yield LocalSources(paths, workspace.layout, workspace.notes, workspace.warnings, workspace.origins.as_named)
    except BaseException as error:
        message = [workspace.origins.as_named(error)]
        if isinstance(error, BadInput) and with_neighbours:
            message.append(f"Note that {_NO_NEIGHBOURS}")
        if kept := workspace.scratch.close(keep_downloads=not dry_run):
            message.append(f"The downloads stay in {kept} until a conversion to {destination} succeeds")
        if isinstance(error, Error) and message != [str(error)]:
            error.args = (". ".join(message),)
        raise
    workspace.scratch.close(keep_downloads=False)


def _has_neighbours(path: Path, layout: LayoutOptions) -> bool:
    """Return whether a path is a file of a kind that is read together with others beside it."""
    return path.is_file() and not is_archive(path) and bool(layout.files or _HAS_NEIGHBOURS.search(path.name))


def _download(workspace: Workspace, sources: Mapping[Path | RemoteFolder | str, StorageOptions]) -> list[Path]:
    """Return the local path of each source."""
    downloads = Downloads(workspace)
    paths: list[Path] = []
    for source, options in sources.items():
        if isinstance(source, Path):
            paths.append(source)
        elif isinstance(source, RemoteFolder):
            paths.append(download_from_bucket(downloads, source))
        elif scheme_of(source) == "hf":
            paths.append(download_from_hub(downloads, source))
        else:
            from recordfmt.convert.fetching.web import WebDownload  # here, as it needs an extra

            paths.append(WebDownload(downloads, source, options or {}).run())
    if not all(isinstance(source, Path) for source in sources):
        downloads.remove_others()
    return paths
