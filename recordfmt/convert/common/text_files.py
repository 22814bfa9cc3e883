"""Read the lines of text files, which may be compressed."""

import codecs
import contextlib
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from recordfmt.convert.common.binary_files import GZIP_MAGIC, first_bytes
from recordfmt.convert.source import BadInput
from recordfmt.errors import ArgumentError
from recordfmt.extras import needs_extra

# How zip, gzip, xz, zstd and Parquet files start.
_BINARY_MAGICS = (b"PK\x03\x04", GZIP_MAGIC, b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd", b"PAR1\x15")


@contextlib.contextmanager
def _open_gzip(path: Path) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) as file:
            yield cast(IO[bytes], file)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadInput(f"{path} is not an intact gzip file: {error}") from None


@contextlib.contextmanager
def _open_zstd(path: Path) -> Iterator[IO[bytes]]:
    # The `zstandard` package will not do, because its reader takes a truncated file for a complete one.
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


def _open_uncompressed(path: Path) -> IO[bytes]:
    if first_bytes(path, 6).startswith(_BINARY_MAGICS):
        raise BadInput(f"{path} is not text, but Parquet or packed; it is unpacked if it ends in .gz or .zst")
    return path.open("rb")


_OPENERS = {".gz": _open_gzip, ".zst": _open_zstd, ".zstd": _open_zstd}
COMPRESSION_SUFFIXES = frozenset(_OPENERS)


@contextlib.contextmanager
def open_text(path: Path, encoding: str, newline: str | None) -> Iterator[Iterator[str]]:
    """Open a file as lines of text, decompressing it if its suffix says so. `newline` is as for `open`.

    Bytes that are not valid in the encoding arrive as lone surrogates, so that they spoil only their own row.
    `encoding_problem` finds them.
    """
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        "".encode(codec)  # this refuses the codecs that are not for text, such as zip
    except LookupError:
        raise ArgumentError(f"there is no text encoding {encoding!r}; some are utf-8, cp1252 and utf-16") from None
    open_bytes = _OPENERS.get(path.suffix.lower(), _open_uncompressed)
    try:
        with open_bytes(path) as file, io.TextIOWrapper(file, codec, "surrogateescape", newline) as lines:
            yield lines
    except UnicodeError as error:
        raise BadInput(f"{path} is not {encoding} text: {error}") from None


def encoding_problem(text: str, encoding: str) -> str | None:
    """Return a message if text from `open_text` holds bytes that could not be decoded, and otherwise None."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return wrong_encoding_message(encoding)
    return None


def wrong_encoding_message(encoding: str) -> str:
    """Return the message for text that is not in the encoding that it was read with."""
    return f"this is not {encoding} text; give the file's encoding, as in --encoding cp1252 or utf-16"
