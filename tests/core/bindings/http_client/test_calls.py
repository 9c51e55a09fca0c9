"""What a request looks like, and what is made of its answer."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_core import BadResponse, ConnectionLost, HttpError, Progressed, Violation

from .site import ERAS, JSON, LEGACY, NEW, OLD, SSE, Site, error, names, notice


def marked(header):
    region = {"type": "string", "x-mcp-header": header}
    return {"name": "t", "inputSchema": {"type": "object", "properties": {"region": region}}}


@pytest.mark.parametrize("era", ERAS)
def test_a_request_has_the_headers_of_its_era(connect, era):
    site = connect(era, binding={"headers": {"X-Key": "k"}})
    headers = site.start_call()[1].headers
    assert headers["accept"] == "application/json, text/event-stream"
    assert headers["mcp-protocol-version"] == era
    routing = [headers.get(name) for name in ("mcp-method", "mcp-name", "mcp-session-id")]
    assert routing == (["tools/call", "t", None] if era == NEW else [None, None, "s1"])
    assert all(exchange.headers["x-key"] == "k" for exchange in site.log)


def test_marked_arguments_are_mirrored_and_a_mismatch_lists_again(connect):
    site = connect(NEW)
    site.tools = [marked("Old"), {**marked("a b"), "name": "bad"}]
    assert names(site.do("read_list", "tools")) == ["t"]
    call, first = site.start_call({"region": "line1\nline2"})
    assert first.headers["mcp-param-old"] == "=?base64?bGluZTEKbGluZTI=?="
    site.tools = [marked("New")]
    first.respond(400, error(-32020, id=first.id))
    second = site.take("tools/call")
    assert "mcp-param-new" in second.headers and "mcp-param-old" not in second.headers
    second.respond(400, error(-32020, id=second.id))
    assert call.outcome.code == -32020


@pytest.mark.parametrize("era", ERAS)
def test_a_stream_brings_progress_then_the_result_and_is_closed_if_it_lingers(connect, era):
    site = connect(era)
    call, exchange = site.start_call()
    exchange.head().data(b"id: a\ndata:\n\n").event(notice("progress", progressToken=call.id, progress=1))
    exchange.event(exchange.response())
    assert call.status == "completed" and len(site.seen(Progressed)) == 1 and not site.seen(Violation)
    site.wait(1)
    assert not exchange.open


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize(
    ("status", "kind"), [(502, "text/html"), (200, "text/plain"), (401, JSON["content-type"]), (413, "")]
)
def test_an_http_failure_fails_only_its_call_with_the_status_and_the_start_of_the_body(
    connect, era, status, kind
):
    site = connect(era)
    (call, exchange), (other, neighbour) = site.start_call(), site.start_call()
    exchange.respond(status, b"<h1>Oh\x1b no</h1>" + b"x" * 100_000, {"content-type": kind})
    assert call.outcome.status == status and "Oh\\x1b no" in str(call.outcome)
    assert len(str(call.outcome)) < 600
    neighbour.answer()
    assert other.status == "completed" and len(site.sent("tools/call")) == 2


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("body", [b"{", b"[]", b'{"jsonrpc":"2.0","id":999,"result":{}}', b"x" * 3000])
def test_json_that_is_not_the_response_fails_the_call_at_once(connect, era, body):
    call, exchange = connect(era, limits={"message_bytes": 2000}).start_call()
    exchange.respond(200, body)
    assert isinstance(call.outcome, BadResponse)


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize(
    "mishap",
    [
        lambda exchange: exchange.cut(),
        lambda exchange: exchange.head().end(),
        lambda exchange: exchange.head().data(b"event: endpoint\ndata: /m\n\n").cut(),
        lambda exchange: exchange.head(200, JSON).data(b'{"jsonrpc"').cut(),
        lambda exchange: exchange.respond(503, b"no session"),
        lambda exchange: exchange.respond(400, error(-32602, "no such login session", exchange.id)),
        lambda exchange: exchange.respond(404, error(-32602, "no such file", exchange.id)),
    ],
)
def test_a_call_that_may_have_run_fails_at_once_and_is_never_replayed(connect, era, mishap):
    site = connect(era)
    call, exchange = site.start_call()
    mishap(exchange)
    assert call.status == "failed"
    site.wait(100)
    assert len(site.sent("tools/call")) == 1 and site.do("ping").status == "completed"


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("how", ["cancel", "timeout", "broken stream"])
def test_a_call_that_is_given_up_is_cancelled_in_the_way_of_its_era(connect, era, how):
    site = connect(era)
    call, exchange = site.start_call(timeout=3)
    exchange.head()
    {"cancel": lambda: site.do("cancel", call), "timeout": lambda: site.wait(3)}.get(how, exchange.cut)()
    cancelled = [sent.params["requestId"] for sent in site.sent("notifications/cancelled")]
    assert not exchange.open and cancelled == ([exchange.id] if era == OLD else [])


@pytest.mark.parametrize("status", [307, 308])
def test_a_redirect_within_the_origin_is_followed_with_the_same_request(connect, status):
    site = connect(NEW)
    call, first = site.start_call()
    first.respond(status, headers={"location": "/mcp/?a=b c"})
    second = site.take("tools/call")
    assert (second.target, second.message, second.headers) == ("/mcp/?a=b%20c", first.message, first.headers)
    second.answer()
    assert call.status == "completed"


@pytest.mark.parametrize(
    ("status", "location", "words"),
    [
        (307, "http://mcp.test/mcp?token=secret", "would drop TLS"),
        (307, "https://user:secret@other.test/mcp", "leaves the origin"),
        (308, "https://mcp.test:444/mcp", "leaves the origin"),
        (302, "/login?token=secret", "into a GET"),
        (307, "https://[secret", "cannot be followed"),
    ],
)
def test_any_other_redirect_is_refused_with_its_reason(connect, status, location, words):
    site = connect(NEW, url="https://mcp.test/mcp")
    call, exchange = site.start_call()
    exchange.respond(status, headers={"location": location})
    assert words in str(call.outcome) and "secret" not in repr(call.outcome) and site.log[-1] is exchange


def test_a_redirect_loop_ends(connect):
    site = connect(NEW)
    call, exchange = site.start_call()
    for _ in range(5):
        exchange.respond(307, headers={"location": "/mcp"})
        exchange = site.take("tools/call")
    exchange.respond(307, headers={"location": "/mcp"})
    assert isinstance(call.outcome, HttpError) and "5 redirects" in str(call.outcome)


def test_no_secret_shows_in_an_action_or_a_channel(connect):
    site = connect(
        OLD,
        url="http://user:secret@mcp.test/mcp?key=secret",
        binding={"headers": {"x-key": "secret"}},
        proxies={"all": "user:secret@proxy.test:3128"},
    )
    site.down = True
    assert isinstance(site.do("ping").outcome, ConnectionLost)
    shown = repr([site.actions, site.binding.url, [channel.address for channel in site.channels]])
    assert "secret" not in shown and "dXNlcjpzZWNyZXQ" not in shown


def test_a_session_id_that_would_break_a_header_is_refused():
    site = Site(OLD, False, held=["initialize"])
    site.take("initialize").answer({"protocolVersion": OLD}, **{"mcp-session-id": "a\r\nx: y"})
    assert "session id" in str(site.ready.outcome)


_odd = st.text(st.characters(max_codepoint=255), max_size=12) | st.sampled_from(
    ["/x", "//", "http://[", "s1"]
)
_headers = st.fixed_dictionaries(
    {"content-type": st.sampled_from([JSON["content-type"], SSE["content-type"], ""])},
    optional={"location": _odd, "mcp-session-id": _odd},
)
_pieces = st.lists(
    st.sampled_from([b"id: ", b"retry: 1", b"event: endpoint", b"data: ", b"\n", b"\n\n", b"session", None])
    | st.binary(max_size=6)
)
_mishaps = st.tuples(
    st.sampled_from([200, 200, 202, 204, 302, 307, 400, 401, 404, 405, 409, 500]),
    _headers,
    _pieces,
    st.sampled_from(["end", "cut", "hang"]),
)


@given(st.sampled_from([*ERAS, LEGACY]), st.booleans(), st.lists(st.none() | _mishaps, max_size=14))
def test_no_answer_makes_the_client_raise_hang_or_die_for_good(era, pooled, mishaps):
    class Erratic(Site):
        def serve(self, exchange):
            mishap = mishaps.pop(0) if mishaps else None
            if mishap is None:
                return super().serve(exchange)
            status, headers, pieces, ending = mishap
            exchange.head(status, headers)
            for piece in pieces:
                if piece != b"":
                    exchange.data(piece or b'{"jsonrpc":"2.0","id":%d,"error":{"code":-32000}}' % len(pieces))
            if ending != "hang":
                getattr(exchange, ending)()

    site = Erratic(era, pooled)
    calls = [site.do("watch") or site.do("subscribe", "a://b"), site.do("call_tool", "t")]
    site.wait(200)
    assert all(call.outcome is not None for call in calls)
    mishaps.clear()
    site.wait(200)
    assert site.do("call_tool", "t").status == "completed"
    site.check_close()


@pytest.mark.parametrize(("hint", "lists"), [(["tools"], 2), (["prompts", {}], 1), ("tools", 1)])
def test_a_result_that_names_changed_lists_makes_the_next_read_refetch_them(connect, hint, lists):
    site = connect(NEW)
    usual = site._result
    site._result = lambda exchange: {**usual(exchange), "_meta": {"mcp-sansio/hinted": True}}
    site.start_call()[1].answer({"content": [], "_meta": {"mcp-sansio/listsChanged": hint}})
    site.wait(1)
    assert len(site.sent("tools/list")) == 1
    site.do("read_list", "tools")
    assert len(site.sent("tools/list")) == lists


def test_an_answer_may_follow_a_202_on_the_sessions_stream(connect):
    site = connect(OLD)
    call, exchange = site.start_call()
    exchange.respond(202)
    site.stream.data(b"event: other\ndata: nothing of ours\n\n")
    site.stream.event(exchange.response())
    assert (call.status, site.seen(Violation)) == ("completed", [])
