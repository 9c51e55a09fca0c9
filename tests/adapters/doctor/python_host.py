"""The official Python client as a host. It prints the doctor's table.

Usage: python_host.py REVISION SECONDS_TO_STAY (URL | COMMAND...)
"""

import sys
import warnings

import anyio
from mcp import Client, StdioServerParameters, types

warnings.simplefilter("ignore")  # The SDK deprecates roots.


async def on_roots(context):
    return types.ListRootsResult(roots=[])


async def main(revision, stay, target, *arguments):
    server = target if "://" in target else StdioServerParameters(command=target, args=list(arguments))
    mode = "auto" if revision == "2026-07-28" else "legacy"
    async with Client(server, mode=mode, list_roots_callback=on_roots) as client:
        await client.list_tools()
        await client.call_tool("doctor_change", {})
        await client.call_tool("doctor_ask", {"feature": "roots"})
        with anyio.move_on_after(0.3):
            await client.call_tool("doctor_slow", {})
        await anyio.sleep(float(stay))
        print((await client.call_tool("doctor_report", {})).content[0].text)


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
