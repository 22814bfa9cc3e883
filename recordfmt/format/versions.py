"""Refusing data that a later release wrote, and saying why: see "Versions and requires" in spec/README.md."""

import reprlib

from recordfmt.errors import UnsupportedError

VERSION = 1


def check_version(version: object, file: str) -> None:
    """Raise UnsupportedError unless a file's stored version is the one that this release reads."""
    if type(version) is not int or version != VERSION:
        raise UnsupportedError(
            f"{file} has format version {reprlib.repr(version)}, and this release reads version {VERSION}; "
            "upgrade recordfmt"
        )


def check_requires(requires: object, file: str) -> None:
    """Raise UnsupportedError if a file requires any feature, since the format defines none."""
    if type(requires) is not list:
        raise TypeError("requires must be an array")
    if requires:
        names = ", ".join(repr(str(name)[:100]) for name in requires[:10])
        raise UnsupportedError(f"{file} requires {names}, which this release lacks; upgrade recordfmt")
