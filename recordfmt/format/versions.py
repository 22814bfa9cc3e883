"""Refusing data that a later release wrote, and saying why: see "Versions and requires" in spec/README.md."""

import reprlib
from collections.abc import Collection

from recordfmt.errors import UnsupportedError

VERSION = 1
HISTORY = "history"  # what a writer must know to change a dataset that keeps its earlier versions
EDIT_FEATURES = ("deleted_rows", "layouts", "side_files", "patches")  # what a manifest may require of a reader


def check_version(version: object, file: str) -> None:
    """Raise UnsupportedError unless a file's stored version is the one that this release reads."""
    if type(version) is not int or version != VERSION:
        raise UnsupportedError(
            f"{file} has format version {reprlib.repr(version)}, and this release reads version {VERSION}; "
            "upgrade recordfmt"
        )


def check_requires(requires: object, file: str, known: Collection[str] = ()) -> None:
    """Raise UnsupportedError if a file requires any feature but the `known` ones."""
    if type(requires) is not list:
        raise TypeError("requires must be an array")
    if unknown := [name for name in requires if name not in known]:
        names = ", ".join(repr(str(name)[:100]) for name in unknown[:10])
        raise UnsupportedError(f"{file} requires {names}, which this release lacks; upgrade recordfmt")
