"""What a server's principals share before a request is parsed: connections, and the bytes of uploads."""

from collections.abc import Hashable

from ...limits import Limits
from ...machine.shares import Shares
from ..channel import Channel
from .refusals import busy

STRANGER = "stranger"
"""Stands for the principal of a connection that has not yet had a request accepted."""


class Uploads(Shares):
    """The bytes of messages that have not arrived in full."""

    __slots__ = ("_counted", "used")

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits.upload_bytes)
        self.used = 0
        self._counted: dict[Channel, tuple[int, Hashable]] = {}

    def count(self, channel: Channel, size: int, who: Hashable) -> None:
        """Say how much a channel holds now. If that is too much, raise `Refusal` and count it as nothing."""
        before, holder = self._counted.pop(channel, (0, who))
        self.used -= before
        self.note(-before, holder)
        if size:
            if size > before and not self.admits(self.used, size, who):
                raise busy("upload_bytes", self.limit)
            self._counted[channel] = size, who
            self.used += size
            self.note(size, who)


class Connections(dict[Channel, Hashable]):
    """The open connections, each with the principal of its latest request.

    Nobody knows whose a connection is when it opens. So on a protected server a new one is always let in,
    if need be in place of the stranger that has waited longest, and is judged once its token has been.
    """

    def __init__(self, limits: Limits, *, protected: bool) -> None:
        super().__init__()
        self._shares = Shares(limits.http_connections)
        self._protected = protected
        self._strangers: dict[Channel, None] = {}

    def resize(self, limit: int) -> None:
        self._shares.resize(limit)

    def add(self, connection: Channel) -> None:
        """Raises `Refusal` if there is no room. The connection counts until `remove` even so."""
        self[connection] = STRANGER
        if not self._protected:
            if len(self) > self._shares.limit:
                raise busy("http_connections", self._shares.limit)
            return
        if len(self) > self._shares.ceiling:
            if not self._strangers:
                raise busy("http_connections", self._shares.limit)
            oldest = next(iter(self._strangers))
            self.remove(oldest)
            oldest.abort()
        self._strangers[connection] = None

    def assign(self, connection: Channel, who: Hashable) -> None:
        """Raises `Refusal` if this principal has no room for it."""
        before = self.get(connection, who)
        if before is who or before == who:
            return
        if not self._shares.admits(len(self) - len(self._strangers) - (before is not STRANGER), 1, who):
            raise busy("http_connections", self._shares.limit)
        self.remove(connection)
        self[connection] = who
        self._shares.note(1, who)

    def remove(self, connection: Channel) -> None:
        self._strangers.pop(connection, None)
        if (who := self.pop(connection, STRANGER)) is not STRANGER:
            self._shares.note(-1, who)
