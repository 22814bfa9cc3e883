"""The end of a summary, which lists its record files and says where its columns are."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from recordfmt import kernel
from recordfmt.format import checked_json
from recordfmt.format.checked_json import member, natural
from recordfmt.format.summary.bounds import DTYPES, Bounds, ColumnKey, bounds_size
from recordfmt.format.summary.filters import ENTRY_BITS, Damaged, Filter, Read
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE

_ID_BYTES, _CHECKSUM_BYTES = 32, 4
_MOST_BYTES = 64 << 20
_VERSION = 1


class StoredColumn(NamedTuple):
    """Where a summary has a column."""

    offset: int  # of its bounds
    checksum: int  # of those
    filter: Filter | None


class Footer(NamedTuple):
    """What a summary's end says.

    Attributes:
        ids: The ids of the record files, as bytes from end to end. A file's place among them is its number here.
        seed: The checksum of those, from which every other checksum goes on.
        columns: Each column, by its key.
    """

    ids: bytes
    seed: int
    columns: Mapping[ColumnKey, StoredColumn]

    @classmethod
    def of(cls, ids: Sequence[str]) -> Self:
        """Return the footer for some record files, with no column yet."""
        joined = bytes.fromhex("".join(ids))
        return cls(joined, kernel.crc32c(joined), {})

    @classmethod
    def read(cls, read: Read, offset: int, size: int, files: int) -> Self:
        """Return the footer that starts at `offset` in a summary of `size` bytes, or raise `Damaged`."""
        ids_size = files * _ID_BYTES
        if not (files and ids_size + _CHECKSUM_BYTES < size - offset <= _MOST_BYTES):
            raise Damaged("the manifest gives it an impossible size")
        data = read(offset, size - offset)
        if data[-_CHECKSUM_BYTES:] != _checksum(data[:-_CHECKSUM_BYTES]):
            raise Damaged("its footer fails its checksum")
        try:
            stored = checked_json.load(data[ids_size:-_CHECKSUM_BYTES])
            listed = member(stored, "columns", list) if member(stored, "version", int) == _VERSION else []
            columns = dict(_parse_column(one, files, offset) for one in listed if one["type"] in DTYPES)
        except (KeyError, TypeError, ValueError, RecursionError):
            raise Damaged("its footer is malformed") from None
        return cls(data[:ids_size], kernel.crc32c(data[:ids_size]), columns)

    @property
    def files(self) -> int:
        """The number of record files."""
        return len(self.ids) // _ID_BYTES

    def hex_ids(self) -> list[str]:
        """Return the ids as a manifest has them."""
        return self.ids.hex(" ", _ID_BYTES).split()

    def places_of(self, ids: NDArray[np.bytes_]) -> Integers:
        """Return the number of each record file in an `id_array`, or NOWHERE if it is none of this summary's."""
        own = id_array(self.ids)
        order = np.argsort(own)
        places = order[own.searchsorted(ids, sorter=order).clip(max=len(own) - 1)]
        return np.where(own[places] == ids, places, NOWHERE)

    def bounds(self, read: Read, key: ColumnKey) -> Bounds:
        """Return the bounds of one of the columns, or raise `Damaged`."""
        column = self.columns[key]
        data = read(column.offset, bounds_size(key, self.files))
        if kernel.crc32c(data, self.seed) != column.checksum:
            raise Damaged("the bounds of a column fail their checksum")
        return Bounds.parse(key, self.files, data)

    def pack(self) -> bytes:
        """Return the footer's bytes."""
        columns = [
            {**key._asdict(), **column._asdict(), "filter": column.filter and column.filter._asdict()}
            for key, column in self.columns.items()
        ]
        data = self.ids + json.dumps({"version": _VERSION, "columns": columns}).encode()
        return data + _checksum(data)


def id_array(ids: bytes) -> NDArray[np.bytes_]:
    """Return an array with an item for each of some record files' ids, which are given from end to end."""
    return np.frombuffer(ids, f"S{_ID_BYTES}")


def _checksum(data: bytes) -> bytes:
    return kernel.crc32c(data).to_bytes(_CHECKSUM_BYTES, "little")


def _parse_column(stored: Any, files: int, end: int) -> tuple[ColumnKey, StoredColumn]:
    key, offset, found = ColumnKey(member(stored, "name", str), stored["type"]), natural(stored, "offset"), None
    if stored["filter"] is not None:
        found = Filter(*(natural(stored["filter"], name) for name in Filter._fields))
        rest = found.hash_bits - found.bucket_bits
        if not (found.hash_bits and found.bucket_bits < ENTRY_BITS and 0 <= rest <= ENTRY_BITS - found.file_bits):
            raise ValueError("a filter's bits do not add up")
        if found.end > end or found.file_bits != (files - 1).bit_length():
            raise ValueError("a filter does not fit")
    if offset + bounds_size(key, files) > end:
        raise ValueError("a column does not fit")
    return key, StoredColumn(offset, natural(stored, "checksum"), found)
