"""What the format asks of a file, wherever it lies."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Self

_CHUNK = 4 << 20


class Readable(ABC):
    path: Path | str  # only for naming it
    size: int
    bad_blocks: Collection[int] = ()  # that could not be read, and came as zeros

    @abstractmethod
    def read(self, offset: int, size: int) -> bytes:
        """Fewer bytes only where the file ends."""

    @abstractmethod
    def close(self) -> None: ...

    def chunks(self, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        end = self.size if end is None else end
        return (self.read(offset, min(_CHUNK, end - offset)) for offset in range(start, end, _CHUNK))

    def sha256(self, end: int | None = None) -> str:
        digest = hashlib.sha256()
        for chunk in self.chunks(0, end):
            digest.update(chunk)
        return digest.hexdigest()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
