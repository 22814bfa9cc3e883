"""What a URL asks for, and which rows that makes."""

import dataclasses
import functools
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import urlencode

import numpy as np

from recordfmt.dataset.dataset import Dataset, catalog_of, plan_of
from recordfmt.schema.classes import class_names
from recordfmt.viewer.charts import Bar, Chart, make_charts

PAGE_ROWS = 48
_QUICK_ROWS = 100_000


@dataclasses.dataclass(frozen=True)
class State:
    where: str = ""
    picks: tuple[str, ...] = ()  # the conditions of the bars that were clicked
    page: int = 1
    record: int | None = None

    @property
    def conditions(self) -> tuple[str, ...]:
        return (self.where, *self.picks) if self.where else self.picks

    def url(self, **changes: Any) -> str:
        """Relative, so that it holds behind a proxy."""
        new = dataclasses.replace(self, **changes)
        query = {"where": new.where or (), "and": new.picks, "page": new.page if new.page > 1 else ()}
        return "./?" + urlencode(query | {"record": () if new.record is None else new.record}, doseq=True)

    def picking(self, picks: Iterable[str]) -> str:
        return self.url(picks=tuple(picks), page=1, record=None)


class DrawnBar(NamedTuple):
    bar: Bar
    rows: int
    share: float  # of the chart's longest bar
    url: str | None
    is_picked: bool


class Browser:
    """Threads share it."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.fields = dataset, list(catalog_of(dataset).catalog.schema)
        self.classes = class_names(self.fields, dataset.metadata)
        self._matches = functools.lru_cache(16)(self._query)
        self._charts: list[Chart] | None = None
        self._lock = threading.Lock()

    def _query(self, condition: str) -> Any:
        view, mask = self.dataset.where(condition), np.zeros(len(self.dataset), bool)
        mask[plan_of(view).stored_rows(np.arange(len(view)))] = True
        return mask

    def _mask(self, conditions: Iterable[str]) -> Any:
        masks = list(map(self._matches, conditions))
        return functools.reduce(np.logical_and, masks) if masks else None

    def rows(self, state: State) -> Any:
        """Those that meet the filter, in rising order: a range or an array."""
        mask = self._mask(state.conditions)
        return range(len(self.dataset)) if mask is None else np.flatnonzero(mask)

    @property
    def are_charts_quick(self) -> bool:
        return self._charts is not None or len(self.dataset) <= _QUICK_ROWS

    def charts(self, state: State) -> list[tuple[Chart, list[DrawnBar]]]:
        with self._lock:
            if self._charts is None:
                self._charts = make_charts(catalog_of(self.dataset).indexes, self.classes)
        return [(chart, self._draw(chart, state)) for chart in self._charts]

    def _draw(self, chart: Chart, state: State) -> list[DrawnBar]:
        """A chart ignores its own pick, so that another of its bars can take that one's place."""
        own = {bar.condition for bar in chart.bars}
        others = tuple(pick for pick in state.picks if pick not in own)
        counts = chart.counts(self._mask(State(state.where, others).conditions))
        drawn = []
        for bar, count in zip(chart.bars, counts, strict=True):
            is_picked = bar.condition in state.picks
            url = bar.condition and state.picking(others if is_picked else (*others, bar.condition))
            drawn.append(DrawnBar(bar, count, count / (max(counts) or 1), url, is_picked))
        return drawn
