"""Reading a plan's rows in an order that is known in advance, so that remote records can be fetched ahead."""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.kernel.contract import Integers

if TYPE_CHECKING:
    from recordfmt.io.prefetched import PrefetchedRecords

T = TypeVar("T")
_PREFETCH_BYTES = 64 << 20
_PIECE_BYTES, _PIECE_ROWS = 1 << 20, 1024  # the most that one planned read of `row_requests` covers


def prefetch_reads(
    node: Node, reads: Iterable[T], rows_of: Callable[[T], Integers], budget: int
) -> Generator[tuple[T, "PrefetchedRecords"], None, None]:
    """Yield each read with the remote records that its rows come from, fetching up to `budget` bytes ahead."""
    from recordfmt.io.prefetch import RemoteRows, prefetch

    def remote_rows_of(read: T) -> Iterator[RemoteRows]:
        for scan, stored_rows in node.origins(rows_of(read)):
            if (fetcher := scan.opened.shards.fetcher) is not None:
                yield RemoteRows(fetcher, scan.rows.names, fetcher.remote_records(scan.rows.records_of(stored_rows)))

    return prefetch(reads, remote_rows_of, budget)


def row_requests(node: Node) -> Iterator[ReadRequest]:
    """Yield a request for each single row in turn, with its remote records."""
    length = node.properties.length
    count = min(max(_PIECE_BYTES // node.properties.stored_row_bytes, 1), _PIECE_ROWS)
    pieces = (np.arange(start, min(start + count, length)) for start in range(0, length, count))
    if not node.properties.is_remote:
        for rows in pieces:
            yield from ReadRequest(rows).in_runs(1)
        return
    for rows, prefetched in prefetch_reads(node, pieces, lambda rows: rows, _PREFETCH_BYTES):
        yield from ReadRequest(rows, prefetched=prefetched).in_runs(1)
