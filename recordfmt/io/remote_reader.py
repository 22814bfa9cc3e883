"""The reader of a shard in an object store or on a web server."""

import contextlib

from recordfmt.errors import CorruptError, NotFoundError, ReplacedError, StorageError
from recordfmt.format.shard import TRAILER_SIZE, Header, Trailer, read_header, read_trailer
from recordfmt.io.reader import Buffer, ShardReader
from recordfmt.storage import Readable, RemoteFolder
from recordfmt.storage.remote.store import Reply, Version
from recordfmt.table.record_file import RecordFile

_HEADER_GUESS = 40 << 10  # the size of a header that has a dictionary
_TABLE_WITH_TAIL = 64 << 10  # an offset table up to this size is fetched together with the trailer
_MAX_VERSIONS = 16


class RemoteShardReader(ShardReader):
    """A shard at a URL, read by range requests.

    Each reply must come from a version (ETag) of the object that was seen to end with the right shard id, so that an
    overwritten object cannot pass for the old one. Where a method takes `fresh`, True bypasses the local cache.
    """

    def __init__(self, listed: RecordFile) -> None:
        super().__init__(listed)
        assert isinstance(listed.folder, RemoteFolder)
        self._folder, self._entry = listed.folder, listed.entry
        self._versions: list[Version] = []  # those that are known to be the shard

    def open(self, fresh: bool = False) -> bytes:
        """Read the header and trailer, as a rule with one request. Return the offset table if it came with them."""
        try:
            return self._open_from_tail(fresh)
        except CorruptError:
            self._refuse_if_unsupported()
            raise

    def read(self, start: int, end: int, fresh: bool = False) -> Buffer:
        if start >= end:
            return b""
        data: Buffer = self._folder.cached(self._entry.id, self._entry.bytes, start, end, self._fetch, fresh)
        return data

    def _open_from_tail(self, fresh: bool) -> bytes:
        size, table_size = self._entry.bytes, 8 * (self._entry.rows + 1)
        tail_size = TRAILER_SIZE + _HEADER_GUESS + (table_size if table_size <= _TABLE_WITH_TAIL else 0)
        tail_start = max(size - tail_size, 0)
        file = _FileWithTail(self, tail_start, fresh)
        try:
            trailer = read_trailer(file)
            header, _ = read_header(file, 0 if fresh else trailer.header_copy_offset)
            self.listed.check_shard(header, trailer)
        except CorruptError as error:
            if not fresh:
                return self._open_from_tail(fresh=True)
            raise self.listed.explain(error) from None
        self._ends = header, trailer
        return file.read(trailer.table_offset, table_size) if trailer.table_offset >= tail_start else b""

    def _refuse_if_unsupported(self) -> None:
        """Raise UnsupportedError if the first header needs a later release, whatever is wrong with the file's end.

        A local shard is read from its start, so this gives both the same verdict.
        """
        with contextlib.suppress(CorruptError, StorageError), self._folder.open(self._entry.path) as file:
            self.listed.check_size(file.size)
            read_header(file)

    def _read_ends(self) -> tuple[Header, Trailer]:
        self.open()
        return self.header, self.trailer

    def _fetch(self, start: int, end: int) -> Buffer:
        """Return a range from the store. Servers that share a name may each have a version, so several may be good."""
        try:
            for _ in range(_MAX_VERSIONS):
                reply = self._get(start, end)
                if reply.version not in self._versions:
                    self._versions.append(self._checked_version(reply if end == self._entry.bytes else None))
                if reply.version in self._versions:
                    data: Buffer = reply.data
                    return data
        except (NotFoundError, CorruptError) as error:
            raise self.listed.explain(error, was_intact=bool(self._versions)) from None
        raise ReplacedError(f"{self.listed.shard_path} has another ETag at each request")

    def _checked_version(self, tail: Reply | None) -> Version:
        """Return a version of the object that ends with the shard's id. `tail` is a reply that holds the trailer."""
        size = self._entry.bytes
        for _ in range(2):  # the first reply may have been damaged on the way
            reply, tail = tail or self._get(max(size - TRAILER_SIZE, 0), size), None
            if reply.data[-40:-8].hex() == self._entry.id:
                return reply.version
        raise self.listed.damaged("it is another shard than the manifest lists, or its trailer is damaged")

    def _get(self, start: int, end: int) -> Reply:
        reply = self._folder.store.get(self._folder.key(self._entry.path), (start, end))
        self.listed.check_size(reply.size)
        return reply


class _FileWithTail(Readable):
    """A remote shard as a file, whose bytes from `tail_start` on are fetched at once and then need no request."""

    def __init__(self, reader: RemoteShardReader, tail_start: int, fresh: bool) -> None:
        self.path, self.size = reader.listed.shard_path, reader.listed.entry.bytes
        self._reader, self._tail_start, self._fresh = reader, tail_start, fresh
        self._tail = reader.read(tail_start, self.size, fresh)

    def read(self, offset: int, size: int) -> bytes:
        if offset >= self._tail_start:
            return bytes(self._tail[offset - self._tail_start :][:size])
        return bytes(self._reader.read(offset, min(offset + size, self.size), self._fresh))

    def close(self) -> None:
        self._tail = b""
