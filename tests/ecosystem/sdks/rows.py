"""A low-level server that is built inside `main`, for the SDK that $SDK names."""

import asyncio
import os
import sys
from typing import Literal

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

notes = []


def page(cursor, request):
    prefix = request.headers.get("x-tenant", "row") if request else "row"
    start = int(cursor or 0)
    rows = [{"name": f"{prefix}{9 - n}", "inputSchema": {"type": "object"}} for n in (start, start + 1)]
    return types.ListToolsResult.model_validate({"tools": rows, "nextCursor": None if start else "2"})


def text(value):
    return [types.TextContent(type="text", text=value)]


def old():
    server = Server("rows", instructions=sys.argv[1])

    class Sum(types.Request[dict, Literal["rows/sum"]]):
        method: Literal["rows/sum"]

    @server.list_tools()
    async def tools(request: types.ListToolsRequest):
        return page(request and request.params and request.params.cursor, server.request_context.request)

    @server.call_tool()
    async def call(name, arguments):
        return text(" ".join(notes))

    @server.subscribe_resource()
    async def subscribe(uri):
        notes.append(f"+{uri}")

    @server.unsubscribe_resource()
    async def unsubscribe(uri):
        notes.append(f"-{uri}")

    @server.list_resources()
    async def resources():
        raise RuntimeError("the disk is gone")

    async def add_up(request):
        return types.Result(sum=sum(request.params["of"]))

    async def roots_changed(notification):
        notes.append("roots")

    server.request_handlers[Sum] = add_up
    server.notification_handlers[types.RootsListChangedNotification] = roots_changed
    return server


def new():
    class Sum(types.RequestParams):
        of: list[int]

    async def tools(ctx, params):
        return page(params and params.cursor, ctx.request)

    async def call(ctx, params):
        return types.CallToolResult(content=text(" ".join(notes)))

    async def subscribe(ctx, params):
        notes.append(f"+{params.uri}")
        return types.EmptyResult()

    async def unsubscribe(ctx, params):
        notes.append(f"-{params.uri}")
        return types.EmptyResult()

    async def resources(ctx, params):
        raise RuntimeError("the disk is gone")

    async def add_up(ctx, params):
        return {"sum": sum(params.of)}

    async def roots_changed(ctx, params):
        notes.append("roots")

    server = Server(
        "rows",
        instructions=sys.argv[1],
        on_list_tools=tools,
        on_call_tool=call,
        on_list_resources=resources,
        on_subscribe_resource=subscribe,
        on_unsubscribe_resource=unsubscribe,
    )
    server.add_request_handler("rows/sum", Sum, add_up)
    server.add_notification_handler(
        "notifications/roots/list_changed", types.NotificationParams, roots_changed
    )
    return server


async def main():
    server = old() if os.environ["SDK"] == "v1" else new()
    options = server.create_initialization_options(experimental_capabilities={"rows": {"wide": True}})
    async with stdio_server() as (read, write):
        await server.run(read, write, options)


if __name__ == "__main__":
    asyncio.run(main())
