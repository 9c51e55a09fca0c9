"""A server on the 1.x line of the official Python SDK that declares `listChanged`, and whose tools change."""

import functools

import launch
from mcp.server.fastmcp import Context, FastMCP
from mcp.server.lowlevel import NotificationOptions

server = FastMCP("sdk-v1", log_level="ERROR")
lowlevel = server._mcp_server
lowlevel.create_initialization_options = functools.partial(
    lowlevel.create_initialization_options, NotificationOptions(tools_changed=True)
)


@server.tool()
async def grow(name: str, ctx: Context) -> None:
    server.add_tool(lambda: name, name=name)
    await ctx.session.send_tool_list_changed()


@server.tool()
async def shrink(name: str, ctx: Context) -> None:
    server.remove_tool(name)
    await ctx.session.send_tool_list_changed()


if __name__ == "__main__":
    server.settings.port = launch.parse("http").http
    server.run("streamable-http")
