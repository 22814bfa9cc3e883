"""Find damage to the framing of a container. FFmpeg skips to the next packet that it can read, with no complaint."""

from recordfmt.recordings import ogg
from recordfmt.recordings.containers import MATROSKA_SEGMENT, suffix_of
from recordfmt.recordings.source import Source, Undecodable

_MATROSKA_CLUSTER = b"\x1f\x43\xb6\x75"
_TS_PACKET_BYTES, _TS_PACKETS_AT_ONCE = 188, 4096
_FLV_TAG_HEADER_BYTES = 11


def refuse_if_broken(source: Source) -> None:
    """Raise `Undecodable` if an Ogg, Matroska, AVI, MPEG-TS or FLV file has lost packets. It goes through all of it."""
    container = suffix_of("video", source)
    if container == "ogv":
        ogg.check_pages(source, 0, source.size)
    elif container in _FINDERS and (offset := _FINDERS[container](source)) is not None:
        raise Undecodable(f"a file that is damaged near byte {offset:,}")


def _matroska_break(source: Source) -> int | None:
    """Return the offset of the first element that is none, or that overruns its cluster or segment."""
    offset, segment_end = 0, None
    ends: list[int] = []  # of the elements that the offset lies in, where they state their sizes
    while len(head := source.read_at(offset, 12)) == 12:
        name_width = 9 - head[0].bit_length()  # each width is told by its number's leading zeros
        size_width = 9 - head[name_width].bit_length()
        if name_width > 4 or size_width > 8:
            return offset
        unknown, content = (1 << 7 * size_width) - 1, offset + name_width + size_width
        size = int.from_bytes(head[name_width : name_width + size_width]) & unknown
        is_parent = head[:name_width] in (MATROSKA_SEGMENT, _MATROSKA_CLUSTER)
        if not (is_parent and size == unknown):
            if ends and content + size > ends[-1]:
                return offset
            if is_parent:
                ends.append(content + size)
            if head.startswith(MATROSKA_SEGMENT):
                segment_end = content + size
        offset = content if is_parent else content + size
        if ends and offset == ends[-1]:
            ends.pop()
        if offset == segment_end:
            break
    return None


def _ts_break(source: Source) -> int | None:
    """Return the offset of the first packet that lacks its sync byte."""
    step = _TS_PACKET_BYTES * _TS_PACKETS_AT_ONCE
    for offset in range(0, source.size, step):
        marks = source.read_at(offset, step)[::_TS_PACKET_BYTES]
        if rest := marks.lstrip(b"G"):
            return offset + _TS_PACKET_BYTES * (len(marks) - len(rest))
    return None


def _flv_break(source: Source) -> int | None:
    """Return the offset of the first tag that is not of audio, video or script data."""
    offset = int.from_bytes(source.read_at(5, 4)) + 4  # each tag, like the header, is followed by 4 bytes
    while len(head := source.read_at(offset, _FLV_TAG_HEADER_BYTES)) == _FLV_TAG_HEADER_BYTES:
        if head[0] & 0x1F not in (8, 9, 15, 18):
            return offset
        offset += _FLV_TAG_HEADER_BYTES + int.from_bytes(head[1:4]) + 4
    return None


def _avi_break(source: Source) -> int | None:
    """Return the offset of the first chunk whose name is not text."""
    offset, end = 0, 0
    while len(head := source.read_at(offset, 8)) == 8 and (offset < end or head.startswith(b"RIFF")):
        name, size = head[:4], int.from_bytes(head[4:], "little")
        if not name.replace(b" ", b"").isalnum():
            return offset
        if name == b"RIFF":
            end = offset + 8 + size
        # Only the list of packets is entered. A file that was written to a pipe does not state that list's size.
        holds_packets = name == b"RIFF" or (name == b"LIST" and source.read_at(offset + 8, 4) in (b"movi", b"rec "))
        offset += 12 if holds_packets else 8 + size + size % 2
    return None


_FINDERS = {"avi": _avi_break, "mkv": _matroska_break, "webm": _matroska_break, "ts": _ts_break, "flv": _flv_break}
