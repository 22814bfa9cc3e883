"""Download an object or a prefix from S3, Google Cloud Storage or Azure."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

from recordfmt.convert.fetching.downloads import Downloads, RemoteEntry
from recordfmt.errors import DeniedError, NotFoundError
from recordfmt.storage import RemoteFolder

_ONE_REQUEST_BYTES = 4 << 20


def download_from_bucket(downloads: Downloads, source: RemoteFolder) -> Path:
    """Download the object at a URL, or else the objects under it, and return the local file or folder."""
    store, entries = source.store, _entries(source)
    if not entries:
        advice = "; for a pattern, name its folder and use --include" if "*" in source.prefix else ""
        raise NotFoundError(f"there is no file or folder {source}{advice}")

    def fetch(key: str, path: Path) -> None:
        reply = store.get(key, max_bytes=_ONE_REQUEST_BYTES)
        with path.open("wb") as file:
            is_whole = reply.size <= _ONE_REQUEST_BYTES
            file.writelines([reply.data] if is_whole else RemoteFolder(store, "").open(key).chunks())

    return downloads.mirror(store.root, source.prefix, entries, fetch)


def _entries(source: RemoteFolder) -> list[RemoteEntry]:
    """Return the object at a URL, which needs no permission to list, or else all those below it."""
    named = []
    if source.prefix:
        with suppress(NotFoundError, DeniedError):  # S3 may deny a look at a key that is missing
            _, size, version = source.store.head(source.prefix)
            named = [RemoteEntry(source.prefix, size, repr(version))]
    if named and named[0].size:
        return named
    below = [RemoteEntry(key, size, repr(version)) for key, size, version in source.store.list_all(source.prefix)]
    # Consoles and Hadoop mark a folder with an empty object of its name.
    folders = {str(folder) for entry in below for folder in PurePosixPath(entry.key).parents} | {source.prefix}
    return [entry for entry in below if entry.size or entry.key not in folders] or named
