"""A server's lifespan hook, held open by a thread of its own, so that it ends where it began."""

import threading
from typing import Any

from ..app.job import log
from ..app.offer import needs_loop
from ..app.pool import Pool, ThreadGroup
from ..app.server import ServerBase
from .waiting import patiently


class Lifespan:
    def __init__(self, server: ServerBase, pool: Pool) -> None:
        self.value: Any = None
        self._server = server
        self._error: BaseException | None = None
        self._entered, self._leave = threading.Event(), threading.Event()
        self._holder = ThreadGroup(pool)
        self._holder.spawn(self._hold)

    def entered(self) -> None:
        """Raises what the hook raised on its way in."""
        patiently(self._entered.wait)
        if self._error is not None:
            raise self._error

    def exit(self) -> None:
        """Let the hook clean up, for as long as the limit `drain_timeout`."""
        self._leave.set()
        if self._entered.is_set():
            self._holder.join(self._server.limits.drain_timeout)

    def _hold(self) -> None:
        try:
            manager = self._server._offer.open_lifespan(self._server)
            if hasattr(manager, "__aenter__") and not hasattr(manager, "__enter__"):
                raise needs_loop(["the lifespan"])
            with manager as self.value:
                self._entered.set()
                self._leave.wait()
        except BaseException as error:
            if self._entered.is_set():
                log.error("The server's lifespan failed", exc_info=error)
            else:
                self._error = error
        finally:
            self._entered.set()
