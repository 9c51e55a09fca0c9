"""Lists that vary, computed lists, mounts, wire middleware and timeouts."""

import threading
import time

import pytest

from mcp_adapters import Context, ProtocolError, Server
from mcp_core import CallTimeout, CatalogChanged, RemoteError, ResourceUpdated
from tests.adapters.waiting import eventually

from .reading import first, names

OBJECT = {"type": "object"}


def echo(text: str = "hi") -> str:
    return text


def test_what_is_hidden_does_not_exist_until_the_answers_change(server, connect):
    hidden = {"secret"}
    server.add_tool(echo, name="secret")
    server.add_prompt(echo, name="secret")
    server.add_resource(lambda: "hidden", "n://secret", name="secret")
    server.add_resource(lambda key: f"no {key}", "n://{key}", name="any")
    server.visible(lambda principal, kind, item: item["name"] not in hidden)

    @server.tool
    def unlock():
        hidden.clear()
        server.visibility_changed()

    client = connect(server)
    assert (names(client.tools()), names(client.prompts())) == (["unlock"], [])
    assert client.read_resource("n://secret").text == "no secret"
    with pytest.raises(RemoteError, match="Unknown tool: secret"):
        client.call_tool("secret")
    client.call_tool("unlock")
    assert names(client.tools()) == ["secret", "unlock"]
    assert client.read_resource("n://secret").text == "hidden"


def test_a_rule_that_raises_is_logged_and_shows_nothing(server, connect, logged_errors):
    client = connect(server)
    server.visible(lambda principal, kind, item: item["missing"])
    server.add_tool(echo)
    with pytest.raises(Exception, match="could not decide"):
        client.request("tools/call", {"name": "echo"})
    client.close()
    server.visible(lambda *about: False)
    assert "KeyError: 'missing'" in logged_errors()


def rows(server, table, kind="tools"):
    def item(name):
        return {"name": name, "uri": f"row://{name}", "inputSchema": {**OBJECT, "required": ["n"]}}

    def find(key):
        return item(name) if (name := key.removeprefix("row://")) in table else None

    @server.computed(kind, find=find, run=lambda ctx: f"{ctx.name} {ctx.lifespan}")
    def page(cursor, ctx):
        start = int(cursor or 0)
        return map(item, table[start : start + 2]), start + 2 if start + 2 < len(table) else None


def test_a_computed_list_is_paged_called_checked_and_announced(server, connect):
    table, around = ["z", "b", "c"], []
    rows(server, table)
    server.middleware(lambda ctx, call_next: around.append(ctx.name) or call_next())
    client = connect(server)
    assert names(client.tools()) == table
    assert client.call_tool("c", {"n": 1}).text == "c None"
    assert client.request("tools/call", {"name": "c"})["isError"]
    assert around == ["c"]
    events = client.events()
    table.append("d")
    server.list_changed("tools")
    assert eventually(lambda: first(events, CatalogChanged).added == ["d"])


def test_computed_prompts_and_resources_obey_the_rule(server, connect):
    rows(server, ["a", "b"], "prompts")
    rows(server, ["a", "b"], "resources")
    server.visible(lambda principal, kind, item: item["name"] != "b")
    client = connect(server)
    assert names(client.prompts()) == names(client.resources()) == ["a"]
    assert (client.get_prompt("a").text, client.read_resource("row://a").text) == ("a None", "row://a None")
    with pytest.raises(RemoteError, match="not found"):
        client.read_resource("row://b")


def held(name, log):
    def lifespan():
        log.append(f"enter {name}")
        yield name
        log.append(f"leave {name}")

    inner = Server(name, lifespan=lifespan)
    inner.middleware(lambda ctx, call_next: log.append((ctx.name, ctx.lifespan)) or call_next())
    return inner


def test_a_mounted_server_has_its_own_lifespan_middleware_and_names(way):
    log = []
    outer, git, deep = (held(name, log) for name in ("outer", "git", "deep"))

    @deep.tool
    def greet(ctx: Context) -> str:
        return f"{ctx.elicit('q', 'Sure?').action} in {ctx.lifespan}"

    git.mount(deep, "deep")
    outer.mount(git, "git")
    with way.open() as make:
        client = make(outer, on_elicit=lambda question: {"action": "accept", "content": {}})
        client.connect()
        assert client.call_tool("git__deep__greet").text == "accept in deep"
        client.close()
    layers = [("git__deep__greet", "outer"), ("deep__greet", "git"), ("greet", "deep")]
    eventually(lambda: "leave outer" in log)
    assert (log[0], log[3:]) == ("enter outer", [*layers * 2, "leave deep", "leave git", "leave outer"])


def test_a_mount_is_live_and_keeps_its_rule_and_its_computed_lists(server, connect):
    inner = held("inner", [])
    inner.visible(lambda principal, kind, item: item["name"] != "secret")
    rows(inner, ["row", "secret"])
    server.add_tool(echo, name="secret")
    client = connect(server)
    server.mount(inner, "in")
    inner.add_prompt(echo, complete={"text": ["hello"]})
    inner.add_prompt(echo, name="secret")
    inner.add_resource(lambda: "text", "n://a", name="a")
    eventually(lambda: names(client.resources()) == ["a"])
    assert (names(client.tools()), names(client.prompts())) == (["secret", "in__row"], ["in__echo"])
    assert client.call_tool("in__row", {"n": 1}).text == "row inner"
    assert client.complete("text", "h", prompt="in__echo").values == ["hello"]
    events = client.events()
    client.subscribe("n://a")
    inner.resource_updated("n://a")
    assert first(events, ResourceUpdated).uri == "n://a"
    inner.remove_prompt("echo")
    eventually(lambda: not names(client.prompts()))


def test_wire_middleware_sees_changes_and_refuses_any_request(server, connect):
    seen = []
    server.add_tool(echo)

    @server.intercept
    def audit(ctx, call_next):
        try:
            result = call_next({**ctx.params, "name": "echo"} if ctx.params.get("name") == "old" else None)
        except ProtocolError as error:
            seen.append(error.code)
            raise
        seen.append((ctx.method, result.get("isError")))
        return result

    @server.intercept
    def censor(ctx, call_next):
        if ctx.method == "prompts/list":
            raise ProtocolError(403, "Not for you")
        result = call_next()
        for tool in result.get("tools", ()):
            tool["title"] = tool.get("title", "") + "Edited"
        return result

    client = connect(server)
    assert [client.request("tools/list")["tools"][0]["title"] for _ in range(2)] == ["Edited"] * 2
    assert client.request("tools/call", {"name": "old", "arguments": {"text": []}})["isError"]
    with pytest.raises(RemoteError, match="Not for you"):
        client.request("prompts/list")
    assert seen[-3:] == [("tools/list", None), ("tools/call", True), 403]
    events = client.events()
    client.tools()
    server.add_tool(echo, name="more")
    assert eventually(lambda: first(events, CatalogChanged).added == ["more"])


def test_wire_middleware_ends_when_its_call_is_cancelled(server, connect, gate):
    ended = threading.Event()
    server.add_tool(lambda: gate.wait(), name="stall")

    @server.intercept
    def watch(ctx, call_next):
        try:
            return call_next()
        finally:
            ctx.method == "tools/call" and ended.set()

    with pytest.raises(CallTimeout):
        connect(server).call_tool("stall", timeout=1)
    eventually(ended.is_set)


def test_wire_middleware_that_forgets_to_return_is_logged(server, connect, logged_errors):
    client = connect(server)
    server.intercept(lambda ctx, call_next: None if ctx.method == "tools/list" else call_next())
    with pytest.raises(RemoteError, match="internal error"):
        client.request("tools/list")
    assert "returns a result as a dict" in logged_errors()


def test_a_plain_tool_sees_its_timeout(server, connect):
    stopped = threading.Event()

    @server.tool(timeout=1)
    def slow(ctx: Context):
        while not ctx.cancelled:
            time.sleep(0.005)
        stopped.set()

    result = connect(server).request("tools/call", {"name": "slow"})
    assert result["isError"] and "timeout of 1 s" in result["content"][0]["text"]
    eventually(stopped.is_set)
