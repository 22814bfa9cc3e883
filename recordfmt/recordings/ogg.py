"""The pages of an Ogg file, which tell whether a decoder can be trusted with it."""

import re
import struct
import zlib
from typing import NamedTuple

from recordfmt.recordings.source import Source, Undecodable

_CAPTURE = b"OggS\0"  # how each page begins
_HEADER = struct.Struct("<5xBqIIIB")  # flags, granule, serial, sequence number, checksum, number of segments
_CHECKSUM = slice(22, 26)
_FIRST_PAGE, _LAST_PAGE = 2, 4  # flags
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_LARGEST_PAGE = _HEADER.size + 255 + 255 * 255


class Page(NamedTuple):
    """The header of an Ogg page.

    Attributes:
        flags: Whether it is the first or the last page of its stream.
        granule: The stream's position at the end of the page. For Vorbis it counts samples.
        serial: The number of the stream that it belongs to.
        sequence: Its number within that stream.
        end: The offset in the file at which it says that it ends.
    """

    flags: int
    granule: int
    serial: int
    sequence: int
    end: int


def last_pages(source: Source) -> list[Page]:
    """Return the headers of a file's last two pages, or of as many as it has."""
    offset = max(source.size - 2 * _LARGEST_PAGE, 0)
    starts = [offset + match.start() for match in re.finditer(_CAPTURE, source.read_at(offset, source.size))]
    return [_page_at(source, start) for start in starts[-2:]]


def first_serial(source: Source) -> int:
    """Return the number of the stream that a file begins with."""
    return int.from_bytes(source.read_at(14, 4), "little")


def check_pages(source: Source, start: int, stop: int) -> None:
    """Raise `Undecodable` if a page is damaged or missing between two offsets. Decoders pass over such a page."""
    offset, latest = _intact_page_before(source, start), dict[int, Page]()
    while offset < min(stop, source.size):
        if not _is_intact(source, offset, page := _page_at(source, offset)):
            has_ended = latest and all(one.flags & _LAST_PAGE for one in latest.values())
            if has_ended and _CAPTURE not in source.read_at(offset, _LARGEST_PAGE):
                return  # what follows is a tag or padding
            raise Undecodable(f"an Ogg file with a damaged page at byte {offset:,}")
        # A recording of a live stream has its headers, at granule 0, and then the pages from when it was joined.
        before = latest.get(page.serial)
        if before and before.granule and not page.flags & _FIRST_PAGE and page.sequence != before.sequence + 1:
            raise Undecodable(f"an Ogg file that lacks a page before byte {offset:,}")
        offset, latest[page.serial] = page.end, page


def _intact_page_before(source: Source, offset: int) -> int:
    """Return where the last intact page begins that is within a page's length before an offset, or else that offset."""
    first = max(offset - _LARGEST_PAGE, 0)
    starts = [first + match.start() for match in re.finditer(_CAPTURE, source.read_at(first, offset - first))]
    return next((start for start in reversed(starts) if _is_intact(source, start, _page_at(source, start))), offset)


def _page_at(source: Source, offset: int) -> Page:
    head = source.read_at(offset, _HEADER.size + 255).ljust(_HEADER.size, b"\0")
    flags, granule, serial, sequence, _, segments = _HEADER.unpack_from(head)
    size = _HEADER.size + segments + sum(head[_HEADER.size : _HEADER.size + segments])
    return Page(flags, granule, serial, sequence, offset + size)


def _is_intact(source: Source, offset: int, page: Page) -> bool:
    content = bytearray(source.read_at(offset, page.end - offset))
    stated, content[_CHECKSUM] = content[_CHECKSUM], bytes(4)
    # Ogg's CRC is zlib's with the bits in the opposite order, and with no inversion at the start or the end.
    checksum = zlib.crc32(content.translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return content.startswith(_CAPTURE) and checksum.to_bytes(4, "big").translate(_MIRRORED) == stated
