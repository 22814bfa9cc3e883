"""What the sources of tables share: finding their files, and reading text."""

import codecs
import contextlib
import gzip
import os
import re
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from recordfmt.convert.binary import first_bytes
from recordfmt.convert.source import BadInput
from recordfmt.errors import ArgumentError

_COMPANION_SUFFIXES = ("", ".md", ".txt", ".json", ".yaml", ".yml", ".pdf")  # READMEs, licences, dataset cards
_LISTED = 5
_NAME_OR_LABEL = re.compile(r"(^|[/_ ])(file[_ ]?(name|path)|path|label|class|category|split)$|^file$", re.IGNORECASE)
_PACKED = (b"PK\x03\x04", b"\x1f\x8b\x08", b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd", b"PAR1\x15")


def suffix_of(path: Path) -> str:
    """A plain .json file in a folder describes the data, as a rule, and a compressed one is data."""
    name = path.name.lower()
    return ".json.gz" if name.endswith(".json.gz") else Path(name.removesuffix(".gz")).suffix


def is_table(path: Path, suffixes: Collection[str]) -> bool:
    """A folder of images with a table of their labels is not one."""
    if not path.is_dir():
        return suffix_of(path) in suffixes
    found = False
    for suffix in map(suffix_of, _walk(path)):
        if suffix not in suffixes and suffix not in _COMPANION_SUFFIXES:
            return False
        found = found or suffix in suffixes
    return found


def table_files(paths: Sequence[Path], suffixes: Collection[str], notes: list[str]) -> list[Path]:
    files: dict[Path, Path] = {}
    strays = []
    for path in paths:
        inside = list(_walk(path)) if path.is_dir() else []
        own = [file for file in inside if suffix_of(file) in suffixes] if path.is_dir() else [path]
        if not own:
            raise BadInput(f"{path} holds no file that ends in {' or '.join(suffixes)}; name the files themselves")
        for file in own:  # each once, however many patterns name it
            files.setdefault(Path(os.path.abspath(file)), file)
        strays += [str(file) for file in inside if suffix_of(file) not in suffixes]
    if strays:
        notes.append(f"left out, as files of another kind: {listed(strays)}")
    return list(files.values())


def names_and_labels(schema: Mapping[str, str]) -> list[str]:
    """The fields of text that are worth an index. Bytes named like a file may be its content."""
    kinds = {name: kind.partition("[")[0].rstrip("?") for name, kind in schema.items() if _NAME_OR_LABEL.search(name)}
    return [
        name
        for name, kind in kinds.items()
        if kind == "string" or (kind == "bytes" and name.endswith(("name", "label")))
    ]


def listed(texts: Sequence[str]) -> str:
    return ", ".join(texts[:_LISTED]) + f" and {len(texts) - _LISTED:,} more" * (len(texts) > _LISTED)


def _walk(folder: Path) -> Iterator[Path]:
    for name in sorted(os.listdir(folder)):
        if not name.startswith(".") and name not in ("_SUCCESS", "__MACOSX"):
            yield from _walk(folder / name) if (folder / name).is_dir() else [folder / name]


@contextlib.contextmanager
def open_text(path: Path, encoding: str, newline: str | None) -> Iterator[Iterator[str]]:
    """A file's lines. Bytes that are not text come as lone surrogates, so that they spoil only their own row."""
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        "".encode(codec)
    except LookupError:
        raise ArgumentError(f"there is no text encoding {encoding!r}; some are utf-8, cp1252 and utf-16") from None
    is_gzip = path.suffix.lower() == ".gz"
    if not is_gzip and first_bytes(path, 6).startswith(_PACKED):
        raise BadInput(f"{path} is not text, but Parquet or a packed file; only gzip is unpacked, if it ends in .gz")
    opener: Callable[..., Any] = gzip.open if is_gzip else open
    try:
        with opener(path, "rt", encoding=codec, errors="surrogateescape", newline=newline) as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadInput(f"{path} is not an intact gzip file: {error}") from None
    except UnicodeError as error:
        raise BadInput(f"{path} is not {encoding} text: {error}") from None


def encoding_problem(text: str, encoding: str) -> str | None:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return f"this is not {encoding} text; give the file's encoding, as in --encoding cp1252 or utf-16"
    return None


def refuse(reason: str) -> NoReturn:
    """The `load` of a row that is known to be bad."""
    raise BadInput(reason)
