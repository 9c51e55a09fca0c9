"""What ten times the work costs in time and in memory. Each job gives the seconds of its timed part."""

import contextlib
import dataclasses
import functools
import gc
import re
import subprocess
import sys
import time
from pathlib import Path

import anyio
import orjson

from mcp_adapters import Client, Limits, Server
from mcp_core import CatalogChanged, Entry, Hub, Invoke, PipeServer
from tests.core.gateway.world import World

from .core import SCHEMA, new_hub
from .pipe_load import GREETING, HANDSHAKE, META, STATELESS, BadReply
from .rounds import Target, Work

_TIME, _MEMORY = "ms", "peak MiB"
_CHANGES = 10


async def echo(text: str) -> str:
    return text


async def _tools(count):
    """Add them to a server, and have a client list them."""
    server = Server("tools")
    async with Client(server) as client:
        start = time.perf_counter()
        for number in range(count):
            server.add_tool(echo, name=f"echo{number}")
        await client.call_tool("echo0", {"text": ""})  # Its result comes after the notice.
        while len(await client.tools()) != count:
            await anyio.sleep(0.001)
        return time.perf_counter() - start


async def _add_one_at_a_time(server, count):
    for number in range(count):
        server.add_tool(echo, name=f"echo{number}")
        await anyio.sleep(0)


async def _unwatched_tools(count):
    """The client reads the list only once they are all there."""
    server = Server("tools")
    async with Client(server) as client:
        start = time.perf_counter()
        await _add_one_at_a_time(server, count)
        if len(await client.tools()) != count:
            raise BadReply("some tools were not listed")
        return time.perf_counter() - start


async def _watched_tools(count):
    """A client in the same process reads the list after every change."""
    server = Server("tools")
    async with Client(server) as client, anyio.create_task_group() as group:
        start = time.perf_counter()
        group.start_soon(_add_one_at_a_time, server, count)
        async for event in client.events():
            if isinstance(event, CatalogChanged) and len(await client.tools()) == count:
                return time.perf_counter() - start


async def _subscriptions(count):
    """One after another, in 2026-07-28."""
    async with Client(Server("notes")) as client:
        start = time.perf_counter()
        for number in range(count):
            await client.subscribe(f"notes://{number}")
        return time.perf_counter() - start


async def _change_beside_subscriptions(count):
    """In a gateway's core, changes of one backend's tools while a host follows another's resources."""
    world, uris = World(), [f"notes://{number}" for number in range(count)]
    notes, other = world.server("notes"), world.server("other")
    for uri in uris:
        notes.resource(uri)
    host = world.host(STATELESS)
    wanted = {"toolsListChanged": True, "resourceSubscriptions": uris}
    host.client.requests.send("subscriptions/listen", {"notifications": wanted}, print)
    world.advance(5)
    start = time.perf_counter()
    for number in range(_CHANGES):
        other.tool(f"new{number}")
        world.advance(1)
    elapsed = time.perf_counter() - start
    if (len(notes.watched), host.notices()) != (count, _CHANGES):
        raise BadReply(f"{len(notes.watched)} resources were watched, and {host.notices()} changes announced")
    return elapsed / _CHANGES


async def _task_pages(count):
    """In the core, every page of `tasks/list`. So a page must not cost more for the tasks on other pages."""
    hub = Hub.standalone({"name": "tasks"}, seed=bytes(32), wall=time.time(), now=0, revisions=[HANDSHAKE])
    hub.put(Entry("tools", {"name": "work", "inputSchema": {"type": "object"}}, task=True), now=0)
    pipe = PipeServer(hub)

    def exchange(data):
        pipe.receive_data(data, now=0)
        hub.handle_timeout(now=0)
        for call in (action.call for action in hub.drain() if type(action) is Invoke):
            call.session.respond(call, {"content": []}, now=0)
        return pipe.data_to_send(now=0) + pipe.data_to_send(now=0)

    def ask(method, params):
        return exchange(orjson.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}) + b"\n")

    exchange(GREETING)
    for _ in range(count):
        ask("tools/call", {"name": "work", "task": {}})
    listed, page, start = 0, {"nextCursor": None}, time.perf_counter()
    while "nextCursor" in page:
        page = orjson.loads(ask("tasks/list", {"cursor": page["nextCursor"]}))["result"]
        listed += len(page["tasks"])
    elapsed = time.perf_counter() - start
    if listed != count:
        raise BadReply(f"{listed} of {count} tasks were listed")
    return elapsed


async def _listeners(count):
    """One change, until every pipe has given its notice. Half are sessions, and half are listens."""
    params = {"_meta": META, "notifications": {"toolsListChanged": True}}
    listen = orjson.dumps({"jsonrpc": "2.0", "id": 1, "method": "subscriptions/listen", "params": params})
    hub = new_hub()
    pipes = [PipeServer(hub) for _ in range(count)]
    for number, pipe in enumerate(pipes):
        pipe.receive_data(GREETING if number % 2 else listen + b"\n", now=0)
        while pipe.data_to_send(now=0):
            pass
    hub.drain()
    gc.collect()
    start = time.perf_counter()
    hub.put(Entry("tools", {"name": "new", "inputSchema": SCHEMA}), now=0)
    hub.handle_timeout(now=1)
    told = sum(b"tools/list_changed" in wake.channel.data_to_send(now=1) for wake in hub.drain())
    elapsed = time.perf_counter() - start
    if told != count:
        raise BadReply(f"{told} of {count} listeners were told")
    return elapsed


async def _message(size):
    """One text, there and back."""
    server, text = Server("echo"), "x" * size
    server.add_tool(echo)
    async with Client(server) as client:
        await client.call_tool("echo", {"text": ""})
        start = time.perf_counter()
        if (await client.call_tool("echo", {"text": text})).text != text:
            raise BadReply("a long text came back changed")
        return time.perf_counter() - start


async def _calls(count):
    """No handler returns until all of them are running."""
    limits = Limits(running_calls=count)
    server, everyone, arrived = Server("meeting", limits=limits), anyio.Event(), []

    @server.tool
    async def meet(text: str) -> str:
        arrived.append(text)
        if len(arrived) == count:
            everyone.set()
        await everyone.wait()
        return text

    async def call(text):
        if (await client.call_tool("meet", {"text": text})).text != text:
            raise BadReply("a call got another's answer")

    async with Client(server, limits=limits) as client:
        await client.tools()
        start = time.perf_counter()
        async with anyio.create_task_group() as group:
            for number in range(count):
                group.start_soon(call, f"hello {number}")
        return time.perf_counter() - start


def _peak_resident():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _memory(job, size):
    """In a new process: how far the job raises its peak."""
    anyio.run(job, 10)  # Imports are not the job's memory.
    before = _peak_resident()
    anyio.run(job, size)
    return _peak_resident() - before


@contextlib.contextmanager
def _measured(job, size, times):
    """The small job runs ten times a round, so that it too meets its share of garbage collections."""

    def measure(seconds):
        gc.collect()
        return {_TIME: sum(anyio.run(job, size) for _ in range(times)) / times * 1e3, _MEMORY: peak}

    peak = float(subprocess.check_output([sys.executable, "-m", __name__, job.__name__, str(size)]))
    anyio.run(job, 10)
    yield measure


def _work(title, job, size, small="1,000", large="10,000"):
    contenders = {
        small: functools.partial(_measured, job, size, 10),
        large: functools.partial(_measured, job, 10 * size, 1),
    }
    targets = [Target(large, [small], at_most=12, unit=unit) for unit in (_TIME, _MEMORY)]
    return Work(f"growth, {title}", _TIME, contenders, [small], targets, long=True)


def _watching():
    work = _work("tools added while a client watches", _watched_tools, 2000, "2,000", "20,000")
    unwatched = "20,000, unwatched"
    return dataclasses.replace(
        work,
        contenders={**work.contenders, unwatched: functools.partial(_measured, _unwatched_tools, 20_000, 1)},
        targets=[*work.targets, Target("20,000", [unwatched], at_most=2)],
    )


def works():
    if sys.platform != "linux":
        print("The growth rows are left out: they read Linux's count of memory.", file=sys.stderr)
        return []
    return [
        _work("tools", _tools, 1000),
        _watching(),
        _work("subscriptions", _subscriptions, 300, "300", "3,000"),
        _work("a gateway's change beside subscriptions", _change_beside_subscriptions, 800, "800", "8,000"),
        _work("all pages of tasks", _task_pages, 1000),
        _work("listeners for one change", _listeners, 1000),
        _work("size of a message", _message, 10**6, "1 MB", "10 MB"),
        _work("calls in flight", _calls, 1000),
    ]


if __name__ == "__main__":
    print(_memory(globals()[sys.argv[1]], int(sys.argv[2])))
