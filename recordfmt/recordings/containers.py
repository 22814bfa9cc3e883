"""Tell an audio or video file's container from its first bytes, which needs no decoder."""

import re

from recordfmt.recordings.source import Source

_START_BYTES = 256
_TAG_HEADER_BYTES = 10
MATROSKA_SEGMENT = b"\x18\x53\x80\x67"  # the name of the element that holds all of a file's content

# The usual suffix of each container, and how its files begin. The first that matches counts.
_STARTS = {
    "wav": rb"(RIFF|RIFX|RF64|BW64)....WAVE",
    "avi": rb"RIFF....AVI ",
    "w64": rb"riff",
    "flac": rb"fLaC",
    "opus": rb"OggS.{24}OpusHead",
    "ogg": rb"OggS",
    "aiff": rb"FORM....AIF[FC]",
    "au": rb"\.snd",
    "caf": rb"caff",
    "sph": rb"NIST_1A",
    "amr": rb"#!AMR",
    "wv": rb"wvpk",
    "ape": rb"MAC ",
    "3gp": rb"....ftyp3g",
    "mov": rb"....(ftypqt  |moov|mdat|wide|free)",
    "mp4": rb"....(ftyp|styp)",
    "webm": rb"\x1a\x45\xdf\xa3.{,60}webm",
    "mkv": rb"\x1a\x45\xdf\xa3",
    "flv": rb"FLV\x01",
    "wmv": rb"\x30\x26\xb2\x75",
    "mpg": rb"\x00\x00\x01\xba",
    "mxf": rb"\x06\x0e\x2b\x34",
    "nut": rb"nut/multimedia",
    "gif": rb"GIF8[79]a",
    "ivf": rb"DKIF",
    "y4m": rb"YUV4MPEG2",
    "ac3": rb"\x0b\x77",
    "aac": rb"\xff[\xf0\xf1\xf8\xf9]",
    "mp2": rb"\xff[\xe4\xe5\xf4\xf5\xfc\xfd]",
    "mp3": rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]|ID3",
    "ts": rb"G.{187}G",
    "m2ts": rb"....G.{191}G",
}
# The containers that have another suffix for audio alone than for video.
_SUFFIXES_BY_TYPE = {"audio": {"mp4": "m4a", "mkv": "mka", "wmv": "wma"}, "video": {"ogg": "ogv", "opus": "ogv"}}


def suffix_of(type_name: str, source: Source) -> str | None:
    """Return the usual suffix of an "audio" or "video" file, such as "flac", or None if its container is unknown."""
    start = source.read_at(0, _START_BYTES)
    found = _matching_suffix(start)
    if tag_size := id3_tag_size(start):  # a tag may also come before FLAC or AAC
        found = _matching_suffix(source.read_at(tag_size, _START_BYTES)) or found
    return found and _SUFFIXES_BY_TYPE[type_name].get(found, found)


def id3_tag_size(start: bytes) -> int:
    """Return the size, with its header, of the ID3 tag that a file begins with, or 0 if it has none."""
    if not start.startswith(b"ID3"):
        return 0
    return _TAG_HEADER_BYTES + sum(byte << 7 * place for place, byte in enumerate(reversed(start[6:_TAG_HEADER_BYTES])))


def _matching_suffix(content: bytes) -> str | None:
    return next((suffix for suffix, start in _STARTS.items() if re.match(start, content, re.DOTALL)), None)
