"""Reading rows as they are stored at a URL."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from recordfmt import kernel
from recordfmt.dataset.remote.source import RemoteSource
from recordfmt.dataset.remote.supply import Key, supplied
from recordfmt.dataset.stored import Stored
from recordfmt.format.record import Unreadable
from recordfmt.kernel.contract import Integers

T = TypeVar("T")


class RemoteStored(Stored):
    _source: RemoteSource

    @property
    def _key(self) -> Key:
        return self._source.fingerprint, tuple(self._schema.positions)

    def _decode(self, decode: Callable[[kernel.Spans], T], rows: Integers) -> T:
        """A row that fails a check is fetched once more, as the damage may have been done on its way here."""
        source, names, at_hand = self._source, self._key[1], supplied(self._key)
        fetched: dict[int, Any] = {row: at_hand[row] for row in rows.tolist() if row in at_hand}
        if lacking := [row for row in rows.tolist() if row not in fetched]:
            fetched |= source.fetch(source.locate(np.array(lacking, np.int64)), names)
        tried_again = set()
        while True:
            try:
                return decode(source.spans_of(rows, fetched))
            except Unreadable as unreadable:
                row = int(rows[unreadable.at])
                if row in tried_again or not unreadable.is_damage:
                    raise source.placed(row, unreadable) from unreadable.__cause__
            tried_again.add(row)
            fetched |= source.fetch(source.locate(np.array([row], np.int64), fresh=True), names, fresh=True)
