"""Open a file that its suffix says is compressed, so that one which is cut or damaged is never just shorter."""

import bz2
import contextlib
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Protocol, cast

from recordfmt.convert.source import BadInput
from recordfmt.extras import needs_extra

_READ_BYTES = 1 << 16


class _Decompressor(Protocol):
    """What the decompressors of `bz2`, `lzma` and `zstd` have in common. Each takes one stream."""

    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int) -> bytes: ...


class _JoinedStreams(io.RawIOBase):
    """The content of all the compressed streams in a file, as parallel packers such as pbzip2 write several.

    `bz2.open` and `lzma.open` will not do, because they take a damaged stream after the first for the end of the file.
    """

    def __init__(self, file: io.BufferedReader, new_decompressor: Callable[[], _Decompressor]) -> None:
        self._file, self._new_decompressor = file, new_decompressor
        self._decompressor = new_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        unpacked = b""
        while not unpacked:
            packed = b""
            if self._decompressor.eof:
                if not (packed := self._decompressor.unused_data or self._file.read(_READ_BYTES)):
                    return 0
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input and not (packed := self._file.read(_READ_BYTES)):
                raise EOFError("it is cut short")
            unpacked = self._decompressor.decompress(packed, len(buffer))
        buffer[: len(unpacked)] = unpacked
        return len(unpacked)


@contextlib.contextmanager
def open_unpacked(path: Path) -> Iterator[io.BufferedReader]:
    """Open a file as bytes, which are decompressed if its name ends in .gz, .bz2, .xz, .zst or .zstd."""
    with path.open("rb") as file:
        content: io.RawIOBase | gzip.GzipFile
        errors: tuple[type[Exception], ...]
        match path.suffix.lower():
            case ".gz":
                name, content, errors = "gzip", gzip.GzipFile(fileobj=file), (gzip.BadGzipFile, zlib.error)
            case ".bz2":
                name, content, errors = "bzip2", _JoinedStreams(file, bz2.BZ2Decompressor), (OSError,)
            case ".xz":
                name, content, errors = "xz", _JoinedStreams(file, lzma.LZMADecompressor), (lzma.LZMAError,)
            case ".zst" | ".zstd":
                new_decompressor, error_type = _zstd()
                name, content, errors = "zstd", _JoinedStreams(file, new_decompressor), (error_type,)
            case _:
                yield file
                return
        errors += (EOFError,)
        try:
            if not file.peek(1):  # which `gzip` takes for a file that holds no text
                raise EOFError("it is empty")
            yield io.BufferedReader(cast(io.RawIOBase, content), _READ_BYTES)
        except errors as error:
            raise BadInput(f"{path} is not an intact {name} file: {error}") from None


def _zstd() -> tuple[Callable[[], _Decompressor], type[Exception]]:
    """Return a function that makes a zstd decompressor, and the error that one raises."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        with needs_extra("tables"):
            from backports import zstd
    window = zstd.DecompressionParameter.window_log_max  # corpora are often packed with `zstd --long=31`
    return partial(zstd.ZstdDecompressor, options={window: window.bounds()[1]}), zstd.ZstdError
