"""What only the blocking client has to get right. The rest is in the shared suite."""

import asyncio
import concurrent.futures
import inspect
import logging
import socket
import ssl
import threading
import time

import anyio
import pytest
import trustme

import mcp_adapters.aio.client
from mcp_adapters import Context, Limits
from mcp_adapters.sockets import listen
from mcp_adapters.threads import Client
from mcp_adapters.threads.network import ClientStream, Site
from mcp_adapters.threads.runtime import serving
from mcp_core import CallCancelled, CallTimeout, ConnectionLost, Misuse, RemoteError
from tests.adapters.waiting import MAX_WAIT, eventually

from .served import echo


@pytest.mark.parametrize("name", ["Client", "ToolCall", "Events"])
def test_it_has_the_names_and_signatures_of_the_async_client(name):
    def surface(module):
        return {
            name: inspect.signature(member).parameters if callable(member) else None
            for name, member in inspect.getmembers(getattr(module, name))
            if name[0] != "_"
        }

    awaited, blocking = surface(mcp_adapters.aio.client), surface(mcp_adapters.threads.client)
    only_futures = set(dir(concurrent.futures.Future)) - {"cancel", "done", "result"}
    assert awaited and awaited == {key: value for key, value in blocking.items() if key not in only_futures}


def test_closing_leaves_no_thread_behind(server):
    server.add_tool(echo)
    before = set(threading.enumerate())
    with Client(server) as client:
        assert client.call_tool("echo", {"text": "a"}).text == "a"
    assert set(threading.enumerate()) <= before


def test_it_refuses_calls_before_it_connects_and_a_second_connection(server):
    client = Client(server)
    with pytest.raises(Misuse, match="not connected"):
        client.ping()
    with client, pytest.raises(Misuse, match="connects once"):
        client.connect()
    client.close()


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_it_works_inside_a_running_loop(server, backend):
    async def main():
        with Client(server) as client:
            return client.call_tool("echo", {"text": "inside"}).text

    server.add_tool(echo)
    assert anyio.run(main, backend=backend) == "inside"


def test_background_calls_are_futures_to_the_standard_library(server, waits):
    async def awaited(call):
        return await asyncio.wrap_future(call)

    server.add_tool(echo)
    with Client(server) as client:
        slow, quick, bad = (client.start_tool(*call) for call in (["wait"], ["echo", {"text": "a"}], ["no"]))
        assert concurrent.futures.wait([quick, bad], MAX_WAIT).done == {quick, bad}
        assert asyncio.run(awaited(client.start_tool("echo", {"text": "b"}))).text == "b"
        assert isinstance(bad.exception(), RemoteError)
        assert (quick.cancel(), quick.result().text) == (False, "a")
        eventually(lambda: waits)
        with pytest.raises(TimeoutError):
            slow.result(0.01)
        assert (slow.running(), slow.status, waits[0].cancelled) == (True, "working", False)
        assert (slow.cancel(), slow.cancelled(), slow.done(), slow.status) == (True, True, True, "cancelled")
        for kind in (concurrent.futures.CancelledError, CallCancelled):
            with pytest.raises(kind):
                slow.result()
        assert list(concurrent.futures.as_completed([slow], MAX_WAIT)) == [slow]
        eventually(lambda: waits[0].cancelled)


def test_a_futures_callbacks_run_in_order_and_may_call_the_client(server):
    trail, added = [], threading.Event()

    @server.tool
    def count(ctx: Context):
        added.wait(MAX_WAIT)
        ctx.progress(1)
        ctx.progress(2)

    def note(text):
        trail.append(client.call_tool("echo", {"text": text}).text)

    server.add_tool(echo)
    with Client(server) as client:
        call = client.start_tool("count", on_progress=lambda report: note(str(report.progress)))
        call.add_done_callback(lambda call: note(call.status))
        call.add_done_callback(lambda call: client.close() or trail.append("closed"))
        added.set()
        eventually(lambda: "closed" in trail)
    assert trail == ["1", "2", "completed", "closed"]


def test_a_progress_callback_that_raises_cancels_its_call(server, waits):
    with Client(server) as client:
        with pytest.raises(ZeroDivisionError):
            client.call_tool("wait", on_progress=lambda report: 1 / 0)
        eventually(lambda: waits[0].cancelled)


def test_closing_from_another_thread_ends_calls_and_events(server, waits):
    with concurrent.futures.ThreadPoolExecutor() as pool, Client(server) as client:
        call, events = pool.submit(client.call_tool, "wait"), pool.submit(list, client.events())
        eventually(lambda: waits)
        client.close()
        assert isinstance(call.exception(MAX_WAIT), CallCancelled)
        assert events.result(MAX_WAIT)


def test_another_thread_can_end_a_wait_for_events(server):
    with Client(server) as client:
        events = client.events()
        threading.Timer(0.05, events.close).start()
        list(events)
        assert events.get(0) is None


def test_async_callbacks_are_refused(server, waits, logged_errors):
    async def callback(argument):
        return "never"

    @server.tool
    def ask(ctx: Context) -> str:
        return ctx.sample("word", "Say.").text

    for name in ("on_elicit", "on_sample"):
        with pytest.raises(Misuse, match=f"{name} is async"):
            Client(server, **{name: callback}).connect()
    with Client(server, on_sample=lambda params: callback(params)) as client:
        with pytest.raises(Misuse, match="on_progress is async"):
            client.call_tool("wait", on_progress=callback)
        with pytest.raises(mcp_adapters.McpError):
            client.call_tool("ask")
    assert "sampling is async" in logged_errors()
    assert not waits


def test_the_applications_code_never_runs_under_the_cores_lock(server, caplog):
    """Each piece of it takes that lock, so it would hang otherwise."""
    trail = []

    def touch(what):
        client._driver.take(lambda now: trail.append(what))

    def roots():
        touch("roots")
        yield "file:///a"

    class Handler(logging.Handler):
        def emit(self, record):
            touch("log")
            with pytest.raises(Misuse, match="log handler"):
                client.ping()

    @server.tool
    def work(ctx: Context):
        ctx.sample("word", "Say.")
        ctx.info("working")
        ctx.progress(1)

    logger, handler = logging.getLogger("mcp_adapters.remote"), Handler()
    logger.addHandler(handler)
    try:
        client = Client(server, on_sample=lambda params: touch("sample") or "word")
        with caplog.at_level(logging.INFO, logger.name), client:
            client.set_roots(roots())
            client.start_tool("work", on_progress=lambda report: touch("progress")).result()
    finally:
        logger.removeHandler(handler)
    assert trail == ["roots", "sample", "log", "progress"]


def test_a_start_that_hangs_does_not_hold_up_the_close(server):
    gate, trail = threading.Event(), []

    @server.lifespan
    def lifespan():
        gate.wait()
        yield
        trail.append("cleaned up")

    with pytest.raises((CallTimeout, ConnectionLost)):
        Client(server, limits=Limits(start_timeout=0.05)).connect()
    gate.set()
    eventually(lambda: trail)


def test_a_refused_connection_names_its_cause():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionLost, match="refused"):
            Client(f"http://127.0.0.1:{reserved.getsockname()[1]}/mcp").connect()


def test_a_call_is_not_written_to_a_kept_connection_that_has_ended(server, monkeypatch):
    """The reader is made slow to see the end, as it is on a busy machine."""
    receive = ClientStream.receive
    monkeypatch.setattr(ClientStream, "receive", lambda stream: receive(stream) or time.sleep(0.5) or b"")
    server.add_tool(echo)
    listener, origin = listen(0)
    with listener, serving(server) as runtime:
        site = Site(runtime, listener, None)
        with site, Client(f"{origin}/mcp") as client:
            client.ping()
            runtime.submit(lambda now: [connection.abort() for connection in list(site._http.connections)])
            eventually(lambda: not site._connections)
            assert client.request("tools/call", {"name": "echo", "arguments": {"text": "a"}})["content"]


@pytest.mark.parametrize("scheme", ["https", "wss"])
def test_tls_is_verified_and_carries_large_messages_both_ways_at_once(server, scheme, tmp_path):
    import uvicorn

    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    server.add_tool(echo)
    host = uvicorn.Server(uvicorn.Config(server.asgi_app(), ssl_certfile=tmp_path / "pem", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"{scheme}://127.0.0.1:{listener.getsockname()[1]}/mcp"
        thread = threading.Thread(target=host.run, args=([listener],))
        thread.start()
        try:
            with Client(url, tls=trust) as client:
                texts = [letter * 1_000_000 for letter in "abcdef"]
                calls = [client.start_tool("echo", {"text": text}) for text in texts]
                assert [call.result().text for call in calls] == texts
            with pytest.raises(ConnectionLost, match="not trusted"):
                Client(url).connect()
        finally:
            host.should_exit = True
            thread.join(MAX_WAIT)
