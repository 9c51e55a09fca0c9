"""Our server on a port, with one more tool for each further argument."""

import sys

import anyio

from mcp_adapters import Context, Server

server = Server("served")


@server.tool
async def echo(text: str) -> str:
    return text


@server.tool
async def hang(ctx: Context) -> str:
    await ctx.progress(1)
    await anyio.sleep_forever()


@server.tool
async def touch(ctx: Context) -> str:
    await ctx.debug("touched")
    server.resource_updated("notes://today")
    return "touched"


@server.resource("notes://today")
async def today() -> str:
    return "sunny"


if __name__ == "__main__":
    for name in sys.argv[2:]:
        server.add_tool(echo, name=name)
    server.run(http=int(sys.argv[1]))
