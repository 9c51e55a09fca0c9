"""Calls a second that a client makes to a server that costs next to nothing.

Each client runs this module in a process of its own. It reads a length of time, and prints its rate.
"""

import contextlib
import functools
import itertools
import subprocess
import sys
import time

import anyio

from .pipe_load import HANDSHAKE, STATELESS, BadReply
from .programs import BACKEND, SERVERS
from .rounds import PYTHON_SDK, RATE, Target, Work

IN_FLIGHT = 64
TOOLS = 1000
_LOOPS = {"ours, asyncio": "asyncio", "ours, trio": "trio", PYTHON_SDK: "asyncio"}


def _client(name, revision):
    if name == PYTHON_SDK:
        import mcp

        server = mcp.StdioServerParameters(command=BACKEND[0], args=[*BACKEND[1:], revision])
        return mcp.Client(server, mode="legacy" if revision == HANDSHAKE else revision)
    import mcp_adapters

    return mcp_adapters.Client([*BACKEND, revision], revisions=[revision])


async def _rate(name, revision, seconds):
    numbers = itertools.count()

    async def call():
        text = f"hello {next(numbers)}"
        result = await client.call_tool("echo", {"text": text})
        if result.is_error or result.content[0].text != text:
            raise BadReply(f"{name} got {result!r}")

    async def keep_calling():
        while time.perf_counter() - start < seconds:
            await call()

    async with _client(name, revision) as client:
        await call()  # The first one also lists the tools.
        start = time.perf_counter()
        async with anyio.create_task_group() as group:
            for _ in range(IN_FLIGHT):
                group.start_soon(keep_calling)
        return (next(numbers) - 1) / (time.perf_counter() - start)


@contextlib.contextmanager
def _started(name, revision):
    def measure(seconds):
        print(seconds, file=process.stdin, flush=True)
        if not (line := process.stdout.readline()):
            raise BadReply(f"the client {name} failed")
        return float(line)

    command = [sys.executable, "-m", __name__, name, revision]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield measure


def _catalog(count):
    """A server with tools of an ordinary size: a description, and four arguments."""
    import mcp_adapters

    def tool(query: str, limit: int = 10, tags: list[str] = (), exact: bool = False):
        """Search one collection of records, and give those that match the query, the best first."""

    server = mcp_adapters.Server("catalog")
    for number in range(count):
        server.add_tool(tool, name=f"search_{number}")
    return server


@contextlib.contextmanager
def _reading(piped, repeated, use=len):
    """The time that `tools()` takes on a new client, or on one that has read them before."""
    import mcp_adapters

    async def read():
        async with mcp_adapters.Client(server) as client:
            if repeated:
                await client.tools()
            reads, start = 200 if repeated else 1, time.perf_counter()
            for _ in range(reads):
                if use(await client.tools()) != TOOLS:
                    raise BadReply("some tools are missing")
            return (time.perf_counter() - start) / reads * 1000

    command = mcp_adapters.Command([sys.executable, str(SERVERS / "ordinary_ours.py"), str(TOOLS)])
    server = command if piped else _catalog(TOOLS)
    yield lambda seconds: anyio.run(read)


def _reads(where, *, piped):
    reading = functools.partial(_reading, piped)
    reads = {"first": functools.partial(reading, False), "repeated": functools.partial(reading, True)}
    if not piped:
        reads["repeated, taking each name"] = functools.partial(
            reading, True, lambda tools: len({t.name for t in tools})
        )
    target = Target("repeated", ["first"], at_most=0.01)
    return Work(f"client, a read of {TOOLS:,} tools {where}", "ms", reads, ["first"], [target])


def works():
    calls = [
        Work(
            f"client, {IN_FLIGHT} in flight, {revision}",
            RATE,
            {name: functools.partial(_started, name, revision) for name in _LOOPS},
            [PYTHON_SDK],
            [Target("ours, asyncio", [PYTHON_SDK], at_least=10)],
        )
        for revision in (STATELESS, HANDSHAKE)
    ]
    return [*calls, _reads("on stdio", piped=True), _reads("in its own process", piped=False)]


if __name__ == "__main__":
    for line in sys.stdin:
        print(anyio.run(_rate, *sys.argv[1:], float(line), backend=_LOOPS[sys.argv[1]]), flush=True)
