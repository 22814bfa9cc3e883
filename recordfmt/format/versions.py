"""Refusing data from the future by name: see "Versions and requires" in spec/README.md."""

import reprlib
from typing import Any

from recordfmt.errors import UnsupportedError

VERSION = 1


def check_version(version: Any, file: str) -> None:
    if type(version) is not int or version != VERSION:
        raise UnsupportedError(
            f"{file} has format version {reprlib.repr(version)}, and this release reads version {VERSION}; "
            "upgrade recordfmt"
        )


def check_requires(requires: Any, file: str) -> None:
    if type(requires) is not list:
        raise TypeError("requires must be an array")
    if requires:
        names = ", ".join(repr(str(name)[:100]) for name in requires[:10])
        raise UnsupportedError(f"{file} requires {names}, which this release lacks; upgrade recordfmt")
