"""Probe and decode audio and video files. The decoders are optional libraries, imported when a file needs one.

| Module | Job |
| --- | --- |
| `source` | The file that a decoder reads, which keeps I/O errors from being lost in C callbacks |
| `truncation` | Whether a file is shorter than its container says |
| `framing` | Whether a container has lost packets in the middle |
| `audio` | Choosing an audio decoder, and resampling |
| `decoder`, `wav`, `sndfile`, `ffmpeg_audio` | The audio decoders |
| `video`, `video_decoder`, `timeline`, `pixels` | Opening a video, and finding, numbering and converting its frames |
| `ffmpeg`, `ogg` | Opening a container with PyAV, and the pages of an Ogg file |
"""

from recordfmt.recordings.source import File, Undecodable

__all__ = ["File", "Undecodable", "check", "extents_of", "probe"]


def probe(type_name: str, file: File) -> tuple[int, ...]:
    """Return the extents of an "audio" or "video" file, decoding as little as will make sure of them.

    Raise `Undecodable` if it is no such file, or was cut short.
    """
    return _measure(type_name, file, decode_all=False)


def extents_of(type_name: str, file: File) -> tuple[int, ...]:
    """Return the extents that a lazy value has from its record's head, or else those that `probe` finds."""
    return getattr(file, "extents", None) or probe(type_name, file)


def check(type_name: str, file: File) -> tuple[int, ...]:
    """Decode the whole of an "audio" or "video" file, and return its extents. Raise `Undecodable` if that fails."""
    return _measure(type_name, file, decode_all=True)


def _measure(type_name: str, file: File, decode_all: bool) -> tuple[int, ...]:
    from recordfmt.recordings import audio, video

    return audio.measure(file, decode_all) if type_name == "audio" else video.measure(file, decode_all)
