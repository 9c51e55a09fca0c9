"""Bounds the output that all of a server's peers together have yet to read."""

from collections.abc import Hashable
from typing import Protocol

from .shares import Shares

NOTABLE = 8 * 1024
"""Less output than this is part of what any connection costs, and is not counted."""


class Backlog(Protocol):
    """Output that waits for one peer."""

    def shed(self, limit: str, value: int) -> None:
        """Free the output, because of the limit of that name. This must not call back into a session."""


class UnreadOutput(Shares):
    """Output exists before it is counted, so it cannot be refused as a request can.

    When the shares do not admit more, the principal that holds the most loses its oldest backlog.
    """

    def __init__(self, limit: int) -> None:
        super().__init__(limit)
        self.used = 0
        self._backlogs: dict[Hashable, dict[Backlog, int]] = {}

    def count(self, backlog: Backlog, size: int, who: Hashable) -> None:
        """Say how large a backlog is now. That may shed any backlog, this one too."""
        own = self._backlogs.setdefault(who, {})
        growth = size - own.get(backlog, 0)
        own[backlog] = size
        if not size:
            del own[backlog]
        if not own:
            del self._backlogs[who]
        self.used += growth
        self.note(growth, who)
        while growth > 0 and not self.admits(self.used - 1, 1, who):
            greediest = max(self.held, key=self.held.__getitem__)
            oldest = next(iter(self._backlogs[greediest]))
            self.count(oldest, 0, greediest)
            oldest.shed("server_bytes", self.limit)
