"""Read a tar file from start to end in bounded memory, and notice if it is damaged."""

import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Self

from recordfmt.convert.common.binary_files import CHUNK_BYTES, open_binary
from recordfmt.convert.source import BadInput

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")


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


def tar_members(path: Path) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Yield each member that is not a folder, with its content, or with None if it is not a plain file.

    A member's content can be read only until the next member is asked for.
    """
    with open_binary(path) as file, tarfile.open(fileobj=file, mode="r:", tarinfo=_StrictHeader) as archive:
        while member := archive.next():
            if not member.isdir():
                yield member, archive.extractfile(member) if member.isreg() else None
            archive.members.clear()  # type: ignore[attr-defined]  # or `tarfile` would keep every header in memory
        while rest := file.read(CHUNK_BYTES):  # reading to the end also makes gzip verify its checksum
            if rest.strip(b"\0"):
                raise BadInput(f"{path}: data follows the tar's end at byte {archive.offset:,}, so it is damaged")
