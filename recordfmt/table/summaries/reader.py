"""Reading the parts of a summary that a question needs, each checked against its own checksum."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from recordfmt.errors import DeniedError, NotFoundError, StorageError
from recordfmt.format.entries import SummaryEntry
from recordfmt.format.summary.bounds import Bounds, ColumnKey
from recordfmt.format.summary.filters import Damaged, Filter, Read, Words
from recordfmt.format.summary.footer import Footer
from recordfmt.kernel.contract import Integers
from recordfmt.runtime.executor import gather
from recordfmt.storage import AnyFolder, Folder, RemoteFolder

T = TypeVar("T")

LEAST_FILES = 8  # with fewer record files, a dataset gets no summary: asking every index is quick enough
_FETCHED_WHOLE = 256 << 10  # bytes of a remote summary, up to which one request beats a few for each question
_WRONG_SIZE = "it has another size than the manifest says"
_LONGEST_RUN = 256  # buckets that are read at once, which take up to a megabyte
_LONGEST_GAPS = {False: 16, True: 128}  # buckets that are read in vain to save a read, and to save a request


class UnusableSummary(Exception):
    """A summary is missing or damaged. The message says which."""

    def __init__(self, reader: "SummaryReader", problem: str) -> None:
        super().__init__(problem)
        self.reader = reader


class SummaryReader(ABC):
    """One summary. Its methods raise `UnusableSummary`. It holds no open file, and threads may share it."""

    is_remote = False

    def __init__(self, entry: SummaryEntry) -> None:
        self.entry = entry

    @functools.cached_property
    def footer(self) -> Footer:
        """The record files and the columns."""
        entry = self.entry
        return self._run(lambda read: Footer.read(read, entry.footer, entry.bytes, entry.files))

    def bounds(self, key: ColumnKey) -> Bounds | None:
        """Return a column's bounds, or None if the summary has no such column."""
        footer = self.footer
        return self._run(lambda read: footer.bounds(read, key)) if key in footer.columns else None

    def postings(self, found: Filter, buckets: range) -> Words:
        """Return the postings in some buckets of one of the filters."""
        return self._run(lambda read: found.read(read, self.footer.seed, buckets))

    def files_with_one(self, found: Filter, one_hash: int) -> list[int]:
        """Return the record files that a filter lists for a hash, by their numbers in this summary."""
        return self._run(lambda read: found.files_with(read, self.footer.seed, one_hash))

    def files_with(self, found: Filter, hashes: Words) -> tuple[Integers, Integers]:
        """Return the pairs of a record file and a place among some rising hashes that a filter lists."""
        buckets = found.buckets_of(hashes)

        def search(run: range) -> tuple[Integers, Integers]:
            postings, (start, stop) = self.postings(found, run), buckets.searchsorted((run.start, run.stop))
            firsts = found.postings(hashes[start:stop], 0)
            starts = postings.searchsorted(firsts)
            counts = postings.searchsorted(firsts + np.uint64(1 << found.file_bits)) - starts
            places = np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
            return found.files_in(postings[places]), np.repeat(np.arange(start, stop), counts)

        runs = found.runs(buckets, _LONGEST_GAPS[self.is_remote], _LONGEST_RUN)
        files, places = zip(*(gather(search, runs) if self.is_remote else map(search, runs)), strict=True)
        return np.concatenate(files), np.concatenate(places)

    def _run(self, action: Callable[[Read], T]) -> T:
        try:
            return self.with_bytes(action)
        except Damaged as error:
            raise UnusableSummary(self, str(error)) from None
        except NotFoundError:
            raise UnusableSummary(self, "it is missing") from None
        except StorageError as error:
            if self.is_remote and not isinstance(error, DeniedError):  # which some stores say of a missing file
                raise  # the indexes would be out of reach too
            raise UnusableSummary(self, str(error)) from None

    @abstractmethod
    def with_bytes(self, action: Callable[[Read], T]) -> T:
        """Call a function with one that reads the summary's bytes, and never gives fewer than it is asked for."""


def open_summary(folder: AnyFolder, entry: SummaryEntry) -> SummaryReader:
    """Return the reader of a summary that a manifest lists. Nothing is read yet."""
    return _LocalSummary(folder, entry) if isinstance(folder, Folder) else _RemoteSummary(folder, entry)


class _LocalSummary(SummaryReader):
    def __init__(self, folder: Folder, entry: SummaryEntry) -> None:
        super().__init__(entry)
        self._folder = folder

    def with_bytes(self, action: Callable[[Read], T]) -> T:
        with self._folder.open(self.entry.path) as file:

            def read(offset: int, size: int) -> bytes:
                if file.size != self.entry.bytes or len(data := file.read(offset, size)) != size:
                    raise Damaged(_WRONG_SIZE)
                return data

            return action(read)


class _RemoteSummary(SummaryReader):
    is_remote = True

    def __init__(self, folder: RemoteFolder, entry: SummaryEntry) -> None:
        super().__init__(entry)
        self._folder = folder
        self._whole: bytes | None = None

    def with_bytes(self, action: Callable[[Read], T]) -> T:
        try:
            return action(functools.partial(self._read, fresh=False))
        except Damaged:  # perhaps on the way, and then cached
            self._whole = None
            return action(functools.partial(self._read, fresh=True))

    def _read(self, offset: int, size: int, fresh: bool) -> bytes:
        if self.entry.bytes > _FETCHED_WHOLE:
            return self._range(offset, offset + size, fresh) if size else b""
        whole = self._whole = self._whole or self._range(0, self.entry.bytes, fresh)
        return whole[offset : offset + size]

    def _range(self, start: int, end: int, fresh: bool) -> bytes:
        return bytes(self._folder.cached(self.entry.sha256, self.entry.bytes, start, end, self._fetch, fresh))

    def _fetch(self, start: int, end: int) -> memoryview:
        reply = self._folder.store.get(self._folder.key(self.entry.path), (start, end))
        if reply.size != self.entry.bytes:
            raise Damaged(_WRONG_SIZE)
        return memoryview(reply.data)
