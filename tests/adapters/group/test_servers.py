"""Servers that are slow, die, come and go."""

import asyncio
import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

import mcp_adapters
from mcp_adapters import (
    CallCancelled,
    CatalogChanged,
    Connected,
    ConnectionLost,
    Disconnected,
    Limits,
    Misuse,
    Overflow,
    RemoteError,
    ResourceUpdated,
    Server,
    threads,
)
from mcp_adapters.sockets import listen
from mcp_adapters.threads.network import Site
from mcp_adapters.threads.runtime import serving
from tests.ports import free_port

from .conftest import NEW, OLD, PATIENT, SILENT, eventually, groups, names, next_event, shop

MORTAL = """
import os
from mcp_adapters import Server
server = Server("mortal")
server.tool(lambda: os.getpid(), name="pid")
server.tool(lambda: os._exit(3), name="die")
server.run(backend="threads")
"""


def states(group):
    return {name: server.state for name, server in group.servers.items()}


def test_a_server_that_never_starts_delays_no_call_and_the_list_says_so(make):
    group = make({"a": shop("a"), "silent": SILENT}, limits=Limits(backend_wait=3600, probe_timeout=3600))
    assert group.call_tool("a__who").text == "a"
    assert group.read_resource("notes://today").contents[0].text == "today at a"
    tools = group.tools(timeout=0.05)
    assert (names(tools), tools.stale) == (["a__who"], True)
    assert states(group) == {"a": "up", "silent": "starting"}
    group.remove("silent")
    assert not group.tools().stale


def test_a_list_waits_for_a_starting_server_only_as_long_as_the_limit(make):
    limits = Limits(backend_wait=0.05, group_wait=3600, start_timeout=3600, probe_timeout=3600)
    assert make({"silent": SILENT}, limits=limits).tools().stale


def test_a_server_that_cannot_start_is_down_with_its_error_and_nobody_waits(make):
    group = make({"a": shop("a"), "gone": ["/no/such/program"]}, limits=Limits(backend_wait=3600))
    tools = group.tools()
    assert (names(tools), tools.stale) == (["a__who"], True)
    gone = group.servers["gone"]
    assert gone.state == "down" and "/no/such/program" in str(gone.last_error)
    with pytest.raises(ConnectionLost, match="/no/such/program"):
        group.call_tool("gone__anything")


def test_a_crash_fails_the_call_and_the_server_comes_back(runtime):
    with groups(runtime) as make:
        group = make({"a": shop("a"), "m": [sys.executable, "-c", MORTAL]})
        before, first, events = group.tools(), group.call_tool("m__pid").text, group.events()
        with pytest.raises(ConnectionLost):
            group.call_tool("m__die")
        assert next_event(events, Disconnected).server == "m"
        assert group.tools().version == before.version
        assert next_event(events, Connected).server == "m"
        second = group.call_tool("m__pid").text
        assert states(group) == {"a": "up", "m": "up"}
        assert isinstance(group.servers["m"].last_error, ConnectionLost)
        group.restart("m")
        third = group.call_tool("m__pid").text
        assert len({first, second, third}) == 3
    for pid in (second, third) if os.name == "posix" else ():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


def test_an_http_server_that_goes_is_down_and_out_of_the_lists_until_it_returns(make):
    listener, origin = listen(port := free_port())
    with listener, serving(shop("web")) as running, Site(running, listener, None):
        group = make({"a": shop("a"), "web": f"{origin}/mcp"})
        assert names(group.tools()) == ["a__who", "web__who"]
    eventually(lambda: names(group.tools(refresh=True)) == ["a__who"])
    assert group.tools().stale and group.servers["web"].state == "down"
    with pytest.raises(ConnectionLost):
        group.call_tool("web__who")
    with socket.create_server(("127.0.0.1", port)) as again, serving(shop("web")) as running:
        again.setblocking(False)
        with Site(running, again, None):
            eventually(lambda: not group.tools().stale)
            assert names(group.tools()) == ["a__who", "web__who"]
            group.close()


def test_servers_are_added_and_removed_with_events(make, gate):
    group, busy = make({}), Server("busy")
    busy.tool(lambda: gate.wait(), name="wait")
    events = group.events()
    assert group.tools() == [] and not group.tools().stale
    group.add("b", busy)
    assert names(group.tools()) == ["b__wait"]
    assert next_event(events, CatalogChanged) == ("b", CatalogChanged("tools", ["b__wait"], [], [], True))
    with pytest.raises(Misuse, match="already"):
        group.add("b", busy)
    call = group.start_tool("b__wait")
    threading.Timer(0.1, gate.set).start()
    group.remove("b")
    with pytest.raises(CallCancelled):
        call.result(30)
    assert next_event(events, CatalogChanged) == ("b", CatalogChanged("tools", [], ["b__wait"], []))
    assert group.servers == {} and group.tools() == []
    with pytest.raises(RemoteError, match="Unknown tool"):
        group.call_tool("b__wait")
    for method in (group.remove, group.restart):
        with pytest.raises(Misuse, match="no server named"):
            method("b")


def test_a_restart_keeps_the_lists_and_the_subscriptions(make):
    server = shop("a")
    group = make({"a": server})
    group.subscribe("notes://today")
    version, events = group.tools().version, group.events()
    group.restart("a")
    assert next_event(events, Connected).server == "a"
    assert group.tools().version == version

    def heard():
        server.resource_updated("notes://today")
        try:
            return events.get(0.1) == ("a", ResourceUpdated("notes://today"))
        except TimeoutError:
            return False

    eventually(heard)


def test_calls_and_lists_from_many_threads_survive_restarts(make):
    group = make({"a": shop("a"), "b": shop("b")})
    group.tools()

    def work(number):
        if number % 5 == 0:
            return group.restart("b")
        assert names(group.tools()) == ["a__who", "b__who"]
        assert group.call_tool("a__who").text == "a"
        try:
            assert group.call_tool("b__who").text == "b"
        except CallCancelled:
            return None

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(60)))
    assert group.call_tool("b__who").text == "b"


def test_roots_and_the_log_level_reach_servers_that_come_later(make, tmp_path):
    def rooted():
        server = Server("rooted")

        @server.tool
        def roots(ctx: mcp_adapters.BlockingContext) -> str:
            ctx.log("debug", "asked")
            return ctx.roots()[0].uri

        return server

    group = make({"a": rooted()})
    group.set_roots([tmp_path])
    group.set_log_level("debug")
    group.add("b", rooted())
    events = group.events()
    for name in "ab":
        assert group.call_tool(f"{name}__roots").text == tmp_path.resolve().as_uri()
        assert next_event(events, mcp_adapters.Logged, name).event.level == "debug"


def test_a_reader_that_lags_gets_an_overflow_and_closing_ends_the_stream(make):
    group = make({"a": shop("a")}, limits=Limits(events=2))
    events = group.events()
    for _ in range(3):
        group.call_tool("a__who")
    group.close()
    first, *rest = events
    assert first.server is None and isinstance(first.event, Overflow)
    assert [each.server for each in rest] == ["a", "a"]
    with pytest.raises(Misuse, match="not connected"):
        group.tools()


def test_the_blocking_group_is_entered_again_and_leaves_a_client_that_was_open():
    with threads.Client(shop("own")) as own:
        group = threads.ClientGroup({"a": shop("a"), "own": own}, limits=PATIENT)
        for _ in range(2):
            with group:
                with group:
                    assert (names(tools := group.tools()), tools.version) == (["a__who", "own__who"], 1)
                assert group.call_tool("own__who").text == "own"
            assert states(group) == {"a": "closed", "own": "closed"}
        assert group.servers["a"].last_error is None
        assert own.call_tool("who").text == "own"
        with group:
            own.close()
            assert group.servers["own"].state == "down"
            group.restart("own")
            assert group.call_tool("own__who").text == "own"


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_the_async_group_is_entered_by_overlapping_runs_and_on_another_loop(backend):
    group = mcp_adapters.ClientGroup({"a": shop("a"), "b": shop("b")}, limits=PATIENT)

    async def run(turns):
        for _ in range(turns):
            await anyio.lowlevel.checkpoint()
        async with group:
            assert names(await group.tools()) == ["a__who", "b__who"]
            assert (await group.call_tool("b__who")).text == "b"

    async def main():
        async with anyio.create_task_group() as tasks:
            for turns in (0, 1, 30, 60, 90, 120, 200):
                tasks.start_soon(run, turns)
        with anyio.CancelScope() as scope:
            async with group:
                scope.cancel()
                await group.tools()
        assert scope.cancelled_caught

    for _ in range(2):
        anyio.run(main, backend=backend)
        assert states(group) == {"a": "closed", "b": "closed"}


@pytest.mark.parametrize(
    ("servers", "options", "words"),
    [
        (["a"], {}, "a dict of targets"),
        ({"": "x"}, {}, "not empty"),
        ({"a": 3}, {}, "a: a target is"),
        ({"a": mcp_adapters.Client("x")}, {}, "blocking clients"),
        (dict.fromkeys("ab", threads.Client("x")), {}, "under another name"),
        ({}, {"headers": {"Authorization": "x"}}, "headers is for one server"),
        ({}, {"revisions": [NEW, "1999"]}, "1999"),
        ({}, {"name_length": 3}, "name_length"),
    ],
)
def test_a_mistake_is_refused_when_the_group_is_made(servers, options, words):
    with pytest.raises(Misuse, match=words):
        threads.ClientGroup(servers, **options)


HANGS = """
import json, sys
for line in sys.stdin:
    message = json.loads(line)
    if message["method"] == "tools/call":
        sys.stdin.read()
    elif "id" in message:
        tools = [{"name": "hang", "inputSchema": {"type": "object"}}]
        info = {"protocolVersion": "2025-11-25", "serverInfo": {"name": "h", "version": "0"}}
        result = {**info, "capabilities": {"tools": {}}, "tools": tools}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


def test_a_server_that_hangs_keeps_its_tools_in_a_stale_list(runtime):
    limits = Limits(backend_wait=0.001, group_wait=0.05, probe_timeout=3600, call_timeout=3600)
    with groups(runtime, revisions=["2025-11-25"], limits=limits) as make:
        group = make({"a": shop("a"), "h": [sys.executable, "-S", "-c", HANGS]})
        assert not group.tools(timeout=60).stale
        call = group.start_tool("h__hang")
        for _ in range(3):
            assert (names(tools := group.tools()), tools.stale) == (["a__who", "h__hang"], True)
        assert group.call_tool("a__who").text == "a" and not call.done()
        group.restart("h")
        assert not group.tools(timeout=60).stale


def test_a_group_warns_once_for_all_its_servers_of_a_callback_that_it_did_not_declare(runtime, caplog):
    with groups(runtime, revisions=[OLD]) as make:
        group = make({name: shop(name) for name in "ab"})
        for tool in names(group.tools()):
            group.call_tool(tool, on_elicit=print)
    [warning] = [message for message in caplog.messages if "on_elicit=True" in message]
    assert "the group" in warning


def test_a_run_that_is_cancelled_while_it_starts_the_group_leaves_it_open_for_another():
    group = mcp_adapters.ClientGroup({"a": shop("a"), "b": shop("b")}, limits=PATIENT)

    async def run():
        async with group:
            return names(await group.tools())

    async def main():
        entered = asyncio.Event()
        last = asyncio.create_task(leave(entered))
        await entered.wait()
        await asyncio.sleep(0)  # The clients are closing now, so the next run has to wait to start them.
        first, second = asyncio.create_task(run()), asyncio.create_task(run())
        await asyncio.sleep(0)
        assert states(group) == {"a": "starting", "b": "closed"}
        first.cancel()
        assert await second == ["a__who", "b__who"]
        await last
        assert first.cancelled()

    async def leave(entered):
        async with group:
            await group.tools()
            entered.set()

    asyncio.run(main())
    assert states(group) == {"a": "closed", "b": "closed"}
