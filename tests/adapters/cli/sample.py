"""The server that the command line's tests talk to."""

import os
import pathlib
import signal
import subprocess
import sys
import time

import anyio

from mcp_adapters import Context, Server, ToolError

HOSTILE = "\x1b[2J\x1b]0;title\x07\x9b31m\u202e[red]x[/blue] :smile:"
FORM = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "minLength": 2, "description": HOSTILE},
        "age": {"type": "integer", "minimum": 0, "default": 30},
        "score": {"type": "number"},
        "sure": {"type": "boolean"},
        "size": {
            "type": "string",
            "oneOf": [{"const": "s", "title": "Small"}, {"const": "l", "title": "Large"}],
        },
        "tags": {"type": "array", "items": {"type": "string", "enum": ["a", "b", "c"]}},
        "note": {"type": "string"},
    },
    "required": ["name"],
}
LINK = "https://xn--exmple-cua.test/" + "long/" * 40

server = Server("sample", "1.0")
notes = ["first"]


@server.tool(description=HOSTILE)
async def hostile(ctx: Context):
    await ctx.info(HOSTILE)
    await ctx.progress(1, 2, HOSTILE)
    print(HOSTILE, file=sys.stderr)
    return f"{HOSTILE}\n\tsecond line"


@server.tool
async def echo(value: dict, repeat: int = 1):
    """Give the value back."""
    return value


@server.tool
async def refuse():
    raise ToolError("not today")


@server.tool
async def surroundings(ctx: Context):
    roots = [root.uri for root in await ctx.roots()]
    return {"variable": os.environ.get("SAMPLE_VARIABLE"), "roots": roots, "revision": ctx.revision}


@server.tool
async def wait(marker: str, ctx: Context):
    try:
        await ctx.info("waiting")
        await anyio.sleep_forever()
    finally:
        pathlib.Path(marker).touch()


@server.tool
async def cling(ctx: Context):
    """Start a grandchild, and then ignore the client."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    print("pids", os.getpid(), child.pid, file=sys.stderr, flush=True)
    time.sleep(60)


@server.tool
async def die():
    print("last words", file=sys.stderr, flush=True)
    os._exit(3)


@server.tool
async def form(ctx: Context):
    answer = await ctx.elicit("form", "Who are you?", FORM)
    return {"action": answer.action, "content": answer.content}


@server.tool
async def link(ctx: Context):
    return {"action": (await ctx.elicit_url("link", "Sign in", LINK)).action}


@server.resource("notes://today")
async def today():
    if len(notes) == 1:
        notes.append("second")
        server.resource_updated("notes://today")
        return notes[0]
    return notes[-1]


@server.resource("bytes://{count}")
async def some_bytes(count: int):
    return bytes(range(count))


@server.prompt
async def greet(name: str, times: int = 1):
    return f"Hello, {name}!" * times


if __name__ == "__main__":
    server.run()
