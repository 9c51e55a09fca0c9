"""What only a server on threads has to get right."""

import contextlib
import contextvars
import threading
import time

import pytest

from mcp_adapters import Context, Limits, Server
from mcp_adapters.threads import Client
from mcp_adapters.threads.runtime import serving
from mcp_core import ConnectionLost, Misuse, PipeServer, RemoteError
from tests.adapters.processes.test_as_server import call as request
from tests.adapters.waiting import eventually


async def later(text: str = ""):
    return text


async def held():
    yield


ASYNC = {
    "the tool later": lambda server: server.add_tool(later),
    "the prompt later": lambda server: server.add_prompt(later),
    "the resource n://a": lambda server: server.add_resource(later, "n://a"),
    "the resource template n://{text}": lambda server: server.add_resource(later, "n://{text}"),
    "a completion of the prompt p": lambda s: s.add_prompt(
        lambda text: text, name="p", complete={"text": later}
    ),
    "the method a.b/c": lambda server: server.method("a.b/c")(later),
    "the notification notifications/a.b/c": lambda server: server.notification("notifications/a.b/c")(later),
    "the middleware": lambda server: server.middleware(later),
    "the lifespan": lambda server: server.lifespan(contextlib.asynccontextmanager(held)),
}


@pytest.mark.parametrize("part", ASYNC)
def test_an_async_part_is_refused_by_name_when_added_and_at_every_kind_of_start(server, part):
    def refusal(act):
        with pytest.raises(Misuse) as caught:
            act()
        return str(caught.value)

    with Client(server):
        assert f"{part} is async" in refusal(lambda: ASYNC[part](server))
        server.wsgi_app()  # The refusal changed nothing.
    ASYNC[part](server)
    starts = [server.wsgi_app, Client(server).connect]
    starts += [lambda: server.run(backend="threads"), lambda: server.run(backend="threads", http=0)]
    assert all(f"{part} is async" in refusal(start) for start in starts)


def test_what_only_turns_out_to_be_async_fails_with_the_same_reason(server, logged_errors):
    server.add_tool(lambda: later(), name="sly")
    with Client(server) as client:
        assert client.call_tool("sly").is_error
    assert "later is async" in logged_errors()
    server.lifespan(lambda: contextlib.asynccontextmanager(held)())
    with pytest.raises(ConnectionLost, match="the lifespan is async"):
        Client(server).connect()


def test_the_lifespan_ends_in_its_own_thread_after_the_handlers_are_told(server, waits):
    trail = []

    @server.lifespan
    def lifespan():
        thread = threading.current_thread()
        yield
        trail.append((thread is threading.current_thread(), waits[0].cancelled))

    with Client(server) as client:
        client.start_tool("wait")
        eventually(lambda: waits)
    assert trail == [(True, True)]


def test_context_variables_do_not_leak_through_a_reused_thread(server):
    user = contextvars.ContextVar("user", default="nobody")
    server.add_tool(lambda: [user.get(), user.set("ada")][0], name="who")
    with Client(server) as client:
        assert {client.call_tool("who").text for _ in range(20)} == {"nobody"}


def test_cancelled_handlers_that_run_on_cannot_pile_up():
    server, gate, contexts = Server("test", limits=Limits(running_calls=2)), threading.Event(), []

    @server.tool
    def stuck(ctx: Context):
        contexts.append(ctx)
        gate.wait()

    with Client(server) as client:
        calls = [client.start_tool("stuck") for _ in range(2)]
        eventually(lambda: len(contexts) == 2)
        assert all(call.cancel() for call in calls)
        with pytest.raises(RemoteError, match="running_calls"):
            client.call_tool("stuck")
        gate.set()
        assert eventually(lambda: client.start_tool("stuck").exception() is None)


def test_results_do_not_pile_up_while_the_core_is_busy(server):
    """Until it has them, the core cannot tell that nobody reads them."""
    ran, ran_meanwhile = [], []

    def stay_busy(now):
        before = len(ran)
        time.sleep(0.5)
        ran_meanwhile.append(len(ran) - before)

    @server.tool
    def work(number: int):
        ran.append(number)
        if number == 0:
            runtime.driver.take(stay_busy)

    calls = b"".join(request(number, "work", number=number) for number in range(800))
    with serving(server) as runtime:
        channel = runtime.driver.take(lambda now: PipeServer(runtime.hub))
        runtime.driver.take(lambda now: channel.connection_made(now=now))
        runtime.driver.take(lambda now: channel.receive_data(calls, now=now))
        eventually(lambda: len(ran) == 800 and ran_meanwhile)
    assert ran_meanwhile[0] < 400
