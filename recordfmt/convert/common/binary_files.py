"""Read binary files, so that any failure becomes a `BadInput` that says where it happened."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from recordfmt.convert.common.unpacking import MAGIC_BYTES, codec_of
from recordfmt.convert.source import BadInput
from recordfmt.errors import Error

CHUNK_BYTES = 4 << 20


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


def is_compressed(path: Path) -> bool:
    """Return whether a file starts as one of gzip, bzip2, xz or zstd does."""
    return codec_of(first_bytes(path, MAGIC_BYTES)) is not None


@contextmanager
def open_binary(path: Path, *, may_be_gzip: bool = True) -> Iterator[IO[bytes]]:
    """Open a file for reading. If it may be compressed, by gzip or the like, and is, decompress it on the way."""
    codec = codec_of(first_bytes(path, MAGIC_BYTES)) if may_be_gzip else None
    with reading(path), path.open("rb") as file:
        yield cast(IO[bytes], codec.unpack(file)) if codec else file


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
