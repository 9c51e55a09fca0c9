"""Replicas in this process, each with a runtime and a port of its own."""

import contextlib
import queue
import threading
import time

from anyio.from_thread import start_blocking_portal

from mcp_adapters import BlockingContext, Limits, Server
from mcp_adapters.sockets import listen
from mcp_adapters.threads.network import Site
from mcp_adapters.threads.runtime import serving

NOTES = "notes://today"
WORD = {"type": "object", "properties": {"word": {"type": "string"}}}
LIMITS = Limits(store_retry=0.05, drain_timeout=0.2)


@contextlib.contextmanager
def running(server, runtime):
    if runtime == "threads":
        listener, origin = listen(0)
        with listener, serving(server) as started, Site(started, listener, None):
            yield f"{origin}/mcp"
    else:
        with start_blocking_portal(runtime) as portal:
            task, url = portal.start_task(server.serve_http, 0)
            try:
                yield url
            finally:
                task.cancel()


class Fleet:
    """Handlers report to `happened`, and those that wait go on once `go` is set."""

    def __init__(self, place, runtime):
        self.servers = {}
        self.happened = queue.SimpleQueue()
        self.go = threading.Event()
        self._place = place
        self._runtime = runtime
        self._stacks = {}

    def start(self, label, description="Say who answers.", **options):
        stack = contextlib.ExitStack()
        server = self._server(label, description, options)
        url = stack.enter_context(running(server, self._runtime))
        self.servers[url], self._stacks[url] = server, stack
        return url

    def pair(self):
        return self.start("a"), self.start("b")

    def stop(self, url):
        self._stacks.pop(url).close()

    def close(self):
        self.go.set()
        for url in list(self._stacks):
            self.stop(url)

    def next(self):
        return self.happened.get(timeout=15)

    def _server(self, label, description, options):
        server = Server("fleet", store=self._place.store(), limits=LIMITS, **options)
        server.add_resource(lambda: "notes", NOTES, name="notes")

        @server.tool(description=description)
        def who(ctx: BlockingContext) -> str:
            ctx.debug("detail")
            return f"{label} serves {ctx.client_info['name']} in {ctx.revision}"

        @server.tool(task=True)
        def work(ctx: BlockingContext) -> str:
            ctx.progress(1)
            self.happened.put(f"started on {label}")
            while not self.go.is_set() and not ctx.cancelled:
                time.sleep(0.005)
            if ctx.cancelled:
                self.happened.put(f"cancelled on {label}")
            return f"worked on {label}"

        def ask(ctx: BlockingContext) -> str:
            first = ctx.once("first", lambda: label)
            return f"{first} asked, {label} heard {ctx.elicit('word', 'A word?', WORD).content['word']}"

        server.add_tool(ask)
        server.add_tool(ask, name="ask_in_task", task=True)
        return server
