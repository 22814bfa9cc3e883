"""Tell whether a file is shorter than its container says. Decoders mostly give what is there, with no complaint."""

import struct

from recordfmt.recordings import ogg, wav
from recordfmt.recordings.containers import MATROSKA_SEGMENT, id3_tag_size
from recordfmt.recordings.source import Source, Undecodable

_MATROSKA = b"\x1a\x45\xdf\xa3"
_MP4_BOXES = (b"ftyp", b"moov", b"moof", b"mdat", b"free", b"skip", b"wide", b"sidx", b"styp", b"uuid")
_SLACK = 64  # some programs count a header's own bytes in the size that it states


def refuse_if_cut_short(source: Source, plain: wav.WavDecoder | None = None) -> None:
    """Raise `Undecodable` if a WAV, AIFF, AVI, MP4, Matroska, Ogg or MP3 file lacks bytes that it says it has.

    `plain` is what `open_wav` has made of the file, if it may be audio.
    """
    if (stated := _stated_size(source) if plain is None else plain.end - _SLACK) > source.size:
        raise Undecodable(f"a file cut short, which should have at least {stated:,} bytes")


def _stated_size(source: Source) -> int:
    """Return the least size that a file's headers allow, which is 0 if they do not say."""
    start = source.read_at(0, 12)
    if start[:4] in (b"RIFF", b"FORM"):
        size = int.from_bytes(start[4:8], "little" if start[:4] == b"RIFF" else "big")
        return 0 if wav.is_placeholder(size) else 8 + size - _SLACK
    if start[:4] == b"RF64":
        return int.from_bytes(source.read_at(20, 8), "little", signed=True)
    if start[:4] == b"OggS":
        return max((page.end for page in ogg.last_pages(source)), default=0)
    if start[:4] == _MATROSKA:
        return _matroska_size(source.read_at(0, 256))
    if start[4:8] in _MP4_BOXES:
        return _mp4_size(source)
    return _mp3_size(source, start)


def _matroska_size(start: bytes) -> int:
    """Return where the segment ends. Its size has a variable width, and is all ones in a live stream."""
    before, _, rest = start.partition(MATROSKA_SEGMENT)
    if not rest or not rest[0]:
        return 0
    width = 9 - rest[0].bit_length()
    unknown = (1 << 7 * width) - 1
    size = int.from_bytes(rest[:width]) & unknown
    return 0 if size == unknown else len(before) + len(MATROSKA_SEGMENT) + width + size


def _mp4_size(source: Source) -> int:
    """Return where the last box ends."""
    end = 0
    while len(head := source.read_at(end, 16)) == 16:
        size, name, large_size = struct.unpack(">I4sQ", head)
        size = large_size if size == 1 else size
        if name not in _MP4_BOXES or size < 8:
            break
        end += size
    return end


def _mp3_size(source: Source, start: bytes) -> int:
    """Return the size in the Xing header that most encoders put in the first frame, after any ID3 tag."""
    frame = source.read_at(id3_tag_size(start), 52)
    if len(frame) == 52 and frame[0] == 0xFF:
        for offset in (13, 21, 36):  # it depends on the MPEG version and the channels
            name, flags, _, size = struct.unpack_from(">4sIII", frame, offset)
            if name in (b"Xing", b"Info") and flags & 3 == 3:
                return int(size) - _SLACK
    return 0
