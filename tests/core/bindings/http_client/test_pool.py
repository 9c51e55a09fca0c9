"""Connections: reuse, limits, proxies, and bytes that are not HTTP."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_core import ConnectionLost, Misuse, Violation
from mcp_core.bindings.http_client.addresses import find_route
from mcp_core.bindings.urls import Url
from mcp_core.http import HttpClient, Tcp

from .site import NEW, OLD, URL, Site

BODY = b'{"jsonrpc":"2.0","id":2,"result":{"resultType":"complete"}}'
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n"
WHOLE = HEAD + b"content-length: %d\r\n\r\n%s" % (len(BODY), BODY)


def start(site, count):
    site.held.add("acme/work")
    return [site.do("request", "acme/work") for _ in range(count)]


def test_one_connection_is_reused_until_it_has_been_idle(pooled):
    site = pooled(NEW)
    for _ in range(3):
        site.wait(3.9)
        site.do("ping")
    assert len(site.channels) == 1 and site.channels[0].address == Tcp("mcp.test", 80)
    site.wait(4)
    assert site.channels[0].aborted


def test_an_idle_connection_is_not_used_after_its_time_even_if_the_timer_is_late(pooled):
    site = pooled(NEW)
    site.clock.now += 10
    assert site.do("request", "acme/work").status == "completed" and len(site.channels) == 2


def test_calls_past_the_cap_wait_in_order_and_can_be_cancelled_unsent(pooled):
    site = pooled(NEW, limits={"pool_connections": 2})
    calls = start(site, 5)
    site.do("cancel", calls[2])
    for expected in (2, 2, 0):
        exchanges = site.take_all("acme/work")
        assert len(exchanges) == expected
        for exchange in exchanges:
            exchange.answer()
    assert [exchange.id for exchange in site.sent("acme/work")] == [2, 3, 5, 6] and len(site.channels) == 2


def test_answers_do_not_queue_behind_calls_and_a_flood_of_them_is_bounded(pooled):
    site = pooled(
        OLD, limits={"pool_connections": 2, "running_calls": 5, "waiting_calls": 5}, held=["answer"]
    )
    start(site, 3)
    for number in range(100):
        site.stream.event({"jsonrpc": "2.0", "id": number, "method": "ping"})
    assert len(site.sent("answer")) == 2 and len(site.binding.posts) == 20
    assert "waiting_calls" in site.seen(Violation)[0].detail


def test_on_a_dead_reused_connection_a_read_is_sent_again_once(pooled):
    site = pooled(NEW)
    site.held.add("server/discover")
    call = site.do("ping")
    site.take("server/discover").cut()
    site.take("server/discover").cut()
    assert isinstance(call.outcome, ConnectionLost) and len(site.channels) == 2


def test_a_call_moves_to_a_new_connection_if_the_old_one_died_before_a_byte_was_written(pooled):
    site = pooled(NEW)
    call = site.client.request("acme/work", now=0)
    site.channels[0].receive_eof(now=0)
    site.settle()
    assert call.status == "completed" and len(site.sent("acme/work")) == 1


def test_a_call_that_never_left_needs_no_cancellation(pooled):
    site = pooled(OLD)
    site.wait(10)
    site.down = True
    assert isinstance(start(site, 1)[0].outcome, ConnectionLost) and not site.binding.posts


@pytest.mark.parametrize(
    ("data", "reusable"),
    [
        (b"HTTP/1.1 100 Continue\r\n\r\n" + WHOLE, True),
        (WHOLE + b"HTTP/1.1 408 Timeout\r\n", False),
        (WHOLE.replace(b"OK\r\n", b"OK\r\nconnection: close\r\n"), False),
        (WHOLE.replace(b"1.1", b"1.0"), False),
    ],
)
@pytest.mark.parametrize("size", [1, 1000])
def test_a_connection_is_kept_only_after_a_clean_response(pooled, data, reusable, size):
    site = pooled(NEW)
    (call,), exchange = start(site, 1), site.take("acme/work")
    for place in range(0, len(data), size):
        exchange.raw(data[place : place + size])
    assert call.status == "completed" and exchange.channel.aborted != reusable


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (HEAD + b"\r\n" + BODY, "completed"),
        (WHOLE[:-1], "failed"),
        (b"SSH-2.0-OpenSSH\r\n\r\n", "failed"),
        (b"HTTP/1.1 101 Switching\r\n\r\n", "failed"),
        (HEAD + b"content-length: " + b"9" * 5000 + b"\r\n\r\n", "failed"),
        (HEAD + b"x: y\r\n" * 20_000, "failed"),
    ],
    ids=["until close", "cut", "other protocol", "upgrade", "huge length", "endless head"],
)
def test_a_response_that_ends_with_its_connection_ends_the_call(pooled, data, status):
    site = pooled(NEW)
    (call,) = start(site, 1)
    site.take("acme/work").raw(data).channel.receive_eof(now=0)
    assert call.status == status


@given(st.integers(0, len(WHOLE)), st.integers(0, 9), st.binary(max_size=9), st.integers(1, 200))
def test_no_damage_to_a_response_makes_the_pool_raise_or_replay(place, removed, added, size):
    site, data = Site(NEW, True), WHOLE[:place] + added + WHOLE[place + removed :]
    (call,), exchange = start(site, 1), site.take("acme/work")
    for place in range(0, len(data), size):
        exchange.raw(data[place : place + size])
    exchange.channel.receive_eof(now=0)
    site.wait(0)
    assert call.outcome is not None
    assert len(site.sent("acme/work")) == 1 or data[9:12] in (b"400", b"404", b"405")
    site.check_close()


def test_plain_http_goes_to_the_proxy_with_the_whole_url(pooled):
    site = pooled(NEW, proxies={"http": "http://me:p%40ss@proxy.test:3128"})
    assert str(site.channels[0].address) == "the proxy proxy.test:3128"
    assert (site.log[0].target, site.log[0].headers["host"]) == (URL, "mcp.test")
    assert site.log[0].headers["proxy-authorization"] == "Basic bWU6cEBzcw=="


def test_tls_goes_through_a_tunnel_and_the_server_never_sees_the_proxys_password(pooled):
    site = pooled(NEW, url="https://mcp.test/mcp", proxies={"https": "me:p%40ss@proxy.test:3128"})
    address = site.channels[0].address
    assert (address.host, address.tls_name) == ("proxy.test", "mcp.test")
    assert (
        address.tunnel.startswith(b"CONNECT mcp.test:443 HTTP/1.1\r\n") and b"bWU6cEBzcw==" in address.tunnel
    )
    assert site.log[0].target == "/mcp" and "proxy-authorization" not in site.log[0].headers
    assert not address.tunnel_is_open(b"HTTP/1.1 200 OK\r\n") and address.tunnel_is_open(
        b"HTTP/1.0 200\r\n\r\n"
    )
    with pytest.raises(ConnectionError, match="407"):
        address.tunnel_is_open(b"HTTP/1.1 407 Who\r\n\r\n")


@pytest.mark.parametrize(
    ("host", "rules", "direct"),
    [
        ("a.mcp.test", "*", True),
        ("a.mcp.test", "x.test, MCP.test", True),
        ("a.mcp.test", ".mcp.test", True),
        ("amcp.test", "mcp.test", False),
        ("mcp.test:81", "mcp.test:81", True),
        ("mcp.test", "mcp.test:81", False),
        ("192.0.2.7", "192.0.2.0/24", True),
        ("192.0.2.7", "198.51.100.0/24,2001:db8::/32", False),
        ("[2001:db8::1]", "[2001:db8::1]", True),
    ],
)
def test_no_proxy_takes_names_suffixes_ports_and_networks(host, rules, direct):
    route = find_route(Url.parse(f"http://{host}/"), {"all": "proxy.test:1", "no": rules})
    assert route.address.is_proxy != direct


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: find_route(Url.parse(URL), {"all": "socks5://me:secret@proxy.test"}),
        lambda: find_route(Url.parse(URL), {"all": "http://me:secret@proxy.test:port"}),
        lambda: HttpClient("http://me:secret@mcp.test:99999/"),
        lambda: HttpClient("http://me:secret@/"),
        lambda: HttpClient("ftp://me:secret@mcp.test/"),
        lambda: HttpClient(URL, {"Authorization": "secret\r\nx: y"}),
        lambda: HttpClient(URL, {"Authorization: secret": ""}),
        lambda: HttpClient(URL, {"Mcp-Session-Id": "secret"}),
    ],
)
def test_bad_settings_are_refused_without_being_repeated(misuse):
    with pytest.raises(Misuse) as raised:
        misuse()
    assert "secret" not in str(raised.value)


def test_a_head_past_the_limit_fails_its_call_by_name(pooled):
    site = pooled(NEW, limits={"head_bytes": 1000})
    [call] = start(site, 1)
    site.take("acme/work").raw(HEAD + b"pad: " + b"x" * 1000)
    assert "the limit head_bytes" in str(call.outcome)
    assert site.do("ping").status == "completed"
