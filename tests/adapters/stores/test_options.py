"""Choosing a store, in code and on the command line."""

import contextlib
import json
import os
import socket
import subprocess
import sys

import pytest

from mcp_adapters import MemoryStore, Server
from mcp_core import Misuse
from tests.adapters.gateway.running import PATIENT

from .programs import ROOT, command, replica, until
from .wire import STATELESS, Visitor, text

SERVED = "tests/adapters/stores/served.py"


@pytest.mark.parametrize(
    "url",
    [
        "sesame",
        ROOT / "sesame.db",
        "postgres://u:sesame@127.0.0.1/db",
        "redis://:sesame@",
        "redis://:open/sesame@127.0.0.1",
        "redis://:open#sesame@127.0.0.1",
        "redis://:open?sesame@127.0.0.1",
        "redis://[sesame",
        "redis://127.0.0.1:sesame",
        "redis://127.0.0.1?password=sesame",
        "redis://127.0.0.1?timeout=sesame",
        "redis://127.0.0.1?timeout=0",
        "redis://127.0.0.1?namespace=",
        "redis://127.0.0.1?namespace=sesame\udcef",
        "rediss://127.0.0.1?ssl_ca_certs=sesame",
        "redis://:sesame@127.0.0.1,127.0.0.1",
        "redis+sentinel://:sesame@127.0.0.1",
        "redis+sentinel://:sesame@127.0.0.1,/main",
        "redis+sentinel://127.0.0.1:1/sesame@127.0.0.1",
        "redis+cluster://:sesame@127.0.0.1/1",
        "redis+cluster://127.0.0.1?sentinel_password=sesame",
        "sqlite://sesame",
        "sqlite:///:memory:",
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(url):
    with pytest.raises(Misuse) as refusal:
        Server("test", store=url)
    assert "sesame" not in str(refusal.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "redis", None)
    monkeypatch.delitem(sys.modules, "mcp_adapters.stores.redis", raising=False)
    with pytest.raises(Misuse, match=r"pip install '\.\[redis\]'"):
        Server("test", store="redis://127.0.0.1")


def test_a_replica_cannot_be_traced(tmp_path):
    with pytest.raises(Misuse, match="cannot be traced"):
        Server("test", store=MemoryStore(shared=True), trace=tmp_path / "trace")
    assert list(tmp_path.iterdir()) == []


def test_the_default_store_loads_nothing_of_replicas():
    code = """
import sys
from mcp_adapters import Server
from mcp_adapters.threads import Client
with Client(Server("test")) as client:
    client.tools()
print([name for name in ("sqlite3", "redis", "mcp_core.replicas.cluster") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("store", "keys", "status", "cause"),
    [
        ("memcached://:sesame@127.0.0.1", "", 2, "starts with sqlite"),
        (f"sqlite:///{SERVED}.absent/store.db", "", 1, "cannot be created"),
        ("sqlite:///", "sesame", 2, "at least 16 characters"),
    ],
)
def test_the_command_names_what_is_wrong(store, keys, status, cause):
    env = {**os.environ, "MCP_SANSIO_STATE_KEYS": keys}
    arguments = command("serve", SERVED, "--http", 0, "--store", store)
    done = subprocess.run(arguments, cwd=ROOT, env=env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, cause in done.stderr, "sesame" in done.stderr) == (status, True, False)


def test_keys_from_the_environment_rotate(tmp_path):
    def serving(name, keys):
        return replica(tmp_path / name, "serve", SERVED, env={**os.environ, "MCP_SANSIO_STATE_KEYS": keys})

    def second_round(first, second):
        client = Visitor(STATELESS)
        again = {"inputResponses": {"word": {"action": "decline"}}}
        again["requestState"] = client.ask(first.url, "tools/call", name="ask")["requestState"]
        return client.request(second.url, "tools/call", name="ask", **again).last()

    with serving("old", "o" * 32) as old, serving("both", f"{'n' * 32}, {'o' * 32}") as both:
        assert text(second_round(old, both)["result"]) == "decline"
        assert "Invalid requestState" in second_round(both, old)["error"]["message"]


def test_gateways_serve_each_others_sessions(tmp_path, redis_server):
    program, *arguments = command("serve", ROOT / SERVED)
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"mcpServers": {"b": {"command": program, "args": arguments}}}))
    gateway = ["gateway", config, "--store", redis_server.url, *PATIENT]
    with replica(tmp_path / "a", *gateway) as a, replica(tmp_path / "b", *gateway) as b:
        client = Visitor().greet(a.url)
        assert client.call(b.url, "b__pid") != client.call(a.url, "b__pid")
        for child in (a, b):
            child.terminate()
        assert (a.wait(), b.wait()) == (0, 0)


@pytest.mark.parametrize("place", ["sqlite", "redis"], indirect=True)
def test_workers_forked_from_a_parent_that_used_the_store_share_a_session(place, tmp_path):
    (tmp_path / "preloaded.py").write_text(
        "from mcp_core import Save\n"
        "from tests.adapters.stores.served import app, server\n"
        "server.store.perform([Save('parent', b'', 60)])\n"
    )
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        options = ["--preload", "--workers=2", "--max-requests=3", f"--bind=fd://{listener.fileno()}"]
        gunicorn = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options, "--no-control-socket", "preloaded:app"],
            cwd=tmp_path,
            env={**os.environ, "STORE_URL": place.store(), "PYTHONPATH": str(ROOT)},
            pass_fds=[listener.fileno()],
        )
        stack.enter_context(gunicorn)
        stack.callback(gunicorn.terminate)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        client, workers = Visitor().greet(url), set()
        until(lambda: workers.add(client.call(url, "pid")) or len(workers) == 3)
