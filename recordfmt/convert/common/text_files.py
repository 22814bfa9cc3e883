"""The lines of text files, which may be compressed."""

import codecs
import contextlib
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from recordfmt.convert.common.binary_files import first_bytes
from recordfmt.convert.source import BadInput
from recordfmt.errors import ArgumentError
from recordfmt.extras import needs_extra

_PACKED = (b"PK\x03\x04", b"\x1f\x8b\x08", b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd", b"PAR1\x15")


@contextlib.contextmanager
def _gzip(path: Path) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) as file:
            yield cast(IO[bytes], file)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadInput(f"{path} is not an intact gzip file: {error}") from None


@contextlib.contextmanager
def _zstd(path: Path) -> Iterator[IO[bytes]]:
    """Not through `zstandard`, whose reader takes a cut for the end of the file."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        with needs_extra("tables"):
            from backports import zstd
    window = zstd.DecompressionParameter.window_log_max  # corpora are often packed with `zstd --long=31`
    try:
        with zstd.ZstdFile(path, options={window: window.bounds()[1]}) as file:
            yield cast(IO[bytes], file)
    except (zstd.ZstdError, EOFError) as error:
        raise BadInput(f"{path} is not an intact zstd file: {error}") from None


def _plain(path: Path) -> IO[bytes]:
    if first_bytes(path, 6).startswith(_PACKED):
        raise BadInput(f"{path} is not text, but Parquet or packed; it is unpacked if it ends in .gz or .zst")
    return path.open("rb")


UNPACKERS = {".gz": _gzip, ".zst": _zstd, ".zstd": _zstd}


@contextlib.contextmanager
def open_text(path: Path, encoding: str, newline: str | None) -> Iterator[Iterator[str]]:
    """A file's lines. Bytes that are not text come as lone surrogates, so that they spoil only their own row."""
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        "".encode(codec)
    except LookupError:
        raise ArgumentError(f"there is no text encoding {encoding!r}; some are utf-8, cp1252 and utf-16") from None
    try:
        with (
            UNPACKERS.get(path.suffix.lower(), _plain)(path) as file,
            io.TextIOWrapper(file, codec, "surrogateescape", newline) as lines,
        ):
            yield lines
    except UnicodeError as error:
        raise BadInput(f"{path} is not {encoding} text: {error}") from None


def encoding_problem(text: str, encoding: str) -> str | None:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return f"this is not {encoding} text; give the file's encoding, as in --encoding cp1252 or utf-16"
    return None
