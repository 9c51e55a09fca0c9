"""Greedy principals fill every shared limit at once, and a modest one must be served as if they did not."""

import asyncio
import contextlib
import json
import resource
import subprocess

from mcp_adapters import Limits

from .modest import HELLO, TASKS, token, write
from .processes import Program, as_backend, command, require
from .wires import Http

LIMITS = Limits()
IN_FLIGHT = 64
"""The calls of the ordinary full load."""
SLOWER = 10
NAMES = [
    "modest",
    "crowd",
    "values",
    "deaf",
    "uris",
    "calls",
    "tasks",
    "sessions",
    "listens",
    "uploads",
    "heavy",
]


class Greed:
    """Each method is one principal. It takes all it can get, keeps it, and requires a refusal by name."""

    def __init__(self, program, prefix):
        self.program, self.prefix, self.connections = program, prefix, []

    async def connect(self):
        self.connections.append(connection := await Http.open(self.program.port))
        return connection

    def send(self, connection, request):
        """A future for the first message of the response."""
        (headers, body), first = request, asyncio.get_running_loop().create_future()
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode()

        def take(data):
            if not first.done():
                first.set_result(bytes(data[:400]).decode(errors="replace"))

        connection.request(b"POST /mcp", lines, body, take).add_done_callback(lambda _: take(b"nothing"))
        return first

    def tool(self, who, name, capabilities=None, **arguments):
        params = {"name": self.prefix + name, "arguments": {"text": "x", **arguments}}
        return write(who, "tools/call", params, capabilities or {})

    def padded(self, who, name, objects):
        headers, body = self.tool(who, name, pad=0)
        return headers, body.replace(b'"pad": 0', b'"pad": [%b{}]' % (b"{}," * objects))

    async def until_refused(self, request, limit, most, *, stays_open):
        connection = None
        for _ in range(most + 1):
            connection = await self.connect() if stays_open or connection is None else connection
            if f"limit {limit}" in (reply := await self.send(connection, request)):
                return
            if not stays_open:
                await connection.ended
        require(False, f"the limit {limit} refused nothing: {reply}")

    async def crowd(self):
        connection, request = await self.connect(), self.tool("crowd", "echo")
        while True:
            require('"result"' in (reply := await self.send(connection, request)), f"the crowd got {reply}")
            await connection.ended

    async def values(self):
        request = self.padded("values", "echo", 10_000_000)
        for reply in [self.send(await self.connect(), request) for _ in range(6)]:
            require("limit message_values" in await reply, f"too many values got {await reply}")

    async def deaf(self):
        for _ in range(LIMITS.server_bytes // 10_000_000 + 10):
            (connection := await self.connect()).reading.pause_reading()
            self.send(connection, self.tool("deaf", "echo", times=10_000_000))
            await asyncio.sleep(0.1)

    async def uris(self):
        uris = [f"soak://all/{number}" for number in range(LIMITS.subscriptions)]
        request = write(
            "uris", "subscriptions/listen", {"notifications": {"resourceSubscriptions": uris}}, {}
        )
        require("acknowledged" in await self.send(await self.connect(), request), "a listen was refused")

    async def calls(self):
        for _ in range(LIMITS.running_calls + 100):
            last = self.send(await self.connect(), self.tool("calls", "hang"))
        require(not self.prefix or "limit backend_calls" in await last, "the backend was not filled")

    async def tasks(self):
        if not self.prefix:  # A gateway's tasks are calls to its backend, which is full.
            await self.until_refused(
                self.tool("tasks", "job", TASKS), "tasks", LIMITS.tasks, stays_open=False
            )

    async def sessions(self):
        request = write("sessions", "initialize", HELLO)
        await self.until_refused(request, "http_sessions", LIMITS.http_sessions, stays_open=False)

    async def listens(self):
        request = write("listens", "subscriptions/listen", {"notifications": {"toolsListChanged": True}}, {})
        most = LIMITS.running_calls + LIMITS.waiting_calls
        await self.until_refused(request, "waiting_calls", most, stays_open=True)

    async def uploads(self):
        size = LIMITS.message_bytes
        headers = write("uploads", "", {})[0] | {"transfer-encoding": "chunked"}
        request = headers, b"%x\r\n%b" % (size, bytes(size - 1024))
        replies = []
        for _ in range(LIMITS.upload_bytes // size + 1):
            replies.append(self.send(await self.connect(), request))
            await asyncio.sleep(0.2)
        require("limit upload_bytes" in await next(asyncio.as_completed(replies)), "no upload was refused")

    async def heavy(self):
        """Requests that are short as text, and long in memory."""
        request, replies = self.padded("heavy", "hang", 250_000), []
        while not any(reply.done() and "the limit" in reply.result() for reply in replies):
            require(len(replies) < 100, "no heavy request was refused")
            replies.append(self.send(await self.connect(), request))
            await asyncio.sleep(0.2)

    def leave(self):
        while self.connections:
            self.connections.pop().abort()


@contextlib.asynccontextmanager
async def modest(program, prefix, p99s):
    words = command("modest", port=program.port, prefix=prefix)
    process = await asyncio.create_subprocess_exec(*words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    yield
    process.stdin.close()
    require(output := await process.stdout.read(), "the modest principal's connection failed")
    await process.wait()
    report = json.loads(output)
    require(
        not report["failures"], f"{len(report['failures'])} modest calls failed: {report['failures'][:3]}"
    )
    require(len(seconds := sorted(report["seconds"])) >= 100, f"only {len(seconds)} modest calls were made")
    p99s.append((1000 * seconds[len(seconds) * 99 // 100], 1000 * seconds[-1], len(seconds)))


async def mixed(gateway=False):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 65_536), hard))
    prefix, backends = ("b__", {"b": as_backend(command())}) if gateway else ("", None)
    async with Program(stdio=False, backends=backends, tokens={token(n): n for n in NAMES}) as program:
        greed, p99s = Greed(program, prefix), []
        await greed.send(await greed.connect(), greed.tool("crowd", "echo"))
        async with modest(program, prefix, p99s):
            crowd = [asyncio.create_task(greed.crowd()) for _ in range(IN_FLIGHT)]
            ended, _ = await asyncio.wait(crowd, timeout=5, return_when=asyncio.FIRST_COMPLETED)
            for task in crowd:
                task.result() if task in ended else task.cancel()
        greed.leave()
        program.mark()
        async with modest(program, prefix, p99s):
            await greed.values()
            await greed.uris()
            await asyncio.gather(greed.deaf(), greed.sessions(), greed.tasks())
            await greed.calls()
            await asyncio.gather(greed.listens(), greed.uploads())
            await greed.heavy()
            await asyncio.sleep(3)  # Now everything is full at once.
        growth = program.growth()
        require("limit server_bytes" in program.log(), "no unread output was dropped")
        greed.leave()
    (ordinary, _, _), (p99, slowest, count) = p99s
    outcome = f"{count:,} modest calls, p99 {p99:.0f} ms against {ordinary:.0f}, at most {slowest:.0f}"
    require(p99 <= SLOWER * ordinary, outcome)
    return f"{outcome}, +{growth:.0f} MiB"
