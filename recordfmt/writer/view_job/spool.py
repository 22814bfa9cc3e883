"""Keeping the records that a function has computed until their shard is sealed.

A shard may take hours to fill. Sealing it early would make the dataset's files depend on the clock, so the records are
also saved in *parts*, from which a resumed job fills the shard again. A part that is missing or damaged only costs the
time to compute its rows once more.
"""

import re
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recordfmt import kernel
from recordfmt.errors import NotFoundError
from recordfmt.kernel.contract import EVERYTHING
from recordfmt.runtime.timing import checkpoint_interval
from recordfmt.storage import AnyFolder, Folder
from recordfmt.table.staging import names_in, spool_folder
from recordfmt.writer.view_job.pieces import Piece

_PART_BYTES = 32 << 20
_PART_NAME = re.compile(r"([0-9]+)-([0-9]+)\.part")
_CHECKSUM_BYTES = 8  # which keeps the bounds after it aligned


class _Part(NamedTuple):
    """A file with a checksum, the bounds of some rows' records as int64, and those records."""

    first_row: int
    end_row: int

    @property
    def name(self) -> str:
        return f"{self.first_row}-{self.end_row}.part"


class Spool:
    """The parts of the job that has this token, and its latest records, which are still in memory."""

    def __init__(self, dataset: AnyFolder, token: str) -> None:
        self._folder = spool_folder(dataset, token)
        matches = filter(None, map(_PART_NAME.fullmatch, names_in(self._folder)))
        self._parts = sorted(_Part(int(match[1]), int(match[2])) for match in matches)
        self._held: list[Piece] = []
        self._held_bytes = 0
        self._started = self._last_saved = time.monotonic()

    @property
    def end_row(self) -> int:
        """The row after the last one in a part, or 0."""
        return max((part.end_row for part in self._parts), default=0)

    def saved_pieces(self, row: int) -> Iterator[Piece]:
        """Yield the saved records from `row` on, up to the first gap. The first piece may start before that row."""
        for part in list(self._parts):
            if part.first_row <= row < part.end_row and (piece := self._read(part)) is not None:
                yield piece
                row = part.end_row

    def add(self, piece: Piece) -> None:
        """Take the records that follow the last ones, and save them all if that is due."""
        # Copied, or each would hold on to the encoder's spare room.
        self._held.append(piece._replace(buffer=piece.buffer.copy()))
        self._held_bytes += len(piece.buffer)
        now = time.monotonic()
        if self._held_bytes >= _PART_BYTES or now - self._last_saved >= checkpoint_interval(now - self._started):
            self.save()

    def save(self) -> None:
        """Make a part of the records that are in memory."""
        if not self._held:
            return
        part = _Part(self._held[0].first_row, self._held[-1].end_row)
        bounds = np.cumsum(np.concatenate([[0], *(np.diff(piece.bounds) for piece in self._held)])).astype("<i8")
        content = b"".join([bounds.data, *(piece.buffer.data for piece in self._held)])
        if isinstance(self._folder, Folder):
            self._folder.make()
        self._folder.write(part.name, _checksum(content) + content)
        self._parts.append(part)
        self._held, self._held_bytes, self._last_saved = [], 0, time.monotonic()

    def has_parts_before(self, row: int) -> bool:
        """Return whether `discard_before` would delete a file."""
        return any(part.end_row <= row for part in self._parts)

    def discard_before(self, row: int) -> None:
        """Give up the parts and the pieces that have no later row than those before `row`."""
        for part in [part for part in self._parts if part.end_row <= row]:
            self._folder.remove(part.name)
            self._parts.remove(part)
        self._held = [piece for piece in self._held if piece.end_row > row]
        self._held_bytes = sum(len(piece.buffer) for piece in self._held)

    def _read(self, part: _Part) -> Piece | None:
        try:
            data = self._folder.read(part.name, EVERYTHING) or b""
        except NotFoundError:
            return None
        content, count = memoryview(data)[_CHECKSUM_BYTES:], part.end_row - part.first_row + 1
        if data[:_CHECKSUM_BYTES] != _checksum(content) or len(content) < 8 * count:
            return None
        bounds, buffer = np.frombuffer(content, "<i8", count), np.frombuffer(content, np.uint8, offset=8 * count)
        return Piece(part.first_row, buffer.copy(), bounds.astype(np.int64)) if bounds[-1] == len(buffer) else None


def _checksum(content: bytes | memoryview) -> bytes:
    return kernel.crc32c(content).to_bytes(_CHECKSUM_BYTES, "little")
