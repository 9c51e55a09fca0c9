"""Ways to start a server."""

import contextlib
import functools
import importlib.util
import signal
from collections.abc import Awaitable, Callable, Iterator

import anyio

from mcp_core import Misuse, PipeServer
from mcp_core.errors import needs_extra

from ..app.server import ServerBase
from ..descriptors import raise_limit
from ..forks import reset_in_forks
from ..speed import uses
from ..stderr import guard_stderr
from ..stdio import claim_stdio, may_handle_sigterm, terminate
from .loop import Task, Tasks, loop_key
from .runtime import AioRuntime, serving
from .streams import open_descriptors

_listeners: dict[object, tuple[Task, list[Callable[[], None]]]] = {}
"""The listeners for SIGTERM, by event loop. A signal has one receiver, so the servers on a loop share it."""


def run(main: Callable[[], Awaitable[None]], backend: str) -> None:
    if backend not in ("asyncio", "trio"):
        raise Misuse(f"the backend must be asyncio, trio or threads, not {backend!r}")
    if backend == "trio" and importlib.util.find_spec("trio") is None:
        raise Misuse(needs_extra("the trio backend", "trio"))
    with contextlib.suppress(RuntimeError):  # No loop is running, which is the normal case.
        anyio.lowlevel.current_token()
        raise Misuse("run() starts an event loop; inside one, await serve_stdio() or serve_http() instead")
    interrupt = signal.getsignal(signal.SIGINT)

    async def start() -> None:
        if interrupt is signal.default_int_handler:  # The event loop has put its own in that one's place.
            reset_in_forks(signal.SIGINT)
        await main()

    with contextlib.suppress(KeyboardInterrupt):
        options = {"use_uvloop": True} if backend == "asyncio" and uses("uvloop") else {}
        anyio.run(start, backend=backend, backend_options=options)


async def serve_stdio(server: ServerBase) -> None:
    reading, writing = claim_stdio()
    guard_stderr()
    raise_limit(server.limits.http_connections)
    async with serving(server) as runtime:
        channel = PipeServer(runtime.hub)
        with on_terminate(runtime, functools.partial(terminate, channel)):
            await runtime.connect(channel, open_descriptors(reading, writing, runtime.driver.loop))


@contextlib.contextmanager
def on_terminate(runtime: AioRuntime, step: Callable[[float], object]) -> Iterator[None]:
    """Take this step on SIGTERM, unless the program has its own plans for that signal."""

    async def listen(told: list[Callable[[], None]]) -> None:
        with anyio.open_signal_receiver(signal.SIGTERM) as signals:
            reset_in_forks(signal.SIGTERM)
            async for _ in signals:
                for tell in list(told):
                    tell()

    key, tell = loop_key(), functools.partial(runtime.submit, step)
    if key not in _listeners:
        if not may_handle_sigterm():
            yield
            return
        told: list[Callable[[], None]] = []
        _listeners[key] = Tasks(runtime.driver.loop).spawn(listen, told), told
    task, told = _listeners[key]
    told.append(tell)
    try:
        yield
    finally:
        told.remove(tell)
        if not told:
            del _listeners[key]
            task.cancel()
