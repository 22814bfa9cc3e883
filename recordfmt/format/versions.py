"""Refusing data that a later release wrote, and saying why: see "Versions and requires" in spec/README.md."""

import reprlib
from collections.abc import Collection, Iterable

from recordfmt.errors import UnsupportedError
from recordfmt.schema import Schema
from recordfmt.schema.fields import RECORDING_TYPES
from recordfmt.schema.float8 import FLOAT8_TYPES

VERSION = 1
HISTORY = "history"  # what a writer must know to change a dataset that keeps its earlier versions
INDEX_PATHS = "index_paths"  # and to change one that indexes paths into `msgpack` fields
WORD_SEARCH = "search"  # and to change one that has search files
WRITER_FEATURES = (HISTORY, INDEX_PATHS, WORD_SEARCH)
CHUNKS = "chunks"  # what a file requires that may hold or list chunked values
EDIT_FEATURES = ("deleted_rows", "layouts", "side_files", "patches")  # what a manifest may require of a reader
FLOAT8 = "float8"  # what any file requires whose schema has an 8-bit float
TYPE_FEATURES = (FLOAT8, *RECORDING_TYPES)  # `audio` and `video` each require their own name


def type_features(schemas: Iterable[Schema]) -> list[str]:
    """Return what a file that holds these schemas requires for the sake of their types."""
    used = {FLOAT8 if field.type in FLOAT8_TYPES else field.type for schema in schemas for field in schema}
    return [feature for feature in TYPE_FEATURES if feature in used]


def check_type_features(schemas: Iterable[Schema], requires: Collection[str]) -> None:
    """Raise ValueError if a file holds these schemas without requiring what their types need."""
    if unlisted := [feature for feature in type_features(schemas) if feature not in requires]:
        raise ValueError(f"it uses {unlisted[0]!r} without requiring it")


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
