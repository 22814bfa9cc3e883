"""Make sure that a conversion resumes only from the input that it began with.

The writer's checkpoints say how many rows were written, but not what from. So an unfinished conversion keeps a marker
file in its destination, which holds a hash of its input: the input's identity.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from typing import NamedTuple

from recordfmt.convert.fetching import LocalSources
from recordfmt.convert.layout.options import LayoutOptions
from recordfmt.convert.media_pass import MediaOptions
from recordfmt.convert.shaping import ShapedSource
from recordfmt.convert.source import SourceOptions
from recordfmt.errors import UnfinishedError
from recordfmt.format.chunking import ChunkSettings
from recordfmt.storage import AnyFolder

_MARKER = ".converting"
_MARKER_BYTES = 1000
_ADVICE = "--restart (resume=False) starts afresh"


class Marker(NamedTuple):
    """What an unfinished conversion has recorded about itself.

    Attributes:
        identity: The hash of its input.
        may_skip_rows: Whether any run so far was allowed to leave rows out.
        is_release_1: Whether release 1 began it, so that its files must be laid out as that release did.
    """

    identity: str
    may_skip_rows: bool
    is_release_1: bool


def input_identity(
    local: LocalSources,
    source: ShapedSource,
    options: SourceOptions,
    layout: LayoutOptions,
    media: MediaOptions,
    chunks: ChunkSettings,
) -> str:
    """Return a hash of the files' names, sizes and modification times, and of all else that decides their records."""
    settings = _settings_text(source, options, layout, media, chunks)
    digest = hashlib.sha256(settings.encode(errors="backslashreplace"))
    inputs = [*local.paths, *source.reader.companions, *source.layout.companions, *filter(None, options.files.values())]
    if options.label_map is not None:
        inputs.append(options.label_map)
    for path in inputs:
        for file in _visible_files(str(path.resolve())):
            status = os.stat(file)
            digest.update(repr((local.as_named(file), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()


def _settings_text(
    source: ShapedSource, options: SourceOptions, layout: LayoutOptions, media: MediaOptions, chunks: ChunkSettings
) -> str:
    """Return the text that stands for the way the files are read.

    Markers on disk hold its hash, so every character is fixed, whatever the classes and attributes are called. A new
    option may add to it only when the option is not at its default.
    """
    text = options.text
    has_hidden_splits = source.split_field is None and len({part.split for part in source.parts}) > 1
    newer = {
        "layout": source.layout.revision,
        "reader": source.reader.revision,
        "key": options.key,
        "arrays": options.arrays,
        "files": {column: str(folder) for column, folder in options.files.items()},
        "classes": source.given_classes,
        "include": list(layout.include),
        "exclude": list(layout.exclude),
        "splits": {split: list(patterns) for split, patterns in layout.splits.items()},
        "no_splits": not layout.finds_splits,
        # Splits decide the order even where no field holds them.
        "hidden_splits": has_hidden_splits and not layout.as_release_1,
        "subset": layout.subset,
        "class_level": "" if layout.class_level is None else str(layout.class_level),
        "resize": media.resize,
        "quality": media.quality,
        "masks": "" if media.masks is None else repr(sorted(media.masks)),
        "unscaled": sorted(media.unscaled),
        "check": media.check,
        "chunks": sorted((chunks or {}).items()),
    }
    return (
        f"({source.name!r}, {source.schema!r}, {source.total!r}, "
        f"TextOptions(encoding={text.encoding!r}, delimiter={text.delimiter!r}, quote={text.quote!r}, "
        f"header={text.header!r}, decimal={text.decimal!r}, null={text.null!r}))"
    ) + "".join(f", {name}={value!r}" for name, value in newer.items() if value)


def _visible_files(path: str, ancestors: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the files at or under a path, in order of name. Pass over hidden names, closed folders and link loops."""
    if os.path.isfile(path):
        yield path
        return
    is_readable_folder = os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK)
    if is_readable_folder and (real := os.path.realpath(path)) not in ancestors:
        for name in sorted(os.listdir(path)):
            if not name.startswith("."):
                yield from _visible_files(os.path.join(path, name), (*ancestors, real))


def write_marker(folder: AnyFolder, marker: Marker) -> None:
    """Record a conversion's marker in its destination."""
    content = {"sources": marker.identity, "skips": marker.may_skip_rows, "has_layout": not marker.is_release_1}
    folder.write(_MARKER, json.dumps(content).encode())


def read_marker(folder: AnyFolder) -> Marker:
    """Return the marker of the unfinished job in a folder, or refuse to resume a job that has none."""
    try:
        content = json.loads(folder.read(_MARKER, _MARKER_BYTES) or b"")
        return Marker(content["sources"], bool(content["skips"]), not content.get("has_layout"))
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise UnfinishedError(f"the unfinished job in {folder} is not known to be a conversion; {_ADVICE}") from None


def changed_input_error(folder: AnyFolder) -> UnfinishedError:
    """Return the error for a job that had another input."""
    return UnfinishedError(
        f"cannot resume the conversion in {folder}, as its sources, or the options or rules for reading them, have "
        f"changed since it began; {_ADVICE}"
    )


def remove_marker(folder: AnyFolder) -> None:
    """Remove the marker of a conversion that has been published."""
    folder.remove(_MARKER)
