"""A dataset's folder at a URL."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recordfmt.errors import NotFoundError, ReplacedError
from recordfmt.runtime.budget import DOWNLOAD_CHUNKS
from recordfmt.storage.files import InputFile, OutputFile
from recordfmt.storage.readable import Readable

if TYPE_CHECKING:
    from recordfmt.storage.remote.cache import Cache
    from recordfmt.storage.remote.store import Store

_LEAST_READ = 64 << 10
_PIECE = 4 << 20


@dataclass(frozen=True, eq=False, repr=False)
class RemoteFolder:
    store: "Store"
    prefix: str
    cache: "Cache | None" = None

    def __str__(self) -> str:
        return self.store.url(self.prefix)

    __repr__ = __str__

    @property
    def name(self) -> str:
        return self.prefix.rpartition("/")[2]

    @property
    def parent(self) -> "RemoteFolder":
        return RemoteFolder(self.store, self.prefix.rpartition("/")[0], self.cache)

    def child(self, name: str) -> "RemoteFolder":
        return RemoteFolder(self.store, self.key(name), self.cache)

    def key(self, name: str) -> str:
        return f"{self.prefix}/{name}".lstrip("/")

    def describe(self, name: str) -> str:
        return self.store.url(self.key(name))

    def exists(self) -> bool:
        """A web server cannot list, so there it is taken to, unless it is named like a shard."""
        return not self.name.endswith(".rec") if self.store.is_read_only else bool(self.names())

    def has(self, name: str) -> bool:
        try:
            self.store.head(self.key(name))
        except NotFoundError:
            return False
        return True

    def names(self) -> list[str]:
        objects, prefixes = ([], []) if self.store.is_read_only else self.store.list(self.prefix)
        return sorted(key.rpartition("/")[2] for key in objects + prefixes if key != self.prefix)

    def read(self, name: str, most: int) -> bytes | None:
        """The whole file in one request, or None if it has more than `most` bytes."""
        reply = self.store.get(self.key(name), most=most)
        return bytes(reply.data) if reply.size <= most else None

    def cached(
        self, digest: str, size: int, start: int, end: int, fetch: Callable[[int, int], Any], fresh: bool
    ) -> Any:
        """`fetch(start, end)` of the file with this digest and size, by way of the cache if there is one."""
        return fetch(start, end) if self.cache is None else self.cache.read(digest, size, start, end, fetch, fresh)

    def open(self, name: str) -> "RemoteFile":
        return RemoteFile(self, name)

    open_failing = open

    @contextlib.contextmanager
    def open_whole(self, name: str) -> Iterator[Readable]:
        """From a local copy."""
        import tempfile

        with tempfile.TemporaryDirectory(prefix="recordfmt-") as scratch:
            with OutputFile(Path(scratch, "copy")) as copy:
                for chunk in self.open(name).chunks():
                    copy.write(chunk)
            file: Readable = InputFile(copy.path)
            with file:
                file.path = self.describe(name)
                yield file

    def write(self, name: str, data: bytes) -> None:
        self.store.put(self.key(name), data)

    def remove(self, name: str) -> None:
        with contextlib.suppress(NotFoundError):
            self.store.delete(self.key(name))

    def remove_tree(self) -> None:
        from recordfmt.runtime.executor import gather

        objects, prefixes = self.store.list(self.prefix)
        gather(self.store.delete, objects)
        for prefix in prefixes:
            RemoteFolder(self.store, prefix).remove_tree()


class RemoteFile(Readable):
    """One version of an object."""

    def __init__(self, folder: RemoteFolder, name: str) -> None:
        self._store, self._key, self.path = folder.store, folder.key(name), folder.describe(name)
        _, self.size, self._version = self._store.head(self._key)
        self._kept = 0, b""

    def read(self, offset: int, size: int) -> bytes:
        end, (start, data) = min(offset + size, self.size), self._kept
        if offset >= end:
            return b""
        if not start <= offset < end <= start + len(data):
            start, data = self._kept = offset, bytes(self._fetch((offset, max(end, offset + _LEAST_READ))))
        return data[offset - start : end - start]

    def chunks(self, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        from recordfmt.runtime.executor import gather

        end = self.size if end is None else min(end, self.size)
        spans = [(offset, min(offset + _PIECE, end)) for offset in range(start, end, _PIECE)]
        for first in range(0, len(spans), DOWNLOAD_CHUNKS):
            yield from gather(self._fetch, spans[first : first + DOWNLOAD_CHUNKS])

    def _fetch(self, span: tuple[int, int]) -> Any:
        data, size, version = self._store.get(self._key, (span[0], min(span[1], self.size)))
        if (size, version) != (self.size, self._version):
            raise ReplacedError(f"{self.path} was replaced while it was being read")
        return data

    def close(self) -> None:
        self._kept = 0, b""
