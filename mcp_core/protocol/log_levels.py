"""The severities of log messages, which are those of syslog (RFC 5424)."""

from typing import Any

from ..errors import Misuse

LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
"""Least severe first."""


def check_level(level: Any) -> str:
    if level not in LEVELS:
        raise Misuse(f"the log level must be one of {', '.join(LEVELS)}")
    return str(level)


def passes(level: str, threshold: str | None) -> bool:
    return threshold is not None and LEVELS.index(level) >= LEVELS.index(threshold)
