"""Make sure that a conversion resumes only from the input that it began with.

The writer's checkpoints say how many rows were written, but not what from. So an unfinished conversion keeps a marker
file in its destination, which holds a hash of its input: the input's identity.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from recordfmt.convert.source import Source, SourceOptions
from recordfmt.errors import UnfinishedError
from recordfmt.storage import AnyFolder

_MARKER = ".converting"
_MARKER_BYTES = 1000


def input_identity(paths: Iterable[Path], source: Source, options: SourceOptions) -> str:
    """Return a hash of the files' names, sizes and modification times, and of all else that decides their records."""
    digest = hashlib.sha256(_settings_text(source, options).encode())
    inputs = [*paths, *source.companions]
    if options.label_map is not None:
        inputs.append(options.label_map)
    for path in inputs:
        for file in _visible_files(str(path.resolve())):
            status = os.stat(file)
            digest.update(repr((file, status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()


def _settings_text(source: Source, options: SourceOptions) -> str:
    """Return the text that stands for the way the files are read.

    Markers on disk hold its hash, so every character is fixed, whatever the classes and attributes are called. A new
    option may add to it only when the option is not at its default.
    """
    text = options.text
    return (
        f"({source.name!r}, {source.schema!r}, {source.total!r}, "
        f"TextOptions(encoding={text.encoding!r}, delimiter={text.delimiter!r}, quote={text.quote!r}, "
        f"header={text.header!r}, decimal={text.decimal!r}, null={text.null!r}))"
    )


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


def write_marker(folder: AnyFolder, identity: str, may_skip_rows: bool) -> None:
    """Record the input's identity in the destination, and whether any run so far was allowed to leave rows out."""
    folder.write(_MARKER, json.dumps({"sources": identity, "skips": may_skip_rows}).encode())


def check_marker(folder: AnyFolder, identity: str) -> bool:
    """Refuse to resume a job that had another input, and return whether its earlier runs may have left rows out."""
    advice = "--restart (resume=False) starts afresh"
    try:
        marker = json.loads(folder.read(_MARKER, _MARKER_BYTES) or b"")
        earlier_identity, may_have_skipped = marker["sources"], marker["skips"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise UnfinishedError(f"the unfinished job in {folder} is not known to be a conversion; {advice}") from None
    if earlier_identity != identity:
        raise UnfinishedError(
            f"cannot resume the conversion in {folder}, as its sources, or the options for reading them, have changed "
            f"since it began; {advice}"
        )
    return bool(may_have_skipped)


def remove_marker(folder: AnyFolder) -> None:
    """Remove the marker of a conversion that has been published."""
    folder.remove(_MARKER)
