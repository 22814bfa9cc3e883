"""Reading apart from counting, for frameworks that prefetch out of the loader's sight."""

from collections.abc import Iterator
from typing import Any

from recordfmt.loader.loader import Loader, _Pass
from recordfmt.loader.schedule import Cursor
from recordfmt.samplers.orders import Rows

_NO_ERA = -1


def forms_batches(loader: Loader) -> bool:
    return not isinstance(loader._order(loader.epoch), Rows)


def read(loader: Loader, start: Cursor) -> Iterator[Any]:
    """A pass that does not move the loader, however far ahead of the training loop a framework takes it."""
    return loader._deliver(_Pass(loader._schedule(start), _NO_ERA))


class Tally:
    """A pass that reads nothing, and moves the loader as the training loop takes what `read` gave."""

    def __init__(self, loader: Loader) -> None:
        iter(loader)
        assert loader._pass is not None
        self._loader, self._pass = loader, loader._pass
        self.schedule = self._pass.schedule

    @property
    def taken(self) -> int:
        return self._pass.delivered

    @property
    def is_latest(self) -> bool:
        """Whether the loader's state speaks of this pass."""
        return self._loader._pass is self._pass

    @property
    def is_overtaken(self) -> bool:
        return self._loader._era != self._pass.era

    def count(self, batches: int = 1) -> None:
        self._pass.delivered = min(self.taken + batches, self.schedule.steps)
        self._loader._advance(self._pass)

    def end(self) -> None:
        if self.taken < self.schedule.steps or not self.schedule.steps:
            self.count(self.schedule.steps)
        self._pass.exhausted = True
