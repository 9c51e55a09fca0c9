"""How principals share the calls that a gateway may have open on one backend."""

from ..limits import Limits
from ..machine.shares import Shares
from ..principal import Principal


class BackendLoad:
    """The open calls of each principal, and their bytes. Calls with no principal are not counted here.

    The backend sees one connection, and cannot tell our users apart. So a call that comes out of the reserve
    says so, and a backend of our own make lets it pass the calls that have filled that connection.
    """

    def __init__(self, limits: Limits) -> None:
        self.calls = Shares(limits.backend_calls)
        self._bytes = Shares(limits.connection_bytes)
        self._total_bytes = 0

    def add(self, open_calls: int, size: int, who: Principal) -> bool:
        """Count a call that has been admitted beside `open_calls`, and say whether it is from the reserve."""
        full = open_calls >= self.calls.limit or self._total_bytes + size > self._bytes.limit
        from_reserve = full and self._bytes.admits(self._total_bytes, size, who)
        self._count(1, size, who)
        return from_reserve

    def remove(self, size: int, who: Principal) -> None:
        self._count(-1, -size, who)

    def _count(self, calls: int, size: int, who: Principal) -> None:
        self.calls.note(calls, who)
        self._bytes.note(size, who)
        self._total_bytes += size
