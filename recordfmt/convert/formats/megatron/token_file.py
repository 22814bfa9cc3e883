"""Read one of Megatron's indexed datasets: a .bin file of tokens, and the .idx file that says where each document is.

An .idx file is little-endian. It holds the magic, a uint64 version, a byte for the dtype, the uint64 numbers of
sequences and of document boundaries, and then arrays: each sequence's int32 length, each sequence's int64 offset in the
.bin file, the int64 number of the sequence at each boundary and, if it is multimodal, each sequence's int8 mode.
fairseq's has neither the boundaries nor their number.
"""

import struct
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.convert.common.binary_files import first_bytes, open_binary, read_exactly, reading
from recordfmt.convert.source import BadInput

MAGIC = b"MMIDIDX\0\0"
LEGACY_MAGIC = b"TNTIDX\0\0"

_HEADER = struct.Struct("<9sQBQ")  # the magic, version, dtype code and number of sequences
_BYTES_PER_SEQUENCE = 12
_ENTRIES_PER_READ = 1 << 16
# Megatron-LM, GPT-NeoX, fairseq and DeepSpeed disagree about the codes 6 to 8. The size of a token tells them apart,
# except for the code 7 with four bytes, which `_is_denormal` settles.
_DTYPES_BY_CODE = {
    1: ("u1",),
    2: ("i1",),
    3: ("i2",),
    4: ("i4",),
    5: ("i8",),
    6: ("f8", "f4", "u2"),
    7: ("f4", "f8"),
    8: ("u2", "u8"),
    9: ("u4",),
    10: ("u8",),
}


class Document(NamedTuple):
    """A document's tokens, with the length of each of its sequences and, if the index has them, their modes."""

    tokens: NDArray[Any]
    lengths: NDArray[np.int32]
    modes: NDArray[np.int8] | None


class TokenFile:
    """A .bin and .idx pair, whose sizes and offsets have been checked against each other.

    Attributes:
        index_path: The .idx file.
        path: The .bin file.
        dtype: The type of a token.
        tokens: The number of tokens.
        documents: The number of documents.
        has_modes: Whether each sequence has a mode.
        has_sentences: Whether some document has several sequences.
        loose_sequences: The number of sequences after the last document boundary, each of which counts as a document.
    """

    def __init__(self, index_path: Path) -> None:
        self.index_path, self.path = index_path, index_path.with_suffix(".bin")
        with open_binary(index_path, may_be_gzip=False) as index:
            code = self._read_header(index)
            self.tokens, token_bytes = self._check_offsets(index)
            self._check_boundaries(index)
        self.dtype = self._choose_dtype(code, token_bytes)

    def read(self) -> Iterator[Document]:
        """Yield the documents in order."""
        with (
            open_binary(self.index_path, may_be_gzip=False) as index,
            open_binary(self.path, may_be_gzip=False) as data,
        ):
            for boundaries in self._document_boundaries(index):
                first, count = int(boundaries[0]), int(boundaries[-1] - boundaries[0])
                lengths = self._entries(index, self._lengths_at, "<i4", first, count)
                modes = self._entries(index, self._modes_at, "i1", first, count) if self.has_modes else None
                boundaries = boundaries - first
                sizes = np.diff(np.append(0, np.cumsum(lengths, dtype=np.int64))[boundaries]) * self.dtype.itemsize
                for (start, stop), size in zip(pairwise(boundaries.tolist()), sizes.tolist(), strict=True):
                    tokens = np.frombuffer(read_exactly(data, size, self.path), self.dtype)
                    yield Document(tokens, lengths[start:stop], None if modes is None else modes[start:stop])

    def _read_header(self, index: IO[bytes]) -> int:
        """Find where each array lies, by the file's size, and return the dtype's code."""
        if first_bytes(self.index_path, len(LEGACY_MAGIC)) == LEGACY_MAGIC:
            raise BadInput(
                f"{self.index_path}: this index was made with --dataset-impl lazy or cached, which is not read; "
                "preprocess the text again with --dataset-impl mmap"
            )
        magic, version, code, self._sequences = _HEADER.unpack(read_exactly(index, _HEADER.size, self.index_path))
        if magic != MAGIC or version != 1 or code not in _DTYPES_BY_CODE:
            raise BadInput(f"{self.index_path}: not a Megatron index of version 1 with a known dtype, or damaged")
        rest = self.index_path.stat().st_size - _HEADER.size - _BYTES_PER_SEQUENCE * self._sequences
        self._lengths_at, self._boundaries, self.has_modes = _HEADER.size, 0, False
        if rest:  # fairseq's index has no more
            self._lengths_at += 8
            self._boundaries = int.from_bytes(read_exactly(index, 8, self.index_path), "little")
            rest -= 8 + 8 * self._boundaries
            if rest not in (0, self._sequences):
                raise BadInput(
                    f"{self.index_path}: cut short or damaged: its size does not fit the {self._sequences:,} "
                    "sequences that its header gives"
                )
            self.has_modes = rest > 0
        self._offsets_at = self._lengths_at + 4 * self._sequences
        self._boundaries_at = self._offsets_at + 8 * self._sequences
        self._modes_at = self._boundaries_at + 8 * self._boundaries
        return int(code)

    def _entries(self, index: IO[bytes], array_at: int, dtype: str, first: int, count: int) -> NDArray[Any]:
        """Return some entries of the array that starts at a byte of the index."""
        size = np.dtype(dtype).itemsize
        index.seek(array_at + first * size)
        return np.frombuffer(read_exactly(index, count * size, self.index_path), dtype)

    def _check_offsets(self, index: IO[bytes]) -> tuple[int, int | None]:
        """Check that the sequences follow each other. Return the number of tokens, and the size of one if known."""
        tokens, token_bytes = 0, None
        for first in range(0, self._sequences, _ENTRIES_PER_READ):
            count = min(_ENTRIES_PER_READ, self._sequences - first)
            lengths = self._entries(index, self._lengths_at, "<i4", first, count)
            offsets = self._entries(index, self._offsets_at, "<i8", first, count)
            starts = tokens + np.cumsum(lengths, dtype=np.int64) - lengths
            if token_bytes is None and starts.any():
                telling = np.flatnonzero(starts)[0]
                token_bytes = int(offsets[telling]) // int(starts[telling])
            if len(wrong := np.flatnonzero((lengths < 0) | (offsets != starts * (token_bytes or 0)))):
                raise BadInput(
                    f"{self.index_path}: damaged: sequence {first + wrong[0]} does not start where the one before it "
                    "ends, or has a negative length"
                )
            tokens = int(starts[-1]) + int(lengths[-1])
        return tokens, token_bytes

    def _check_boundaries(self, index: IO[bytes]) -> None:
        """Check that the document boundaries rise from 0, and count the documents."""
        last, self.has_sentences = 0, False
        for boundaries in self._stored_boundaries(index):
            steps = np.diff(boundaries)
            if boundaries[0] != last or steps.min() < 0 or boundaries.min() < 0 or boundaries[-1] > self._sequences:
                raise BadInput(f"{self.index_path}: damaged: its documents do not follow each other")
            last = int(boundaries[-1])
            self.has_sentences |= bool(steps.max() > 1)
        self._last_boundary = last
        self.loose_sequences = self._sequences - last
        self.documents = max(self._boundaries - 1, 0) + self.loose_sequences

    def _stored_boundaries(self, index: IO[bytes]) -> Iterator[NDArray[np.int64]]:
        """Yield the index's document boundaries in runs, each of which starts with the last of the run before."""
        for first in range(0, self._boundaries - 1, _ENTRIES_PER_READ):
            count = min(_ENTRIES_PER_READ + 1, self._boundaries - first)
            yield self._entries(index, self._boundaries_at, "<i8", first, count)

    def _document_boundaries(self, index: IO[bytes]) -> Iterator[NDArray[np.int64]]:
        """Yield the stored runs of boundaries, and then runs that make a document of each sequence left."""
        yield from self._stored_boundaries(index)
        for first in range(self._last_boundary, self._sequences, _ENTRIES_PER_READ):
            yield np.arange(first, min(first + _ENTRIES_PER_READ, self._sequences) + 1)

    def _choose_dtype(self, code: int, token_bytes: int | None) -> np.dtype[Any]:
        """Return the first dtype with this code that fits the offsets, having checked the size of the .bin file."""
        dtypes = [np.dtype(f"<{name}") for name in _DTYPES_BY_CODE[code]]
        dtypes = [dtype for dtype in dtypes if token_bytes in (None, dtype.itemsize)]
        if not dtypes:
            raise BadInput(
                f"{self.index_path}: damaged: its dtype code {code} is not for tokens of {token_bytes} bytes"
            )
        with reading(self.path):
            size = self.path.stat().st_size
        dtype = dtypes[0]
        if size != (needed := self.tokens * dtype.itemsize):
            problem = "is cut short" if size < needed else "does not belong to its index"
            raise BadInput(f"{self.path}: the file {problem}: it has {size:,} bytes, and the index gives {needed:,}")
        if code == 7 and dtype.itemsize == 4 and _is_denormal(first_bytes(self.path, 4 * _ENTRIES_PER_READ)):
            return np.dtype("<u4")
        return dtype


def _is_denormal(data: bytes) -> bool:
    """Return whether these bytes, as float32, are all below 1e-38 but not all zero, as uint32 tokens would be."""
    return 0 < int(np.frombuffer(data, "<u4").max(initial=0)) < 1 << 23
