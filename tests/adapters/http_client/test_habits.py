"""Servers and networks that the official client gets along with, on every runtime."""

import contextlib
import functools
import json
import socket

import anyio
import anyio.from_thread
import mcp
import pytest

from mcp_adapters import Client, Gateway, Limits, threads
from mcp_adapters.cookies import CookieJar
from mcp_adapters.doctor.server import examine
from mcp_adapters.sockets import dial
from mcp_core import HttpError, Misuse
from mcp_core.http import Tcp, Url
from tests.adapters.app.suite.portal import Blocking

from .quirky import COOKIE, OUTPUTS, quirky

HABITS = [
    *("probe 401", "probe 403", "probe 500", "cookie", "gzip", "deflate", "gzip,stream", "201,stream"),
    *("own id,stream", "json-rpc", "NaN", "undeclared", *OUTPUTS),
]


@pytest.fixture(params=["asyncio", "trio", "threads"])
def connect(request):
    with contextlib.ExitStack() as stack:

        def connect(target, **options):
            if request.param == "threads":
                client = threads.Client(target, **options)
            else:
                portal = stack.enter_context(anyio.from_thread.start_blocking_portal(request.param))
                client = Blocking(portal, Client(target, **options))
            stack.callback(client.close)
            client.connect()
            return client

        yield connect


@pytest.mark.parametrize("habits", HABITS)
def test_the_official_client_works_with_it(habits):
    async def greet(url):
        async with mcp.Client(url) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["greet"]
            return (await client.call_tool("greet", {})).content[0].text

    with quirky(*habits.split(",")) as server:
        assert anyio.run(greet, server.url) == "hello"


@pytest.mark.parametrize("habits", HABITS)
def test_ours_works_with_it_after_one_handshake(connect, habits):
    with quirky(*habits.split(",")) as server:
        client = connect(server.url)
        assert [tool.name for tool in client.tools()] == ["greet"]
        assert client.call_tool("greet").text == "hello"
        assert [method for method, _ in server.log].count("initialize") == 1


@pytest.mark.parametrize("entry", [{}, {"oauth": False}])
@pytest.mark.parametrize("habits", ["probe 401,cookie,gzip,stream", "undeclared,NaN"])
def test_a_gateway_works_with_it(habits, entry, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with (
        quirky(*habits.split(",")) as server,
        threads.Client(Gateway({"servers": {"a": {"url": server.url, **entry}}})) as client,
    ):
        assert [tool.name for tool in client.tools()] == ["a__greet"]
        assert client.call_tool("a__greet").text == "hello"


def test_the_doctor_reaches_it_names_the_refused_probe_and_shows_no_cookie():
    with quirky("probe 401", "cookie", "gzip", "quotes") as server:
        report = anyio.run(functools.partial(examine, server.url, timeout=10, tell=print))
    shown = json.dumps(report if isinstance(report, dict) else report.to_json())
    assert "refused-probe" in shown and "unreachable" not in shown
    assert "no route for" in shown and COOKIE not in shown


def test_a_cookie_stays_with_its_client_and_out_of_errors_logs_and_traces(connect, tmp_path, caplog):
    caplog.set_level("DEBUG")
    with quirky("cookie", "quotes") as server:
        client = connect(server.url, trace=tmp_path / "trace")
        with pytest.raises(HttpError, match=r"no route for .*node=.hidden.") as caught:
            client.call_tool("greet")
        client.close()
        server.log.clear()
        connect(server.url)
        assert server.log[0] == ("server/discover", "")
    trace = (tmp_path / "trace").read_text()
    assert "no route for" in trace and COOKIE not in trace + caplog.text + repr(caught.value)


@pytest.mark.parametrize(
    ("attributes", "url", "sent"),
    [
        ("", "https://mcp.test/a/other", True),
        ("", "https://mcp.test/b", False),
        ("", "https://other.test/a/mcp", False),
        ("; Domain=other.test", "https://other.test/a/mcp", False),
        ("; Secure", "http://mcp.test/a/mcp", False),
        ("; Max-Age=0", "https://mcp.test/a/mcp", False),
        ("; Expires=Thu, 01 Jan 1970 00:00:00 GMT", "https://mcp.test/a/mcp", False),
        ("; Comment=" + "a" * 5000, "https://mcp.test/a/mcp", False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_cookie_goes_only_where_it_belongs(attributes, url, sent):
    jar = CookieJar()
    jar.store(Url.parse("https://mcp.test/a/mcp"), [f"node=b{attributes}"])
    assert jar.header(Url.parse(url)) == ("node=b" if sent else "")


def test_a_jar_is_bounded_and_keeps_the_newest_cookie():
    jar, url = CookieJar(), Url.parse("http://mcp.test/")
    for number in range(200):
        jar.store(url, [f"c{number}=value-{number:04}"])
    assert jar.header(url).count("=") == 50 and "c199=" in jar.header(url) and len(jar.secrets) < 100


def test_a_date_to_come_back_at_is_read_by_our_own_clock_if_the_response_has_none(connect):
    with quirky("busy") as server, pytest.raises(HttpError) as caught:
        connect(server.url).call_tool("greet")
    assert 200 < caught.value.retry_after <= 300


def test_a_client_that_never_connected_can_be_closed():
    client = threads.Client("http://127.0.0.1:1/mcp")
    client.close()
    with pytest.raises(Misuse, match="not connected"):
        client.ping()


@pytest.fixture
def dead():
    """A port on loopback that drops every attempt to connect, since its backlog is full."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener, contextlib.ExitStack() as stack:
        with contextlib.suppress(TimeoutError):
            for _ in range(10):
                stack.enter_context(socket.create_connection(listener.getsockname(), 0.1))
            pytest.skip("this system's backlog does not fill")
        yield listener.getsockname()[1]


def resolve_to(monkeypatch, *ports):
    found = [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", port)) for port in ports]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **options: found)


def test_an_address_that_drops_packets_does_not_hold_up_the_next(connect, dead, monkeypatch):
    with quirky() as server:
        resolve_to(monkeypatch, dead, server.server_port)
        client = connect("http://localhost/mcp", limits=Limits(connect_timeout=600, start_timeout=15))
        assert client.call_tool("greet").text == "hello"


def test_an_address_that_refuses_is_passed_over_and_the_last_failure_is_reported(dead, monkeypatch):
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as alive:
        closed.bind(("127.0.0.1", 0))
        refusing, address = closed.getsockname()[1], Tcp("localhost", 80)
        resolve_to(monkeypatch, refusing, alive.getsockname()[1])
        with dial(address, None, 15) as connection:
            assert connection.getpeername() == alive.getsockname()
        for ports, cause in (((refusing, refusing), "refused"), ((dead, refusing), "timed out")):
            resolve_to(monkeypatch, *ports)
            with pytest.raises(ConnectionError, match=cause):
                dial(address, None, 0.1)
