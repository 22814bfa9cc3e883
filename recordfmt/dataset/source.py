"""Finding the bytes of rows among a dataset's shards."""

import copy
import functools
import hashlib
import itertools
import time
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from recordfmt import kernel
from recordfmt.errors import CorruptError, Error
from recordfmt.format.codecs import Decompressor
from recordfmt.format.manifest import ShardEntry
from recordfmt.format.record import Unreadable, layout_of
from recordfmt.format.shard import TRAILER_SIZE, Header, Trailer, read_offsets
from recordfmt.kernel.contract import EVERYTHING, Integers
from recordfmt.schema.classes import all_classes, class_difference
from recordfmt.storage import Folder, InputFile
from recordfmt.storage.open_files import OPEN_FILES
from recordfmt.table.catalog import Catalog
from recordfmt.table.snapshot import Snapshot

if TYPE_CHECKING:
    from recordfmt.index.indexes import Indexes

_tokens = itertools.count()
_REOPENED_ROWS = 1024  # for each file that is then kept open, which takes far longer than the kernel's reopening
_SLOW_OPEN = 200e-6  # seconds: more than from memory, and less than two waits for a disk
_ANNOUNCED_SHARDS = 256


def met_at(row: int, error: CorruptError) -> CorruptError:
    """The damage of a whole shard, with the row that was asked of it."""
    return CorruptError(f"cannot read row {row}: {error}", shard=error.shard, row=row)


class Source:
    """Opens each shard when it is first read. It needs no lock: two threads that race just open it twice."""

    def __init__(self, parts: list[Snapshot], mmap: bool) -> None:
        self.parts, self._mmap = parts, mmap
        self.schema = parts[0].manifest.schema
        self.catalog = Catalog(parts)
        self.length, self.starts = self.catalog.rows, self.catalog.starts
        self.mapped = kernel.Shards(self.starts)
        self._maps: dict[int, bool] = {}  # whether each shard that the kernel has been given is mapped
        self._ends: dict[int, tuple[Header, Trailer]] = {}
        self._indexes: Indexes | None = None
        self._token = next(_tokens)
        weakref.finalize(self, OPEN_FILES.drop, self._token).atexit = False
        ends = self._ends  # not `self`, as a cycle would keep files mapped until the next collection
        self.decompressor = Decompressor(lambda shard, position: ends[shard][0].dictionary(position))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.parts, self._mmap)

    @functools.cached_property
    def shards(self) -> list[tuple[Snapshot, ShardEntry]]:
        return [(part, entry) for part in self.parts for entry in part.manifest.shards]

    @functools.cached_property
    def row_bytes(self) -> int:
        """On average, rounded up."""
        return sum(entry.bytes for _, entry in self.shards) // max(self.length, 1) + 1

    @functools.cached_property
    def is_remote(self) -> bool:
        return any(part.is_remote for part in self.parts)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Stands for the content, wherever it lies."""
        return hashlib.sha256("".join(entry.id for _, entry in self.shards).encode()).hexdigest()[:16]

    @property
    def indexes(self) -> "Indexes":
        if self._indexes is None:
            from recordfmt.index.indexes import Indexes

            self._indexes = Indexes(self.catalog)
        return self._indexes

    def metadata(self) -> dict[str, Any]:
        """Where parts disagree, the first's, but for classes that a later one adds."""
        own = [part.manifest.metadata for part in self.parts]
        classes = {} if class_difference(("", one) for one in own) else all_classes(own)
        return copy.deepcopy({key: value for one in own[::-1] for key, value in one.items()} | classes)

    def shard_of(self, rows: Any) -> Any:
        return np.searchsorted(self.starts, rows, side="right") - 1

    def spans(self, rows: Integers, heads_only: bool) -> kernel.Spans:
        reach = self._longest_head if heads_only else EVERYTHING
        spans = self.mapped.locate(rows, reach)
        if spans is None:
            shards = self.shard_of(rows)
            self._attach_missing(shards, rows)
            return self.mapped.locate(rows, reach) or self._read(rows, shards, reach)
        if self.mapped.reopened_rows > _REOPENED_ROWS and len(rows):  # so that the open files follow the reading
            self.mapped.reopened_rows, row = 0, int(rows[-1])
            if self._maps.get(shard := int(self.shard_of(row))) is False:
                self._lend(shard, self._file(shard, row))
        return spans

    def placed(self, row: int, unreadable: Unreadable) -> Error:
        fragment = self.catalog.fragment_of(row)
        return fragment.row_error(row - fragment.first_row, unreadable)

    def _open(self, shard: int, row: int) -> InputFile:
        try:
            file, header, trailer = self.catalog[shard].open_shard()
        except CorruptError as error:
            raise met_at(row, error) from None
        assert isinstance(file, InputFile)  # a RemoteSource opens no files
        self._ends[shard] = header, trailer
        return file

    def _attach_missing(self, shards: Integers, rows: Integers) -> None:
        """Once one has waited for the disk, the ends of those next in turn are fetched side by side."""
        missing: dict[int, int] = {}
        for shard, row in zip(shards.tolist(), rows.tolist(), strict=True):
            if shard not in self._maps:
                missing.setdefault(shard, row)
        order, announced = list(missing), 0
        for done, shard in enumerate(order, 1):
            start = time.perf_counter()
            self._attach(shard, missing[shard])
            if done > announced and time.perf_counter() - start > _SLOW_OPEN:
                announced = done + _ANNOUNCED_SHARDS
                for later in order[done:announced]:
                    self._announce_ends(later, self._ends[shard][1].header_size)

    def _announce_ends(self, shard: int, header_size: int) -> None:
        part, entry = self.shards[shard]
        if isinstance(part.folder, Folder):
            part.folder.readahead(entry.path, (0, header_size), (entry.bytes - TRAILER_SIZE, TRAILER_SIZE))

    def _attach(self, shard: int, row: int) -> None:
        file = self._open(shard, row)
        buffer = file.map() if self._mmap else None
        if buffer is None:
            self._lend(shard, OPEN_FILES.put(self._token, shard, file))
        else:
            file.close()
            self.mapped.attach(shard, buffer, self._ends[shard][1].table)
        self._maps[shard] = buffer is not None

    def _file(self, shard: int, row: int) -> InputFile:
        return OPEN_FILES.get(self._token, shard) or OPEN_FILES.put(self._token, shard, self._open(shard, row))

    def _lend(self, shard: int, file: InputFile) -> None:
        trailer = file.read(file.size - TRAILER_SIZE, TRAILER_SIZE)  # holds the id, by which to know the file again
        self.mapped.attach_file(shard, file, self._ends[shard][1].table, trailer.ljust(TRAILER_SIZE))

    @functools.cached_property
    def _longest_head(self) -> int:
        return layout_of(self.schema).head_size(8)

    def _read(self, rows: Integers, shards: Integers, reach: int) -> kernel.Spans:
        """What the kernel could not, with an error that says why."""
        local_rows = rows - self.starts[shards]
        pieces = [b""] * len(rows)
        for at in np.argsort(rows).tolist():  # in file order, so that each shard is opened once
            shard, row = int(shards[at]), int(rows[at])
            file = self._file(shard, row)
            start, end = read_offsets(file, self._ends[shard][1], int(local_rows[at]), 1).tolist()
            pieces[at] = file.read(start, min(end - start, reach))
        return kernel.Spans.of_pieces(pieces, local_rows, shards)
