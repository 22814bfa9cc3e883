"""What a run was asked to measure."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks import workloads
from benchmarks.workloads import Workload


@dataclass(frozen=True)
class Plan:
    workload_names: tuple[str, ...]
    peers: tuple[str, ...]
    quick: bool
    scratch: Path
    edit_measures: tuple[str, ...]

    def workloads(self, *names: str) -> list[Workload]:
        """Those of `names` that were asked for, or all that were."""
        return [
            workloads.load(name, self.quick) for name in names or self.workload_names if name in self.workload_names
        ]

    @property
    def seconds(self) -> float:
        """The length of one contender's turn."""
        return 0.02 if self.quick else 0.15

    def rounds(self, full: int) -> int:
        return 2 if self.quick else full
