"""Reading a plan's rows in an order that is known in advance, so that remote records can be fetched ahead."""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from recordfmt.dataset.plan.node import STREAM_BYTES, Node
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.format.record import Record
from recordfmt.kernel.contract import Integers

if TYPE_CHECKING:
    from recordfmt.io.prefetched import PrefetchedRecords

T = TypeVar("T")
_PREFETCH_BYTES = 64 << 20
_PIECE_BYTES, _PIECE_ROWS = 1 << 20, 1024  # the most that one planned read of single rows covers
_BATCH_ROWS, _BATCH_ROWS_WITH_IMAGES = 256, 32


def prefetch_reads(
    node: Node, reads: Iterable[T], rows_of: Callable[[T], Integers], budget: int
) -> Generator[tuple[T, "PrefetchedRecords"], None, None]:
    """Yield each read with the remote records that its rows come from, fetching up to `budget` bytes ahead."""
    from recordfmt.io.prefetch import RemoteRows, prefetch

    def remote_rows_of(read: T) -> Iterator[RemoteRows]:
        for scan, stored_rows in node.origins(rows_of(read)):
            if (fetcher := scan.opened.shards.fetcher) is not None:
                records, names = scan.records_to_fetch(stored_rows)
                yield RemoteRows(fetcher, names, fetcher.remote_records(records))

    return prefetch(reads, remote_rows_of, budget)


def request_for(run: range) -> ReadRequest:
    """Return the request for a run of rows."""
    return ReadRequest(np.arange(run.start, run.stop))


def requests_for(node: Node, runs: Iterable[range]) -> Iterator[ReadRequest]:
    """Yield a request for each run of rows in turn, with its remote records."""
    requests = map(request_for, runs)
    if not node.properties.is_remote:
        yield from requests
        return
    for request, prefetched in prefetch_reads(node, requests, lambda request: request.rows, _PREFETCH_BYTES):
        yield ReadRequest(request.rows, prefetched=prefetched)


def runs_of(node: Node, size: int, first_row: int = 0) -> Iterator[range]:
    """Yield the rows from `first_row` on, in runs that end at the multiples of `size`."""
    length = node.properties.length
    if first_row < length:
        for start in range(first_row - first_row % size, length, size):
            yield range(max(start, first_row), min(start + size, length))


def batch_rows(node: Node) -> int:
    """Return how many rows a function gets at once in a pass over the node. It is the same in every process."""
    if node.decodes_images():  # whose files say little about their size in memory
        return min(max(STREAM_BYTES // node.properties.stored_row_bytes, 1), _BATCH_ROWS_WITH_IMAGES)
    return min(max(STREAM_BYTES // node.row_bytes(), 1), _BATCH_ROWS)


def piece_rows(node: Node) -> int:
    """Return how many rows to plan at once in a pass over the node, if no function needs batches."""
    return min(max(_PIECE_BYTES // node.properties.stored_row_bytes, 1), _PIECE_ROWS)


def pass_requests(node: Node) -> Iterator[ReadRequest]:
    """Yield the requests of one pass over all rows: for single rows, unless a function needs batches."""
    if node.maps_batches():
        return requests_for(node, runs_of(node, batch_rows(node)))
    return (one for piece in requests_for(node, runs_of(node, piece_rows(node))) for one in piece.in_runs(1))


def all_records(node: Node) -> Iterator[Record]:
    """Yield all of a node's records in order."""
    read = node.stream if node.maps_batches() else node.records
    for request in pass_requests(node):
        yield from read(request)
