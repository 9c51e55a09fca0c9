"""A tool that a call adds is in the very next list, though the server gives no hint of it."""

import contextlib
import functools

import anyio
import mcp
import pytest

from mcp_adapters import Gateway
from mcp_core.gateway import connection
from tests.adapters.app.suite.ways import Way, served

from .host import HANDSHAKE, STATELESS, names
from .sites import SITES, site_fixture

TRIES = 100
site = site_fixture("growing")


def changes(prefix=""):
    """Each try adds a tool and then removes it, which keeps the list short."""
    for number in range(TRIES):
        for tool, there in (("grow", True), ("shrink", False)):
            yield prefix + tool, {"name": f"new{number}"}, f"{prefix}new{number}", there


def misses(client, prefix=""):
    client.tools()
    missed = []
    for tool, arguments, name, there in changes(prefix):
        assert not client.call_tool(tool, arguments).is_error
        if (name in names(client.tools())) != there:
            missed.append((tool, name))
    return missed


@contextlib.contextmanager
def ours(runtime, url, revision):
    with (
        Way(runtime, "in-process", runtime, revision).open() as make,
        contextlib.closing(make(url)) as client,
    ):
        client.connect()
        yield client


@pytest.fixture
def gateway(site, monkeypatch):
    url, revision = site
    # A gateway takes the newest revision that a backend has, and here it must speak each one.
    monkeypatch.setattr(
        connection, "ClientSession", functools.partial(connection.ClientSession, revisions=[revision])
    )
    with served(Gateway({"mcpServers": {"a": {"url": url}}}), "asyncio") as front:
        yield front


@pytest.fixture
def turn(request):
    """Spreads the runtimes and the eras in front of the gateway over the servers."""
    return list(SITES).index(request.node.callspec.params["site"])


def test_our_client_never_misses_a_change(site, turn):
    with ours(("asyncio", "trio", "threads")[turn % 3], *site) as client:
        assert client.server_capabilities["tools"]["listChanged"], "or else every read fetches anyway"
        assert misses(client) == []


def test_our_client_never_misses_a_change_through_the_gateway(gateway, turn):
    with ours(("threads", "asyncio", "trio")[turn % 3], gateway, (STATELESS, HANDSHAKE)[turn % 2]) as client:
        assert misses(client, "a__") == []


def test_the_official_client_never_misses_a_change_through_the_gateway(gateway, turn):
    async def run():
        async with mcp.Client(gateway, mode=("legacy", "auto")[turn % 2]) as client:
            missed = []
            for tool, arguments, name, there in changes("a__"):
                assert not (await client.call_tool(tool, arguments)).is_error
                if (name in names((await client.list_tools()).tools)) != there:
                    missed.append((tool, name))
            return missed

    assert anyio.run(run) == []
