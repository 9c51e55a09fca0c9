"""Load from wrk on a server that we start on loopback. Every reply is checked."""

import contextlib
import http.client
import itertools
import math
import os
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import orjson

from tests.ports import free_port

from .pipe_load import INITIALIZE, INITIALIZED, META, P50, P99, STATELESS, BadReply
from .rounds import RATE

HOST, PORT = "127.0.0.1", "PORT"
"""`PORT` in a command stands for the port that it is to listen on."""
CONNECTIONS = 32
_SCRIPT = Path(__file__).with_name("calls.lua")
PATIENCE = 60
_FEWEST, _LONGEST_TURN = 5 * CONNECTIONS, 2
"""The calls still open when a turn ends are not counted, so a slow server is given a longer turn."""
_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}


class HttpLoad:
    def __init__(self, port, revision, tool, least=0):
        """Each reply must have `least` bytes or more."""
        self._port, self._least = port, least
        self._first_ids = itertools.count(10**8, 10**8)
        params = {"name": tool, "arguments": {"text": "hello %d"}}
        with contextlib.closing(http.client.HTTPConnection(HOST, port, PATIENCE)) as connection:
            if revision == STATELESS:
                params["_meta"] = META
                mirrored = {"Mcp-Protocol-Version": revision, "Mcp-Method": "tools/call", "Mcp-Name": tool}
                self._headers = _HEADERS | mirrored
            else:
                self._headers = shake_hands(connection, revision)
            text = orjson.dumps(params).decode()
            self._body = '{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":' + text + "}"
            # A gateway answers this one only once its backend is up.
            _post(connection, (self._body % (1, 1)).encode(), self._headers)

    def measure(self, seconds):
        """wrk counts its run in whole seconds, but it also reports when it is interrupted."""
        options = [f"-c{CONNECTIONS}", "-t1", f"-d{math.ceil(seconds)}s", "--timeout=30s", f"-s{_SCRIPT}"]
        options += [f"-H{name}: {value}" for name, value in self._headers.items()]
        url = f"http://{HOST}:{self._port}/mcp"
        command = ["wrk", *options, url, "--", str(next(self._first_ids)), self._body, str(self._least)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, errors="replace") as wrk:
            time.sleep(seconds)
            wrk.send_signal(signal.SIGINT)
            report = wrk.stdout.read()
        *counts, example = report.rpartition("counted\t")[2].split("\t", 5)
        good, failed, microseconds, p50, p99 = map(float, counts)
        if not failed and good < _FEWEST and seconds < _LONGEST_TURN:
            return self.measure(2 * seconds)
        if failed or not good:
            raise BadReply(f"{good:.0f} calls were right and {failed:.0f} were not: {example}")
        return {RATE: good / microseconds * 1e6, P50: p50 / 1e3, P99: p99 / 1e3}


def shake_hands(connection, revision):
    """Open a session, and give the headers for its requests."""
    response, body = _post(connection, INITIALIZE, _HEADERS)
    if revision.encode() not in body:
        raise BadReply(f"initialize for {revision} was answered with {body[:300]!r}")
    headers = _HEADERS | {"Mcp-Protocol-Version": revision}
    if "mcp-session-id" in response.headers:
        headers["Mcp-Session-Id"] = response.headers["mcp-session-id"]
    if (status := _post(connection, INITIALIZED, headers)[0].status) != 202:
        raise BadReply(f"the end of the handshake was answered with {status}")
    return headers


def _post(connection, body, headers):
    connection.request("POST", "/mcp", body, headers)
    response = connection.getresponse()
    return response, response.read()


@contextlib.contextmanager
def loaded(command, revision, tool="echo", least=0):
    """A contender: starts the command, and gives `measure(seconds)`."""
    with listening(command) as (_, port):
        yield HttpLoad(port, revision, tool, least).measure


@contextlib.contextmanager
def listening(command):
    """The command's process and its port."""
    port = free_port()
    words = [str(port) if word == PORT else word for word in command]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(words, stdout=log, stderr=log, start_new_session=True) as process,
    ):
        try:
            _await_listening(process, port)
            yield process, port
        except BadReply as error:
            log.seek(0)
            error.add_note(f"While {words} was running, which wrote: {log.read(2000)!r}")
            raise
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _await_listening(process, port):
    patience = time.monotonic() + PATIENCE
    while process.poll() is None and time.monotonic() < patience:
        with contextlib.suppress(ConnectionRefusedError), socket.create_connection((HOST, port)):
            return
        time.sleep(0.05)
    raise BadReply("the server did not start listening")
