"""Open a video file, and measure it. Importing this does not import PyAV."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from recordfmt.extras import needs_extra
from recordfmt.recordings.framing import refuse_if_broken
from recordfmt.recordings.source import File, Source, Undecodable
from recordfmt.recordings.truncation import refuse_if_cut_short

if TYPE_CHECKING:
    from recordfmt.recordings.video_decoder import VideoDecoder


def _open_decoder(source: Source, trusts_table: bool) -> "VideoDecoder":
    with needs_extra("video"):
        from recordfmt.recordings.video_decoder import VideoDecoder
    if source.extents is None:  # otherwise it passed these checks when it was written
        refuse_if_cut_short(source)
        refuse_if_broken(source)
    return VideoDecoder(source, trusts_table)


@contextmanager
def open_video(file: File) -> Iterator["VideoDecoder"]:
    """Open a video file for the block. What was read is sound only if the block is left without an error."""
    with Source(file) as source, closing(_open_decoder(source, trusts_table=True)) as decoder:
        yield decoder


def measure(file: File, decode_all: bool) -> tuple[int, int, int, int, int]:
    """Return a file's size, height, width, frames and microseconds. With `decode_all`, every frame is decoded."""
    with Source(file) as source:
        source.extents = None  # these are to be found, not trusted
        with closing(_open_decoder(source, trusts_table=False)) as decoder:
            timeline = decoder.timeline()
            frames, (height, width) = len(timeline.times), decoder.size()
            if decode_all and (decoded := sum(1 for _ in decoder.decode_all())) != frames:
                raise Undecodable(f"a video of {frames:,} frames that decodes to {decoded:,}")
            return source.size, height, width, frames, round(timeline.seconds * 1_000_000)
