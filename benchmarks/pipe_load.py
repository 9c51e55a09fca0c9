"""A client made of raw pipes and no SDK, which treats every server alike and checks every reply."""

import contextlib
import dataclasses
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable

import orjson

from .rounds import RATE

STATELESS, HANDSHAKE = "2026-07-28", "2025-11-25"
INFO = {"name": "load", "version": "0"}
META = {
    "io.modelcontextprotocol/protocolVersion": STATELESS,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": INFO,
}
OFFER = {"protocolVersion": HANDSHAKE, "capabilities": {}, "clientInfo": INFO}
INITIALIZE = orjson.dumps({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": OFFER})
INITIALIZED = b'{"jsonrpc":"2.0","method":"notifications/initialized"}'
GREETING = INITIALIZE + b"\n" + INITIALIZED + b"\n"
P50, P99 = "p50, ms", "p99, ms"
_PATIENCE = 60
_FIRST_ID = 700_000
"""No payload has a number so large, so an id can be found in a reply by its digits."""


class BadReply(Exception):
    """A server did not do the work, so its figure would mean nothing."""


def call_template(revision, tool="echo"):
    """A line with a %d for the id and another for the text."""
    return _template(revision, "tools/call", {"name": tool, "arguments": {"text": "hello %d"}})


def _template(revision, method, params):
    params = orjson.dumps(params | {"_meta": META} if revision == STATELESS else params)
    return b'{"jsonrpc":"2.0","id":%%d,"method":"%b","params":%b}\n' % (method.encode(), params)


@dataclasses.dataclass(frozen=True)
class Echoes:
    """Calls that each have a text of their own, which must come back."""

    tool: str = "echo"

    def writer(self, revision):
        template = call_template(revision, self.tool)
        return lambda ids: b"".join([template % (id, id) for id in ids])

    def reader(self):
        return self._read

    def _read(self, line):
        reply = orjson.loads(line)
        result = reply["result"]
        right = result["content"][0]["text"] == f"hello {reply['id']}" and not result.get("isError")
        return reply["id"] if right else None


@dataclasses.dataclass(frozen=True)
class Repeats:
    """One request over and over, whose replies are long.

    To parse each would cost the load more than it costs a server to send. So once a reply `is_right`, one
    with the same bytes around its id is right too.
    """

    method: str
    params: dict
    is_right: Callable[[dict], bool]

    def writer(self, revision):
        head, _, tail = _template(revision, self.method, self.params).partition(b"%d")
        return lambda ids: b"".join([piece for id in ids for piece in (head, b"%d" % id, tail)])

    def reader(self):
        head = tail = None

        def read(line):
            nonlocal head, tail
            if head and line.startswith(head) and line.endswith(tail):
                return int(line[len(head) : -len(tail)])
            reply = orjson.loads(line)
            if reply["result"].get("isError") or not self.is_right(reply["result"]):
                return None
            head, _, tail = line.partition(b"%d" % reply["id"])
            return reply["id"]

        return read


class PipeLoad:
    def __init__(self, process, revision, requests):
        self._process = process
        self._revision = revision
        self._input, self._output = process.stdin.fileno(), process.stdout.fileno()
        self._unwritten = memoryview(b"")
        self._rest = []
        self._sent = _FIRST_ID
        self._requests, self._id_if_right = requests.writer(revision), requests.reader()
        os.set_blocking(self._input, False)

    def greet(self):
        with self._watchdog(0):
            if self._revision == STATELESS:
                agreed = STATELESS in self._ask("server/discover", {"_meta": META})["supportedVersions"]
            else:
                agreed = self._ask("initialize", OFFER)["protocolVersion"] == self._revision
                self._write(INITIALIZED + b"\n")
        if not agreed:
            raise BadReply(f"{self._process.args} does not speak {self._revision}")

    def measure(self, in_flight, seconds):
        """Keep `in_flight` calls open. Each must be answered rightly, and exactly once."""
        waiting, waits = {}, []
        with self._watchdog(seconds):
            start = time.perf_counter()
            while (sending := time.perf_counter() - start < seconds) or waiting:
                if sending and len(waiting) < in_flight and not self._unwritten:
                    ids = range(self._sent + 1, self._sent + 1 + in_flight - len(waiting))
                    self._sent = ids[-1]
                    data = self._requests(ids)
                    waiting.update(dict.fromkeys(ids, time.perf_counter()))
                    self._write(data)
                lines, now = self._read(), time.perf_counter()
                for line in lines:
                    try:
                        waits.append(now - waiting.pop(self._id_if_right(line)))
                    except (ValueError, LookupError, TypeError):
                        raise BadReply(f"{self._process.args} answered {line[:300]!r}") from None
            rate = len(waits) / (time.perf_counter() - start)
        waits.sort()
        return {RATE: rate, P50: waits[len(waits) // 2] * 1e3, P99: waits[len(waits) * 99 // 100] * 1e3}

    def _ask(self, method, params):
        self._write(orjson.dumps({"jsonrpc": "2.0", "id": 0, "method": method, "params": params}) + b"\n")
        while not (lines := self._read()):
            pass
        if "result" not in (reply := orjson.loads(lines[0])):
            raise BadReply(f"{self._process.args} answered {method} with {reply}")
        return reply["result"]

    def _write(self, data):
        """Write what fits now. A server may stop reading until its own output has been read."""
        try:
            self._unwritten = memoryview(data)[os.write(self._input, data) :]
        except BlockingIOError:
            self._unwritten = memoryview(data)

    def _read(self):
        if self._unwritten:
            readable, writable, _ = select.select([self._output], [self._input], [])
            if writable:
                self._write(self._unwritten)
            if not readable:
                return []
        data = os.read(self._output, 1 << 16)
        if not data:
            raise BadReply(f"{self._process.args} exited, or stopped answering")
        whole, newline, rest = data.rpartition(b"\n")
        if not newline:
            self._rest.append(rest)
            return []
        first, newline, others = whole.partition(b"\n")
        lines, self._rest = [b"".join([*self._rest, first])], [rest]
        return lines + others.split(b"\n") if newline else lines

    @contextlib.contextmanager
    def _watchdog(self, seconds):
        """Reads block, which is the cheapest way to wait; ending a silent server ends the read."""
        timer = threading.Timer(seconds + _PATIENCE, self._process.send_signal, [signal.SIGKILL])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()


@contextlib.contextmanager
def connect(command, revision, requests=None):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            load = PipeLoad(process, revision, requests or Echoes())
            load.greet()
            yield load
        finally:
            process.kill()
