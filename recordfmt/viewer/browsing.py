"""What a URL of the viewer asks for, and the rows and charts that answer it."""

import dataclasses
import functools
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import urlencode

import numpy as np
from numpy.typing import NDArray

from recordfmt.dataset.dataset import Dataset, catalog_of, plan_of
from recordfmt.errors import Error
from recordfmt.kernel.contract import Integers
from recordfmt.schema.classes import class_names
from recordfmt.viewer.charts import Bar, Chart, make_charts

PAGE_ROWS = 48
_QUICK_ROWS = 100_000  # up to this many rows, the first page waits for its charts


@dataclasses.dataclass(frozen=True)
class PageState:
    """The filter, page and record that a URL asks for. The server keeps nothing else about a visitor."""

    where: str = ""  # the condition that was typed
    picks: tuple[str, ...] = ()  # the conditions of the bars that were clicked
    page: int = 1
    record: int | None = None  # the row whose own page is open

    @property
    def conditions(self) -> tuple[str, ...]:
        """All the conditions of the filter, each of which a row must meet."""
        return (self.where, *self.picks) if self.where else self.picks

    def url(self, **changes: Any) -> str:
        """Return the URL of this state with some changes. It is relative, so that it works behind a proxy."""
        new = dataclasses.replace(self, **changes)
        # `doseq` leaves out a key whose value is an empty tuple.
        query = {"where": new.where or (), "and": new.picks, "page": new.page if new.page > 1 else ()}
        return "./?" + urlencode(query | {"record": () if new.record is None else new.record}, doseq=True)

    def url_with_picks(self, picks: Iterable[str]) -> str:
        """Return the URL of the first page with these picks instead of the present ones."""
        return self.url(picks=tuple(picks), page=1, record=None)


class DrawnBar(NamedTuple):
    """A bar as one page shows it: counted under that page's filter, with the URL that a click leads to."""

    bar: Bar
    rows: int
    share: float  # of the chart's longest bar
    url: str | None
    is_picked: bool


class Explorer:
    """Finds a dataset's rows and charts for each `PageState`, and caches the work. The server's threads share it."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.fields = dataset, list(catalog_of(dataset).catalog.schema)
        self.classes = class_names(self.fields, dataset.metadata)
        self._matches = functools.lru_cache(16)(self._query)
        self._charts: list[Chart] | None = None
        self._lock = threading.Lock()

    def other_id(self, row: int) -> int | None:
        """Return a row's id if that differs from its number, and can be read."""
        try:
            row_id = int(self.dataset[row : row + 1].row_ids()[0])
        except (Error, OSError):
            return None
        return None if row_id == row else row_id

    def _query(self, condition: str) -> NDArray[np.bool_]:
        """Return a mask of the rows that meet one condition."""
        view, mask = self.dataset.where(condition), np.zeros(len(self.dataset), bool)
        mask[plan_of(view).stored_rows(np.arange(len(view)))] = True
        return mask

    def _mask(self, conditions: Iterable[str]) -> NDArray[np.bool_] | None:
        """Return a mask of the rows that meet all conditions, or None if there are no conditions."""
        masks = list(map(self._matches, conditions))
        return functools.reduce(np.logical_and, masks) if masks else None

    def rows(self, state: PageState) -> range | Integers:
        """Return the rows that meet the filter, in rising order."""
        mask = self._mask(state.conditions)
        return range(len(self.dataset)) if mask is None else np.flatnonzero(mask)

    @property
    def are_charts_quick(self) -> bool:
        """Whether a page can wait for `charts`: they are built already, or the dataset is small."""
        return self._charts is not None or len(self.dataset) <= _QUICK_ROWS

    def charts(self, state: PageState) -> list[tuple[Chart, list[DrawnBar]]]:
        """Return each chart with its bars under the filter. The first call builds the charts."""
        with self._lock:
            if self._charts is None:
                self._charts = make_charts(catalog_of(self.dataset).indexes, self.classes)
        return [(chart, self._draw(chart, state)) for chart in self._charts]

    def _draw(self, chart: Chart, state: PageState) -> list[DrawnBar]:
        """Return a chart's bars. They are counted without the chart's own pick, so that another bar can replace it."""
        own = {bar.condition for bar in chart.bars}
        others = tuple(pick for pick in state.picks if pick not in own)
        counts = chart.counts(self._mask(PageState(state.where, others).conditions))
        drawn = []
        for bar, count in zip(chart.bars, counts, strict=True):
            is_picked = bar.condition in state.picks
            url = None
            if bar.condition is not None:
                url = state.url_with_picks(others if is_picked else (*others, bar.condition))
            drawn.append(DrawnBar(bar, count, count / (max(counts) or 1), url, is_picked))
        return drawn
