"""Logs the failures and recoveries of a store or its bus, without a line for every attempt."""

import logging
import time

_log = logging.getLogger("mcp_adapters.server")

_LOG_AGAIN = 10


class OutageLog:
    """A failure is logged when its reason is new, and again every ten seconds."""

    def __init__(self, subject: str) -> None:
        self._subject = subject
        self._logged: tuple[str, float] = "", 0
        self._down = False

    def failed(self, reason: str, cause: Exception | None = None) -> None:
        now = time.monotonic()
        if reason != self._logged[0] or now > self._logged[1] + _LOG_AGAIN:
            self._logged, self._down = (reason, now), True
            _log.error("%s failed: %s", self._subject, reason, exc_info=cause)

    def worked(self) -> None:
        if self._down:
            self._down = False
            _log.warning("%s is back", self._subject)
