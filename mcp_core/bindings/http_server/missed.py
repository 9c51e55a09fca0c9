"""The messages of a session for which no stream was open, bounded in number and in memory."""

from collections import OrderedDict
from collections.abc import Hashable

import attrs

from ...actions import Send
from ...limits import Limits
from ...protocol.lists import NOTICES
from ...wire.codec import trimmed

_OVERHEAD = 768
"""Roughly what Python spends on a message that waits, beyond its text."""


def is_list_notice(send: Send) -> bool:
    return send.message.get("method") in NOTICES.values()


class Missed(OrderedDict[Hashable, Send]):
    """Oldest first. Past the limits the oldest notices go, and then questions, but never a list's notice."""

    __slots__ = ("_notices", "_questions")

    def __init__(self) -> None:
        super().__init__()
        self._notices = self._questions = 0

    @property
    def memory(self) -> int:
        return self._notices + self._questions

    def keep(self, send: Send, limits: Limits) -> None:
        send = attrs.evolve(send, data=trimmed(send.data))
        key = send.data if send.key is None else send.key
        if key in self:
            self._count(self[key], -1)
        self[key] = send
        self._count(send, 1)
        # Notices come in floods, so they must leave as much room again for the stream that takes them.
        while len(self) > limits.subscriptions or self.memory + self._notices > limits.connection_bytes:
            oldest = self._oldest(question=False) or self._oldest(question=True)
            if oldest is None:
                break
            self.take(oldest)

    def take(self, key: Hashable) -> Send:
        send = self.pop(key)
        self._count(send, -1)
        return send

    def shed(self) -> None:
        for key in [key for key, send in self.items() if not is_list_notice(send)]:
            self.take(key)

    def clear(self) -> None:
        super().clear()
        self._notices = self._questions = 0

    def _oldest(self, *, question: bool) -> Hashable:
        for key, send in self.items():
            if ("id" in send.message) == question and not is_list_notice(send):
                return key
        return None

    def _count(self, send: Send, sign: int) -> None:
        """A message is held both decoded and encoded, but a question's call holds it decoded in any case."""
        if "id" in send.message:
            self._questions += sign * (len(send.data) + _OVERHEAD)
        else:
            self._notices += sign * (2 * len(send.data) + _OVERHEAD)
