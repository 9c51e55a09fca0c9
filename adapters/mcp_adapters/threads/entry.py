"""Ways to start a server on threads. The calling thread only waits, and hears the signals."""

import contextlib
import functools
import signal
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from mcp_core import PipeServer

from ..app.server import ServerBase
from ..descriptors import raise_limit
from ..forks import reset_in_forks
from ..stderr import guard_stderr
from ..stdio import claim_stdio, may_handle_sigterm, terminate
from .allocator import share_one_arena
from .pump import Pump
from .runtime import serving
from .streams import PipeStream
from .waiting import wait_interruptibly

if TYPE_CHECKING:
    from mcp_core.http import HttpSettings


def run(server: ServerBase, http: str | int | None, settings: "HttpSettings | None") -> None:
    share_one_arena()
    with contextlib.suppress(KeyboardInterrupt):
        if http is None:
            serve_stdio(server)
        else:
            from .network import serve_http

            serve_http(server, http, settings)


def serve_stdio(server: ServerBase) -> None:
    server._registrations.check_plain()  # Check first, since taking over stdio cannot be undone.
    stream = PipeStream(*claim_stdio())
    guard_stderr()
    raise_limit(server.limits.http_connections)
    with serving(server) as runtime:
        driver = runtime.driver
        channel = driver.take(lambda now: PipeServer(runtime.hub))
        pump = Pump(driver, channel, stream)
        try:
            with on_terminate(lambda: driver.submit(functools.partial(terminate, channel))):
                driver.pool.start(pump.run)
                wait_interruptibly(pump.stopped.wait)
        finally:
            driver.submit(lambda now: channel.connection_lost("the connection closed", now=now))


@contextlib.contextmanager
def on_terminate(callback: Callable[[], object]) -> Iterator[None]:
    """Call `callback` on SIGTERM. It interrupts this thread, so it must take no lock."""
    if not may_handle_sigterm():
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, frame: callback())
    reset_in_forks(signal.SIGTERM)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
