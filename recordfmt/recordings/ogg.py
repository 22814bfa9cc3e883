"""The last pages of an Ogg file, which tell whether libsndfile can be trusted with it."""

import re
import struct
from typing import NamedTuple

from recordfmt.recordings.source import Source

_HEADER = struct.Struct("<6xqI8xB")
_LARGEST_PAGE = _HEADER.size + 255 + 255 * 255


class Page(NamedTuple):
    """The header of an Ogg page.

    Attributes:
        granule: The stream's position at the end of the page. For Vorbis it counts samples.
        serial: The number of the stream that it belongs to.
        end: The offset in the file at which it says that it ends.
    """

    granule: int
    serial: int
    end: int


def last_pages(source: Source) -> list[Page]:
    """Return the headers of a file's last two pages, or of as many as it has."""
    offset = max(source.size - 2 * _LARGEST_PAGE, 0)
    tail, pages = source.read_at(offset, source.size), []
    for match in list(re.finditer(b"OggS\0", tail))[-2:]:
        table = match.start() + _HEADER.size
        granule, serial, segments = _HEADER.unpack(tail[match.start() : table].ljust(_HEADER.size, b"\0"))
        pages.append(Page(granule, serial, offset + table + segments + sum(tail[table : table + segments])))
    return pages


def first_serial(source: Source) -> int:
    """Return the number of the stream that a file begins with."""
    return int.from_bytes(source.read_at(14, 4), "little")
