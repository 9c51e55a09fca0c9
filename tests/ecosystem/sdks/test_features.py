"""What another SDK's server can do on our core, in both eras."""

import asyncio
import json
import subprocess
import time
import urllib.error
import urllib.request

import mcp
import pytest
from mcp import types

from mcp_adapters import threads
from mcp_core import CallError, RemoteError

from .programs import (
    ERAS,
    HANDSHAKE,
    ROWS,
    SDKS,
    SHOP,
    STATELESS,
    environment,
    on_http,
    ours,
    program,
    refusal,
    wire,
)

ASKABLE = {"elicitation": {}, "sampling": {}, "roots": {}}
SIZE = {"action": "accept", "content": {"size": 9}}
TOOLS_CHANGED = "notifications/tools/list_changed"
every_sdk, both_eras = pytest.mark.parametrize("sdk", SDKS), pytest.mark.parametrize("revision", ERAS)


@pytest.fixture(scope="module", params=SDKS)
def shop(request):
    with on_http(request.param, "serve", SHOP) as url:
        yield url


@pytest.fixture(scope="module", params=SDKS)
def guarded(request):
    with on_http(request.param, "serve", SHOP, AUTH="tokens") as url:
        yield url


def eventually(check):
    deadline = time.monotonic() + 30
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def counts(client):
    return [int(count) for count in client.call_tool("counts").text.split()]


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@both_eras
def test_the_official_client_uses_every_feature_and_no_handler_runs_twice(shop, revision):
    heard = []

    async def elicit(context, params):
        return types.ElicitResult(**SIZE)

    async def sample(context, params):
        return types.CreateMessageResult(role="assistant", content=types.TextContent(text="red"), model="m")

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri="file:///home")])

    async def hear(*report):
        heard.append(report)

    async def use():
        answers = {"elicitation_callback": elicit, "sampling_callback": sample, "list_roots_callback": roots}
        async with mcp.Client(shop, mode="auto" if revision == STATELESS else "legacy", **answers) as client:

            async def text(name, **options):
                return (await client.call_tool(name, {}, **options)).content[0].text

            assert (client.protocol_version, client.instructions) == (revision, "Buy things.")
            assert (client.server_info.name, client.server_info.version) == ("shop", "7")
            runs = int((await text("counts")).split()[0])
            assert await text("interview") == "9 red file:///home"
            assert int((await text("counts")).split()[0]) == runs + 1
            assert await text("work", progress_callback=hear) == "done"
            assert (await client.call_tool("total", {"prices": [4]})).structured_content == {"size": 4}
            assert (await client.read_resource("shop://items/hat")).contents[0].text == "one hat"
            assert (await client.get_prompt("greet", {"name": "A"})).messages[0].content.text == "Greet A"
            offered = await client.complete(
                types.PromptReference(name="greet"), {"name": "name", "value": "A"}
            )
            assert offered.completion.values == ["Ada"]

    asyncio.run(use())
    assert heard == [(1, 2, "half")]


@both_eras
def test_headers_logs_and_cancellation_reach_their_ends(shop, revision, caplog):
    with threads.Client(shop, revisions=[revision], headers={"X-Tenant": "acme"}) as client:
        assert client.call_tool("facts").text == "Ada north acme None"
        client.call_tool("work")
        eventually(lambda: "nearly" in caplog.text)
        before, started = counts(client), []
        call = client.start_tool("stall", on_progress=started.append)
        eventually(lambda: started)
        call.cancel()
        eventually(lambda: counts(client)[1] == before[1] + 1)


@both_eras
def test_a_question_that_the_client_cannot_take_fails_the_call(shop, revision):
    with threads.Client(shop, revisions=[revision]) as client:
        try:
            assert client.call_tool("interview").is_error
        except RemoteError as error:
            assert "elicitation" in error.message


def test_only_streamable_http_and_the_servers_own_routes_are_served(shop):
    with urllib.request.urlopen(shop.replace("/mcp", "/version?by=me")) as response:
        assert json.load(response) == {"version": 7, "asked": "me"}
    for url in (shop.replace("/mcp", "/sse"), shop.replace("http", "ws")):
        with pytest.raises(CallError), threads.Client(url, restart=False) as client:
            client.tools()


@every_sdk
@both_eras
def test_changes_are_announced_once_and_ahead_of_the_result(sdk, revision):
    with wire(sdk, ours(sdk, "serve", SHOP), revision) as server:

        def notices_during(tool):
            server.notices.clear()
            server.text(tool)
            return sorted(server.notices)

        if revision == STATELESS:
            wanted = {"toolsListChanged": True, "promptsListChanged": True}
            wanted["resourceSubscriptions"] = ["shop://stock"]
            server.send("subscriptions/listen", {"notifications": wanted}, id=2)
            assert server.read()["params"]["notifications"] == wanted
        else:
            assert server.ask("resources/subscribe", {"uri": "shop://stock"})["result"] == {}
        assert notices_during("grow") == [TOOLS_CHANGED]
        assert server.text("b") == "b"
        assert notices_during("shrink") == [TOOLS_CHANGED]
        assert notices_during("restock") == [
            "notifications/prompts/list_changed",
            "notifications/resources/updated",
        ]
        if not notices_during("grow_later"):
            assert server.read()["method"] == TOOLS_CHANGED
        assert server.text("late") == "late"


def answering(first, **answers):
    keys = first["inputRequests"]
    return {"requestState": first["requestState"], "inputResponses": dict.fromkeys(keys, SIZE), **answers}


@every_sdk
def test_a_retry_takes_up_the_waiting_handler_and_is_good_once(sdk):
    with wire(sdk, ours(sdk, "serve", SHOP), STATELESS, ASKABLE) as server:
        first = server.call("interview")["result"]
        again = server.call("interview", **answering(first, inputResponses={}))["result"]
        assert again["inputRequests"] == first["inputRequests"]
        second = server.call("interview", **answering(again))["result"]
        assert "sampling/createMessage" in [asked["method"] for asked in second["inputRequests"].values()]
        assert "No handler waits" in server.call("interview", **answering(again))["error"]["message"]
        assert server.text("counts") == "1 0"
        if sdk != "v1":
            assert server.text("by_rounds", **answering(server.call("by_rounds")["result"])) == "mine 9"


@every_sdk
def test_a_server_is_mounted_and_given_to_a_client(sdk):
    command = [program(sdk, "python"), SHOP.with_name("in_process.py")]
    subprocess.run(command, env=environment(sdk), check=True, timeout=100)


@every_sdk
def test_a_protected_server_cannot_be_mounted(sdk, tmp_path):
    source = "import shop, mcp_adapters\nserver = mcp_adapters.Server('mall')\nserver.mount(shop.mcp)\n"
    (file := tmp_path / "mall.py").write_text(source)
    assert "cannot be mounted" in refusal(sdk, "serve", file, AUTH="tokens", PYTHONPATH=str(SHOP.parent))


@pytest.mark.parametrize("sdk", ["v1", "v2"])
@both_eras
def test_a_low_level_server_pages_computes_subscribes_and_has_methods(sdk, revision):
    with (
        on_http(sdk, "run", "--", ROWS, "Read.") as url,
        threads.Client(url, revisions=[revision], headers={"x-tenant": "acme"}) as client,
    ):
        assert [tool.name for tool in client.tools()] == ["acme9", "acme8", "acme7", "acme6"]
        assert client.request("rows/sum", {"of": [1, 2]})["sum"] == 3
        client.subscribe("rows://1")
        eventually(lambda: client.call_tool("acme9").text == "+rows://1")
        client.unsubscribe("rows://1")
        eventually(lambda: client.call_tool("acme9").text == "+rows://1 -rows://1")


@pytest.mark.parametrize("sdk", ["v1", "v2"])
def test_a_clients_notification_reaches_its_handler(sdk):
    with wire(sdk, ours(sdk, "run", "--", ROWS, "Read."), HANDSHAKE) as server:
        server.send("notifications/roots/list_changed")
        eventually(lambda: server.text("row9") == "roots")


@both_eras
def test_the_servers_own_verifier_guards_it(guarded, revision):
    with threads.Client(guarded, revisions=[revision], headers=bearer("ann")) as client:
        assert client.call_tool("facts").text == "Ada north None ann"
    for headers in ({}, bearer("forged"), bearer("weak")):
        with pytest.raises(CallError, match=r"40[13]"), threads.Client(guarded, headers=headers) as client:
            client.call_tool("facts")


def test_another_principal_cannot_take_up_a_waiting_handler(guarded):
    def post(token, **more):
        key = "io.modelcontextprotocol/"
        meta = {f"{key}protocolVersion": STATELESS, f"{key}clientCapabilities": ASKABLE}
        params = {"name": "interview", "_meta": meta, **more}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
        headers = {"mcp-protocol-version": STATELESS, "mcp-method": "tools/call", "mcp-name": "interview"}
        headers |= {"accept": "application/json", "content-type": "application/json", **bearer(token)}
        try:
            return json.load(urllib.request.urlopen(urllib.request.Request(guarded, body, headers)))
        except urllib.error.HTTPError as error:
            return json.load(error)

    first = post("ann")["result"]
    assert post("bob", **answering(first))["error"]["code"] == -32602
    assert post("ann", **answering(first))["result"]["inputRequests"] != first["inputRequests"]


def test_fastmcps_checks_and_middleware_see_each_request():
    with on_http("fastmcp", "serve", SHOP, AUTH="tokens") as url:
        for revision in ERAS:
            with threads.Client(url, revisions=[revision], headers=bearer("ann")) as client:
                assert (client.call_tool("anns").text, len(client.prompts())) == ("hers", 1)
            with threads.Client(
                url, revisions=[revision], headers=bearer("bob") | {"x-tenant": "none"}
            ) as client:
                assert "anns" not in [tool.name for tool in client.tools()] and not client.prompts()
                assert client.call_tool("anns").is_error


@every_sdk
def test_a_server_that_issues_tokens_is_refused_over_http(sdk):
    assert "would lose its protection" in refusal(sdk, "serve", "--http", "0", SHOP, AUTH="issuer")


@pytest.mark.parametrize(
    ("sdk", "verb", "ending", "reason"),
    [
        ("v1", "serve", "def main():\n    return guard(mcp.streamable_http_app())", "streamable_http_app in"),
        ("fastmcp", "serve", "if __name__ == '__main__':\n    mcp.auth = verifier()", "uses auth at line 3"),
        ("v2", "serve", "app = mcp.sse_app()", "sse_app in"),
        (
            "v2",
            "run",
            "import uvicorn\nuvicorn.run(mcp.streamable_http_app(), port=0)",
            "an ASGI app of its own",
        ),
        ("fastmcp", "run", "mcp.run('http', **{'middleware': [object()]})", "its own middleware"),
    ],
)
def test_a_server_that_wraps_its_own_app_is_refused_over_http(sdk, verb, ending, reason, tmp_path):
    (file := tmp_path / "wrapped.py").write_text(f"from shop import mcp\n{ending}\n")
    assert reason in refusal(sdk, verb, "--http", "0", file, PYTHONPATH=str(SHOP.parent))


def test_an_sdk_that_is_built_differently_is_refused_at_the_start(tmp_path):
    (file := tmp_path / "odd.py").write_text("from shop import mcp\ndel mcp._tool_manager._tools\n")
    assert "the tested versions are" in refusal("v2", "serve", file, PYTHONPATH=str(SHOP.parent))


def test_run_says_what_it_could_not_find(tmp_path):
    (file := tmp_path / "idle.py").write_text("")
    assert "without starting a server" in refusal("v2", "run", "--", file)
    assert "neither a file nor a command" in refusal("v2", "run", "--", "absent-server")
    assert "there is no module" in refusal("v2", "run", "--", "-m", "absent_server")


def test_a_published_1x_server_serves_the_official_stateless_client():
    async def use():
        command, *words = ours("v1", "run", "--", "-m", "mcp_server_time", "--local-timezone", "UTC")
        async with mcp.Client(mcp.StdioServerParameters(command=command, args=words)) as client:
            result = await client.call_tool("get_current_time", {"timezone": "Asia/Tokyo"})
            return client.protocol_version, json.loads(result.content[0].text)["timezone"]

    assert asyncio.run(use()) == (STATELESS, "Asia/Tokyo")


def test_reload_keeps_the_client_and_a_trace_replays(tmp_path):
    file, trace = tmp_path / "small.py", tmp_path / "trace.jsonl"
    source = "from mcp.server.mcpserver import MCPServer\nmcp = MCPServer()\n"
    source += "mcp.add_tool(lambda: 'yes', {!r})\nmcp.run()\n"
    file.write_text(source.format("old"))
    with wire("v2", ours("v2", "serve", "--reload", "--trace", trace, file), HANDSHAKE) as server:
        assert server.text("old") == "yes"
        file.write_text(source.format("newer"))
        while server.read()["method"] != TOOLS_CHANGED:
            pass
        assert server.text("newer") == "yes"
    subprocess.run(ours("v2", "replay", trace), check=True, stdout=subprocess.DEVNULL)


def test_a_notice_reaches_the_clients_of_another_replica(tmp_path):
    store = ("--store", f"sqlite:///{tmp_path}/store.db")
    with (
        on_http("v1", "serve", SHOP, *store) as one,
        on_http("v1", "serve", SHOP, *store) as other,
        threads.Client(one) as actor,
        threads.Client(other) as watcher,
    ):
        events = watcher.events()
        watcher.subscribe("shop://stock")
        actor.call_tool("restock")
        assert next(event.uri for event in events if hasattr(event, "uri")) == "shop://stock"
