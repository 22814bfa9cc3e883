"""Read text files, which may be compressed, in the encoding that the user has named."""

import codecs
import contextlib
import io
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple, TextIO

from recordfmt.convert.common.unpacking import GZIP_MAGIC, open_unpacked
from recordfmt.convert.source import BadInput
from recordfmt.errors import ArgumentError

# How zip, gzip, bzip2, xz, zstd and Parquet files start.
_BINARY_MAGICS = (b"PK\x03\x04", GZIP_MAGIC, b"BZh91AY&SY", b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd", b"PAR1\x15")
_CHUNK_BYTES = 1 << 16
_WRONG_ENCODING = "this is not {} text; give the file's encoding, as in --encoding cp1252 or utf-16"


class Line(NamedTuple):
    """One line of a text file.

    Attributes:
        number: Its number, counting from 1.
        text: Its text, with the line break as it is in the file.
        problem: A message if it could not be decoded. The text then has U+FFFD for the bytes at fault.
    """

    number: int
    text: str
    problem: str | None = None


@contextlib.contextmanager
def open_text(path: Path, encoding: str, newline: str | None, errors: str = "strict") -> Iterator[TextIO]:
    """Open a file as text, decompressing it if its suffix says so. `newline` and `errors` are as for `open`."""
    with _open_bytes(path, encoding) as file:
        yield io.TextIOWrapper(file, _codec(encoding), errors, newline)


def read_lines(path: Path, encoding: str, max_length: int) -> Iterator[Line]:
    """Yield the lines of a file. Where the encoding allows, one that cannot be decoded does not stop the others."""
    codec = _codec(encoding)
    # Latin-1 has a character for each byte, so it cuts the file into lines without decoding them. In UTF-16 and its
    # like, line breaks are other bytes, so there the file is decoded as a whole.
    decodes_each_line = b"\r\n".decode(codec, "replace") == "\r\n"
    with _open_bytes(path, encoding) as file:
        lines = io.TextIOWrapper(file, "latin-1" if decodes_each_line else codec, newline="")
        decoder, is_utf8 = codecs.getincrementaldecoder(codec)(), codec == "utf-8-sig"
        for number, line in enumerate(iter(partial(lines.readline, max_length + 1), ""), 1):
            if len(line) > max_length:
                raise BadInput(f"{path}, line {number}: it is longer than the limit of {max_length:,} characters")
            try:
                if is_utf8 and number > 1:  # past any byte-order mark it has no state, and so needs no slow decoder
                    line = line if line.isascii() else line.encode("latin-1").decode()
                elif decodes_each_line:
                    line = decoder.decode(line.encode("latin-1"), final=True)
                yield Line(number, line)
            except UnicodeError:
                decoder.reset()
                yield Line(number, line.encode("latin-1").decode(codec, "replace"), _WRONG_ENCODING.format(encoding))


def _codec(encoding: str) -> str:
    """Return the codec that reads an encoding, which for UTF-8 drops a byte-order mark."""
    try:
        "".encode(encoding)  # this also refuses the codecs that are not for text, such as zip
    except LookupError:
        raise ArgumentError(f"there is no text encoding {encoding!r}; some are utf-8, cp1252 and utf-16") from None
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


@contextlib.contextmanager
def _open_bytes(path: Path, encoding: str) -> Iterator[io.BufferedReader]:
    """Open a file that is to be decoded, and turn a failure to decode it into a `BadInput`."""
    with open_unpacked(path) as file:
        start = file.peek(16)
        if start.startswith(_BINARY_MAGICS):
            raise BadInput(
                f"{path} is not text, but Parquet or packed; it is unpacked if it ends in .gz, .bz2, .xz or .zst"
            )
        if "\0" in start[:4].decode(_codec(encoding), "replace"):  # UTF-16 may be valid UTF-8, but is full of NULs
            raise BadInput(f"{path}, line 1: {_WRONG_ENCODING.format(encoding)}")
        try:
            yield file
        except UnicodeError:
            line = _first_undecodable_line(path, _codec(encoding))
            raise BadInput(f"{path}, line {line}: {_WRONG_ENCODING.format(encoding)}") from None


def _first_undecodable_line(path: Path, codec: str) -> int:
    """Return the number of the line that cannot be decoded. A text stream decodes ahead, so it cannot tell."""
    line = 1
    with open_unpacked(path) as file:
        try:
            for text in codecs.iterdecode(iter(partial(file.read, _CHUNK_BYTES), b""), codec):
                line += text.count("\n")
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object[: error.start].decode(codec, "replace").count("\n")
    return line
