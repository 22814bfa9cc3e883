"""Checks for the kinds of argument that many public functions take. Each error names the argument."""

import operator
import re
import reprlib
from collections.abc import Collection

from recordfmt.errors import ArgumentError, ArgumentTypeError


def integer(name: str, value: object, least: int | None = None) -> int:
    """Return an argument as an int. NumPy's integers are accepted; booleans and floats are not.

    Args:
        name: The argument's name, for the error.
        value: Its value.
        least: The smallest value allowed. If this is given, the value must also fit in a signed 64-bit integer.
    """
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise ArgumentTypeError(f"{name} must be an integer, not {reprlib.repr(value)}")
    number = operator.index(value)
    if least is not None and number < least:
        raise ArgumentError(f"{name} must be at least {least}, not {number}")
    if least is not None and number >= 1 << 63:
        raise ArgumentError(f"{name} must be below 2^63")
    return number


def flag(name: str, value: object) -> bool:
    """Return an argument as a bool, with None as False. A value such as the string "no" is refused."""
    if value not in (None, True, False):
        raise ArgumentTypeError(f"{name} must be True or False, not {reprlib.repr(value)}")
    return bool(value)


def parse_size(name: str, size: object) -> int:
    """Return a positive number of bytes, from a number or from text such as "256MB" or "1.5 GiB"."""
    if not isinstance(size, str):
        return integer(name, int(size) if isinstance(size, float) and size.is_integer() else size, 1)
    match = re.fullmatch(r"\s*(\d{1,20}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", size.lower())
    if not match:
        raise ArgumentError(f"{name} must be a number of bytes or a size such as '256MB' or '1GiB', not {size!r}")
    number, prefix, binary = match.groups()
    power = "kmgt".index(prefix) + 1 if prefix else 0
    return integer(name, round(float(number) * (1024 if binary else 1000) ** power), 1)


def choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raise ArgumentError unless an argument is one of the choices, and has that choice's type."""
    if not any(isinstance(value, type(option)) and value == option for option in choices):
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, choices))}, not {reprlib.repr(value)}")


def partition(num_shards: object, shard_id: object) -> tuple[int, int]:
    """Return `num_shards` and `shard_id` as ints, after checking that the second picks one of that many shares."""
    count, number = integer("num_shards", num_shards, 1), integer("shard_id", shard_id, 0)
    if number >= count:
        raise ArgumentError(f"shard_id must be below num_shards, {count}, not {number}")
    return count, number


def closest(name: object, known: Collection[str]) -> str | None:
    """Return the known name that an unknown one is most like, or None if none is near."""
    import difflib

    folded = {option.casefold(): option for option in known}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    return folded[close[0]] if close else None


def suggestion(name: object, known: Collection[str]) -> str:
    """Return the end of a message about an unknown name: the closest known name, or else a list of them."""
    if (close := closest(name, known)) is not None:
        return f"did you mean {close!r}?"
    shown = ", ".join(map(repr, list(known)[:24]))
    return f"choose from {shown}{', ...' if len(known) > 24 else ''}"
