"""What a peer that stops reading costs.

Each flood offers at least twice the 64 MiB that it may add, except the backlog. That stays just within
`connection_bytes`, so that the peer is still connected when it reads again. An HTTP session is dropped
sooner, and a gateway relays such notices only to a client on stdio.
"""

import asyncio
import contextlib
import os

from mcp_adapters import Client, Overflow, threads
from mcp_core import CallError

from .peers import text_of, visit
from .processes import HOST, MIB, Program, Watched, as_backend, command, require

BUDGET = 64
FLOODS = {
    "results": (400, {"name": "echo", "times": MIB}),
    "small results": (10_000, {"name": "echo", "times": 16 * 1024}),
    "results of a plain def": (400, {"name": "blocking", "times": MIB}),
    "logs": (1, {"name": "flood", "kind": "logs", "count": 16_384, "size": 8192}),
    "notices": (1, {"name": "flood", "kind": "notices", "count": 16_384, "size": 8192}),
    "progress": (1, {"name": "flood", "kind": "progress", "count": 32_768, "size": 4096}),
    "changes": (1, {"name": "flood", "kind": "changes", "count": 262_144, "size": 512}),
    "long changes": (1, {"name": "flood", "kind": "changes", "count": 262_144, "size": 8192}),
    "backlog": (1, {"name": "flood", "kind": "notices", "count": 4608, "size": 8192}),
}


def within_budget(watched, kept=0):
    require((growth := watched.growth()) < BUDGET + kept, f"it grew by {growth:.0f} MiB")
    return f"+{growth:.0f} MiB"


async def deaf_client(way, flood, backend="asyncio", gateway=False):
    """Afterwards the client gets all its results, or the log says why not. Others are served meanwhile."""
    (count, arguments), prefix = FLOODS[flood], "b__" if gateway else ""
    arguments = {**arguments, "name": prefix + arguments["name"], "text": "x"}
    if count > 1 and "HTTP" in way:  # Each call has a connection, and the system takes its first few MiB.
        count, arguments["times"] = 40, 4 * MIB
    backends = {"b": as_backend(command())} if gateway else None
    program = Program(backend=backend, backends=backends)
    async with program, visit(program, way) as peer, visit(program, "WebSocket") as other:
        for each in (peer, other):
            await each.start_tool(prefix + "echo", text="warm").reply
        await peer.listen(toolsListChanged=True, resourceSubscriptions=["soak://all"])
        await program.rest()
        program.mark()
        peer.set_deaf(True)
        calls = [peer.start_tool(progress=True, **arguments) for _ in range(count)]
        await program.rest()
        if way == "stdio" and "connection_bytes" in program.log():  # It lives only as long as that client.
            async with asyncio.timeout(20):
                while not program.has_exited():
                    await asyncio.sleep(0.05)
        if program.has_exited():
            require("connection_bytes" in program.log(), "it has died")
            return f"{within_budget(program)}, disconnected"
        growth = within_budget(program)
        require(text_of(await other.start_tool(prefix + "echo", text="hi").reply) == "hi", "others wait")
        peer.set_deaf(False)
        if "connection_bytes" in program.log():
            return f"{growth}, disconnected"
        for call in calls:
            text = text_of(await call.reply)
            require(len(text) == arguments.get("times", 1) or "the limit" in text, f"it got {text[:200]}")
        # With one call, no handler starts when the peer reads again. So catching up is all that is added.
        return within_budget(program) if count == 1 else growth


async def kept_results(way, tool, count, size):
    """These results are kept whatever their size, but they must be kept only once."""
    async with Program() as program, visit(program, way) as peer:
        await peer.start_tool("echo", text="warm").reply
        program.mark()
        peer.set_deaf(True)
        calls = [peer.start_tool(tool, text="x", times=size * MIB) for _ in range(count)]
        await asyncio.sleep(1.5)
        await program.rest()
        growth = within_budget(program, count * size)
        peer.set_deaf(False)
        for call in calls:
            require(len(text_of(await call.reply)) == size * MIB, "a result was lost")
    return f"{growth} for {count * size} MiB of results"


async def deaf_backend():
    """A gateway's client goes on calling a backend that has stopped reading."""
    async with (
        Program(backends={"b": as_backend(command("puppet"))}) as program,
        visit(program, "stdio") as peer,
    ):
        await peer.start_tool("b__act", deaf=True).reply
        program.mark()
        calls = [peer.start_tool("b__act", pad="x" * MIB) for _ in range(200)]
        require("connection_bytes" in text_of(await calls[-1].reply), "the last call was not refused")
        return within_budget(program)


@contextlib.asynccontextmanager
async def puppet(way, **options):
    """A client's target."""
    if way == "stdio":
        yield command("puppet", **options)
    else:
        async with Program("puppet", **options) as program:
            scheme, path = {"JSON": ("http", "json"), "SSE": ("http", "events"), "WebSocket": ("ws", "")}[way]
            yield f"{scheme}://{HOST}:{program.port}/{path}"


async def deaf_server(way, flood):
    """Our client owes answers to a server that only writes, or its application goes on notifying one."""
    ourselves = Watched(os.getpid())
    async with puppet(way) as target, Client(target) as client:
        await client.call_tool("act", {"deaf": flood == "notices"})
        ourselves.mark()
        if flood == "notices":
            for _ in range(2048):
                await client.notify("soak/notice", {"text": "x" * 65_536})
        else:
            count, size = (32_768, 4096) if flood == "pings" else (1_500_000, 0)
            with contextlib.suppress(CallError):
                await client.call_tool("act", {"pings": count, "text": size}, timeout=300)
        return within_budget(ourselves)


async def unread_events(flood, blocking):
    """The application holds the iterator of events, and does not read it."""
    count, arguments = (1, {"logs": 4096, "text": 65_536}) if flood == "logs" else (256, {"size": MIB})
    ourselves = Watched(os.getpid())
    if blocking:
        with threads.Client(command("puppet")) as client:
            events = client.events()
            ourselves.mark()
            for _ in range(count):
                client.call_tool("act", arguments)
            first = next(events)
    else:
        async with Client(command("puppet")) as client:
            events = client.events()
            ourselves.mark()
            for _ in range(count):
                await client.call_tool("act", arguments)
            first = await anext(events)
    growth = within_budget(ourselves)
    require(isinstance(first, Overflow), "the reader was not told what it had missed")
    return growth
