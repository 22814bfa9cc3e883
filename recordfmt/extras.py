"""The error for an optional package that is not installed, which says how to install it."""

from collections.abc import Iterator
from contextlib import contextmanager

from recordfmt.errors import Error


class MissingExtra(Error, ModuleNotFoundError):
    """A feature needs a package from one of recordfmt's extras, and it is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import within the block into a MissingExtra, which names the extra that has the package."""
    try:
        yield
    except MissingExtra:
        raise
    except ModuleNotFoundError as error:
        advice = f"install recordfmt with its extra `{extra}`, as in: pip install '.[{extra}]'"
        raise MissingExtra(f"this needs {error.name}; {advice}", name=error.name) from error
