"""A server's lifespan hook, held open by a thread of its own, so that it ends where it began."""

import threading
from collections.abc import Callable
from typing import Any

from mcp_core import Limits

from ..app.job import log
from ..app.pool import Pool, ThreadGroup
from ..app.registrations import needs_loop
from .waiting import wait_interruptibly


class Lifespan:
    """Enters the lifespan hook in a thread, and leaves it in the same thread when `exit` is called."""

    def __init__(self, open_hook: Callable[[], Any], limits: Limits, pool: Pool) -> None:
        self.value: Any = None
        self._limits = limits
        self._open = open_hook
        self._error: BaseException | None = None
        self._entered, self._leave = threading.Event(), threading.Event()
        self._holder = ThreadGroup(pool)
        self._holder.spawn(self._hold)

    def entered(self) -> None:
        """Raises what the hook raised on its way in."""
        wait_interruptibly(self._entered.wait)
        if self._error is not None:
            raise self._error

    def exit(self) -> None:
        """Let the hook clean up, for as long as the limit `drain_timeout`."""
        self._leave.set()
        if self._entered.is_set():
            self._holder.join(self._limits.drain_timeout)

    def _hold(self) -> None:
        try:
            manager = self._open()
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
