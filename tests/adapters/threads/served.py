"""A server of plain functions, as a script and as the WSGI app `app`."""

import os
import sys
import time

from mcp_adapters import Context, Server

server = Server("served")
waits = []


def waiting_tool(contexts):
    def wait(ctx: Context):
        contexts.append(ctx)
        ctx.progress(0)
        while not ctx.cancelled:
            time.sleep(0.002)

    return wait


server.add_tool(waiting_tool(waits))


@server.lifespan
def lifespan():
    yield os.getpid()
    print("cleaned up", file=sys.stderr)


@server.tool
def echo(text: str) -> str:
    return text


@server.tool
def facts(ctx: Context) -> dict:
    return {
        "pid": os.getpid(),
        "started_in": ctx.lifespan,
        "cancelled": [context.cancelled for context in waits],
        "loops": sorted({"anyio", "asyncio", "trio"} & sys.modules.keys()),
    }


if __name__ == "__main__":
    server.run(backend="threads")
else:
    app = server.wsgi_app()
