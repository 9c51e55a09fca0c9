"""What is served beside the endpoint, and which transports are."""

import email.utils
import time

import httpx2
import pytest

from mcp_adapters import (
    CallError,
    Context,
    Gateway,
    HttpSettings,
    Misuse,
    Protection,
    Response,
    Server,
    StaticTokens,
)
from mcp_adapters.threads import Client
from tests.core.bindings.http_server.site import NEW, OLD

from .hosting import HOSTS, MOUNTED, PLAIN_ONLY, TENANT, hosted

TOKEN = {"authorization": f"Bearer {'t' * 32}"}
PROTECTION = Protection(StaticTokens({"t" * 32: "ann"}))
VALUES = {
    "text": "é",
    "bytes": b"\xff",
    "nothing": None,
    "moved": Response(status=303, headers={"Location": "/there"}),
    "html": Response("<p>", 201, {"Content-Type": "text/html"}),
    "split": Response("x", headers={"x-a": "hunter2\r\nx-b: c"}),
    "length": Response("x", headers={"Content-Length": "9"}),
    "status": Response("x", 999),
    "full": Response("x", 204),
}


def sample(awaits=False):
    server = Server("routes")

    @server.lifespan
    def lifespan():
        yield "pool"

    @server.tool
    def work(ctx: Context, how: str = "") -> str:
        if how == "ask":
            ctx.elicit("sure", "Sure?")
        return "done" if how != "fail" else {}["x"]

    def hook(request):
        facts = [request.method, request.path, request.query, request.headers["X-Tenant"], request.json()]
        return [*facts, request.principal.subject, request.lifespan, TENANT.get()]

    async def awaited(request):
        return hook(request)

    server.route("/hooks/git", methods=["post", "PUT"])(awaited if awaits else hook)
    server.route("/value", public=True)(lambda request: VALUES[request.query["of"]])
    return server


@pytest.fixture(scope="module", params=HOSTS)
def site(request):
    server = sample(request.param not in PLAIN_ONLY)
    with (
        hosted(request.param, server, HttpSettings(protection=PROTECTION, health=True, metrics=True)) as base,
        httpx2.Client(base_url=base, trust_env=False) as http,
    ):
        http.host, http.server, http.url = request.param, server, f"{base}/mcp"
        yield http


def test_a_route_is_given_its_request(site):
    got = site.put("/hooks/git/?a=1+2&b=", content=b'{"c": 3}', headers={**TOKEN, "x-tenant": "bob"})
    variable = "bob" if site.host in MOUNTED else "nobody"
    assert got.json() == [
        "PUT",
        "/hooks/git",
        {"a": "1 2", "b": ""},
        "bob",
        {"c": 3},
        "ann",
        "pool",
        variable,
    ]
    assert site.post("/hooks/git", content=b"{", headers={**TOKEN, "x-tenant": "bob"}).status_code == 400


def test_a_route_is_guarded_as_the_endpoint_is(site):
    assert site.post("/hooks/git").status_code == 401
    assert site.get("/hooks/git", headers=TOKEN).headers["allow"] == "POST, PUT"
    assert site.get("/value?of=text", headers={"host": "rebound.example"}).status_code == 421
    assert site.get("/value?of=text", headers={"origin": "https://page.example"}).status_code == 403


def test_what_a_route_returns_becomes_its_response(site):
    def get(name, header="content-type"):
        got = site.get(f"/value?of={name}")
        return got.status_code, got.headers.get(header), got.content

    assert get("text") == (200, "text/plain; charset=utf-8", "é".encode())
    assert get("bytes") == (200, "application/octet-stream", b"\xff")
    assert get("nothing") == (204, None, b"")
    assert get("moved", "location") == (303, "/there", b"")
    assert get("html") == (201, "text/html", b"<p>")
    assert site.head("/value?of=html", headers={"connection": "close"}).headers["content-length"] == "3"


@pytest.mark.parametrize("name", ["unknown", "split", "length", "status", "full"])
def test_a_route_that_fails_gives_500_and_the_log_has_the_cause(site, name, caplog):
    got = site.get(f"/value?of={name}")
    assert got.status_code == 500 and name not in got.text
    assert "The handler of the route /value failed" in caplog.text and "hunter2" not in caplog.text


def test_a_route_can_be_added_while_the_server_runs(site):
    site.server.route("/", public=True)(lambda request: "home")
    assert site.get("/").text == "home"


def test_health_and_metrics_answer_a_probe_by_address_and_nothing_else_does(site):
    def statuses(host):
        paths = ("/health", "/metrics", "/mcp", "/sse", "/value?of=text")
        return [site.get(path, headers={**TOKEN, "host": host}).status_code for path in paths]

    assert statuses("10.1.2.3:8000") == statuses("[fd00::1]") == [200, 200, 421, 421, 421]
    assert statuses("10.1.2.3.rebound.example") == [421] * 5
    assert site.get("/health", headers=TOKEN).json() == {"status": "ok"}
    assert [site.get(path).status_code for path in ("/health", "/metrics")] == [401, 401]


def test_the_pages_of_a_gateway_answer_a_probe_too():
    with hosted("asyncio", Gateway({"servers": {}})) as base:
        got = httpx2.get(f"{base}/health", headers={"host": "10.1.2.3"}, trust_env=False)
    assert got.json() == {"status": "ok", "backends": {}}


def test_metrics_count_the_runs_of_handlers_by_outcome(site):
    for revision in (NEW, OLD):
        options = {"revisions": [revision], "on_elicit": lambda params: {"action": "decline"}}
        with Client(site.url, headers=TOKEN, **options) as client:
            for how in ("", "fail", "ask"):
                client.call_tool("work", {"how": how})
    lines = site.get("/metrics", headers=TOKEN).text.splitlines()
    samples = {name: float(value) for name, value in (line.split() for line in lines if line[0] != "#")}
    calls = [value for name, value in samples.items() if 'calls_total{method="tools/call"' in name]
    assert calls == [4, 2, 0, 2]
    assert samples['mcp_server_call_seconds_total{method="tools/call"}'] > 0
    assert samples['mcp_server_published{kind="tools"}'] == 1


@pytest.mark.parametrize("path", ["/health", "/nowhere", "/sse"])
def test_a_response_has_one_date(site, path):
    before = time.time()
    with site.stream("GET", path, headers=TOKEN) as got:
        [date] = got.headers.get_list("date")
    assert before - 60 < email.utils.parsedate_to_datetime(date).timestamp() <= time.time() + 1


@pytest.mark.parametrize(
    "path, methods",
    [("/mcp/", "GET"), ("x", "GET"), ("", "GET"), ("/users/{id}", "GET"), ("/x", "OPTIONS"), ("/x", [])],
)
def test_a_route_that_could_not_be_served_is_refused(path, methods):
    with pytest.raises(Misuse):
        Server("s").route(path, methods=methods)(print)


def test_an_async_route_needs_an_event_loop():
    with pytest.raises(Misuse, match="the route /hooks/git is async"):
        sample(awaits=True).wsgi_app()


def reaches(url, revision):
    try:
        with Client(url, revisions=[revision]) as client:
            return client.call_tool("work").text == "done"
    except CallError:
        return False


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("transport", ["http", "sse", "websocket"])
def test_only_the_chosen_transports_are_served(host, transport, caplog):
    with hosted(host, sample(), HttpSettings(transports=[transport])) as base:
        urls = {"http": f"{base}/mcp", "sse": f"{base}/sse", "websocket": f"ws{base[4:]}/mcp"}
        served = {(name, era) for name, url in urls.items() for era in (NEW, OLD) if reaches(url, era)}
        assert httpx2.get(f"{base}/health", trust_env=False).status_code == 404
    eras = [] if (host, transport) == ("flask", "websocket") else [OLD] if transport == "sse" else [NEW, OLD]
    assert served == {(transport, era) for era in eras}
    assert "connected by WebSocket" not in caplog.text


@pytest.mark.parametrize(
    "host, settings, warnings",
    [("fastapi", None, 1), ("fastapi", HttpSettings(protection=PROTECTION), 0), ("asyncio", None, 0)],
)
def test_a_websocket_that_may_have_gone_round_middleware_is_warned_of_once(host, settings, warnings, caplog):
    with hosted(host, sample(), settings) as base:
        Client(f"{base}/mcp", headers=TOKEN).__enter__().close()
        assert "WebSocket" not in caplog.text
        for revision in (NEW, OLD):
            Client(f"ws{base[4:]}/mcp", headers=TOKEN, revisions=[revision]).__enter__().close()
    assert caplog.text.count("connected by WebSocket") == warnings
