"""Load and encode a source's rows in worker processes, a chunk at a time.

A worker sends back encoded records, since unpickling their values would cost about as much as parsing them did.
"""

import contextlib
import io
import pickle
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from recordfmt.convert.checks import EmptinessCheck
from recordfmt.convert.intake import Intake, load
from recordfmt.convert.parallel import map_in_processes
from recordfmt.convert.source import BadInput, Batch, Item
from recordfmt.kernel.contract import Bytes, Integers
from recordfmt.schema import Schema
from recordfmt.writer.encoded import RecordBuffer

_CHUNK_SECONDS = 0.05
_CHUNK_BYTES = 4 << 20  # of a chunk's pickles
_ENCODED_BYTES = 16 << 20  # at which a worker stops, as short items may stand for large records


@dataclass
class _Chunk:
    """Consecutive items or batches, pickled one after another by one pickler, so that what they share is there once."""

    place: str
    count: int
    pickles: bytes

    def __str__(self) -> str:
        return f"the rows from {self.place} on; --resume goes on from the last full shard"


class Encoded(NamedTuple):
    """The outcome of the first items or batches of a chunk.

    Attributes:
        buffer: The records of the good rows.
        bounds: The start of each record, and then the end of the last.
        bad_rows: For each bad row, the number of good ones before it, its place and the reason.
        emptiness: The counts of the good rows' Nones.
        media_counts: The counts of the work on their files.
        pieces: The number of items or batches that were loaded.
        seconds: The time that this took.
    """

    buffer: Bytes
    bounds: Integers
    bad_rows: list[tuple[int, str, str]]
    emptiness: EmptinessCheck
    media_counts: Counter[str]
    pieces: int
    seconds: float


class ChunkEncoder:
    """Cuts a source's items and batches into chunks that each take a moment, and has processes encode them."""

    def __init__(self, schema: Schema, emptiness: EmptinessCheck, workers: int) -> None:
        self._encode, self._workers = partial(_encode, schema, emptiness.blank()), workers
        self._count = 1  # of the pieces in the next chunk
        self._under_way: deque[list[Item | Batch]] = deque()

    def encode(self, pieces: Iterator[Item | Batch]) -> Generator[Encoded, None, None]:
        """Yield the outcome of all the pieces, in order."""
        results = map_in_processes(partial(_encode_chunk, self._encode), self._chunks(pieces), self._workers)
        with contextlib.closing(results):
            for encoded in results:
                room = min(_CHUNK_SECONDS / max(encoded.seconds, 1e-6), _CHUNK_BYTES / max(len(encoded.buffer), 1), 4)
                self._count = max(int(encoded.pieces * room), 1)
                yield encoded
                rest = self._under_way.popleft()
                while rest := rest[encoded.pieces :]:  # the records were much larger than those before
                    yield (encoded := self._encode(iter(rest)))

    def _chunks(self, pieces: Iterator[Item | Batch]) -> Iterator[_Chunk]:
        failure = None
        while failure is None:
            pickles = io.BytesIO()
            pickler = pickle.Pickler(pickles, pickle.HIGHEST_PROTOCOL)
            taken: list[Item | Batch] = []
            try:
                for piece in pieces:
                    pickler.dump(piece)
                    taken.append(piece)
                    if len(taken) >= self._count or pickles.tell() >= _CHUNK_BYTES:
                        break
            except BadInput as error:  # a bad row before it is to be reported first
                failure = error
            if not taken:
                break
            self._under_way.append(taken)
            yield _Chunk(taken[0].place, len(taken), pickles.getvalue())
        if failure is not None:
            raise failure


def _encode_chunk(encode: "partial[Encoded]", chunk: _Chunk) -> Encoded:
    unpickler = pickle.Unpickler(io.BytesIO(chunk.pickles))
    return encode(unpickler.load() for _ in range(chunk.count))


def _encode(schema: Schema, blank: EmptinessCheck, pieces: Iterator[Item | Batch]) -> Encoded:
    """Load and encode pieces, until there are no more or their records take much memory."""
    start, records, emptiness = time.perf_counter(), RecordBuffer(schema), blank.blank()
    bad_rows: list[tuple[int, str, str]] = []
    media_counts = Counter[str]()
    intake = Intake(
        records, emptiness, media_counts, lambda place, reason: bad_rows.append((emptiness.rows, place, reason))
    )
    count = 0
    for piece in pieces:
        intake.add(*load(piece))
        count += 1
        if records.size >= _ENCODED_BYTES:
            break
    return Encoded(*records.drain(), bad_rows, emptiness, media_counts, count, time.perf_counter() - start)
