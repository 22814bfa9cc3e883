"""The interface between the loader and the adapters for frameworks."""

from collections.abc import Callable
from typing import Any

from recordfmt.loader.jobs import Job
from recordfmt.loader.loader import Loader


class AdaptedLoader(Loader):
    """A loader that, unless it is given `num_shards`, takes its ranks from `find_job` whenever an epoch begins."""

    def __init__(self, find_job: Callable[[], Job | None], *arguments: Any, **options: Any) -> None:
        self._find_job = find_job
        super().__init__(*arguments, **options)
