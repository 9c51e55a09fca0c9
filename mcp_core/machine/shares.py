"""The one rule by which principals share a limit.

Anybody may take what is left of a limit, so a caller that is alone gets all of it. Beyond the limit lies a
reserve of a quarter as much, which is only for those who hold little: a principal is admitted while it would
hold no more than half of the room that is left. So a share shrinks as the reserve fills, some room stays for
the next to come, and nothing that was granted has to be taken back.

Callers with no principal cannot be told apart, and count as one, under the key None.
"""

from collections.abc import Hashable


def with_reserve(limit: int) -> int:
    return limit + (limit + 3) // 4


class Shares:
    """Who holds how much of one limit. Its owner keeps the total."""

    __slots__ = ("ceiling", "held", "limit", "uncounted")

    def __init__(self, limit: int) -> None:
        self.held: dict[Hashable, int] = {}
        self.resize(limit)

    def resize(self, limit: int) -> None:
        """What is held stays so, even beyond the new limit."""
        self.limit = limit
        self.ceiling = with_reserve(limit)
        self.uncounted = limit // 4
        """While the total is within this, an owner may spare itself the cost of noting who holds what.

        Whoever fills the limit alone is still seen to hold far more than a share.
        """

    def admits(self, total: int, size: int, who: Hashable) -> bool:
        """Whether `who` may take `size` more, when everybody together holds `total`."""
        if total + size <= self.limit or size <= 0:
            return True
        return 2 * (self.held.get(who, 0) + size - 1) < self.ceiling - total

    def note(self, change: int, who: Hashable) -> None:
        if held := self.held.get(who, 0) + change:
            self.held[who] = held
        else:
            self.held.pop(who, None)
