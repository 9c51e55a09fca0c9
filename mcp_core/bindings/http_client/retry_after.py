"""Reads `Retry-After`, in seconds or as a date (RFC 9110, section 10.2.3)."""

import re
from collections.abc import Callable
from datetime import UTC

from ..headers import Headers

_SECONDS = re.compile(r"[0-9]{1,12}(\.[0-9]{1,12})?")


def retry_after(headers: Headers, wall_clock: Callable[[], float] | None) -> float | None:
    """The seconds to wait. A date counts from the response's own `Date`, since two clocks may differ."""
    value = headers.get("retry-after")
    if value is None:
        return None
    if _SECONDS.fullmatch(value):
        return float(value)
    until, sent = _timestamp(value), _timestamp(headers.get("date", ""))
    if sent is None and wall_clock is not None:
        sent = wall_clock()
    return None if until is None or sent is None else max(until - sent, 0.0)


def _timestamp(date: str) -> float | None:
    from email.utils import parsedate_to_datetime  # It is slow to import, and seldom needed.

    try:
        moment = parsedate_to_datetime(date)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
