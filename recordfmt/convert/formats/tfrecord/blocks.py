"""Read a TFRecord file in blocks of whole records."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recordfmt import kernel
from recordfmt.convert.common.binary_files import first_bytes, open_binary
from recordfmt.convert.source import BadInput
from recordfmt.kernel.contract import Bytes, FeatureColumn, Integers
from recordfmt.kernel.twin.examples import HEADER_BYTES, is_header

_BLOCK_BYTES = 1 << 20  # small enough to stay in the processor's cache on its way to the writer
_PIECES = 8


class Block(NamedTuple):
    """Consecutive records of a file. Their lengths have been verified, and their data has not.

    Attributes:
        path: The file.
        first_row: The first record's number in the file.
        buffer: The bytes that the records lie in.
        bounds: The start of each record there, and then the end of the last.
    """

    path: Path
    first_row: int
    buffer: Bytes
    bounds: Integers

    @property
    def rows(self) -> int:
        return len(self.bounds) - 1

    def __str__(self) -> str:
        """Return the first record's place, for messages."""
        return f"{self.path}, record {self.first_row}"

    def record(self, row: int = 0) -> bytes:
        """Return one of the records, with its header and checksum."""
        return self.buffer[self.bounds[row] : self.bounds[row + 1]].tobytes()

    def parse(self, decode: bool) -> dict[str, FeatureColumn] | None:
        """Return the features as columns, or None if a record is bad or a feature has two types."""
        return kernel.parse_examples(self.buffer, self.bounds, decode)

    def cut(self, rows: int) -> Iterator["Block"]:
        """Yield the records as blocks of at most this many."""
        for start in range(0, self.rows, rows):
            yield Block(self.path, self.first_row + start, self.buffer, self.bounds[start : start + rows + 1])

    def pieces(self) -> Iterator["Block"]:
        """Yield the records as a few smaller blocks, to close in on a bad one."""
        return self.cut(-(-self.rows // _PIECES))


def read_blocks(path: Path) -> Iterator[Block]:
    """Yield all the records of a file, plain or gzipped."""
    # A first length can look like gzip's magic number, so a valid header is trusted over that.
    with open_binary(path, may_be_gzip=not is_header(first_bytes(path, HEADER_BYTES))) as file:
        row, rest = 0, np.empty(0, np.uint8)
        while True:
            # The buffer grows with what the file really holds of a long record, and not with what its header claims.
            buffer = np.empty(len(rest) + max(_BLOCK_BYTES, len(rest)), np.uint8)
            buffer[: len(rest)] = rest
            added = file.readinto(buffer[len(rest) :].data)  # type: ignore[attr-defined]
            buffer = buffer[: len(rest) + added]
            block = Block(path, row, buffer, kernel.find_tfrecords(buffer))
            if block.rows:
                yield block
            row, rest = row + block.rows, buffer[block.bounds[-1] :]
            place = f"{path}, record {row}"
            if len(rest) >= HEADER_BYTES and not is_header(rest[:HEADER_BYTES].tobytes()):
                other_cause = ", or is no TFRecord, plain or gzipped" if row == 0 else ""
                raise BadInput(f"{place}: the length fails its checksum, so the file is damaged{other_cause}")
            if not added:
                if len(rest):
                    raise BadInput(f"{place}: the file is cut short")
                return
