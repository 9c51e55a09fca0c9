"""The peers' server and a few more tools. Arguments: one of `running.HOSTS`, and perhaps a public URL."""

import os
import signal
import socket
import sys
from typing import Annotated

import anyio

from mcp_adapters import Context, Header
from mcp_core.http import HttpSettings
from tests.peers.our_server import echo, server


@server.tool
async def dozen() -> str:
    for number in range(12):
        server.add_tool(echo, name=f"echo{number}")
        await anyio.lowlevel.checkpoint()
    return "added"


@server.tool
async def nap(ctx: Context) -> str:
    await ctx.progress(1)
    await anyio.sleep(0.5)
    return "rested"


@server.tool
def tenant(id: Annotated[str, Header("tenant_id")]) -> str:
    return id


@server.lifespan
async def lifespan():
    yield
    print("cleaned up", file=sys.stderr, flush=True)


def application(host, settings):
    if host in ("uvicorn", "hypercorn"):
        return server.asgi_app(settings)
    if host == "starlette":
        from starlette.applications import Starlette

        app = Starlette()
    else:
        from fastapi import FastAPI

        app = FastAPI()
    app.mount("/tools", server.asgi_app(settings))
    return app


async def on_hypercorn(app, listener):
    import hypercorn.trio

    config = hypercorn.Config.from_mapping(bind=f"fd://{listener.detach()}", loglevel="warning")
    with anyio.open_signal_receiver(signal.SIGTERM) as signals:
        await hypercorn.trio.serve(app, config, shutdown_trigger=signals.__anext__)


def main(host, public_url=None):
    settings = HttpSettings(public_url=public_url, transports=["http", "sse", "websocket"])
    if host in ("asyncio", "speed", "trio"):
        os.environ["MCP_SANSIO_SPEED"] = "1" if host == "speed" else "0"
        server.run(http=0, settings=settings, backend="trio" if host == "trio" else "asyncio")
        return
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # As on a socket that uvicorn makes.
    prefix = "" if host in ("uvicorn", "hypercorn") else "/tools"
    print(f"Serving at http://127.0.0.1:{listener.getsockname()[1]}{prefix}/mcp", file=sys.stderr, flush=True)
    if host == "hypercorn":
        anyio.run(on_hypercorn, application(host, settings), listener, backend="trio")
    else:
        import uvicorn

        uvicorn.Server(uvicorn.Config(application(host, settings), log_level="warning")).run([listener])


if __name__ == "__main__":
    main(*sys.argv[1:])
