"""What a converter gives for the files of one kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from recordfmt.errors import Error


class BadInput(Error, ValueError):
    """From an item's `load`, one bad row, which may be skipped. From anywhere else, a source that cannot be read on."""


class Item(NamedTuple):
    place: str  # the file, and its line or record
    load: Callable[[], Mapping[str, Any]]  # may run in any thread, so slow work that releases the GIL belongs here


@dataclass(frozen=True)
class TextOptions:
    """What a CSV file does not say about itself. JSON Lines takes the encoding."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    quote: str | None = None  # "" for none
    header: bool | None = None
    decimal: str | None = None
    null: Sequence[str] = ()


@dataclass(frozen=True)
class SourceOptions:
    types: Mapping[str, str]  # those that the user gave, for some or all fields; they override the source's own
    label_map: Path | None = None
    text: TextOptions = TextOptions()


class Source(ABC):
    """Its constructor may look through the files, in bounded memory, to settle the attributes."""

    name: ClassVar[str]  # for --from

    schema: dict[str, str]
    index: Sequence[str] = ()  # file names and labels, to be indexed as well as the scalars
    indexes_scalars = True  # False where `index` is the whole of it
    metadata: Mapping[str, Any] = {}
    total: int | None = None  # of items, if it is cheap to know
    companions: Sequence[Path] = ()  # files that it reads without their being named, such as the rest of a set
    notes: Sequence[str] = ()  # for the user, such as stray files; read once the items are exhausted

    @abstractmethod
    def __init__(self, paths: Sequence[Path], options: SourceOptions) -> None: ...

    @staticmethod
    @abstractmethod
    def recognises(path: Path) -> bool:
        """Whether this file or folder is of this kind, from a quick look."""

    @abstractmethod
    def items(self) -> Iterator[Item]:
        """In the same order on every run."""
