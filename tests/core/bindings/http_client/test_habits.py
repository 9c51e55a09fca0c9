"""What some official client gets over, ours does too, and reports once."""

import json

import pytest

from mcp_core import BadResponse, Logged, Violation

from .site import ERAS, JSON, NEW, OLD, SSE, error, notice


def rules(site):
    return [violation.rule for violation in site.seen(Violation)]


def events(exchange, **changes):
    return f"event: message\ndata: {json.dumps({**exchange.response(), **changes})}\n\n".encode()


def typed(kind):
    return {"content-type": kind} if kind else {}


HABITS = {
    "json-rpc": (lambda e: e.respond(200, e.response(), typed("application/json-rpc")), "content-type"),
    "plain JSON": (lambda e: e.respond(200, e.response(), typed("text/plain")), "content-type"),
    "type twice": (
        lambda e: e.respond(200, events(e), typed("text/event-stream, text/event-stream")),
        "content-type",
    ),
    "untyped events": (lambda e: e.respond(200, events(e), typed(None)), "content-type"),
    "201 with events": (lambda e: e.respond(201, events(e), SSE), None),
    "201 with JSON": (lambda e: e.respond(201, e.response()), None),
    "array": (lambda e: e.respond(200, [notice("other"), e.response()]), "malformed-message"),
    "own id": (lambda e: e.respond(200, events(e, id="reply-1"), SSE), "unknown-id"),
    "NaN": (lambda e: e.answer({"content": [], "mean": float("nan")}), "malformed-message"),
}


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize(("respond", "rule"), HABITS.values(), ids=HABITS)
def test_a_response_is_taken(connect, era, respond, rule):
    site = connect(era)
    for _ in range(2):
        call, exchange = site.start_call()
        respond(exchange)
        assert call.outcome["content"] == []
    assert rules(site) == ([rule] if rule else [])


def test_an_error_on_a_calls_own_exchange_is_that_calls_whatever_its_id_and_the_spelling_of_its_code(connect):
    call, exchange = connect(NEW).start_call()
    exchange.respond(200, error("-32602", id="server-error"))
    assert call.outcome.code == -32602


def test_a_response_with_the_id_of_another_request_is_never_taken_for_this_one(connect):
    site = connect(NEW)
    (first, one), (second, other) = site.start_call(), site.start_call()
    site.do("cancel", first)
    other.head().event(one.response())
    assert second.outcome is None
    other.end()
    assert isinstance(second.outcome, Exception)


def test_a_json_result_with_a_strange_id_is_refused_since_a_cache_may_have_sent_it(connect):
    call, exchange = connect(NEW).start_call()
    exchange.respond(200, {**exchange.response(), "id": "other"})
    assert isinstance(call.outcome, BadResponse)


def test_a_get_stream_of_another_type_is_open_from_its_first_event(connect):
    site = connect(OLD, held=["GET"])
    site.take("GET").head(200, typed("text/plain")).data(b"da").data(
        b'ta: {"jsonrpc":"2.0","method":"notifications/message"}\n\n'
    )
    assert site.binding.listening and site.seen(Logged) and rules(site) == ["content-type"]


def test_a_call_that_gets_202_is_answered_on_a_get_stream_that_has_sent_no_head_yet(connect):
    site = connect(OLD, held=["GET"])
    site.wait(2)
    call, exchange = site.start_call()
    exchange.respond(202)
    site.take("GET").head().event(exchange.response())
    assert call.outcome["content"] == []


def test_a_session_id_that_comes_late_is_used_and_then_never_replaced(connect):
    site = connect(OLD, held=["initialize", "notifications/initialized", "ping"])
    site.session_id = "late"
    site.take("initialize").answer({"protocolVersion": OLD, "capabilities": {}})
    site.take("notifications/initialized").respond(202, b"", {"mcp-session-id": "late"})
    for _ in range(2):
        site.do("ping")
        ping = site.take("ping")
        assert ping.headers["mcp-session-id"] == "late"
        ping.answer({}, **{"mcp-session-id": "other"})
    assert rules(site) == ["late-session-id"]


@pytest.mark.parametrize(
    ("url", "location", "followed"),
    [
        ("http://mcp.test/mcp", "https://mcp.test/mcp", True),
        ("http://mcp.test/mcp", "https://mcp.test:8443/mcp", False),
        ("http://mcp.test:81/mcp", "https://mcp.test/mcp", False),
        ("http://mcp.test/mcp", "https://other.test/mcp", False),
        ("http://mcp.test/mcp", "wss://mcp.test/mcp", False),
    ],
)
def test_a_redirect_leaves_the_origin_only_for_tls_on_the_same_host(connect, url, location, followed):
    site = connect(NEW, url=url)
    call, exchange = site.start_call()
    exchange.respond(308, b"", {"location": location})
    assert (len(site.take_all("tools/call")), call.outcome is None) == (followed, followed)


class Jar:
    """Keeps what it is given, and sends it everywhere."""

    def __init__(self):
        self.pairs = []

    @property
    def secrets(self):
        return tuple(pair.partition("=")[2] for pair in self.pairs)

    def store(self, url, set_cookies):
        self.pairs += [line.partition(";")[0] for line in set_cookies]

    def header(self, url):
        return "; ".join(self.pairs)


def test_a_cookie_from_a_redirect_goes_with_the_next_request_behind_the_users_own(connect):
    site = connect(NEW, binding={"cookies": Jar(), "headers": {"Cookie": "mine=1"}})
    _, exchange = site.start_call()
    exchange.respond(307, b"", {"location": "/mcp", "Set-Cookie": "node=b; Path=/", "set-cookie": "mine=2"})
    assert site.take("tools/call").headers["cookie"] == "mine=1; node=b"


@pytest.mark.parametrize(
    "quote",
    [
        lambda e, text: e.respond(500, text.encode()),
        lambda e, text: e.respond(200, text.encode(), JSON),
        lambda e, text: e.respond(200, text.encode(), typed("text/html")),
        lambda e, text: e.respond(200, error(1, text, e.id)),
        lambda e, text: e.head().event(notice("message", data=text)).event(error(1, text, e.id)),
    ],
)
def test_a_cookie_that_the_server_quotes_is_hidden(connect, quote):
    site = connect(NEW, binding={"cookies": Jar()})
    site.start_call()[1].answer(**{"set-cookie": "node=sweet-and-secret"})
    call, exchange = site.start_call()
    quote(exchange, "no such node as sweet-and-secret")
    assert "no such node as [hidden]" in str(call.outcome) and "sweet" not in repr(site.actions)
