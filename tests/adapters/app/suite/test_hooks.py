"""Extensions, middleware and the lifespan."""

import contextvars

import pytest

from mcp_adapters import Context, ToolError
from mcp_core import Notified, RemoteError
from tests.adapters.waiting import eventually

from .reading import first, names

SEARCH = "com.example/search"


@pytest.fixture
def searcher(server):
    server.add_extension(SEARCH, {"depth": 2})

    @server.method("com.example/find", extension=SEARCH)
    def find(params, ctx: Context):
        ctx.notify("notifications/com.example/found", {"count": 1})
        return {"echo": params, "settings": ctx.client_extensions[SEARCH]}

    return server


def test_an_extension_is_negotiated_with_settings_in_both_directions(searcher, connect):
    client = connect(searcher, extensions={SEARCH: {"fuzzy": True}})
    events = client.events()
    assert client.server_extensions[SEARCH] == {"depth": 2}
    result = client.request("com.example/find", {"q": "a"})
    assert (result["echo"], result["settings"]) == ({"q": "a"}, {"fuzzy": True})
    notice = first(events, Notified)
    assert (notice.method, notice.params["count"]) == ("notifications/com.example/found", 1)


def test_an_extensions_method_needs_both_sides_to_declare_it(searcher, connect):
    with pytest.raises(RemoteError, match=SEARCH):
        connect(searcher).request("com.example/find")
    client = connect(searcher, extensions={SEARCH: {}})
    searcher.remove_extension(SEARCH)
    with pytest.raises(RemoteError) as caught:
        client.request("com.example/find")
    assert caught.value.code == -32601
    assert SEARCH not in connect(searcher).server_extensions


def test_a_client_changes_its_extensions_where_each_request_declares_them(searcher, connect, way):
    if way.transport == "sse":
        pytest.skip("the stateless era has no such transport")
    client = connect(searcher, revisions=["2026-07-28"])
    client.add_extension(SEARCH, {"late": True})
    assert client.request("com.example/find")["settings"] == {"late": True}
    client.remove_extension(SEARCH)
    with pytest.raises(RemoteError, match=SEARCH):
        client.request("com.example/find")


def test_a_notification_reaches_its_function_even_after_one_that_failed(server, connect, logged_errors):
    heard = []
    server.notification("notifications/com.example/seen")(lambda params: heard.append(params["id"]))
    client = connect(server)
    client.notify("notifications/com.example/seen")
    assert "KeyError" in eventually(logged_errors)
    client.notify("notifications/com.example/seen", {"id": 7})
    assert eventually(lambda: heard) == [7]


def test_middleware_nests_in_order_and_may_change_or_refuse_a_call(server, connect):
    trail = []
    server.add_tool(lambda: trail.append("handler"), name="open")
    server.add_tool(lambda: trail.append("secret"), name="secret")

    @server.middleware
    def outer(ctx, call_next):
        trail.append(f"outer {ctx.name}")
        return {**call_next(), "content": [{"type": "text", "text": "wrapped"}]}

    @server.middleware
    def inner(ctx, call_next):
        if ctx.name == "secret":
            raise ToolError("Not for you.")
        trail.append("inner")
        return call_next()

    client = connect(server)
    assert [client.call_tool(name).text for name in ("open", "secret")] == ["wrapped", "Not for you."]
    assert trail == ["outer open", "inner", "handler", "outer secret"]


def test_questions_and_context_variables_pass_through_middleware(server, connect):
    user = contextvars.ContextVar("user", default="nobody")

    @server.middleware
    def identify(ctx, call_next):
        assert user.get() == "nobody"
        user.set("ada")
        return call_next()

    @server.tool
    def greet(ctx: Context) -> str:
        return f"{ctx.sample('word', 'Greet.').text} {user.get()}"

    assert connect(server, on_sample=lambda params: "hello").call_tool("greet").text == "hello ada"


def test_a_call_is_cancelled_quietly_through_middleware(server, connect, gate):
    contexts, left = [], []

    @server.middleware
    def watch(ctx, call_next):
        try:
            return call_next()
        finally:
            left.append(ctx.name)

    @server.tool
    def wait(ctx: Context):
        contexts.append(ctx)
        gate.wait()

    call = connect(server).start_tool("wait")
    eventually(lambda: contexts)
    call.cancel()
    eventually(lambda: contexts[0].cancelled)
    gate.set()
    assert eventually(lambda: left) == ["wait"]


def test_one_lifespan_serves_every_client_and_may_add_tools(server, connect):
    entries = []

    def pool(ctx: Context) -> str:
        return ctx.lifespan

    @server.lifespan
    def lifespan(server):
        entries.append(server)
        server.add_tool(pool)
        yield "the pool"

    for client in (connect(server), connect(server)):
        assert names(client.tools()) == ["pool"]
        assert client.call_tool("pool").text == "the pool"
    assert entries == [server]
