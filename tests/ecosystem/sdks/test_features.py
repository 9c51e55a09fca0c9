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
from tests.adapters.cli.commands import read_until

from .programs import (
    ERAS,
    HANDSHAKE,
    KEY,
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


def fetch(url, body=None, headers=()):
    try:
        return urllib.request.urlopen(urllib.request.Request(url, body, dict(headers)))
    except urllib.error.HTTPError as error:
        return error


def post(url, token, name="interview", headers=(), **more):
    meta = {f"{KEY}protocolVersion": STATELESS, f"{KEY}clientCapabilities": ASKABLE}
    params = {"name": name, "_meta": meta, **more}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
    sent = {"mcp-protocol-version": STATELESS, "mcp-method": "tools/call", "mcp-name": name, **dict(headers)}
    sent |= {"accept": "application/json", "content-type": "application/json", **bearer(token)}
    with fetch(url, body, sent) as response:
        return json.load(response) | {"status": response.status}


def test_another_principal_cannot_take_up_a_waiting_handler(guarded):
    first = post(guarded, "ann")["result"]
    assert post(guarded, "bob", **answering(first))["error"]["code"] == -32602
    assert post(guarded, "ann", **answering(first))["result"]["inputRequests"] != first["inputRequests"]


def test_one_principal_cannot_take_all_the_places_for_waiting_handlers():
    with on_http("v2", "serve", SHOP, "--limit", "running_calls=2", AUTH="tokens") as url:
        *held, refused = (post(url, "ann") for _ in range(3))
        assert all("result" in each for each in held) and "running_calls" in refused["error"]["message"]
        assert "inputRequests" in post(url, "bob")["result"]
        assert post(url, "bob", "counts")["result"]["content"][0]["text"] == "4 1"


@every_sdk
def test_a_client_is_told_how_to_log_in_as_the_server_would_tell_it(sdk):
    scope = "buy" if sdk == "v1" else "api://buy"
    with on_http(sdk, "serve", SHOP, AUTH="remote") as url:
        with fetch(url) as refused:
            assert f'scope="{scope}"' in refused.headers["www-authenticate"]
        with fetch(url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp")) as response:
            found = json.load(response)
        assert found["resource"].rstrip("/") == "https://shop.example" + "/mcp" * (sdk == "fastmcp")
        assert found["scopes_supported"] == [scope]
        statuses = [post(url, token, "facts")["status"] for token in ("ann", "weak", "forged")]
        # FastMCP's own verifier takes a token that lacks a required scope as invalid.
        assert statuses == [200, 401 if sdk == "fastmcp" else 403, 401]


AUTHKIT = """
from fastmcp import FastMCP
from fastmcp.server.auth.providers.jwt import RSAKeyPair
from fastmcp.server.auth.providers.workos import AuthKitProvider

keys, auth = RSAKeyPair.generate(), AuthKitProvider(authkit_domain=ISSUER, base_url="https://shop.example")
auth.token_verifier.jwks_uri, auth.token_verifier.public_key = None, keys.public_key
mcp = FastMCP("shop", auth=auth)
mcp.tool(lambda: "yes", name="works")
with open(__file__ + ".tokens", "w") as file:
    for host in ("shop", "other"):
        print(keys.create_token(issuer=ISSUER, audience=f"https://{host}.example/mcp"), file=file)
"""


def test_a_token_for_another_server_is_refused_where_fastmcp_binds_the_audience(tmp_path):
    (file := tmp_path / "kit.py").write_text(f"ISSUER = 'https://issuer.example'{AUTHKIT}")
    with on_http("fastmcp", "serve", file) as url:
        tokens = (tmp_path / "kit.py.tokens").read_text().split()
        assert [post(url, token, "works")["status"] for token in tokens] == [200, 401]


def test_our_token_guards_the_routes_too_of_a_program_that_chooses_stdio_over_its_own_app(tmp_path):
    source = "from shop import mcp\ndef app():\n    return guard(mcp.streamable_http_app())\nmcp.run({})\n"
    (file := tmp_path / "either.py").write_text(source.format(""))
    variables = {"PYTHONPATH": str(SHOP.parent), "TOKEN": (token := "t" * 16)}
    with on_http("v2", "run", "--token-env", "TOKEN", file, **variables) as url:
        assert [post(url, each, "counts")["status"] for each in (token, "forged")] == [200, 401]
        for headers, status in ((bearer(token), 200), ({}, 401)):
            with fetch(url.replace("/mcp", "/version"), None, headers) as response:
                assert response.status == status
    assert "you require a token" in refusal("v2", "run", "--http", "0", file, **variables)
    file.write_text(source.format("'streamable-http'"))
    assert "chooses stdio" in refusal("v2", "run", "--http", "0", "--token-env", "TOKEN", file, **variables)


OWN_STREAMS = """
import anyio, mcp.server.stdio, shop

async def main():
    async with mcp.server.stdio.stdio_server() as (read, write):
        {}

try:
    anyio.run(main)
except Exception:
    pass
"""


@pytest.mark.parametrize("use", ["[each async for each in read]", "await shop.low.run(read, [write], None)"])
def test_a_program_that_filters_its_streams_is_refused_even_if_it_swallows_errors(use, tmp_path):
    (file := tmp_path / "filtered.py").write_text(OWN_STREAMS.format(use))
    assert "handles the messages on stdio itself" in refusal("v1", "run", file, PYTHONPATH=str(SHOP.parent))


@both_eras
def test_a_user_is_sent_to_a_url(shop, revision):
    asked = []

    def visit(question):
        asked.append(question.url)
        return {"action": "accept"}

    with threads.Client(shop, revisions=[revision], on_elicit=visit) as client:
        runs = counts(client)[0]
        assert (client.call_tool("pay").text, counts(client)[0]) == ("accept", runs + 1)
    assert asked == ["https://pay.example/1"]


@pytest.mark.parametrize("sdk", ["v1", "v2"])  # FastMCP makes a tool's error of it.
def test_the_error_that_asks_for_a_visit_is_a_round_in_the_stateless_era(sdk):
    with wire(sdk, ours(sdk, "serve", SHOP), STATELESS, {"elicitation": {"url": {}}}) as server:
        (asked,) = server.call("log_in")["result"]["inputRequests"].values()
        assert asked["params"]["url"] == "https://login.example/"


def test_an_argument_must_match_its_header(shop):
    def ship(**headers):
        return post(shop, "none", "ship", headers, arguments={"zone": "north"})["status"]

    assert [ship(**{"mcp-param-zone": zone}) for zone in ("north", "south")] + [ship()] == [200, 400, 400]


def test_a_reload_never_loses_protection(tmp_path):
    source = (
        "from mcp.server.mcpserver import MCPServer\nmcp = MCPServer()\nmcp.add_tool(lambda: 'a', 'old')\n"
    )
    (file := tmp_path / "edited.py").write_text(source)
    command = ours("v2", "serve", "--http", "0", "--reload", file)
    env = environment("v2", AUTH="tokens", PYTHONPATH=str(SHOP.parent))
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, bufsize=0) as process:
        try:
            url = read_until(process.stderr, "/mcp\n").split()[-1]
            file.write_text(source + "app = mcp.streamable_http_app()\n")
            read_until(process.stderr, "would lose its protection")
            assert "result" in post(url, "forged", "old")
            file.write_text("from shop import mcp\n")
            read_until(process.stderr, "Reloaded")
            assert "does not accept" in post(url, "forged", "counts")["error"]["message"]
            assert "result" in post(url, "ann", "counts")
        finally:
            process.terminate()
            process.communicate()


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


@pytest.mark.parametrize(
    ("source", "advised"),
    [
        ("from mcp.server.fastmcp import FastMCP", True),
        ("from mcp.server import Server\nServer('old').list_tools()", True),
        ("import mcp.server, nothing_of_that_name", False),
    ],
)
def test_a_1x_program_that_fails_on_2x_is_told_what_to_install(source, advised, tmp_path):
    (file := tmp_path / "old.py").write_text(source)
    for words in (["run", "--", "-m", "old"], ["serve", file]):
        assert ("'mcp<2'" in refusal("v2", *words, PYTHONPATH=str(tmp_path))) == advised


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


def test_another_replica_passes_a_notice_on_and_runs_nothing_for_a_stray_retry(tmp_path):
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
        retry = answering(post(one, "none")["result"])
        assert "another process" in post(other, "none", **retry)["error"]["message"]
        assert counts(watcher) == [0, 0] and "inputRequests" in post(one, "none", **retry)["result"]
