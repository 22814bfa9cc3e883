"""record.md, "Values": the codecs 0, 1 and 2, which a whole value or one chunk can have."""

import zstandard

from .conventions import parsing, require

MAX_EXPANSION = 32768


def check_codec(codec: int, size: int, length: int) -> None:
    """Check that `length` stored bytes can give content of this size, before either is in memory."""
    require(codec in (0, 1, 2), f"unknown codec {codec}")
    require(codec != 0 or size == length, "the stored length is not the size")
    require(codec == 0 or size > 0, "empty content must have codec 0")
    require(size <= MAX_EXPANSION * length, "the size is more than the stored bytes can give")


def decode(stored: bytes, codec: int, size: int, item_size: int, dictionary: bytes | None = None) -> bytes:
    if codec == 0:
        return stored
    frame = b"\x28\xb5\x2f\xfd" + stored
    with parsing("Zstandard"):
        require(zstandard.frame_content_size(frame) == size, "the frame does not state the size")
        dict_data = zstandard.ZstdCompressionDict(dictionary, zstandard.DICT_TYPE_FULLDICT) if dictionary else None
        decoder = zstandard.ZstdDecompressor(dict_data, max_window_size=2**31).decompressobj()
        content = decoder.decompress(frame)
    require(decoder.eof and not decoder.unused_data and len(content) == size, "not exactly one frame")
    if codec == 1:
        return content
    count = size // item_size
    return b"".join(content[item::count] for item in range(count))
