"""Two users of the official Python SDK listen on one endpoint, and one of them calls `grant` on another.

Usage: sdk_v2_two_users.py REVISION LISTENING_URL CALLING_URL
"""

import contextlib
import json
import sys

import anyio
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

heard = {"ann": [], "bob": []}


async def main(revision, listening, calling):
    async def connect(user, url, notices):
        async def on_message(message):
            notices.append(getattr(message, "method", repr(message)))

        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {user}-0123456789abcdef"}, timeout=60)
        transport = streamable_http_client(url, http_client=await stack.enter_async_context(http))
        mode = "auto" if revision == "2026-07-28" else "legacy"
        return await stack.enter_async_context(Client(transport, mode=mode, message_handler=on_message))

    async def until(notice, *users):
        with anyio.fail_after(40):
            while not all(f"notifications/{notice}/list_changed" in heard[user] for user in users):
                await anyio.sleep(0.01)

    async with contextlib.AsyncExitStack() as stack:
        clients = {user: await connect(user, listening, heard[user]) for user in heard}
        for client in clients.values():
            if revision == "2026-07-28":
                await stack.enter_async_context(
                    client.listen(tools_list_changed=True, prompts_list_changed=True)
                )
            await client.list_tools()
        caller = await connect("ann", calling, [])
        await caller.call_tool("grant", {})
        await until("tools", "ann")
        await caller.call_tool("announce", {})  # A notice of bob's tools would have come before this one.
        await until("prompts", *heard)
        tools = {
            user: [t.name for t in (await client.list_tools()).tools] for user, client in clients.items()
        }
    print(json.dumps({"heard": heard, "tools": tools}))


anyio.run(main, *sys.argv[1:])
