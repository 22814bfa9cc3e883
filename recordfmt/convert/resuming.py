"""A note beside an unfinished conversion, of what it was made from."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from recordfmt.convert.source import Source, SourceOptions
from recordfmt.errors import UnfinishedError
from recordfmt.storage import AnyFolder

_NOTE = ".converting"


def fingerprint(paths: Iterable[Path], source: Source, options: SourceOptions) -> str:
    """Of the files' names, sizes and times, and of all else that decides which records they give."""
    digest = hashlib.sha256(repr((source.name, source.schema, source.total, options.text)).encode())
    for path in [*paths, *source.companions, *filter(None, [options.label_map])]:
        for file in _files(str(path.resolve())):
            status = os.stat(file)
            digest.update(repr((file, status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()


def _files(path: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    if os.path.isfile(path):
        yield path
    elif os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK) and (real := os.path.realpath(path)) not in above:
        for name in sorted(os.listdir(path)):
            if not name.startswith("."):
                yield from _files(os.path.join(path, name), (*above, real))


def leave_note(folder: AnyFolder, sources: str, skips: bool) -> None:
    folder.write(_NOTE, json.dumps({"sources": sources, "skips": skips}).encode())


def check_note(folder: AnyFolder, sources: str) -> bool:
    """Refuse to go on from other sources, and say whether the earlier runs may have left rows out."""
    advice = "--restart (resume=False) starts afresh"
    try:
        note = json.loads(folder.read(_NOTE, 1000) or b"")
        earlier, skips = note["sources"], note["skips"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise UnfinishedError(f"the unfinished job in {folder} is not known to be a conversion; {advice}") from None
    if earlier != sources:
        raise UnfinishedError(
            f"cannot resume the conversion in {folder}, as its sources, or the options for reading them, have changed "
            f"since it began; {advice}"
        )
    return bool(skips)


def remove_note(folder: AnyFolder) -> None:
    folder.remove(_NOTE)
