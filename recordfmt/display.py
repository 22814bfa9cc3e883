"""Sizes, counts, names and untrusted text, formatted and ordered for people to read."""

import re


def printable(text: str) -> str:
    """Return text with its control characters escaped, so that data cannot send commands to a terminal."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def size_text(size: float) -> str:
    """Return a number of bytes in decimal units, such as "512 B" or "1.5 MB"."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.95 or unit == "TB":
            break
        size /= 1000
    return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "2,000 indexes"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}{'es' if noun.endswith('x') else 's'}"


def natural_order(name: str) -> list[str | tuple[int, str]]:
    """Return a sort key that compares the runs of digits in a name as numbers, so that part-2 is before part-10."""
    pieces = re.split("([0-9]+)", name)  # the runs of digits are at the odd positions
    return [(int(piece), piece) if position % 2 else piece for position, piece in enumerate(pieces)]


def duration_text(seconds: float) -> str:
    """Return a duration in the unit that suits it, such as "0.25 s", "12.5 min" or "960 h"."""
    amount, unit = seconds, "s"
    if seconds >= 3600:
        amount, unit = seconds / 3600, "h"
    elif seconds >= 120:
        amount, unit = seconds / 60, "min"
    return f"{amount:,.0f} {unit}" if amount >= 100 else f"{amount:.3g} {unit}"
