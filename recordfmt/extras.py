"""Frameworks and heavy libraries are optional, and imported only where they are used."""

from collections.abc import Iterator
from contextlib import contextmanager

from recordfmt.errors import Error


class MissingExtra(Error, ModuleNotFoundError):
    pass


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the imports of an extra's packages."""
    try:
        yield
    except MissingExtra:
        raise
    except ModuleNotFoundError as error:
        advice = f"install recordfmt with its extra `{extra}`, as in: pip install '.[{extra}]'"
        raise MissingExtra(f"this needs {error.name}; {advice}", name=error.name) from error
