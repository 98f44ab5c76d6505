"""Sizes, durations and times, as people type and read them."""

import functools
import math
import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from caper_like.base.lazy import lazy_pattern

_LONGEST = 40
_A_DURATION = "a duration such as 30s, 90m, 12h or 48:00:00"
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600}
_CLOCK = lazy_pattern(r"(?:(\d+)-)?(\d+):(\d\d?)(?::(\d\d?))?")
_SPAN = lazy_pattern(r"(\d+(?:\.\d+)?)\s*([a-z]*)\s*")

_last_distinct = ""


def parse_duration(text: str, bare_unit: str = "s") -> float:
    """Seconds in `90m`, `1h30m`, `2 days` or `[D-]HH:MM[:SS]`. A bare number is in `bare_unit`."""
    text = text.strip().lower()
    if len(text) > _LONGEST:
        raise ValueError(_A_DURATION)
    if text[:-1].isdecimal() and text[-1] in _SECONDS_IN:  # as the defaults are, which then need no import
        return float(int(text[:-1]) * _SECONDS_IN[text[-1]])
    import humanfriendly

    clock = _CLOCK.fullmatch(text)
    if clock:
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    spans = _SPAN.findall(text)
    has_other_text = bool(_SPAN.sub("", text))
    lacks_a_unit = len(spans) > 1 and not all(unit for _, unit in spans)
    if not spans or has_other_text or lacks_a_unit:
        raise ValueError(_A_DURATION)
    parts = [number + re.sub("^hrs?$", "h", unit or bare_unit) for number, unit in spans]
    try:
        return sum(map(humanfriendly.parse_timespan, parts))
    except humanfriendly.InvalidTimespan:
        raise ValueError(_A_DURATION) from None


def parse_megabytes(text: str) -> int:
    """MiB in `4G` or `512 MB`, rounded up. Every unit is a power of 1024, as in Cromwell and the schedulers."""
    import humanfriendly

    if not re.fullmatch(r"[0-9]{1,15}(\.[0-9]{1,20})?\s*[kmgt](i?b|i)?", text.strip(), re.IGNORECASE):
        raise ValueError("a size with its unit, such as 512M or 4G")
    return math.ceil(humanfriendly.parse_size(text, binary=True) / 2**20)


def format_duration(seconds: float) -> str:
    minutes, secs = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m" if minutes else f"{hours}h"
    if minutes:
        return f"{minutes}m{secs:02}s" if secs else f"{minutes}m"
    return f"{secs}s"


def format_megabytes(megabytes: float) -> str:
    if 0 < megabytes < 1:
        return f"{math.ceil(megabytes * 1024)} KB"
    return f"{megabytes:.0f} MB" if megabytes < 1024 else f"{round(megabytes / 1024, 1):g} GB"


def format_size_setting(megabytes: float) -> str:
    """As a setting takes it, and never less."""
    whole = math.ceil(megabytes)
    return f"{math.ceil(whole / 1024)}G" if whole > 8 * 1024 or not whole % 1024 else f"{whole}M"


def format_amount(amount: float) -> str:
    """Hours or money. A little is not shown as nothing."""
    return "<0.01" if 0 < amount < 0.01 else f"{amount:,.2f}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def timestamp(seconds: float | None = None) -> str:
    """A time (by default, now) as Cromwell writes it."""
    if seconds is None:
        seconds = time.time()
    whole, microseconds = divmod(round(seconds * 10**6), 10**6)
    return f"{_to_the_second(whole)}.{microseconds // 1000:03}Z"


def distinct_timestamp() -> str:
    """Now, but never the same twice in a row, so that what is made in one go can be sorted by it."""
    global _last_distinct
    while timestamp() == _last_distinct:
        time.sleep(0.0001)
    _last_distinct = timestamp()
    return _last_distinct


@functools.lru_cache(maxsize=1)  # every event has a time
def _to_the_second(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().removesuffix("+00:00")


def seconds_of(timestamp: str | None) -> float | None:
    try:
        return datetime.fromisoformat(timestamp or "").timestamp()
    except ValueError:
        return None


def some_of(names: Sequence[str], most: int = 6) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
