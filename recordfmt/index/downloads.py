"""Copying a remote index to the local disk, since SQLite reads only local files."""

import hashlib
from pathlib import Path

from recordfmt.errors import NotFoundError
from recordfmt.format.entries import ShardEntry
from recordfmt.storage import OutputFile, RemoteFolder
from recordfmt.table.record_file import INDEX_MISSING, INDEX_WRONG

_REQUEST_BYTES = 32 << 20


class _OtherSize(Exception):
    """The remote file does not have the size that the manifest gives."""


def download_index(folder: RemoteFolder, entry: ShardEntry, path: Path) -> str | None:
    """Copy a shard's index to `path`. Return why it cannot be used, or None if its checksum is right."""
    try:
        for fresh in (False, True):  # the damage may have been done on the way, and cached
            path.unlink(missing_ok=True)
            if _copy(folder, entry, path, fresh) == entry.index_sha256:
                return None
    except NotFoundError:
        return INDEX_MISSING
    except _OtherSize:
        pass
    return INDEX_WRONG


def _copy(folder: RemoteFolder, entry: ShardEntry, path: Path, fresh: bool) -> str:
    """Copy the index, bypassing the cache if `fresh`, and return the SHA-256 of the copy."""
    size, digest = entry.index_bytes, hashlib.sha256()

    def fetch(start: int, end: int) -> memoryview:
        reply = folder.store.get(folder.key(entry.index_path), (start, end))
        if reply.size != size:
            raise _OtherSize
        return memoryview(reply.data)

    with OutputFile(path) as copy:
        for start in range(0, size, _REQUEST_BYTES):
            piece = folder.cached(entry.index_sha256, size, start, min(start + _REQUEST_BYTES, size), fetch, fresh)
            digest.update(piece)
            copy.write(piece)
    return digest.hexdigest()
