"""Decode an image, audio or video file in full, to learn whether a reader can."""

import struct

from recordfmt import recordings
from recordfmt.schema import images

MEDIA_TYPES = ("image", "audio", "video")
# What Pillow raises for a broken file, in one format or another.
PILLOW_ERRORS = (OSError, ValueError, SyntaxError, EOFError, LookupError, TypeError, RuntimeError, struct.error)
_JPEG_START = b"\xff\xd8"


def why_undecodable(type_name: str, file: recordings.File) -> str | None:
    """Return what is wrong with a file of one of `MEDIA_TYPES`, in words that follow "the field holds", or None."""
    try:
        if type_name == "image":
            _decode_all_frames(file if isinstance(file, bytes) else file.read())
        else:
            recordings.check(type_name, file)
    except (images.Undecodable, recordings.Undecodable) as error:
        return str(error)
    return None


def _decode_all_frames(data: bytes) -> None:
    from PIL import Image, ImageSequence

    if data.startswith(_JPEG_START):
        # As a reader does. Any later frames are a camera's previews, which editors strip without saying so.
        images.decode(data, "rgb")
        return
    image = images.open_lazily(data)
    try:
        for frame in ImageSequence.Iterator(image):
            frame.load()
    except (*PILLOW_ERRORS, Image.DecompressionBombError) as error:
        raise images.Undecodable(f"an image that cannot be decoded: {error}") from error
