"""Runs a command so that a signal unwinds it, which cancels its calls and ends its subprocess."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable

import anyio

from .output import Failure


def run(work: Callable[[], Awaitable[None]], *, interrupted: str | None = "interrupted") -> None:
    """A signal fails the command with the reason `interrupted`. With None, it is the normal way to end."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    signalled = False

    async def main() -> None:
        loop, scope = asyncio.get_running_loop(), anyio.CancelScope()

        def stop(number: int, frame: object) -> None:
            nonlocal signalled
            if signalled:
                loop.set_exception_handler(lambda *_: None)  # It would report whichever task this interrupts.
                raise KeyboardInterrupt  # No more waiting: the subprocess is killed on the way out.
            signalled = True
            loop.call_soon_threadsafe(scope.cancel)

        before = {number: signal.signal(number, stop) for number in numbers}
        try:
            with scope:
                await work()
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    try:
        anyio.run(main)
    except* KeyboardInterrupt:
        signalled = True
    if signalled and interrupted is not None:
        raise Failure(interrupted)
