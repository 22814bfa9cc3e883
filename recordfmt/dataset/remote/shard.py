"""Ranges of one shard, all known to be of the shard that the manifest lists."""

from typing import Any

from recordfmt.errors import CorruptError, NotFoundError, ReplacedError
from recordfmt.format.shard import TRAILER_SIZE, Header, Trailer, read_header, read_trailer
from recordfmt.storage import Readable, RemoteFolder
from recordfmt.storage.remote.store import Reply, Version
from recordfmt.table.snapshot import Fragment

_HEADER_GUESS = 40 << 10  # one with a dictionary
_TABLE_WITH_TAIL = 64 << 10
_MOST_VERSIONS = 16


class RemoteShard:
    """Needs no lock: threads that race only repeat a request."""

    def __init__(self, fragment: Fragment) -> None:
        self._part, self._entry = fragment, fragment.entry
        self._versions: list[Version] = []  # of the object, that were seen to end with the shard's trailer
        self.ends: tuple[Header, Trailer] | None = None

    def header(self) -> Header:
        if self.ends is None:  # as in a worker process, whose records another has fetched
            self.open(fresh=False)
        assert self.ends is not None
        return self.ends[0]

    def trailer(self) -> Trailer:
        assert self.ends is not None
        return self.ends[1]

    def open(self, fresh: bool) -> Any:
        """Read the ends, as a rule with one request. Gives the offset table if that came with them, or no bytes."""
        size, table = self._entry.bytes, 8 * (self._entry.rows + 1)
        start = max(size - TRAILER_SIZE - _HEADER_GUESS - table * (table <= _TABLE_WITH_TAIL), 0)
        file = _Tail(self, self._part.folder.describe(self._entry.path), size, start, fresh)
        try:
            trailer = read_trailer(file)
            header, _ = read_header(file, 0 if fresh else trailer.header_copy)
            self._part.check_shard(header, trailer)
        except CorruptError as error:
            if not fresh:
                return self.open(fresh=True)
            raise self._part.explain(error) from None
        self.ends = header, trailer
        return file.read(trailer.table, table) if trailer.table >= start else b""

    def read(self, start: int, end: int, fresh: bool) -> Any:
        """If `fresh`, not from the cache."""
        folder, entry = self._part.folder, self._entry
        if start >= end:
            return b""
        if not isinstance(folder, RemoteFolder):  # in one list with remote datasets
            with self._part.open_shard()[0] as file:
                return file.read(start, end - start).ljust(end - start, b"\0")
        return folder.cached(entry.id, entry.bytes, start, end, self._fetch, fresh)

    def _fetch(self, start: int, end: int) -> Any:
        """Servers that share a name may each have a version of their own, so there may be several."""
        try:
            for _ in range(_MOST_VERSIONS):
                reply = self._get(start, end)
                if reply.version not in self._versions:
                    self._versions.append(self._version_with_id(reply if end == self._entry.bytes else None))
                if reply.version in self._versions:
                    return reply.data
        except (NotFoundError, CorruptError) as error:
            raise self._part.explain(error, was_intact=bool(self._versions)) from None
        raise ReplacedError(f"{self._part.folder.describe(self._entry.path)} has another ETag at each request")

    def _version_with_id(self, tail: Reply | None) -> Version:
        size = self._entry.bytes
        for _ in range(2):  # the damage may have been done on the way
            last, tail = tail or self._get(max(size - TRAILER_SIZE, 0), size), None
            if last.data[-40:-8].hex() == self._entry.id:
                return last.version
        raise self._part.damaged("it is another shard than the manifest lists, or its trailer is damaged")

    def _get(self, start: int, end: int) -> Reply:
        folder = self._part.folder
        assert isinstance(folder, RemoteFolder)
        reply = folder.store.get(folder.key(self._entry.path), (start, end))
        self._part.check_size(reply.size)
        return reply


class _Tail(Readable):
    """A shard as a file, with its end at hand."""

    def __init__(self, shard: RemoteShard, url: str, size: int, start: int, fresh: bool) -> None:
        self._shard, self.path, self.size, self._start, self._fresh = shard, url, size, start, fresh
        self._tail = shard.read(start, size, fresh)

    def read(self, offset: int, size: int) -> bytes:
        if offset >= self._start:
            return bytes(self._tail[offset - self._start :][:size])
        return bytes(self._shard.read(offset, min(offset + size, self.size), self._fresh))

    def close(self) -> None:
        self._tail = b""
