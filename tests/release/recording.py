"""A program that has the release record a client's trace and a server's, of each kind of session."""

import contextlib
import sys
import time
from pathlib import Path

from anyio.from_thread import start_blocking_portal

from mcp_adapters import BlockingContext, McpError, Server, ToolError
from mcp_adapters.threads import Client

NOTES = "notes://today"
SESSIONS = {
    "stateless": (None, None),
    "handshake": (["2025-11-25"], None),
    "oldest": (["2024-11-05"], None),
    "refused-probe": (None, ["2025-11-25"]),
}
"""The revisions of the client, and of the server."""


def make_server(**options):
    server = Server("recorded", page_size=2, **options)
    server.add_resource(lambda: "notes", NOTES, name="notes")
    server.add_prompt(lambda: "Hello.", name="greet")

    @server.tool
    def add(a: int, b: int, ctx: BlockingContext) -> int:
        ctx.progress(1, 2)
        ctx.info("adding")
        return a + b

    @server.tool
    def fail():
        raise ToolError("No.")

    @server.tool
    def grow():
        server.add_tool(lambda: "", name="new")
        server.resource_updated(NOTES)

    @server.tool
    def stall(ctx: BlockingContext):
        while not ctx.cancelled:
            time.sleep(0.01)

    def ask(ctx: BlockingContext) -> str:
        return f"{ctx.roots()} {ctx.elicit('sure', 'Sure?').action}"

    server.add_tool(ask)
    server.add_tool(ask, name="task", task=True)
    return server


def use(target, **options):
    with Client(target, on_elicit=lambda _: {"action": "accept"}, proxy=False, **options) as client:
        client.tools()
        client.subscribe(NOTES)
        client.read_resource(NOTES)
        client.get_prompt("greet")
        client.call_tool("add", {"a": 1, "b": 2}, on_progress=lambda _: None)
        client.set_log_level("debug")
        for name in ("add", "fail", "ask", "task", "grow", "absent", "stall"):
            with contextlib.suppress(McpError):
                client.call_tool(name, timeout=0.1 if name == "stall" else 30)
        client.tools()
        client.ping()


def record(folder, label, transport):
    asked, offered = SESSIONS[label]
    server = make_server(revisions=offered, trace=folder / f"server-{transport}-{label}.jsonl")
    options = {"revisions": asked, "trace": folder / f"client-{transport}-{label}.jsonl"}
    if transport == "direct":
        return use(server, **options)
    with start_blocking_portal() as portal:
        serving, url = portal.start_task(server.serve_http, 0)
        use(url.replace("http", transport, 1), **options)
        serving.cancel()


if __name__ == "__main__":
    for label in SESSIONS:
        for transport in ("direct", "http", "ws"):
            record(Path(sys.argv[1]), label, transport)
