"""Event types from typed functions, and both clients' subscriptions."""

import enum
import json
import subprocess
import sys
from dataclasses import dataclass

import anyio
import pytest

from mcp_adapters import Client, Server, threads
from mcp_core import Misuse, Principal, RemoteError
from mcp_core.extensions.events.client import EventReceived, EventsMissed, SubscriptionEnded
from tests import peers
from tests.adapters.http_server.hosting import hosted


class Outcome(enum.Enum):
    PASSED, FAILED = "passed", "failed"


@dataclass
class Build:
    number: int
    outcome: Outcome = Outcome.FAILED


def make(**options):
    server = Server("ci", **options)

    @server.event(name="build.done")
    def done(build: Build, principal: Principal | None, outcome: Outcome | None = None) -> bool:
        """A build has ended."""
        return 1 / build.number > 0 and principal is None and outcome in (None, build.outcome)

    return server, done


def take(events, count):
    found = []
    while len(found) < count:
        event = events.get(20)
        found += [event] if isinstance(event, EventReceived | EventsMissed | SubscriptionEnded) else []
    return found


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_an_agent_loop_wakes_on_events_from_a_task_and_a_thread(anyio_backend):
    server, done = make()
    async with Client(server) as client:
        events, got = client.events(), []
        await client.subscribe_events("build.done", {"outcome": Outcome.FAILED})
        done.emit(Build(1))
        done.emit(Build(2, Outcome.PASSED))
        await anyio.to_thread.run_sync(lambda: done.emit(Build(3), id="three"))
        while len(got) < 2:
            event = await events.get(20)
            got += [event] if isinstance(event, EventReceived) else []
    assert [event.data for event in got] == [{"number": n, "outcome": "failed"} for n in (1, 3)]
    assert got[1].id == "three"


def test_the_list_has_both_schemas_and_stays_true():
    server, done = make()
    with threads.Client(server) as client:
        [listed] = client.event_types()
        assert listed["description"] == "A build has ended."
        assert list(listed["inputSchema"]["properties"]) == ["outcome"]
        assert list(listed["payloadSchema"]["properties"]) == ["number", "outcome"]
        server.add_tool(lambda: done.remove(), name="retire")
        client.call_tool("retire")
        assert client.event_types() == []
        with pytest.raises(RemoteError, match="Unknown event type"):
            client.subscribe_events("build.done")


def test_a_replay_waits_for_the_first_reader():
    server, done = make()
    with threads.Client(server) as client:
        cursor = client.request("events/poll", {"name": "build.done"})["cursor"]
        done.emit(Build(1))
        client.subscribe_events("build.done", cursor=cursor, mode="poll")
        client.ping()
        assert take(client.events(), 1)[0].data["number"] == 1


def test_a_function_that_fails_is_logged_and_the_subscriber_hears_of_the_gap(logged_errors):
    server, done = make()
    with threads.Client(server) as client:
        events = client.events()
        client.subscribe_events("build.done")
        for number in (0, 1):
            done.emit(Build(number))
        assert [type(event) for event in take(events, 2)] == [EventsMissed, EventReceived]
    assert "ZeroDivisionError" in logged_errors()


def test_a_mount_carries_event_types_live_under_its_prefix():
    (inner, done), middle, outer = make(), Server("middle"), Server("outer")
    middle.mount(inner, "ci")
    outer.event(started)  # A client learns of the extension only as it connects.
    with threads.Client(outer) as client:
        outer.mount(middle, "acme")
        events = client.events()
        client.subscribe_events("acme__ci__build.done", {"outcome": "failed"})
        done.emit(Build(1, Outcome.PASSED))
        done.emit(Build(2))
        [event] = take(events, 1)
        assert (event.name, event.data["number"]) == ("acme__ci__build.done", 2)
        inner.event(started)
        done.remove()
        assert isinstance(take(events, 1)[0], SubscriptionEnded)
        names = [each["name"] for each in client.event_types(refresh=True)]
        assert names == ["acme__ci__started", "started"]


def started(build: Build): ...


def test_a_mounted_servers_rule_binds_its_own_event_types_and_names_may_not_clash():
    (inner, _), outer = make(), Server("outer")
    inner.visible(lambda principal, kind, item: item["name"] == "other")
    outer.event(started)
    outer.mount(inner)
    inner.event(name="other")(started)
    for clash in (
        lambda: inner.event(started),
        lambda: outer.event(name="other")(started),
        lambda: outer.mount(make()[0]),
    ):
        with pytest.raises(Misuse, match="mounted"):
            clash()
    with threads.Client(outer) as client:
        assert [each["name"] for each in client.event_types()] == ["other", "started"]
        with pytest.raises(RemoteError, match="Unknown event type"):
            client.subscribe_events("build.done")


@pytest.mark.parametrize(
    ("host", "scheme"), [("starlette", "http"), ("flask", "http"), ("starlette", "ws"), ("threads", "ws")]
)
def test_events_are_pushed_and_polled_under_asgi_wsgi_and_websocket(host, scheme):
    server, done = make()
    with hosted(host, server) as url, threads.Client(url.replace("http", scheme) + "/mcp") as client:
        events = client.events()
        pushed = client.subscribe_events("build.done")
        cursor = pushed.cursor
        done.emit(Build(1))
        assert take(events, 1)[0].subscription is pushed and pushed.mode == "push"
        polled = client.subscribe_events("build.done", cursor=cursor, mode="poll")
        assert take(events, 1)[0].subscription is polled


def test_a_group_keeps_a_members_events_for_its_next_reader():
    server, done = make()
    with threads.ClientGroup({"ci": server}) as group:
        client = group.servers["ci"].client
        own = client.events()
        client.subscribe_events("build.done")
        done.emit(Build(1))
        [event] = take(own, 1)
        client.ping()
        assert group.events().get(20) == ("ci", event)


def test_both_traces_of_a_subscription_replay(tmp_path):
    server, done = make(trace=tmp_path / "server.trace")
    with threads.Client(server, trace=tmp_path / "client.trace") as client:
        events = client.events()
        client.subscribe_events("build.done")
        done.emit(Build(1))
        take(events, 1)
    for name in ("client", "server"):
        command = [sys.executable, "-m", "mcp_adapters.cli", "replay", tmp_path / f"{name}.trace"]
        replay = subprocess.run(command, capture_output=True, text=True)
        assert replay.returncode == 0 and "notifications/events/event" in replay.stdout, replay.stderr


def test_mistakes_are_refused_where_they_are_made():
    server, done = make()

    async def awaited(build: Build): ...
    def scalar(number: int): ...

    for error, act in [
        (Misuse, lambda: done.emit({"number": "one"})),
        (TypeError, lambda: server.event(awaited)),
        (TypeError, lambda: server.event(lambda: None)),
        (Misuse, lambda: server.event(scalar)),
        (TypeError, lambda: server.event(kept=1)(scalar)),
    ]:
        with pytest.raises(error):
            act()


def test_watch_follows_an_event_type_with_its_arguments():
    program = peers.script("our_events.py")[-1]
    source = (
        f"import runpy, threading, time; g = runpy.run_path({program!r})\n"
        "def work():\n"
        "    for n in range(10**4): g['emit']([n]); time.sleep(0.01)\n"
        "threading.Thread(target=work, daemon=True).start(); g['server'].run()"
    )
    options = ["--json", "--revision", "2026-07-28", "--event", "tick", "--event-args", '{"every": 3}']
    command = [
        sys.executable,
        "-m",
        "mcp_adapters.cli",
        "watch",
        *options,
        "--",
        sys.executable,
        "-c",
        source,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        events = (record for record in map(json.loads, watch.stdout) if record["kind"] == "event")
        first, second = next(events)["data"]["n"], next(events)["data"]["n"]
        watch.stdout.close()
    assert (first % 3, second) == (0, first + 3)
