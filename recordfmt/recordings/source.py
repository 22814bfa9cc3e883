"""The file that a decoder reads, which keeps I/O errors from being lost in C callbacks."""

import io
import os
from typing import Protocol, Self, TypeAlias


class SeekableFile(Protocol):
    """A binary file that is open for reading."""

    def read(self, size: int = ..., /) -> bytes: ...

    def seek(self, offset: int, whence: int = ..., /) -> int: ...

    def tell(self) -> int: ...


File: TypeAlias = bytes | SeekableFile


class Undecodable(Exception):
    """Some bytes are not audio or video that can be decoded. The message says what they are instead."""


class Source:
    """A whole file, for a decoder to read within a `with` block.

    libsndfile and FFmpeg take a failed read for the end of the file, and may then give a short result or report damage.
    So `read` keeps the first error and reports the end, and the block raises that error when it is left, in place of
    whatever the decoder made of it. A source has no `name`, so FFmpeg goes by the content alone.

    Attributes:
        size: The file's size in bytes.
        extents: The extents in its record's head, if it is a lazy value, and otherwise None.
        sought: Where the decoder's last seek led, from where it has read on to its position.
    """

    def __init__(self, file: File) -> None:
        self._file: SeekableFile = io.BytesIO(file) if isinstance(file, bytes) else file
        self._position = self.sought = 0
        self._failure: BaseException | None = None
        self._file.seek(0, os.SEEK_END)
        self.size = self._file.tell()
        self.extents: tuple[int, ...] | None = getattr(file, "extents", None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._failure is not None:
            raise self._failure from self._failure.__cause__

    def read_at(self, offset: int, size: int) -> bytes:
        """Return `size` bytes at an offset, or as many as the file has there. It raises the file's errors at once."""
        size = min(size, self.size - offset)
        if size <= 0:
            return b""
        self._file.seek(offset)
        data = self._file.read(size)
        while len(data) < size:  # a raw file may give less than it has
            if not (more := self._file.read(size - len(data))):
                raise OSError(f"a file of {self.size:,} bytes ended after {offset + len(data):,} while it was read")
            data += more
        return data

    def read(self, size: int) -> bytes:
        """Return the next bytes to a decoder, or none once a read has failed."""
        if self._failure is not None:
            return b""
        try:
            data = self.read_at(self._position, size)
        except BaseException as error:
            self._failure = error
            return b""
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Move the decoder's position, and return it."""
        self._position = self.sought = max((0, self._position, self.size)[whence] + offset, 0)
        return self._position

    def tell(self) -> int:
        """Return the decoder's position."""
        return self._position
