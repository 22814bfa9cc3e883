"""Measured figures, and the file that keeps them between runs."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple


class Ratio(NamedTuple):
    median: float
    low: float
    high: float
    rival: str


@dataclass(frozen=True)
class Result:
    """The first of `samples` is the subject. Its ratio is to the best of `rivals`; the others are only shown."""

    workload: str
    figure: str
    unit: str  # more is better if it is a rate, and less otherwise
    samples: dict[str, list[float]]
    rivals: list[str] = field(default_factory=list)
    at_least: float | None = None  # the project's goal for the ratio
    at_most: float | None = None

    @property
    def is_rate(self) -> bool:
        return self.unit.endswith(("/s", "/CPU-s"))

    @property
    def medians(self) -> dict[str, float]:
        return {name: statistics.median(values) for name, values in self.samples.items()}

    @property
    def ratio(self) -> Ratio | None:
        """Taken round by round."""
        if not self.rivals:
            return None
        rival = (max if self.is_rate else min)(self.rivals, key=self.medians.__getitem__)
        subject = next(iter(self.samples.values()))
        ratios = [ours / theirs for ours, theirs in zip(subject, self.samples[rival], strict=False)]
        return Ratio(statistics.median(ratios), min(ratios), max(ratios), rival)


class Store:
    """A JSON file. A figure that is measured again replaces the earlier one, and the rest stay."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries = json.loads(path.read_text()) if path.exists() else {}

    def add(self, part: str, result: Result, setting: str) -> None:
        entry = {"part": part, "setting": setting, "result": asdict(result)}
        self._entries[f"{part}/{result.workload}/{result.figure}"] = entry
        self._path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._path.with_name(f"{self._path.name}.new")
        draft.write_text(json.dumps(self._entries, indent=1))
        draft.replace(self._path)

    def results(self, part: str) -> list[Result]:
        return [Result(**entry["result"]) for entry in self._entries.values() if entry["part"] == part]

    def settings(self) -> list[str]:
        return list(dict.fromkeys(entry["setting"] for entry in self._entries.values()))
