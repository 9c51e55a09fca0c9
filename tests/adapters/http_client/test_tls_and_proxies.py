"""TLS with a certificate authority of the test's own, and proxies."""

import ssl

import anyio
import pytest
import trustme

from mcp_adapters import Client
from mcp_core import ConnectionLost, HttpError
from tests.ports import free_port

from .programs import ours, running
from .relays import Relay

pytestmark = [pytest.mark.anyio, pytest.mark.xdist_group("tls")]

AUTHORITY = trustme.CA()
PASSWORD = "Basic bWU6c2VjcmV0"
LOCAL = {"host": "localhost"}
"""`mcp.test` is known only to the test's proxy, and our server takes no such Host."""


def trusting():
    context = ssl.create_default_context()
    AUTHORITY.configure_trust(context)
    return context


@pytest.fixture(scope="module")
def plain():
    port = free_port()
    with running(ours(port), port):
        yield port


@pytest.fixture(scope="module")
def secure(plain):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    AUTHORITY.issue_cert("localhost", "mcp.test").configure_cert(context)
    with Relay(plain, tls=context) as relay:
        yield relay.port


@pytest.fixture(autouse=True)
def _no_inherited_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


async def echo(url, text="hi", **options):
    async with Client(url, **options) as client:
        assert (await client.call_tool("echo", {"text": text})).text == text


@pytest.mark.parametrize("scheme", ["https", "wss"])
async def test_large_messages_cross_tls_both_ways_at_once(secure, scheme):
    async def check(text):
        assert (await client.call_tool("echo", {"text": text})).text == text

    url = f"{scheme}://localhost:{secure}/mcp"
    async with Client(url, tls=trusting()) as client, anyio.create_task_group() as group:
        for letter in "aé":
            group.start_soon(check, letter * 2_500_000)


@pytest.mark.parametrize("scheme", ["https", "wss"])
async def test_a_certificate_from_an_unknown_authority_or_for_another_name_is_refused(secure, scheme):
    with pytest.raises(ConnectionLost, match="certificate is not trusted"):
        await echo(f"{scheme}://localhost:{secure}/mcp")
    with pytest.raises(ConnectionLost, match="mismatch"):
        await echo(f"{scheme}://127.0.0.1:{secure}/mcp", tls=trusting())


async def test_tls_to_a_plain_port_fails_with_its_cause(plain):
    with pytest.raises(ConnectionLost, match=f"could not connect to localhost:{plain}: .*SSL.*use http://"):
        await echo(f"https://localhost:{plain}/mcp", tls=trusting())


@pytest.mark.parametrize(
    ("scheme", "variable", "line"),
    [
        ("http", "http_proxy", "POST http://mcp.test/mcp HTTP/1.1"),
        ("ws", "ALL_PROXY", "CONNECT mcp.test:80 HTTP/1.1"),
        ("https", "HTTPS_PROXY", "CONNECT mcp.test:443 HTTP/1.1"),
        ("wss", "https_proxy", "CONNECT mcp.test:443 HTTP/1.1"),
    ],
)
async def test_the_environments_proxy_is_used(plain, secure, monkeypatch, scheme, variable, line):
    with Relay(secure if scheme in ("https", "wss") else plain, password=PASSWORD) as proxy:
        monkeypatch.setenv(variable, f"http://me:secret@127.0.0.1:{proxy.port}")
        await echo(f"{scheme}://mcp.test/mcp", tls=trusting(), headers=LOCAL)
    assert proxy.request_lines[0] == line


async def test_loopback_goes_through_a_proxy_only_if_that_is_given_by_name(plain, monkeypatch):
    with Relay(plain, password=PASSWORD) as proxy:
        address = f"me:secret@127.0.0.1:{proxy.port}"
        monkeypatch.setenv("http_proxy", address)
        await echo(f"http://127.0.0.1:{plain}/mcp")
        assert not proxy.request_lines
        await echo(f"http://127.0.0.1:{plain}/mcp", proxy=address)
        assert proxy.request_lines


@pytest.mark.parametrize(("scheme", "kind"), [("http", HttpError), ("https", ConnectionLost)])
async def test_a_proxys_refusal_is_reported_without_the_password(plain, scheme, kind):
    with Relay(plain, password=PASSWORD) as proxy, pytest.raises(kind, match="407") as raised:
        await echo(f"{scheme}://mcp.test/mcp", proxy=f"me:wrong@127.0.0.1:{proxy.port}")
    assert "wrong" not in str(raised.value)
