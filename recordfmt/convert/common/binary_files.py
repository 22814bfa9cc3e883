"""Finding and reading the files of sources that are not tables."""

import gzip
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Self, cast

from recordfmt.convert.source import BadInput, SourceOptions
from recordfmt.errors import Error
from recordfmt.schema import Schema

CHUNK_BYTES = 4 << 20
SPLITS = ("train", "training", "dev", "val", "valid", "validation", "test", "testing")


class LeftOut:
    """A count of things, and the first few by name."""

    def __init__(self, what: str, names: Iterable[object] = ()) -> None:
        self._what, self._count = what, 0
        self._first: list[str] = []
        for name in names:
            self.add(name)

    def add(self, name: object) -> None:
        self._count += 1
        if len(self._first) < 10:
            self._first.append(str(name))

    def notes(self) -> list[str]:
        names = ", ".join(self._first + ["..."] * (self._count > len(self._first)))
        return [f"{self._what} ({self._count:,}): {names}"] if self._count else []


def by_number(path: Path) -> list[Any]:
    """A sort key that puts part-2 before part-10."""
    return [(int(part), part) if at % 2 else part for at, part in enumerate(re.split("([0-9]+)", path.name))]


def files_in(path: Path) -> list[Path]:
    """A folder's files that are not hidden, or the file itself."""
    if not path.is_dir():
        return [path]
    with reading(path):
        return sorted((file for file in path.iterdir() if file.is_file() and file.name[0] != "."), key=by_number)


def holds(path: Path, is_kind: Callable[[Path], bool]) -> bool:
    """Whether this file, or one of this folder's first, is of the kind."""
    try:
        return any(is_kind(file) for file in files_in(path)[:50])
    except BadInput:
        return False


def gather(paths: Sequence[Path], is_kind: Callable[[Path], bool], kind: str) -> tuple[list[Path], list[str]]:
    """The files named and those of the kind in the folders named, each once, and a note of the others."""
    found: dict[Path, Path] = {}
    strays = LeftOut(f"left out files that are not {kind}")
    for path in paths:
        for file in files_in(path):
            if file == path or is_kind(file):
                found.setdefault(file.resolve(), file)
            else:
                strays.add(file)
    if not found:
        raise BadInput(f"{', '.join(map(str, paths))}: no {kind} files are there")
    return list(found.values()), strays.notes()


def with_types(schema: Mapping[str, str], options: SourceOptions) -> dict[str, str]:
    return Schema.parse({name: options.types.get(name, own) for name, own in schema.items()}).spelling()


@contextmanager
def reading(place: object) -> Iterator[None]:
    """Names the place in a failure to read."""
    try:
        yield
    except Error:
        raise
    except (OSError, EOFError, zlib.error, tarfile.TarError, zipfile.BadZipFile) as error:
        raise BadInput(f"{place}: cannot be read: {getattr(error, 'strerror', None) or error}") from error


def first_bytes(path: Path, count: int) -> bytes:
    with reading(path), path.open("rb") as file:
        return file.read(count)


@contextmanager
def opened(path: Path, *, may_be_gzip: bool = True) -> Iterator[IO[bytes]]:
    is_gzip = may_be_gzip and first_bytes(path, 3) == b"\x1f\x8b\x08"
    with reading(path), gzip.open(path) if is_gzip else path.open("rb") as file:
        yield cast(IO[bytes], file)


def read_exactly(file: IO[bytes], size: int, place: object) -> bytes:
    """In pieces, so that a damaged size allocates no more than the file holds."""
    pieces, left = [], size
    while left > 0:
        pieces.append(file.read(min(left, CHUNK_BYTES)))
        if not pieces[-1]:
            raise BadInput(f"{place}: the file is cut short")
        left -= len(pieces[-1])
    return b"".join(pieces)


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(f"the tar is damaged or cut short at byte {archive.offset:,} ({error})") from None


def tar_members(path: Path) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """All but folders, each with its content if it is a plain file. That can be read until the next is asked for."""
    with opened(path) as file, tarfile.open(fileobj=file, mode="r:", tarinfo=_StrictHeader) as archive:
        while member := archive.next():
            if not member.isdir():
                yield member, archive.extractfile(member) if member.isreg() else None
            archive.members.clear()  # type: ignore[attr-defined]  # it would keep every header
        while rest := file.read(CHUNK_BYTES):  # this also reaches gzip's checksum
            if rest.strip(b"\0"):
                raise BadInput(f"{path}: data follows the tar's end at byte {archive.offset:,}, so it is damaged")
