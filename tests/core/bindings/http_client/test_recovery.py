"""Lost sessions, broken streams, lost notices, and closing."""

import itertools

import pytest

from mcp_core import Asked, ConnectionLost, ResourceUpdated, StreamLost, Violation

from .site import ERAS, LEGACY, NEW, OLD, error, names, notice

PING = {"jsonrpc": "2.0", "id": "p", "method": "ping"}
FRESH = [{"name": name, "inputSchema": {"type": "object"}} for name in ("t", "fresh")]


def gaps(exchanges):
    return [later.at - earlier.at for earlier, later in itertools.pairwise(exchanges)]


@pytest.mark.parametrize(
    "refusal",
    [
        lambda id: (404, b""),
        lambda id: (404, error(-32001, "Session not found", id)),
        lambda id: (400, error(-32000, "Bad Request: No valid session ID provided")),
        lambda id: (400, error(-32000, "Bad Request: Server not initialized", id)),
    ],
)
def test_a_lost_session_means_one_handshake_restored_state_fresh_lists_and_one_retry(connect, refusal):
    site = connect(OLD, log_level="warning")
    site.do("subscribe", "a://b")
    started = [site.start_call() for _ in range(3)]
    site.restart(quietly=True)
    site.tools, site.held, mark = FRESH, set(), len(site.log)
    for _, exchange in started:
        exchange.respond(*refusal(exchange.id))
        site.wait(0)
    assert [call.status for call, _ in started] == ["completed"] * 3
    after = site.log[mark:]
    assert [exchange.method for exchange in after if exchange.verb == "POST"] == [
        *("initialize", "notifications/initialized", "logging/setLevel", "resources/subscribe", "tools/list"),
        *["tools/call"] * 3,
    ]
    assert [exchange.headers.get("mcp-session-id") for exchange in after[:2]] == [None, "s2"]
    assert site.sent("logging/setLevel")[1].params == {"level": "warning"}
    assert names(site.do("read_list", "tools")) == ["t", "fresh"]


def test_a_second_refusal_fails_the_call(connect):
    site = connect(OLD)
    call, exchange = site.start_call()
    exchange.respond(404)
    site.take("tools/call").respond(404, b"gone")
    site.wait(10)
    assert str(call.outcome) == "HTTP 404: gone" and len(site.sent("tools/call")) == 2


def test_a_call_in_flight_may_still_finish_in_the_old_session_but_its_questions_go_unanswered(connect):
    site = connect(OLD)
    (finishing, first), (asking, second), (_, refused) = (site.start_call() for _ in range(3))
    refused.respond(404)
    site.wait(0)
    first.answer()
    second.head().event(PING)
    assert finishing.status == "completed" and isinstance(asking.outcome, ConnectionLost)
    assert not site.sent("answer")


def test_a_server_that_begins_to_want_sessions_gets_a_new_handshake(connect):
    site = connect(OLD, held=["initialize"])
    site.held = {"notifications/initialized", "GET"}
    site.take("initialize").answer({"protocolVersion": OLD, "capabilities": {}})
    site.take("notifications/initialized").respond(202)
    site.held = set()
    assert site.do("ping").status == "completed"


def test_a_server_that_forgets_every_session_causes_no_hot_loop(connect):
    site = connect(OLD, held=["notifications/initialized"])
    for _ in range(600):
        for exchange in site.take_all("notifications/initialized"):
            site.restart(quietly=True)
            site.serve(exchange)
        site.wait(0.1)
    assert 5 < len(site.sent("initialize")) < 13


def test_a_call_that_times_out_between_sessions_says_why_there_is_none(connect):
    site = connect(OLD, held=["ping"])
    call = site.do("ping", timeout=3)
    site.held.add("initialize")
    site.take("ping").respond(404, b"no such session")
    site.wait(3)
    assert str(call.outcome).endswith("failure: the server lost the session (HTTP 404: no such session)")


@pytest.mark.parametrize("method", ["notifications/initialized", "logging/setLevel"])
def test_a_404_for_an_unknown_method_does_not_end_the_session(connect, method):
    site = connect(OLD, held=[method], log_level="info")
    exchange = site.take(method)
    exchange.respond(404, error(-32601, "Method not found", id=exchange.id))
    assert site.do("call_tool", "t").status == "completed" and site.sessions == 1


def test_a_stream_whose_head_is_held_back_delays_lists_for_a_second_and_loses_no_change(connect):
    site = connect(OLD, held=["GET"])
    read = site.do("read_list", "tools")
    site.wait(1)
    assert names(read) == ["t"]
    site.tools = FRESH
    site.take("GET").head()
    assert names(site.do("read_list", "tools")) == ["t", "fresh"]


def test_calls_wait_until_the_server_has_the_end_of_the_handshake_but_not_for_ever(connect):
    site = connect(OLD, held=["notifications/initialized"])
    call = site.do("ping")
    site.wait(4.9)
    assert not site.sent("ping")
    site.wait(0.2)
    assert call.status == "completed"
    site.wait(60)
    assert not site.take("notifications/initialized").open


@pytest.mark.parametrize("method", ["notifications/initialized", "logging/setLevel", "answer"])
def test_what_no_caller_would_send_again_is_sent_again(connect, method):
    site = connect(OLD, held=[method])
    if method == "answer":
        site.stream.event(PING)
    site.held.clear()
    site.take(method).respond(502)
    site.wait(1)
    assert len(site.sent(method)) == 2 and not site.seen(Violation) and site.sessions == 1


def test_a_notice_of_the_applications_is_sent_once_and_its_loss_is_reported(connect):
    site = connect(OLD, held=["acme/bump"])
    site.do("notify", "acme/bump")
    site.take("acme/bump").cut()
    site.wait(10)
    assert len(site.sent("acme/bump")) == 1 and site.seen(Violation)[0].rule == "undelivered"


def test_a_subscription_that_the_network_kept_from_being_restored_is_asked_for_again(connect):
    site = connect(OLD)
    site.do("subscribe", "a://b")
    site.held = {"resources/subscribe"}
    site.restart()
    site.wait(1)
    site.held, before = set(), len(site.seen(ResourceUpdated))
    site.take("resources/subscribe").respond(502)
    site.wait(1)
    assert len(site.sent("resources/subscribe")) == 3 and len(site.seen(ResourceUpdated)) == before + 1


def test_a_subscribe_does_not_overtake_an_unsubscribe(connect):
    site = connect(OLD, held=["resources/unsubscribe"])
    site.do("subscribe", "a://b")
    site.do("unsubscribe", "a://b")
    again = site.do("subscribe", "a://b")
    assert len(site.sent("resources/subscribe")) == 1
    site.take("resources/unsubscribe").answer({})
    assert again.status == "completed"


@pytest.mark.parametrize("era", [*ERAS, LEGACY])
def test_a_call_while_the_server_is_down_fails_alone_and_the_next_need_not_sit_out_a_backoff(connect, era):
    site = connect(era)
    site.do("watch")
    site.down = True
    site.restart()
    site.wait(300)
    assert isinstance(site.do("call_tool", "t").outcome, ConnectionLost)
    site.down, site.tools = False, FRESH
    assert site.do("call_tool", "t").status == "completed"
    assert names(site.do("read_list", "tools")) == ["t", "fresh"]


def test_a_broken_stream_is_resumed_after_its_retry_from_its_last_whole_event(connect):
    site = connect(OLD)
    site.held.add("GET")
    call, exchange = site.start_call()
    exchange.head().data(b"id: \xe9 1\nretry: 500\ndata:\n\nid: 2\ndata: {").cut()
    site.wait(0.49)
    assert not site.take_all("GET")
    site.wait(0.02)
    resumed = site.take("GET")
    assert resumed.headers["last-event-id"] == "\xe9 1" and resumed.headers["mcp-session-id"] == "s1"
    resumed.head().event(exchange.response(), id="2")
    assert call.status == "completed" and len(site.sent("tools/call")) == 1


def test_a_server_may_have_the_client_poll_for_as_long_as_it_likes_but_not_in_a_hot_loop(connect):
    site = connect(OLD)
    site.held.add("GET")
    call, exchange = site.start_call()
    stream = exchange
    for _ in range(20):
        stream.head().data(b"id: 1\nretry: 1\n\n").end()
        site.wait(0.09)
        assert not site.take_all("GET")
        site.wait(0.04)
        stream = site.take("GET")
    stream.head().event(exchange.response())
    assert call.status == "completed"


@pytest.mark.parametrize(
    ("status", "tries", "sessions"), [(503, 5, 1), (409, 5, 1), (405, 1, 1), (404, 1, 2)]
)
def test_a_stream_that_cannot_be_resumed_fails_its_call(connect, status, tries, sessions):
    site = connect(OLD)
    site.held.add("GET")
    call, exchange = site.start_call()
    exchange.head().data(b"id: 1\n\n").cut()
    for _ in range(tries):
        site.wait(2.1)
        site.take("GET").respond(status)
    site.wait(0)
    assert isinstance(call.outcome, ConnectionLost) and f"HTTP {status}" in str(call.outcome)
    assert site.sessions == sessions and len(site.sent("tools/call")) == 1


def test_the_stateless_era_resumes_nothing(connect):
    call, exchange = connect(NEW).start_call()
    exchange.head().data(b"id: 1\n\n").cut()
    assert isinstance(call.outcome, ConnectionLost)


@pytest.mark.parametrize("era", ERAS)
def test_a_dropped_change_stream_is_reported_and_reopened_and_the_lists_are_fetched_again(connect, era):
    site = connect(era)
    site.do("watch")
    site.stream.event(notice("tools/list_changed"), id="7").cut()
    site.tools = FRESH
    site.wait(1)
    assert len(site.seen(StreamLost)) == 1 and names(site.do("read_list", "tools")) == ["t", "fresh"]
    assert site.stream.open and site.stream.headers.get("last-event-id") == ("7" if era == OLD else None)


@pytest.mark.parametrize("era", ERAS)
def test_a_stream_that_keeps_ending_is_reopened_with_a_jittered_backoff(connect, era):
    site = connect(era)
    site.do("watch")
    for _ in range(2000):
        if site.stream.open:
            site.stream.end()
        site.wait(0.1)
    waits = gaps(site.sent(site.stream.method))
    assert waits[:9] == sorted(waits[:9]) and len(waits) < 16
    assert all(30 <= wait < 38 for wait in waits[9:]) and len(set(waits[9:])) == len(waits[9:]) > 2


@pytest.mark.parametrize(
    ("status", "again"), [(405, False), (404, False), (501, False), (403, True), (409, True)]
)
def test_a_stream_is_asked_for_again_unless_the_server_has_none(connect, status, again):
    site = connect(OLD, held=["GET"])
    site.take("GET").respond(status)
    site.wait(100)
    assert len(site.sent("GET")) == 1 + again and site.sessions == 1
    site.tools = FRESH
    assert names(site.do("read_list", "tools")) == ["t", "fresh"]


def test_a_session_that_was_lost_before_its_stream_opened_is_noticed(connect):
    site = connect(OLD, held=["GET"])
    site.restart(quietly=True)
    site.held.clear()
    site.serve(site.take("GET"))
    site.wait(0)
    assert site.sessions == 2 and site.stream.open


def test_a_question_on_a_calls_stream_belongs_to_it_and_is_answered_by_a_post(connect):
    site = connect(OLD, capabilities={"elicitation": {"form": {}}})
    call, exchange = site.start_call()
    form = {"message": "?", "requestedSchema": {"type": "object", "properties": {}}}
    exchange.head().event({**PING, "method": "elicitation/create", "params": form})
    assert call.status == "input_required"
    site.do("respond", site.seen(Asked)[0].question, {"action": "decline"})
    assert site.sent("answer")[0].message == {"jsonrpc": "2.0", "id": "p", "result": {"action": "decline"}}


def test_closing_cancels_the_calls_and_then_deletes_the_session(connect):
    site = connect(OLD)
    site.start_call()
    site.do("close")
    assert [exchange.method for exchange in site.log[-2:]] == ["notifications/cancelled", "DELETE"]
    assert site.client.deadline() is None


@pytest.mark.parametrize("era", [*ERAS, LEGACY])
@pytest.mark.parametrize(
    "held",
    [
        "server/discover",
        "initialize",
        "notifications/initialized",
        "GET",
        "notifications/cancelled",
        "DELETE",
    ],
)
def test_closing_leaves_nothing_behind_whatever_the_server_sits_on(connect, era, held):
    site = connect(era, held=[held, "tools/call"])
    call = site.do("call_tool", "t")
    site.check_close()
    assert call.status == "cancelled"


def test_a_session_whose_initialized_never_arrives_is_begun_again(connect):
    site = connect(OLD, held=["notifications/initialized"], limits={"resumptions": 1})
    for _ in range(3):  # The pool has a try of its own, for a connection that it had kept.
        site.take("notifications/initialized").cut()
        site.wait(1)
    assert site.sessions == 2
