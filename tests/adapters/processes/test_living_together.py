"""A server beside other processes: those that its handlers start, and a parent that neglects it."""

import contextlib
import json
import os
import re
import resource
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.adapters.gateway.running import PATIENT
from tests.adapters.stores.programs import command, until
from tests.adapters.stores.wire import META, STATELESS, Visitor, text

from .running import alive

FORKING = str(Path(__file__).with_name("forking.py"))
RUNTIMES = ["asyncio", "uvloop", "trio", "threads"]


class Running:
    """A process whose standard error is a pipe that only the test may read."""

    def __init__(self, process, http):
        self.process = process
        self.url = None
        while http and not (self.url or "").endswith("/mcp"):
            self.url = process.stderr.readline().split()[-1]

    def call(self, tool, **arguments):
        if self.url:
            return Visitor(STATELESS).call(self.url, tool, **arguments)
        params = {"name": tool, "arguments": arguments, "_meta": META}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return text(json.loads(self.process.stdout.readline())["result"])

    def connect(self):
        return socket.create_connection(("127.0.0.1", urlsplit(self.url).port), 15)


@contextlib.contextmanager
def started(arguments, http, limits="true", **env):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    shell = ["sh", "-c", f'{limits} && exec "$@"', "sh", *arguments]
    with subprocess.Popen(shell, **pipes, text=True, env=os.environ | env, start_new_session=True) as process:
        try:
            yield Running(process, http)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def serving(runtime, http, limits="true", **env):
    arguments = [sys.executable, FORKING, runtime.replace("uvloop", "asyncio"), *["0"] * http]
    return started(arguments, http, limits, MCP_SANSIO_SPEED=str(int(runtime == "uvloop")), **env)


def gateway(folder, backend, limits="true"):
    config = folder / "config.json"
    config.write_text(json.dumps({"mcpServers": {"b": {"command": backend[0], "args": backend[1:]}}}))
    return started(command("gateway", config, "--http", 0, *PATIENT), True, limits)


@pytest.mark.parametrize("http", [False, True], ids=["stdio", "http"])
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_handlers_start_and_stop_processes_as_a_script_does(runtime, http):
    with serving(runtime, http) as server:
        for place in [""] if runtime == "threads" else ["", "_async"]:
            for _ in range(6):
                assert server.call(f"pool{place}") == "[1, 2]"
                assert server.call(f"terminate{place}") == "-15"
            assert server.call(f"executor{place}") == "[1, 2]"
            assert server.call(f"interrupt{place}") == "7"
            assert server.call(f"run{place}") == "-15"
        if runtime in ("asyncio", "uvloop"):
            assert server.call("run_by_loop") == "-15"
        for method in ("spawn", "forkserver"):
            assert server.call("pool" if http else "executor", method=method) == "[1, 2]"
            assert server.call("terminate", method=method) == "-15"
        server.process.terminate()
        assert server.process.wait(15) == 0


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_forked_child_keeps_neither_the_port_nor_a_connection(runtime):
    with serving(runtime, True) as server, server.connect() as idle:
        child = server.call("linger")
        server.process.kill()
        server.process.wait()
        assert idle.recv(1) == b""
        socket.create_server(("127.0.0.1", urlsplit(server.url).port)).close()
        assert alive(child)


@pytest.mark.parametrize("runtime", ["asyncio", "threads"])
def test_a_forked_child_does_not_keep_the_protocols_streams(runtime):
    with serving(runtime, False) as server:
        child = server.call("linger")
        server.process.stdin.close()
        assert server.process.stdout.read() == ""
        assert alive(child)


@pytest.fixture
def many_descriptors():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_the_descriptor_limit_is_raised_and_select_still_works_in_handlers(many_descriptors):
    with serving("asyncio", True, "ulimit -Sn 1024") as server, contextlib.ExitStack() as stack:
        assert int(server.call("limit")) >= 4096
        for _ in range(1100):
            stack.enter_context(server.connect())
        assert server.call("open_and_select") == "20"


@pytest.mark.parametrize("runtime", ["asyncio", "threads"])
def test_clients_cannot_take_the_last_descriptors(runtime):
    with serving(runtime, True, "ulimit -n 128") as server, contextlib.ExitStack() as stack:
        first, *rest = (stack.enter_context(server.connect()) for _ in range(140))
        assert "Cannot accept connections: Too many open files" in server.process.stderr.readline()
        params = {"name": "open_and_select", "_meta": META}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        headers = {**Visitor(STATELESS).headers, "Mcp-Method": "tools/call", "Mcp-Name": params["name"]}
        headers |= {"Host": "127.0.0.1", "Content-Length": len(body), "Connection": "close"}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        first.sendall(f"POST /mcp HTTP/1.1\r\n{head}\r\n{body}".encode())
        assert b'"text":"20"' in b"".join(iter(lambda: first.recv(4096), b""))
        for connection in rest:
            connection.close()
        assert server.call("limit") == "128"


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_server_whose_stderr_is_not_read_answers_and_stops(runtime):
    with serving(runtime, False) as server:
        assert server.call("chatter", lines=500) == "said"
        server.process.terminate()
        assert server.process.wait(15) == 0


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_every_line_of_stderr_is_either_written_or_counted_as_lost(unbuffered):
    with serving("asyncio", False, PYTHONUNBUFFERED=unbuffered) as server:
        assert server.call("chatter", lines=6000) == "said"
        written = 0
        while not (said := re.search(r"lines lost: (\d+)", line := server.process.stderr.readline())):
            written += line.endswith("x\n")
        assert 0 < int(said[1]) == 6000 - written
        server.call("chatter", lines=1)
        assert server.process.stderr.readline().startswith("chatter")


def test_a_server_that_exits_waits_for_a_reader_of_stderr_that_is_catching_up():
    with serving("asyncio", False) as server:
        assert server.call("chatter", lines=2000) == "said"
        server.process.stdin.close()
        said = ""
        while part := server.process.stderr.read(65536):
            said += part
            time.sleep(0.04)
        assert said.count("x\n") == 2000


@pytest.mark.parametrize("lateness", [0, 0.3])
def test_what_a_server_says_just_before_it_crashes_is_not_lost(lateness):
    with serving("asyncio", True) as server:
        with pytest.raises(ConnectionError):
            server.call("crash", lateness=lateness)
        assert server.process.stderr.read() == "last words\n"


def test_a_gateway_whose_stderr_is_not_read_answers_and_stops(tmp_path):
    with gateway(tmp_path, [sys.executable, FORKING, "asyncio"]) as running:
        for _ in range(3):
            assert running.call("b__chatter", lines=100) == "said"
        running.process.terminate()
        assert running.process.wait(15) == 0


def test_a_child_forked_under_uvicorn_can_be_terminated():
    with started([sys.executable, FORKING, "uvicorn"], True) as server:
        assert [server.call(name) for name in ("terminate", "terminate_async")] == ["-15"] * 2
        assert server.call("pool") == "[1, 2]"


def test_a_backend_gets_the_descriptor_limit_that_the_gateway_was_given(tmp_path):
    backend = ["sh", "-c", f'ulimit -Sn > "{tmp_path}/limit"; cat']
    with gateway(tmp_path, backend, "ulimit -Sn 1000") as running:
        assert until(lambda: (tmp_path / "limit").exists() and (tmp_path / "limit").read_text()) == "1000\n"
        if sys.platform == "linux":
            assert resource.prlimit(running.process.pid, resource.RLIMIT_NOFILE)[0] > 1000


def test_a_backend_that_ignores_everything_does_not_outlive_a_killed_gateway(tmp_path):
    pids = tmp_path / "pids"
    with gateway(tmp_path, ["sh", "-c", f'trap "" TERM; sleep 30 & echo $$ $! > "{pids}"; wait']) as running:
        family = until(lambda: pids.exists() and pids.read_text().split())
        os.killpg(running.process.pid, signal.SIGKILL)
        until(lambda: not any(map(alive, family)))
