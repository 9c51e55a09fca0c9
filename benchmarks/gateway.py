"""What a gateway carries: small calls, long results, calls to a backend over HTTP, and long lists."""

import contextlib
import functools
import http.client
import json
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import orjson

from tests.peers.install import find_node

from . import peers
from .http_load import HOST, PATIENCE, PORT, HttpLoad, listening, loaded
from .network import has_wrk, load_work
from .pipe_load import HANDSHAKE, META, STATELESS, BadReply
from .programs import BACKEND, COMMAND, PLAIN, SERVERS, SPEED
from .rounds import NPM_PROXY, PYPI_PROXY, Target, Work

_RELAYED = [sys.executable, str(SERVERS / "relayed.py")]
_FEW_TOOLS = [*_RELAYED, "2"]
_LONG = 100_000
_LISTS, _TOOLS = 30, 10_000
_PER_LIST, _WAIT, _SHARE = "ms of CPU a list", "ms for the call", "of the lists' time"
_BOUNDS = {_PER_LIST: 15, _SHARE: 0.5}
_HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json",
    "Mcp-Protocol-Version": STATELESS,
}
_OURS = {"ours, asyncio": PLAIN, "ours, speed": SPEED}


def _entry(command):
    return {"command": command[0], "args": command[1:]}


@contextlib.contextmanager
def _gateway(environment, entry, **settings):
    """Our gateway, with this one backend. Gives its process and its port."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as config:
        json.dump({"mcpServers": {"b": entry}, "gateway": settings}, config)
        config.flush()
        with listening([*environment, COMMAND, "gateway", config.name, "--http", PORT]) as started:
            yield started


@contextlib.contextmanager
def _to_stdio(environment, backend, revision, tool="echo", least=0):
    with _gateway(environment, _entry(backend)) as (_, port):
        yield HttpLoad(port, revision, f"b__{tool}", least).measure


@contextlib.contextmanager
def _to_http(environment, revision):
    with (
        listening([*_FEW_TOOLS, PORT]) as (_, behind),
        _gateway(environment, {"url": f"http://{HOST}:{behind}/mcp"}) as (_, port),
    ):
        yield HttpLoad(port, revision, "b__echo").measure


def _contenders(backend, **load):
    found = {name: functools.partial(_to_stdio, words, backend, **load) for name, words in _OURS.items()}
    if folder := peers.npm_proxy():
        proxy = [find_node(), folder / "node_modules" / ".bin" / "mcp-proxy", "--no-eventStore"]
        found[NPM_PROXY] = _proxy(proxy, backend, **load)
    return found


def _proxy(command, backend, **load):
    return functools.partial(loaded, [*command, "--host", HOST, "--port", PORT, "--", *backend], **load)


def _cpu_seconds(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _behind_lists(process, port, seconds):
    """The lists are asked for first, each on a connection of its own, and all are read at once.

    Any call may have changed the list, so the gateway also fetches it again, once a round.
    """

    def ask(id, method, params):
        connection = stack.enter_context(contextlib.closing(http.client.HTTPConnection(HOST, port, PATIENCE)))
        request = {"jsonrpc": "2.0", "id": id, "method": method, "params": {**params, "_meta": META}}
        headers = _HEADERS | {"Mcp-Method": method} | ({"Mcp-Name": params["name"]} if params else {})
        connection.request("POST", "/mcp", orjson.dumps(request), headers)
        return connection

    def read(connection):
        return connection.getresponse().read(), time.perf_counter() - start

    with contextlib.ExitStack() as stack, ThreadPoolExecutor(_LISTS) as readers:
        start, used = time.perf_counter(), _cpu_seconds(process)
        asked = [ask(id, "tools/list", {}) for id in range(_LISTS)]
        call = ask(_LISTS, "tools/call", {"name": "b__echo", "arguments": {"text": "hello"}})
        lists = readers.map(read, asked)
        echo, waited = read(call)
        bodies, times = zip(*lists, strict=True)
    if b'"content":[{"type":"text","text":"hello"}]' not in echo:
        raise BadReply(f"the call was answered with {echo[:300]!r}")
    if any(body.count(b'"name":"b__') != _TOOLS for body in bodies):
        raise BadReply(f"a list does not have {_TOOLS} tools")
    used = _cpu_seconds(process) - used
    return {_PER_LIST: used / _LISTS * 1e3, _WAIT: waited * 1e3, _SHARE: waited / max(times)}


@contextlib.contextmanager
def _listing(**settings):
    """One tool more than is listed, which a filter or an access rule hides."""
    entry = _entry([*_RELAYED, str(_TOOLS + 1)]) | ({} if settings else {"deny": ["read"]})
    with _gateway(SPEED, entry, **settings) as (process, port):
        HttpLoad(port, STATELESS, "b__echo")  # It waits for the backend.
        yield functools.partial(_behind_lists, process, port)


def _list_works():
    if sys.platform != "linux":
        print("The gateway's lists are left out: they read Linux's count of CPU time.", file=sys.stderr)
        return []
    ours, ruled = "ours, speed", "ours, with access rules"
    rules = [{"allow": ["*"], "deny": ["b__read"]}]
    lists = Work(
        f"gateway, a call behind {_LISTS} lists of {_TOOLS:,} tools",
        _PER_LIST,
        {ours: _listing, ruled: functools.partial(_listing, access=rules)},
        (),
        [Target(name, at_most=most, unit=unit) for name in (ours, ruled) for unit, most in _BOUNDS.items()],
    )
    return [lists]


def works():
    if not has_wrk():
        return _list_works()
    ours = "ours, speed"
    small, old = _contenders(BACKEND), {}
    if folder := peers.python_proxy():
        old[PYPI_PROXY] = _proxy([folder / "bin" / "mcp-proxy", "--log-level", "ERROR"], BACKEND)
    long = _contenders(_FEW_TOOLS, tool="read", least=_LONG)
    stdio, over_http = "ours, to stdio", "ours, to HTTP"
    backends = {
        stdio: functools.partial(_to_stdio, SPEED, _FEW_TOOLS),
        over_http: functools.partial(_to_http, SPEED),
    }
    return [
        load_work("gateway", STATELESS, small, (NPM_PROXY,), {ours: 6}),
        load_work("gateway", HANDSHAKE, small | old, (PYPI_PROXY, NPM_PROXY), {ours: 6}),
        load_work("gateway, results of 100 kB", STATELESS, long, (NPM_PROXY,), {ours: 3}),
        load_work("gateway, a backend over HTTP", STATELESS, backends, (stdio,), {over_http: 0.5}),
        *_list_works(),
    ]
