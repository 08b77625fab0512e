"""Checking the durations, rates, counts and names that users give."""

import re
from datetime import datetime, timedelta
from math import floor

from workline.errors import UsageError

#: Seconds, or a `timedelta`.
Duration = float | timedelta

_LONGEST = 100 * 365 * 86400
_UNITS = {
    spelling: length
    for length, spellings in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hour hours",
        86400: "d day days",
    }.items()
    for spelling in spellings.split()
}
_DURATION = re.compile(r"\s*(\d*\.?\d+)?\s*([a-z]*)\s*", re.ASCII)
_NAME = re.compile(r"\w[\w.-]*", re.ASCII)


def seconds(value: Duration, option: str, *, positive: bool = False) -> float:
    """Return a duration in seconds. `option` names it in the error."""
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(number, bool) or not isinstance(number, int | float):
        raise UsageError(f"{option} is {value!r}. Give a number of seconds or a timedelta.")
    if not 0 <= number <= _LONGEST or (positive and not number):
        least = "more than 0" if positive else "0 or more"
        raise UsageError(f"{option} is {value!r}. Give {least} seconds, and under 100 years.")
    return float(number)


def instant(value: datetime, option: str) -> float:
    """Return an aware datetime in Unix seconds."""
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise UsageError(
            f"{option} is {value!r}, which is not a datetime with a time zone. "
            "Give one such as datetime.now(UTC) + timedelta(hours=1)."
        )
    return value.timestamp()


def whole(value: int, option: str, least: int = 1, most: int = 2**31 - 1) -> int:
    """Return a whole number that is within bounds."""
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise UsageError(f"{option} is {value!r}. Give a whole number from {least:,} to {most:,}.")
    return int(value)


def priority(value: int) -> int:
    """Return a priority that every backend can store."""
    return whole(value, "priority=", least=1 - 2**31)


def name(value: str, what: str, longest: int = 100) -> str:
    """Return the name of a queue, namespace or message type, if every backend can take it."""
    if not isinstance(value, str) or len(value) > longest or not _NAME.fullmatch(value):
        raise UsageError(
            f"{value!r:.120} is not a valid {what} name. Use 1 to {longest} ASCII letters, "
            "digits, '_', '.' and '-', and don't start with '.' or '-'."
        )
    return str.__str__(value)  # The plain text of a string enum.


def parse_duration(text: str) -> float:
    """Read a duration such as `30`, `30s`, `5m` or `2h`, in seconds."""
    match = _DURATION.fullmatch(text.lower())
    if not match or not any(match.groups()) or (match[2] or "s") not in _UNITS:
        raise UsageError(f"{text!r} is not a duration. Write it like 30s, 5m or 2h.")
    return seconds(float(match[1] or 1) * _UNITS[match[2] or "s"], "The duration")


def parse_rate(text: str) -> tuple[int, float]:
    """Read a rate such as `20/minute` or `100/5m`, as a count and a period in seconds."""
    try:
        count, period = text.split("/")
        rate = int(count), parse_duration(period)
    except (AttributeError, TypeError, ValueError):
        rate = 0, 0.0
    if not 0 < rate[0] < 2**31 or rate[1] < 1:
        raise UsageError(
            f"{text!r} is not a rate. Give a whole count for a second or longer, "
            "such as '20/minute', '500/second' or '100/5m'."
        )
    return rate


def format_rate(count: int, period: float) -> str:
    """Write a rate the way `parse_rate` reads it."""
    units = {1.0: "second", 60.0: "minute", 3600.0: "hour", 86400.0: "day"}
    return f"{count}/{units.get(period) or f'{period:.10g}s'}"


def format_duration(length: float) -> str:
    """Write seconds for people, to two or three digits."""
    if 0 < length < 0.9995:
        return f"{length * 1000:.3g} ms"
    for unit, size, below in (("s", 1, 90), ("min", 60, 90), ("h", 3600, 48)):
        if length / size < below:
            return f"{floor(length / size * 10 + 0.5) / 10:g} {unit}"
    return f"{length / 86400:,.0f} days"
