"""Events with the official TypeScript SDK, as a client and as a server, directly and through the gateway."""

import contextlib
import json
import subprocess

import pytest

from mcp_adapters.threads import Client
from mcp_core import Violation
from mcp_core.extensions.events.client import EventReceived, EventsMissed, SubscriptionEnded
from tests import peers
from tests.adapters.gateway.running import entry, http_gateway, save
from tests.adapters.http_client.programs import running
from tests.ports import free_port

ROUTES = ["stdio", "http", "gateway"]


@contextlib.contextmanager
def reached(program, route, folder):
    """A client's target, and the prefix of the server's names there."""
    command, port = peers.script(program), free_port()
    url = f"http://127.0.0.1:{port}/mcp"
    if route == "stdio":
        yield command, ""
    elif route == "http":
        with running([*command, "--http", str(port)], port):
            yield [url], ""
    else:
        with http_gateway(save(folder / "servers.json", a=entry(command), b=entry(command))) as url:
            yield [url], "b__"


@pytest.mark.parametrize("mode", ["push", "poll"])
@pytest.mark.parametrize("route", ROUTES)
def test_the_typescript_client_follows_our_events(route, mode, tmp_path):
    with reached("our_events.py", route, tmp_path) as (target, prefix):
        command = peers.script("ts_events_client.cjs", mode, prefix, *target)
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "names": ["a__tick", "b__tick"] if prefix else ["tick"],
        "live": [2, 4],
        "replayed": [1, 2, 3, 4],
        "gaps": 1,
        "ended": -32023,
        "errors": [],
    }


@pytest.mark.parametrize("mode", ["push", "poll"])
@pytest.mark.parametrize("route", ROUTES)
def test_our_client_follows_the_typescript_servers_events(route, mode, tmp_path):
    def take(count, kind=EventReceived):
        found = []
        while len(found) < count:
            event = events.get(30)
            assert not isinstance(event, Violation), event
            found += [event] if isinstance(event, kind) else []
        return found

    with (
        reached("ts_events_server.cjs", route, tmp_path) as (target, prefix),
        Client(target[0] if len(target) == 1 else target) as client,
    ):
        events, name = client.events(), f"{prefix}tick"
        assert name in [each["name"] for each in client.event_types()]
        even = client.subscribe_events(name, {"every": 2}, mode=mode)
        cursor = even.cursor
        client.call_tool(f"{prefix}emit", {"numbers": [1, 2, 3, 4]})
        assert [(event.name, event.data["n"]) for event in take(2)] == [(name, 2), (name, 4)]
        client.unsubscribe_events(even)
        client.subscribe_events(name, cursor=cursor, mode=mode)
        assert [event.data["n"] for event in take(4)] == [1, 2, 3, 4]
        late = client.subscribe_events(name, cursor=cursor, max_age=0, mode=mode)
        assert take(1, EventsMissed)[0].subscription is late
        client.call_tool(f"{prefix}retire")
        assert [ended.error.code for ended in take(2, SubscriptionEnded)] == [-32023] * 2
