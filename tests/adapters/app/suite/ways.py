"""A client on one runtime, a transport, and a server on another."""

import contextlib
import functools
from typing import NamedTuple

import anyio.from_thread

import mcp_adapters
from mcp_adapters import threads
from mcp_adapters.sockets import listen
from mcp_adapters.threads.network import Site
from mcp_adapters.threads.runtime import serving

from .portal import Blocking


@contextlib.contextmanager
def served(server, runtime):
    """Serve HTTP on loopback, and give the endpoint's URL."""
    if runtime == "threads":
        listener, origin = listen(0)
        with listener, serving(server) as running, Site(running, listener, None):
            yield f"{origin}/mcp"
    else:
        with anyio.from_thread.start_blocking_portal(runtime) as portal:
            task, url = portal.start_task(server.serve_http, 0)
            try:
                yield url
            finally:
                task.cancel()


def over(transport, url):
    return {"http": url, "sse": url.replace("/mcp", "/sse"), "websocket": url.replace("http", "ws")}[
        transport
    ]


class Way(NamedTuple):
    client: str
    transport: str
    server: str
    revision: str

    @contextlib.contextmanager
    def open(self):
        """Gives `make(server, **options)`: a blocking client, yet to connect."""
        with contextlib.ExitStack() as stack:

            @functools.cache
            def target(server):
                if self.transport == "in-process":
                    return server
                return over(self.transport, stack.enter_context(served(server, self.server)))

            def make(server, **options):
                options.setdefault("revisions", [self.revision])
                if self.client == "threads":
                    return threads.Client(target(server), **options)
                return Blocking(portal, mcp_adapters.Client(target(server), **options))

            if self.client != "threads":
                portal = stack.enter_context(anyio.from_thread.start_blocking_portal(self.client))
            yield make
