"""Read binary files, so that any failure becomes a `BadInput` that says where it happened."""

import bz2
import gzip
import lzma
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any

from recordfmt.convert.source import BadInput
from recordfmt.errors import Error
from recordfmt.extras import needs_extra

CHUNK_BYTES = 4 << 20
GZIP_MAGIC = b"\x1f\x8b\x08"


@contextmanager
def reading(place: object) -> Iterator[None]:
    """Turn a failure to read or decompress, inside the `with` block, into a `BadInput` that names `place`."""
    try:
        yield
    except Error:  # some of these are OSErrors too, and they name their place already
        raise
    except (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile) as error:
        raise BadInput(f"{place}: cannot be read: {getattr(error, 'strerror', None) or error}") from error


def first_bytes(path: Path, count: int) -> bytes:
    """Return up to `count` bytes from the start of a file."""
    with reading(path), path.open("rb") as file:
        return file.read(count)


@contextmanager
def _open_zstd(path: Path) -> Iterator[Any]:
    # The `zstandard` package will not do, because its reader takes a truncated file for a complete one.
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        with needs_extra("tables"):
            from backports import zstd
    window = zstd.DecompressionParameter.window_log_max  # corpora are often packed with `zstd --long=31`
    try:
        with zstd.ZstdFile(path, options={window: window.bounds()[1]}) as file:
            yield file
    except zstd.ZstdError as error:
        raise BadInput(f"{path}: cannot be read: {error}") from None


_Opener = Callable[[Path], AbstractContextManager[Any]]
_MAGIC_BYTES = 10
_OPENERS_BY_MAGIC: dict[bytes, _Opener] = {
    GZIP_MAGIC: gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _open_zstd,  # pzstd starts with a skippable frame
}


def _decompressor(path: Path) -> _Opener | None:
    start = first_bytes(path, _MAGIC_BYTES)
    return next((opener for magic, opener in _OPENERS_BY_MAGIC.items() if re.match(magic, start)), None)


def is_compressed(path: Path) -> bool:
    """Return whether a file starts as one of gzip, bzip2, xz or zstd does."""
    return _decompressor(path) is not None


@contextmanager
def open_binary(path: Path, *, may_be_gzip: bool = True) -> Iterator[IO[bytes]]:
    """Open a file for reading. If it may be compressed, by gzip or the like, and is, decompress it on the way."""
    decompressor = _decompressor(path) if may_be_gzip else None
    with reading(path), decompressor(path) if decompressor else path.open("rb") as file:
        yield file


def read_exactly(file: IO[bytes], size: int, place: object) -> bytes:
    """Read `size` bytes, or raise a `BadInput` that names `place` if the file ends first."""
    # Reading in pieces keeps a damaged size from allocating more than the file holds.
    pieces, left = [], size
    while left > 0:
        piece = file.read(min(left, CHUNK_BYTES))
        if not piece:
            raise BadInput(f"{place}: the file is cut short")
        pieces.append(piece)
        left -= len(piece)
    return b"".join(pieces)
