"""Checks of the arguments that many public functions share."""

import operator
import re
import reprlib
from collections.abc import Collection
from typing import Any

from recordfmt.errors import ArgumentError, ArgumentTypeError


def integer(name: str, value: Any, least: int | None = None) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise ArgumentTypeError(f"{name} must be an integer, not {reprlib.repr(value)}")
    number = operator.index(value)
    if least is not None and number < least:
        raise ArgumentError(f"{name} must be at least {least}, not {number}")
    if least is not None and number >= 1 << 63:
        raise ArgumentError(f"{name} must be below 2^63")
    return number


def flag(name: str, value: Any) -> bool:
    if value not in (None, True, False):
        raise ArgumentTypeError(f"{name} must be True or False, not {reprlib.repr(value)}")
    return bool(value)


def parse_size(name: str, size: Any) -> int:
    """Bytes, from a number of them or from text such as "256MB" or "1.5 GiB"."""
    if not isinstance(size, str):
        return integer(name, int(size) if isinstance(size, float) and size.is_integer() else size, 1)
    match = re.fullmatch(r"\s*(\d{1,20}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", size.lower())
    if not match:
        raise ArgumentError(f"{name} must be a number of bytes or a size such as '256MB' or '1GiB', not {size!r}")
    number, prefix, binary = match.groups()
    return integer(name, round(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " ")), 1)


def choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not any(isinstance(value, type(option)) and value == option for option in choices):
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, choices))}, not {reprlib.repr(value)}")


def partition(num_shards: Any, shard_id: Any) -> tuple[int, int]:
    count, number = integer("num_shards", num_shards, 1), integer("shard_id", shard_id, 0)
    if number >= count:
        raise ArgumentError(f"shard_id must be below num_shards, {count}, not {number}")
    return count, number


def suggestion(name: Any, known: Collection[str]) -> str:
    """The end of a message about a name that is not among `known`."""
    import difflib

    folded = {option.casefold(): option for option in known}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    if close:
        return f"did you mean {folded[close[0]]!r}?"
    shown = ", ".join(map(repr, list(known)[:24]))
    return f"choose from {shown}{', ...' if len(known) > 24 else ''}"
