"""What ten times the work costs in time and in memory. Each job gives the seconds of its timed part."""

import contextlib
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
from mcp_core import CatalogChanged, Entry, PipeServer

from .core import SCHEMA, new_hub
from .pipe_load import GREETING, META, BadReply
from .rounds import Target, Work

_TIME, _MEMORY = "ms", "peak MiB"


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


async def _watched_tools(count):
    """Add them one at a time, while a client in the same process reads the list after every change."""
    server = Server("tools")

    async def add():
        for number in range(count):
            server.add_tool(echo, name=f"echo{number}")
            await anyio.sleep(0)

    async with Client(server) as client, anyio.create_task_group() as group:
        start = time.perf_counter()
        group.start_soon(add)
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


def works():
    if sys.platform != "linux":
        print("The growth rows are left out: they read Linux's count of memory.", file=sys.stderr)
        return []
    return [
        _work("tools", _tools, 1000),
        _work("tools added while a client watches", _watched_tools, 2000, "2,000", "20,000"),
        _work("subscriptions", _subscriptions, 300, "300", "3,000"),
        _work("listeners for one change", _listeners, 1000),
        _work("size of a message", _message, 10**6, "1 MB", "10 MB"),
        _work("calls in flight", _calls, 1000),
    ]


if __name__ == "__main__":
    print(_memory(globals()[sys.argv[1]], int(sys.argv[2])))
