"""Write Arrow's timestamps, dates and times as text, with every digit and in any year, and read that text back."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

DIGITS_OF_UNIT = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_SECONDS_PER_DAY = 86_400
# Some 30,000 years. Beyond its calendar, Arrow writes "<value out of range>" or, given a time zone, wraps round.
_DAYS_THAT_ARROW_WRITES = 11_000_000
_TEXT = re.compile(
    r"(?P<date>-?\d{4,}-\d\d-\d\d)? ?"
    r"(?:(?P<minus>-)?(?P<clock>\d+:\d\d:\d\d)(?:\.(?P<fraction>\d+))?)?"
    r"(?:Z|(?P<zone_hours>[+-]\d\d)(?P<zone_minutes>\d\d))?",
    re.ASCII,
)


def is_time(arrow_type: pa.DataType) -> bool:
    """Return whether a type is a timestamp, a date or a time of day."""
    return bool(types.is_timestamp(arrow_type) or types.is_date(arrow_type) or types.is_time(arrow_type))


def times_as_text(times: pa.Array) -> pa.Array:
    """Return timestamps, dates or times as Arrow writes them, and in the same style where Arrow cannot."""
    text = times.cast(pa.large_string())
    is_far = _is_far(times)
    if not pc.any(is_far).as_py():
        return text
    mended = [_far_text(count, times.type) for count in _counts(times).filter(is_far).to_pylist()]
    return pc.replace_with_mask(text, is_far, pa.array(mended, pa.large_string()))


def times_from_text(text: pa.Array, time_type: pa.DataType) -> pa.Array:
    """Return the times of which `times_as_text` gives just this text, or raise `ValueError` if there are none."""
    times = _parsed(text, time_type)
    written = times_as_text(times)
    if not written.equals(text) and getattr(time_type, "tz", None):
        # Before standard time a zone's offset had seconds, which the text leaves out. They show when it is read again.
        counts = _counts(times)
        times = pc.subtract(counts, pc.subtract(_counts(_parsed(written, time_type)), counts)).view(time_type)
        written = times_as_text(times)
    if not written.equals(text):
        row = pc.index(pc.equal(written, text), False).as_py()
        raise ValueError(f"{text[row].as_py()!r} would come back as {written[row].as_py()!r}")
    return times


def first_far_time(times: pa.Array) -> str | None:
    """Return the text of the first value that Arrow's own calendar cannot write, or None if there is none."""
    far = times.filter(_is_far(times))
    return str(times_as_text(far[:1])[0]) if len(far) else None


def timestamp_text(count: int, unit: str) -> str:
    """Return the text of a timestamp that is any number of units from 1970."""
    days, rest = divmod(count, _SECONDS_PER_DAY * 10 ** DIGITS_OF_UNIT[unit])
    return f"{_date_text(days)} {_time_text(rest, unit)}"


def _counts(times: pa.Array) -> pa.Array:
    """Return the stored integers, as int64."""
    return times.view(pa.int32() if times.type.bit_width == 32 else pa.int64()).cast(pa.int64())


def _parsed(text: pa.Array, time_type: pa.DataType) -> pa.Array:
    """Return the times that some text stands for. Its spelling is not checked in full."""
    try:
        if not types.is_time(time_type):
            return text.cast(time_type)
        day, nothing = pa.scalar("1970-01-01 ", text.type), pa.scalar("", text.type)
        counts = pc.binary_join_element_wise(day, text, nothing).cast(pa.timestamp(time_type.unit)).view(pa.int64())
    except pa.ArrowInvalid:  # Arrow reads only years of four digits, and times within a day
        try:
            counts = pa.array([None if one is None else _count(one, time_type) for one in text.to_pylist()], pa.int64())
        except OverflowError:
            raise ValueError("it is out of range") from None
    return counts.cast(pa.int32() if time_type.bit_width == 32 else pa.int64()).view(time_type)


def _count(text: str, time_type: pa.DataType) -> int:
    """Return the integer that a type stores for one value's text."""
    if (parts := _TEXT.fullmatch(text)) is None:
        raise ValueError(f"{text!r:.80} is no time")
    days = int(np.datetime64(parts["date"] or "1970-01-01", "D").astype(np.int64))
    hours, minutes, seconds = map(int, (parts["clock"] or "0:0:0").split(":"))
    if zone_hours := parts["zone_hours"]:
        hours, minutes = hours - int(zone_hours), minutes - int(zone_hours[0] + parts["zone_minutes"])
    per_day = _units_per_day(time_type)
    within_day = (hours * 3600 + minutes * 60 + seconds) * per_day // _SECONDS_PER_DAY + int(parts["fraction"] or 0)
    return days * per_day + (-within_day if parts["minus"] else within_day)


def _units_per_day(time_type: pa.DataType) -> int:
    if types.is_date32(time_type):
        return 1
    digits = DIGITS_OF_UNIT["ms" if types.is_date64(time_type) else time_type.unit]
    return int(_SECONDS_PER_DAY * 10**digits)


def _is_far(times: pa.Array) -> pa.Array:
    """Return which values Arrow would write wrongly. A null is not one of them."""
    day = _units_per_day(times.type)
    if types.is_time(times.type):
        least, most = 0, day - 1
    else:
        room_for_zone = day if getattr(times.type, "tz", None) else 0  # adding its offset must not overflow
        most = min(_DAYS_THAT_ARROW_WRITES * day, 2**63 - 1 - room_for_zone)
        least = -most
    counts = _counts(times)
    return pc.or_(pc.less(counts, least), pc.greater(counts, most)).fill_null(False)


def _far_text(count: int, time_type: pa.DataType) -> str:
    """Return the text of one value. No time zone has rules for such years, so a timestamp with one is given in UTC."""
    if types.is_date(time_type):
        return _date_text(count // _units_per_day(time_type))
    if types.is_time(time_type):
        return ("-" if count < 0 else "") + _time_text(abs(count), time_type.unit)
    return timestamp_text(count, time_type.unit) + ("Z" if time_type.tz else "")


def _date_text(days: int) -> str:
    year, month, day = str(np.datetime64(days, "D")).rsplit("-", 2)
    return f"{'-' if int(year) < 0 else ''}{abs(int(year)):04}-{month}-{day}"


def _time_text(count: int, unit: str) -> str:
    digits = DIGITS_OF_UNIT[unit]
    seconds, fraction = divmod(count, 10**digits)
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{text}.{fraction:0{digits}}" if digits else text
