"""A server of ours, with a tool that runs only as a task. Its argument is the one revision that it speaks."""

import sys

from mcp_adapters import Context, Server

server = Server("video", revisions=[sys.argv[1]])


@server.tool(task="required")
async def render(ctx: Context) -> str:
    return "rendered as a task" if ctx.task_id else "rendered inline"


server.run()
