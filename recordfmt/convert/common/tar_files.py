"""Read a tar file in bounded memory, and notice if it is damaged."""

import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Self, cast

from recordfmt.convert.common.binary_files import CHUNK_BYTES, is_compressed, open_binary, read_exactly, reading
from recordfmt.convert.source import BadInput

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst", ".tar.zstd", ".tzst")


class _StrictHeader(tarfile.TarInfo):
    """A member's header that raises if it is damaged or missing, which `tarfile` would take for the archive's end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":  # the true end; `tarfile` does not make this class public
                raise
            raise tarfile.ReadError(f"the tar is damaged or cut short at byte {archive.offset:,} ({error})") from None


def tar_members(path: Path, with_folders: bool = False) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Yield each member with its content, or with None if it is not a plain file. Folders come only if asked for.

    A member's content can be read only until the next member is asked for.
    """
    with open_binary(path) as file, tarfile.open(fileobj=file, mode="r:", tarinfo=_StrictHeader) as archive:
        while member := archive.next():
            if with_folders or not member.isdir():
                yield member, archive.extractfile(member) if member.isreg() else None
            archive.members.clear()  # type: ignore[attr-defined]  # or `tarfile` would keep every header in memory
        while rest := file.read(CHUNK_BYTES):  # reading to the end also makes gzip verify its checksum
            if rest.strip(b"\0"):
                raise BadInput(f"{path}: data follows the tar's end at byte {archive.offset:,}, so it is damaged")


@contextmanager
def open_for_lookup(path: Path) -> Iterator[Callable[[int], bytes]]:
    """Open a tar as a function from the offset of a plain member's header to that member's content.

    A compressed tar can be read only from its start, so it is first decompressed into a temporary file.
    """
    with ExitStack() as stack:
        file = stack.enter_context(open_binary(path))
        if is_compressed(path):
            with reading(f"{path}, which is being unpacked in {tempfile.gettempdir()} (TMPDIR)"):
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, copy, CHUNK_BYTES)
                copy.seek(0)
            file = copy
        yield partial(_read_member, path, stack.enter_context(tarfile.open(fileobj=file, mode="r:")))


def _read_member(path: Path, archive: tarfile.TarFile, offset: int) -> bytes:
    archive.fileobj.seek(offset)
    member = _StrictHeader.fromtarfile(archive)
    return read_exactly(cast(IO[bytes], archive.extractfile(member)), member.size, path)
