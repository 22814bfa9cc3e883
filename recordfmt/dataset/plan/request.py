"""What a plan node is asked to read."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from recordfmt.dataset.random_key import RandomKey
from recordfmt.kernel.contract import Integers

if TYPE_CHECKING:
    from recordfmt.dataset.image_ledger import ImageLedgers
    from recordfmt.io.prefetched import PrefetchedRecords


class ReadRequest:
    """One read of a node's rows. A node never changes a request: it makes a new one for its child.

    The fields to read are not in it. `select` rewrites the plan instead, so that a scan sets its decoder up only once.

    Attributes:
        rows: The rows, numbered as the node that is asked numbers them, and known to be in range.
        random_key: The key from a loader or a shuffle. Without one, a random map asks its child.
        prefetched: Remote records that are at hand, or on their way.
        image_ledger: If there is one, a scan notes in it each image that it decodes.
    """

    # Each read makes one, and a NamedTuple or a frozen dataclass would take two or three times as long.
    __slots__ = ("image_ledger", "prefetched", "random_key", "rows")

    def __init__(
        self,
        rows: Integers,
        random_key: RandomKey | None = None,
        prefetched: "PrefetchedRecords | None" = None,
        image_ledger: "ImageLedgers | None" = None,
    ) -> None:
        self.rows = rows
        self.random_key = random_key
        self.prefetched = prefetched
        self.image_ledger = image_ledger

    def for_rows(self, rows: Integers, random_key: RandomKey | None) -> "ReadRequest":
        """Return the same request for other rows, with the key that goes with those."""
        return ReadRequest(rows, random_key, self.prefetched, self.image_ledger)

    def in_runs(self, length: int) -> Iterator["ReadRequest"]:
        """Yield requests for `length` of the rows at a time, in order."""
        for start in range(0, len(self.rows), length):
            run = slice(start, start + length)
            yield self.for_rows(self.rows[run], self.random_key and self.random_key.pick(run))
