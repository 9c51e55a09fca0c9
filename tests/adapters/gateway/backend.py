"""A backend for the gateway. Usage: backend.py [--revision DATE] [--http] [--extra N]"""

import argparse
import collections
import dataclasses
import os
import subprocess
import sys

import anyio

from mcp_adapters import Context, Server

parser = argparse.ArgumentParser()
parser.add_argument("--revision", action="append")
parser.add_argument("--http", action="store_const", const=0)
parser.add_argument("--extra", type=int, help="offer only this many numbered tools")
options = parser.parse_args()

server = Server("backend", revisions=options.revision)
cancelled = collections.defaultdict(anyio.Event)


@dataclasses.dataclass
class Person:
    name: str


async def echo(text: str, delay: float = 0) -> str:
    await anyio.sleep(delay)
    return text


async def pid() -> str:
    return str(os.getpid())


async def environment() -> dict[str, str]:
    return dict(os.environ)


async def spawn() -> str:
    return str(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"]).pid)


async def complain(text: str) -> str:
    print(text, file=sys.stderr, flush=True)
    return "said"


async def count(ctx: Context, until: str = "") -> str:
    for step in (1, 2, 3):
        await ctx.progress(step, total=3)
    while until and not await anyio.Path(until).exists():
        await anyio.sleep(0.01)
    return "done"


async def ask(ctx: Context) -> str:
    return "Hello, " + (await ctx.elicit("who", "Who are you?", Person)).content.name


async def roots(ctx: Context) -> str:
    return " ".join(root.uri for root in await ctx.roots())


async def hang(key: str, ctx: Context) -> str:
    try:
        await ctx.progress(1)
        await anyio.sleep_forever()
    finally:
        cancelled[key].set()


async def await_cancellation(key: str) -> str:
    await cancelled[key].wait()
    return "cancelled"


async def today() -> str:
    return "sunny"


if options.extra is None:
    for tool in (echo, pid, environment, spawn, complain, count, ask, roots, hang, await_cancellation):
        server.add_tool(tool)
    server.add_tool(ask, name="ask_as_task", task=True)
    server.add_tool(hang, name="hang_as_task", task=True)
    server.add_resource(today, "notes://today")
    server.add_prompt(today)
for number in range(options.extra or 0):
    server.add_tool(echo, name=f"tool{number}")
server.run(http=options.http)
