"""One server under each host, which the tests of a module share."""

import anyio
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from mcp_adapters import Client

from .running import HOSTS, fetch, follow_twelve_tools, initialize, posting, served


@pytest.fixture(scope="module", params=[pytest.param(h, marks=pytest.mark.xdist_group(h)) for h in HOSTS])
def url(request):
    with served(request.param) as server:
        yield server.url


def test_a_curl_user_hears_one_notice_for_twelve_tools(url):
    assert follow_twelve_tools(url) == ["notifications/tools/list_changed"]


def test_refusals_and_a_trailing_slash_reach_curl(url, tmp_path):
    def status(url, *options):
        return fetch(url, "-o", str(tmp_path / "body"), "-w", "%{http_code}", *options)

    ping, session, large = posting("ping"), initialize(url), tmp_path / "large"
    large.write_bytes(b" " * (32 * 2**20 + 1))
    assert status(url + "/", *session, *ping) == "200"
    assert status(url, *session, *ping, "--http1.0") == "200"
    assert status(url, *session, *ping, "-H", "Origin: https://a.example") == "403"
    assert status(url, *session, *ping, "-H", "Host: a.example") == "421"
    assert status(url, *session, *ping[:2], "--data-binary", f"@{large}") == "413"


@pytest.mark.parametrize("way", ["2026-07-28", "2025-11-25", "sse", "ws"])
def test_our_client_follows_changes_and_moves_large_messages(url, way):
    target = {"sse": url.replace("/mcp", "/sse"), "ws": url.replace("http", "ws", 1)}.get(way, url)

    async def visit():
        async with Client(target, revisions=[way] if way[0] == "2" else None, proxy=False) as client:
            await client.tools()
            await client.call_tool("grow", {"name": f"by-{way}"})
            with anyio.fail_after(20):
                while f"by-{way}" not in [tool.name for tool in await client.tools()]:
                    await anyio.sleep(0.01)
            return (await client.call_tool(f"by-{way}", {"text": "é" * 400_000})).text

    assert anyio.run(visit) == "é" * 400_000


def test_a_websocket_is_refused_to_a_foreign_page(url):
    target = url.replace("http", "ws", 1)
    with pytest.raises(InvalidStatus, match="403"), connect(target, origin="https://a.example", proxy=None):
        pass
    with connect(target, origin="http://localhost:5173", subprotocols=["mcp"], proxy=None) as socket:
        assert socket.subprotocol == "mcp"
        assert socket.ping().wait(20)
