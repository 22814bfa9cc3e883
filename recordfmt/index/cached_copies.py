"""Indexes in the machine's cache: copies of those that SQLite cannot read where they are, and rebuilt ones."""

import functools
import hashlib
from collections.abc import Iterator
from pathlib import Path

from recordfmt import cache
from recordfmt.cache.drafts import writing
from recordfmt.errors import NotFoundError
from recordfmt.format.entries import ShardEntry
from recordfmt.format.index import IndexLayout
from recordfmt.index.builder import build_index
from recordfmt.storage import OutputFile, RemoteFolder
from recordfmt.table.record_file import INDEX_MISSING, INDEX_WRONG, RecordFile

_REQUEST_BYTES = 32 << 20


class UnusableIndex(Exception):
    """A published index is not the file that its manifest lists. The message says why."""


def copied_index(file: RecordFile) -> Path:
    """Return a copy of a file's published index that has the right checksum, or raise `UnusableIndex`."""
    key = cache.Key(f"index of {file.entry.index_bytes} bytes", (file.entry.index_sha256,))
    return cache.file(key, functools.partial(_copy, file))


def rebuilt_index(file: RecordFile, layout: IndexLayout) -> Path:
    """Return an index with this layout that was built from a file's records."""

    def build(path: Path) -> None:
        try:
            build_index(file, layout).finish(file.entry.id, path)
        except NotFoundError as error:  # a file in a store can go while it is being read
            raise file.explain(error) from None

    purpose = f"rebuilt index of {file.layout.indexed!a} in {layout.tables()!a}"
    return cache.file(cache.Key(purpose, (file.entry.id,)), build)


def _copy(file: RecordFile, path: Path) -> None:
    try:
        for fresh in (False, True):  # the damage may have been done on the way, and cached
            if _write(_pieces(file, fresh), path) == file.entry.index_sha256:
                return
            path.unlink()
    except NotFoundError:
        raise UnusableIndex(INDEX_MISSING) from None
    raise UnusableIndex(INDEX_WRONG)


def _write(pieces: Iterator[bytes | memoryview], path: Path) -> str:
    """Write a new file, and return its SHA-256."""
    digest = hashlib.sha256()
    with writing():
        copy = OutputFile(path)
    with copy:
        for piece in pieces:
            digest.update(piece)
            with writing():
                copy.write(piece)
    return digest.hexdigest()


def _pieces(file: RecordFile, fresh: bool) -> Iterator[bytes | memoryview]:
    """Yield the bytes of a published index. With `fresh`, they bypass the disk cache of a remote folder."""
    folder, entry = file.folder, file.entry
    if isinstance(folder, RemoteFolder):
        size, fetch = entry.index_bytes, functools.partial(_fetch, folder, entry)
        for start in range(0, size, _REQUEST_BYTES):
            yield folder.cached(entry.index_sha256, size, start, min(start + _REQUEST_BYTES, size), fetch, fresh)
    else:
        with folder.open(entry.index_path) as opened:
            if opened.size != entry.index_bytes:
                raise UnusableIndex(INDEX_WRONG)
            yield from opened.chunks()


def _fetch(folder: RemoteFolder, entry: ShardEntry, start: int, end: int) -> memoryview:
    reply = folder.store.get(folder.key(entry.index_path), (start, end))
    if reply.size != entry.index_bytes:
        raise UnusableIndex(INDEX_WRONG)
    return memoryview(reply.data)
