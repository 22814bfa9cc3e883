"""Not a peer but a limit: as many bytes as the workload has, moved with nothing parsed or checked."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.contenders.base import Contender, Reader
from benchmarks.workloads import Record, Workload


class MemoryCopy(Contender):
    cold_setups = ()
    keeps_values = False

    def __init__(self, folder: Path, workload: Workload) -> None:
        super().__init__(folder, workload)
        self.rows = np.ones((len(workload), workload.bytes // len(workload)), np.uint8)

    def write(self, records: list[Record]) -> None:
        Path(self.path).write_bytes(self.rows[: len(records)])

    def open(self, held: ExitStack, setup: str, batches: list[Any]) -> Reader:
        table = self.rows
        return Reader(lambda row: table[row].copy(), lambda rows: table.take(rows, 0))
