"""Read binary files, so that any failure becomes a `BadInput` that says where it happened."""

import gzip
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from recordfmt.convert.source import BadInput
from recordfmt.errors import Error

CHUNK_BYTES = 4 << 20
GZIP_MAGIC = b"\x1f\x8b\x08"


@contextmanager
def reading(place: object) -> Iterator[None]:
    """Turn a failure to read or decompress, inside the `with` block, into a `BadInput` that names `place`."""
    try:
        yield
    except Error:  # some of these are OSErrors too, and they name their place already
        raise
    except (OSError, EOFError, zlib.error, tarfile.TarError, zipfile.BadZipFile) as error:
        raise BadInput(f"{place}: cannot be read: {getattr(error, 'strerror', None) or error}") from error


def first_bytes(path: Path, count: int) -> bytes:
    """Return up to `count` bytes from the start of a file."""
    with reading(path), path.open("rb") as file:
        return file.read(count)


@contextmanager
def open_binary(path: Path, *, may_be_gzip: bool = True) -> Iterator[IO[bytes]]:
    """Open a file for reading. If it may be gzipped and starts as gzip does, decompress it on the way."""
    is_gzip = may_be_gzip and first_bytes(path, len(GZIP_MAGIC)) == GZIP_MAGIC
    with reading(path), gzip.open(path) if is_gzip else path.open("rb") as file:
        yield cast(IO[bytes], file)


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
