"""What a handler knows of the HTTP request that carried its call."""

import logging
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import httpx2
import pytest

from mcp_adapters import Context, HttpSettings, Protection, Server, StaticTokens
from mcp_adapters.threads import Client
from tests.adapters.waiting import MAX_WAIT
from tests.core.bindings.http_server.site import NEW, OLD, hello, rpc

from .hosting import HOSTS, MOUNTED, OWN, PLAIN_ONLY, TENANT, hosted

ERAS = [NEW, OLD]


def seen(ctx):
    return f"{ctx.headers.get('X-Tenant')} {TENANT.get()}"


def sample(awaits, **options):
    server = Server("tenants", **options)
    server.noticed, together = queue.SimpleQueue(), threading.Barrier(3)

    @server.tool(task=True)
    def job(ctx: Context) -> str:
        return f"{seen(ctx)} {bool(ctx.task_id)}"

    @server.tool
    def plain(ctx: Context, meet: bool = False) -> str:
        if meet:
            together.wait(MAX_WAIT)
        said = seen(ctx)
        TENANT.set("left behind")
        return said

    @server.tool
    def ask(ctx: Context) -> str:
        ctx.elicit("sure", "Sure?")
        return seen(ctx)

    @server.tool
    def names(ctx: Context) -> str:
        return " ".join(ctx.headers)

    server.notification("x/note")(lambda params: server.noticed.put(TENANT.get()))
    if awaits:

        @server.tool
        async def awaited(ctx: Context, meet: bool = False) -> str:
            if meet:
                await anyio.to_thread.run_sync(together.wait, MAX_WAIT)
            said = seen(ctx)
            TENANT.set("left behind")
            return said

    return server


@pytest.fixture(scope="module", params=HOSTS)
def site(request):
    server = sample(request.param not in PLAIN_ONLY)
    with hosted(request.param, server, HttpSettings(transports=["http", "sse", "websocket"])) as base:
        yield request.param, base, server


def expected(host, tenant):
    return f"{tenant} {tenant if tenant and host in MOUNTED else 'nobody'}"


def tools(host):
    return ["plain"] if host in PLAIN_ONLY else ["plain", "awaited"]


@pytest.mark.parametrize(
    "transport, revision",
    [("http", NEW), ("http", OLD), ("websocket", NEW), ("websocket", OLD), ("sse", OLD)],
)
def test_calls_that_overlap_each_see_their_own_request(site, transport, revision):
    host, base, _ = site
    if (host, transport) == ("flask", "websocket"):
        with pytest.raises(Exception, match="refused the WebSocket"), Client(f"ws{base[4:]}/mcp"):
            pass
        return
    url = {"http": f"{base}/mcp", "sse": f"{base}/sse", "websocket": f"ws{base[4:]}/mcp"}[transport]

    def visit(tenant):
        with Client(url, headers={"x-tenant": tenant} if tenant else {}, revisions=[revision]) as client:
            return {client.call_tool(tool, {"meet": True}).text for tool in tools(host) * 2}

    tenants = ["ann", "bob", None]
    unseen = (host, transport) == ("fastapi", "websocket")  # Its middleware sees only HTTP requests.
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(visit, tenants)) == [{expected("" if unseen else host, t)} for t in tenants]


def test_each_request_of_a_session_is_its_own_and_a_batch_shares_one(site):
    host, base, server = site
    with httpx2.Client(trust_env=False, headers={"accept": "application/json"}) as http:

        def post(body, tenant):
            return http.post(f"{base}/mcp", json=body, headers={"x-tenant": tenant} if tenant else {})

        http.headers["mcp-session-id"] = post(hello("2025-03-26"), "first").headers["mcp-session-id"]
        for tenant in ("ann", None, "bob"):
            batch = [rpc("tools/call", id, name=tool) for id, tool in enumerate(tools(host) * 2)]
            responses = [post(batch[0], tenant).json(), *post(batch, tenant).json()]
            assert {got["result"]["content"][0]["text"] for got in responses} == {expected(host, tenant)}
        post(rpc("x/note", None), "cy")
        assert server.noticed.get(timeout=MAX_WAIT) == ("cy" if host in MOUNTED else "nobody")


@pytest.mark.parametrize("revision, tenant", [(NEW, "later"), (OLD, "first")])
def test_a_later_round_sees_the_request_that_it_answers(site, revision, tenant):
    host, base, _ = site

    def answer(params):
        client._binding.headers["x-tenant"] = "later"
        return {"action": "accept", "content": {}}

    with Client(
        f"{base}/mcp", headers={"x-tenant": "first"}, revisions=[revision], on_elicit=answer
    ) as client:
        assert client.call_tool("ask").text == expected(host, tenant)


@pytest.mark.parametrize("revision", ERAS)
def test_a_task_sees_the_request_that_started_it(site, revision):
    host, base, _ = site
    with Client(f"{base}/mcp", headers={"x-tenant": "ann"}, revisions=[revision]) as client:
        assert client.call_tool("job").text == f"{expected(host, 'ann')} True"


@pytest.mark.parametrize("revision", ERAS)
def test_without_http_there_are_no_headers(revision):
    with Client(sample(False), revisions=[revision]) as client:
        assert client.call_tool("names").text == ""


@pytest.mark.parametrize("revision", ERAS)
def test_a_token_that_the_server_checks_is_not_among_the_headers(revision):
    settings = HttpSettings(protection=Protection(StaticTokens({"t" * 32: "ann"})))
    with hosted(OWN[0], sample(False), settings) as base:
        headers = {"authorization": f"Bearer {'t' * 32}", "x-tenant": "ann"}
        with Client(f"{base}/mcp", headers=headers, revisions=[revision]) as client:
            names = client.call_tool("names").text.split()
    assert "x-tenant" in names and "authorization" not in names


@pytest.mark.parametrize("revision", ERAS)
@pytest.mark.parametrize("kept", ["trace", "store"])
def test_headers_reach_no_trace_store_or_log(kept, revision, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "mcp_adapters")
    server = sample(False, **{kept: f"{'sqlite:///' * (kept == 'store')}{tmp_path / 'kept'}"})
    server.add_tool(lambda: 1 / 0, name="fail")
    options = {"revisions": [revision], "on_elicit": lambda params: {"action": "decline"}}
    with (
        hosted(OWN[0], server) as base,
        Client(f"{base}/mcp", headers={"x-api-key": "hunter2", "x-tenant": "shown"}, **options) as client,
    ):
        client.call_tool("job")
        client.call_tool("ask")
        client.call_tool("fail")
    written = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"shown nobody" in written and b"hunter2" not in written and b'"cut"' not in written
    assert "ZeroDivisionError" in caplog.text and "hunter2" not in caplog.text


def test_a_legacy_message_that_crosses_replicas_leaves_its_headers_behind(tmp_path):
    store = f"sqlite:///{tmp_path / 'store'}"
    with (
        hosted(OWN[0], sample(False, store=store)) as one,
        hosted(OWN[0], sample(False, store=store)) as other,
        httpx2.Client(trust_env=False, timeout=MAX_WAIT) as http,
        http.stream("GET", f"{one}/sse", headers={"x-tenant": "stream"}) as stream,
    ):
        events = (line[6:] for line in stream.iter_lines() if line.startswith("data: "))
        path = next(events)
        http.post(one + path, json=hello())
        next(events)
        for base, tenant in ((one, "ann"), (other, None)):
            http.post(base + path, json=rpc("tools/call", name="plain"), headers={"x-tenant": "ann"})
            assert f"{tenant} nobody" in next(events)
