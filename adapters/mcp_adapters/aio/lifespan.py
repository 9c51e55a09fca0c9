"""A server's lifespan hook, held open by a task of its own."""

from collections.abc import Callable
from typing import Any

from mcp_core import Limits

from ..app.job import log
from .loop import Loop, Tasks


class Lifespan:
    """Enters the lifespan hook in a task, and leaves it in the same task when `exit` is called."""

    def __init__(self, open_hook: Callable[[], Any], limits: Limits, loop: Loop) -> None:
        self.value: Any = None
        self._limits = limits
        self._open = open_hook
        self._error: BaseException | None = None
        self._entered, self._leave = loop.event(), loop.event()
        self._tasks = Tasks(loop)
        self._tasks.spawn(self._hold)

    async def entered(self) -> None:
        """Raises what the hook raised on its way in."""
        await self._entered.wait()
        if self._error is not None:
            raise self._error

    async def exit(self) -> None:
        """Let the hook clean up. Background work that it does not end in time is cancelled."""
        self._leave.set()
        if self._entered.is_set():
            await self._tasks.join(self._limits.drain_timeout)
        self._tasks.cancel()
        await self._tasks.join(self._limits.exit_timeout)

    async def _hold(self) -> None:
        try:
            manager = self._open()
            if hasattr(manager, "__aenter__"):
                async with manager as self.value:
                    await self._stay()
            else:
                with manager as self.value:
                    await self._stay()
        except (Exception, SystemExit) as error:
            while isinstance(error, ExceptionGroup) and len(error.exceptions) == 1:
                error = error.exceptions[0]
            if self._entered.is_set():
                log.error("The server's lifespan failed", exc_info=error)
            else:
                self._error = error
        finally:
            self._entered.set()

    async def _stay(self) -> None:
        self._entered.set()
        await self._leave.wait()
