"""Tell what a file holds from the end of its name."""

from pathlib import Path

from recordfmt.recordings.containers import suffix_of
from recordfmt.recordings.source import Source

PACKED_SUFFIXES = frozenset({".gz", ".zst", ".zstd", ".bz2", ".xz"})
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".j2k", ".avif"}
)
AUDIO_SUFFIXES = frozenset(
    {".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".aac", ".aif", ".aiff", ".au"}
    | {".caf", ".sph", ".wma", ".mka", ".amr", ".ac3", ".wv"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mkv", ".webm", ".avi", ".mov", ".mpg", ".mpeg", ".wmv", ".flv", ".ogv", ".mxf", ".m2ts"}
)
_TRANSPORT_STREAM_SUFFIXES = (".ts", ".mts")  # which are also TypeScript's
_MEDIA_BY_SUFFIX = {
    **dict.fromkeys(IMAGE_SUFFIXES, "image"),
    **dict.fromkeys(AUDIO_SUFFIXES, "audio"),
    **dict.fromkeys(VIDEO_SUFFIXES, "video"),
}


def format_suffix(path: Path) -> str:
    """Return the suffix that tells a file's format, in lower case: ".csv" for a.CSV and for a.csv.gz."""
    suffix = path.suffix.lower()
    if suffix not in PACKED_SUFFIXES:
        return suffix
    inner = Path(path.stem).suffix.lower()
    # A plain .json file in a folder usually describes the data, but a compressed one is the data.
    return ".jsonl" if inner == ".json" else inner


def medium_of(path: Path) -> str | None:
    """Return "image", "audio" or "video" for a file that is named as one. A .ts file must also begin as video."""
    suffix = path.suffix.lower()
    if suffix in _TRANSPORT_STREAM_SUFFIXES:
        return "video" if _is_transport_stream(path) else None
    return _MEDIA_BY_SUFFIX.get(suffix)


def _is_transport_stream(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(1024)
    except OSError:
        return False
    return b"\0" in start and suffix_of("video", Source(start)) in ("ts", "m2ts")  # no text has a zero
