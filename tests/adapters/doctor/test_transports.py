"""A server whose guard covers only some of its transports."""

import functools
import itertools

import anyio
import pytest
from starlette.responses import PlainTextResponse

from mcp_adapters import HttpSettings, Protection, Server, StaticTokens
from mcp_adapters.doctor.server import examine
from tests.adapters.http_server.hosting import hosted

TOKEN = "t" * 32
HEADERS = {"authorization": f"Bearer {TOKEN}"}


def open_urls(url, headers=HEADERS, revision="2026-07-28"):
    options = {"timeout": 15, "tell": print, "headers": headers, "revisions": [revision]}
    report = anyio.run(functools.partial(examine, url, **options))
    found = [finding for finding in report["findings"] if finding["id"] == "open-transport"]
    assert report["faults"] == len(found)
    return [case["detail"].split()[-1] for finding in found for case in finding["cases"]]


@pytest.mark.parametrize(
    "path, headers, revision",
    [
        *itertools.product(["/mcp"], [HEADERS, None], ["2026-07-28", "2025-11-25"]),
        ("/sse", HEADERS, "2025-11-25"),
    ],
)
def test_a_websocket_that_goes_round_the_middleware_is_a_fault(path, headers, revision):
    with hosted("fastapi", Server("s"), token=TOKEN) as base:
        assert open_urls(base + path, headers, revision) == [f"ws{base[4:]}/mcp"]


def test_it_is_no_fault_once_the_websocket_is_off_or_guarded():
    with hosted("fastapi", Server("s"), HttpSettings(transports=["http", "sse"]), token=TOKEN) as base:
        assert open_urls(f"{base}/mcp") == []
    with hosted(
        "asyncio", Server("s"), HttpSettings(protection=Protection(StaticTokens({TOKEN: "a"})))
    ) as base:
        assert open_urls(f"{base}/mcp") == []


@pytest.mark.parametrize("same", [True, False], ids=["the same server", "another server"])
def test_a_guard_on_one_path_leaves_the_legacy_transport_open(same):
    server, settings = Server("s"), HttpSettings(transports=["http", "sse"])
    guarded, legacy = server.asgi_app(settings), (server if same else Server("public")).asgi_app(settings)

    async def app(scope, receive, send):
        if not scope["path"].endswith("/mcp"):
            await legacy(scope, receive, send)
        elif b"authorization" in dict(scope["headers"]) or scope["type"] != "http":
            await guarded(scope, receive, send)
        else:
            await PlainTextResponse("no", 401)(scope, receive, send)

    server.asgi_app = lambda settings: app
    with hosted("starlette", server) as base:
        assert open_urls(f"{base}/mcp", revision="2025-11-25") == [f"{base}/sse"] * same
