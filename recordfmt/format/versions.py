"""Refusing data that a later release wrote, and saying why: see "Versions and requires" in spec/README.md."""

import reprlib
from collections.abc import Collection

from recordfmt.errors import UnsupportedError

VERSION = 1
HISTORY = "history"  # what a writer must know to change a dataset that keeps its earlier versions
INDEX_PATHS = "index_paths"  # and to change one that indexes paths into `msgpack` fields
WRITER_FEATURES = (HISTORY, INDEX_PATHS)
EDIT_FEATURES = ("deleted_rows", "layouts", "side_files", "patches")  # what a manifest may require of a reader


def check_version(version: object, file: str) -> None:
    """Raise UnsupportedError unless a file's stored version is the one that this release reads.

    Test the file's checksum first, so that a flipped bit is not taken for a later release. What is no integer at all
    raises TypeError.
    """
    if type(version) is not int:
        raise TypeError(f"version cannot be {reprlib.repr(version)}")
    if version != VERSION:
        raise UnsupportedError(
            f"{file} has format version {reprlib.repr(version)}, and this release reads version {VERSION}; "
            "upgrade recordfmt"
        )


def check_requires(requires: object, file: str, known: Collection[str] = ()) -> None:
    """Raise UnsupportedError if a file requires any feature but the `known` ones, or TypeError if it is malformed."""
    if type(requires) is not list or (requires and any(type(name) is not str for name in requires)):
        raise TypeError("requires must be an array of strings")
    if unknown := [name for name in requires if name not in known]:
        names = ", ".join(repr(name[:100]) for name in unknown[:10])
        raise UnsupportedError(f"{file} requires {names}, which this release lacks; upgrade recordfmt")
