"""The progress bar of jobs that count rows."""

import contextlib
from collections.abc import Callable, Iterator

from rich import progress as bars
from rich.console import Console


@contextlib.contextmanager
def row_progress(title: str, console: Console | None = None) -> Iterator[Callable[[int, int | None], None]]:
    """Show a bar if standard error is a terminal, and yield the function that takes the rows done and their total.

    What is printed through `console` meanwhile appears above the bar.
    """
    console = console or Console(stderr=True)
    columns = [bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn(), bars.TimeRemainingColumn()]
    with bars.Progress(title, *columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
