"""What a contender does."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.workloads import Record, Workload


class Reader(NamedTuple):
    """A read ends with numbers, arrays, bytes and text in hand.

    In a batch, scalars and arrays of one shape are stacked. Ragged arrays are a list, or (flat values, offsets).
    """

    get: Callable[[int], Record]
    take: Callable[[Any], dict[str, Any]]


class Contender(ABC):
    distribution = ""  # whose version is reported
    warm_setups: tuple[str, ...] = ("default",)
    cold_setups: tuple[str, ...] = ("default",)
    writes_columns = False
    decodes_images = False
    keeps_values = True

    def __init__(self, folder: Path, workload: Workload) -> None:
        self.folder, self.workload, self.fields = folder, workload, workload.fields
        self.path = str(folder / "data")

    @abstractmethod
    def write(self, records: list[Record]) -> None: ...

    def columns(self) -> Any:
        """The workload, ready for `write_batch`. Making it is not timed."""
        return self.workload.columns

    def write_batch(self, columns: Any) -> None:
        raise NotImplementedError

    @abstractmethod
    def open(self, held: ExitStack, setup: str, batches: list[Any]) -> Reader:
        """`take` will be called with each of `batches` in turn, over and over. `held` closes what is put in it."""
