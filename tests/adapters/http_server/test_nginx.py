"""nginx in front, under another name and path, with the location block that the docs give."""

import re
import time

import anyio
import pytest

from mcp_adapters import Client
from tests import peers
from tests.ports import free_port

from .running import ROOT, follow_twelve_tools, process, served

CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port}; {location} }} }}
"""
pytestmark = pytest.mark.xdist_group("nginx")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    nginx, folder = peers.program("nginx"), tmp_path_factory.mktemp("nginx")
    location = re.search(r"```nginx\n(.*?)```", (ROOT / "docs" / "http.md").read_text(), re.DOTALL)[1]
    temporary = "".join(f"{k}_temp_path {k};" for k in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    with served("asyncio", "https://mcp.example/tools/mcp") as server:
        port = free_port()
        assert "http://127.0.0.1:8000/" in location
        location = location.replace("http://127.0.0.1:8000/", server.url.removesuffix("mcp"))
        (folder / "nginx.conf").write_text(CONFIG.format(port=port, location=location, temporary=temporary))
        with process([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as proxy:
            while not (folder / "nginx.pid").exists():  # It is written once the port is open.
                assert proxy.poll() is None, proxy.stderr.read()
                time.sleep(0.01)
            yield f"http://127.0.0.1:{port}/tools/mcp"


def test_events_are_not_held_back(url):
    assert follow_twelve_tools(url, "-H", "Host: mcp.example") == ["notifications/tools/list_changed"]


@pytest.mark.parametrize("way", ["http", "sse", "ws"])
def test_every_transport_passes_with_a_message_beyond_nginxs_default_size(url, way):
    target = {"sse": url.replace("/mcp", "/sse"), "ws": url.replace("http", "ws", 1)}.get(way, url)

    async def visit():
        async with Client(target, proxy=False) as client:
            return (await client.call_tool("echo", {"text": "x" * 2_000_000})).text

    assert anyio.run(visit) == "x" * 2_000_000


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
def test_an_arguments_header_may_have_an_underscore(url, revision):
    async def visit():
        async with Client(url, revisions=[revision], proxy=False) as client:
            return (await client.call_tool("tenant", {"id": "acme"})).text

    assert anyio.run(visit) == "acme"
