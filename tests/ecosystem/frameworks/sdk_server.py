"""A server on the official Python SDK that does everything that an agent must cope with.

It appends each method that it is sent to the file in its second argument. With `2025-11-25` as its first, it
does not know `server/discover`, so any client falls back to the handshake.
"""

import functools
import os
import sys
import warnings
from typing import Annotated

import anyio
from mcp import types
from mcp.server.lowlevel import NotificationOptions
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve, Sample
from pydantic import BaseModel

REVISION, JOURNAL = sys.argv[1:]
warnings.simplefilter("ignore")


def note(line):
    with open(JOURNAL, "a") as journal:
        print(line, file=journal)


async def journal(ctx, call_next):
    note(ctx.method)
    return await call_next(ctx)


server = MCPServer("shop", instructions="Count before you order.", log_level="CRITICAL", middleware=[journal])
lowlevel = server._lowlevel_server
lowlevel.create_initialization_options = functools.partial(
    lowlevel.create_initialization_options, NotificationOptions(tools_changed=True)
)


async def announce(ctx):
    if ctx.protocol_version == "2026-07-28":
        await ctx.notify_tools_changed()
    else:
        await ctx.session.send_tool_list_changed()


@server.tool(description="Count the stock.", annotations=types.ToolAnnotations(read_only_hint=True))
def count() -> str:
    return "40 bolts"


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "ordered", name="order")
    server.remove_tool("count")
    server.add_tool(count, description="Count the new stock.")
    await announce(ctx)
    return "grown"


@server.tool()
async def shrink(ctx: Context) -> str:
    server.remove_tool("count")
    await announce(ctx)
    return "shrunk"


@server.tool()
def crash() -> str:
    os._exit(1)


@server.tool()
async def work(ctx: Context) -> str:
    await ctx.report_progress(1, 2, "half")
    await ctx.warning("low on nuts")
    return "worked"


@server.tool()
async def stall() -> str:
    note("stalled")
    try:
        await anyio.sleep_forever()
    finally:
        note("cancelled")


class Name(BaseModel):
    name: str


def ask_name():
    return Elicit("Who signs?", Name)


def ask_model():
    message = types.SamplingMessage(role="user", content=types.TextContent(text="A slogan, please."))
    return Sample([message], max_tokens=20, system_prompt="Be brief.")


@server.tool()
def sign(who: Annotated[Name, Resolve(ask_name)]) -> str:
    return f"signed by {who.name}"


@server.tool()
def slogan(answer: Annotated[types.CreateMessageResult, Resolve(ask_model)]) -> str:
    return f"slogan: {answer.content.text}"


async def serve_the_handshake_only():
    from mcp.server.runner import serve_loop
    from mcp.server.stdio import stdio_server

    async with stdio_server() as (reading, writing):
        options = lowlevel.create_initialization_options()
        await serve_loop(lowlevel, reading, writing, lifespan_state=None, init_options=options)


if REVISION == "2026-07-28":
    server.run()
else:
    anyio.run(serve_the_handshake_only)
