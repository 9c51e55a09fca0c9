"""A server on the 2.x line of the official Python SDK that declares `listChanged`, and whose tools change."""

import functools

import launch
from mcp.server.lowlevel import NotificationOptions
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("sdk-v2", log_level="ERROR")
lowlevel = server._lowlevel_server
lowlevel.create_initialization_options = functools.partial(
    lowlevel.create_initialization_options, NotificationOptions(tools_changed=True)
)


async def announce(ctx):
    if ctx.protocol_version == "2026-07-28":
        await ctx.notify_tools_changed()
    else:
        await ctx.session.send_tool_list_changed()


@server.tool()
async def grow(name: str, ctx: Context) -> None:
    server.add_tool(lambda: name, name=name)
    await announce(ctx)


@server.tool()
async def shrink(name: str, ctx: Context) -> None:
    server.remove_tool(name)
    await announce(ctx)


if __name__ == "__main__":
    server.run("streamable-http", host="127.0.0.1", port=launch.parse("http").http)
