import pytest

from mcp_core.actions import Closed, Connect, Connected, Disconnected, Failed, Release, StreamLost
from mcp_core.errors import (
    CallCancelled,
    CallTimeout,
    ConnectionLost,
    HttpError,
    Misuse,
    RemoteError,
    Unsupported,
)
from tests.core.client.script import DONE, ERAS, LIVE, NEW, OLD, Script, connected, names, tool


def probing(**options):
    s = Script(**options)
    s.ready = s.do("wait_ready")
    s.do("connection_made")
    return s, s.one("server/discover")


@pytest.mark.parametrize(
    "react",
    [
        lambda s, probe: s.wait(5),
        lambda s, probe: s.refuse(probe, -32602),
        lambda s, probe: s.answer(probe),
        lambda s, probe: s.say(id=probe["id"], result=None),
        lambda s, probe: s.say(id=None, error={"code": -32600, "message": "what?"}),
        lambda s, probe: s.refuse(probe, -32022, {"supported": [{}, "2025-06-18"]}),
        lambda s, probe: (s.do("connection_lost", "exited"), s.do("connection_made")),
    ],
)
def test_an_old_server_gets_the_handshake(react):
    s, probe = probing()
    react(s, probe)
    s.answer(s.one(), protocolVersion="2025-06-18")
    assert s.ready.outcome == {}
    assert (s.seen(Connected), s.seen(Disconnected)) == ([Connected("2025-06-18")], [])


@pytest.mark.parametrize(("versions", "next_time"), [([NEW, OLD], "server/discover"), ([OLD], "initialize")])
def test_a_server_of_both_eras_that_started_slowly_once_is_probed_again(versions, next_time):
    s, probe = probing()
    s.wait(6)
    s.answer(probe, supportedVersions=versions)
    s.answer("initialize", protocolVersion=OLD)
    assert s.seen(Connected) == [Connected(OLD)]
    s.do("connection_lost", "died")
    s.wait(1)
    s.sent()
    s.do("connection_made")
    assert s.one()["method"] == next_time


@pytest.mark.parametrize("code", [-32022, -32601])
@pytest.mark.parametrize("order", [1, -1])
def test_a_slow_modern_server_is_still_recognised(code, order):
    s, probe = probing()
    s.wait(6)
    steps = [
        lambda: s.answer(probe, supportedVersions=[NEW]),
        lambda: s.refuse("initialize", code, {"supported": [NEW]}),
    ]
    for step in steps[::order]:
        step()
    assert s.seen(Connected) == [Connected(NEW)]


@pytest.mark.parametrize(
    ("options", "react", "error"),
    [
        ({}, lambda s, probe: s.refuse(probe, -32022, {"supported": ["2099-01-01"]}), Unsupported),
        ({"revisions": [NEW]}, lambda s, probe: s.refuse(probe, -32021), RemoteError),
        ({}, lambda s, probe: s.wait(60), CallTimeout),
        ({}, lambda s, probe: (s.wait(5), s.answer("initialize", protocolVersion=NEW)), Unsupported),
        ({}, lambda s, probe: (s.wait(5), s.refuse("initialize", 1), s.wait(5)), RemoteError),
        ({"revisions": [NEW]}, lambda s, probe: s.refuse(probe, -32601), Unsupported),
        ({"http": True}, lambda s, probe: s.do("connection_lost", "refused"), ConnectionLost),
        (
            {"http": True},
            lambda s, probe: s.do("request_failed", s.requests[probe["id"]], HttpError(429, "", 30)),
            HttpError,
        ),
    ],
)
def test_a_first_start_that_fails_says_why(options, react, error):
    s, probe = probing(**options)
    react(s, probe)
    assert type(s.ready.outcome) is error


def test_a_modern_refusal_that_names_our_revision_is_probed_only_once_more():
    s, probe = probing()
    s.refuse(probe, -32022, {"supported": [NEW]})
    s.refuse("server/discover", -32022, {"supported": [NEW]})
    assert (type(s.ready.outcome), s.sent()) == (Unsupported, [])


@pytest.mark.parametrize("upgraded", [True, False])
def test_a_remembered_era_that_fails_is_probed_again(upgraded):
    s = connected(OLD)
    s.do("connection_lost", "died")
    s.wait(1)
    s.do("connection_made")
    s.refuse(s.one(), 7)
    if upgraded:
        s.answer("server/discover", supportedVersions=[NEW])
        assert s.seen(Connected)[-1] == Connected(NEW)
    else:
        s.refuse("server/discover", -32601)
        assert s.seen(Disconnected)[-1].error.code == 7


@pytest.mark.parametrize("era", ERAS)
def test_pending_calls_fail_and_later_ones_wait_for_the_restart(era):
    s = connected(era)
    first = s.do("call_tool", "first")
    s.one("tools/call")
    s.do("connection_lost", "died")
    assert type(first.outcome) is ConnectionLost
    later = s.do("call_tool", "later")
    s.wait(1)
    s.agree(era)
    assert s.answer(s.one(), DONE)["params"]["name"] == "later"
    assert later.status == "completed"


def test_a_call_that_waited_for_a_dead_servers_list_waits_for_the_next_ones():
    s = connected(OLD, LIVE)
    s.do("call_tool", "a")
    s.one("tools/list")
    s.restart(LIVE)
    assert s.sent("tools/call") == []
    s.page("a")
    assert s.one()["method"] == "tools/call"


def test_calls_fail_at_once_after_five_failed_starts_until_one_works():
    s = connected(OLD)
    s.do("connection_lost", "died")
    waiting, delays = s.do("ping"), []
    for _ in range(5):
        assert waiting.outcome is None
        delays.append(s.seen(Disconnected)[0].retry_in)
        s.wait(delays[-1])
        assert s.seen(Connect) == [Connect()]
        s.do("connection_lost", "no such file")
    assert delays == sorted(set(delays))
    assert "no such file" in str(waiting.outcome)
    assert type(s.do("ping").outcome) is ConnectionLost
    s.wait(30)
    s.agree(OLD)
    call = s.do("ping")
    s.answer("ping")
    assert call.outcome == {}
    s.wait(5)
    s.do("connection_lost", "died")
    assert s.seen(Disconnected)[-1].retry_in < 0.2


def test_with_restarts_off_the_loss_is_final():
    s = connected(NEW, restart=False)
    s.do("connection_lost", "died")
    assert (type(s.do("ping").outcome), s.client.deadline()) == (ConnectionLost, None)


def test_a_revision_that_is_no_longer_taken_is_agreed_anew():
    s = connected(NEW)
    call = s.do("call_tool", "a")
    s.refuse("tools/call", -32022, {"supported": [OLD]})
    s.wait(1)
    s.agree(OLD)
    s.answer("tools/call", DONE)
    assert call.outcome == DONE


@pytest.mark.parametrize("era", ERAS)
def test_closing_ends_every_call_once_and_leaves_no_timer(era):
    s = connected(era, {**LIVE, "resources": {"subscribe": True}})
    calls = [s.do("ping"), s.do("read_list", "tools"), s.do("call_tool", "a"), s.do("subscribe", "a:b")]
    s.sent()
    s.do("close")
    s.do("close")
    assert [action.call for action in s.seen(Failed)] == calls
    assert {type(call.outcome) for call in calls} == {CallCancelled}
    assert {message["method"] for message in s.sent()} == {"notifications/cancelled"}
    assert (len(s.seen(Closed)), s.client.deadline(), len(s.client.requests)) == (1, None, 0)
    with pytest.raises(Misuse, match="closed"):
        s.do("ping")


def test_a_lost_session_is_renewed_once_and_only_refused_calls_are_sent_again():
    s = connected(OLD, http=True)
    s.do("stream_changed", True)
    calls = [s.do("call_tool", name) for name in "abc"]
    a, b, c = (s.requests[message["id"]] for message in s.sent())
    for request in (a, b):
        s.do("session_lost", request, HttpError(404, ""))
    s.wait(0)
    assert s.seen(Connect) == [Connect()]
    s.agree(OLD)
    s.do("stream_changed", True)
    again = s.sent()
    assert [message["params"]["name"] for message in again] == ["a", "b"]
    s.answer(again[0], DONE)
    s.do("request_refused", s.requests[again[1]["id"]], HttpError(401, ""))
    s.say(via=c, id=None, error={"code": -32000, "message": "no"})
    assert [type(call.outcome) for call in calls] == [dict, HttpError, RemoteError]


def test_a_call_does_not_sit_out_the_backoff_of_an_http_server():
    s = Script(http=True)
    s.do("connection_lost", "refused")
    s.do("ping")
    s.wait(0)
    assert s.seen(Connect) == [Connect()]


@pytest.mark.parametrize(("era", "notices"), [(OLD, 1), (NEW, 0)])
def test_over_http_a_cancellation_closes_the_exchange(era, notices):
    s = connected(era, http=True)
    s.do("cancel", s.do("request", "com.example/work"))
    assert (len(s.seen(Release)), len(s.sent("notifications/cancelled"))) == (1, notices)


def test_a_stream_that_comes_late_or_drops_is_a_gap():
    s = connected(OLD, LIVE, http=True)
    call = s.do("read_list", "tools")
    assert s.sent() == []
    s.wait(5)
    s.page("a")
    assert names(call) == ["a"]
    s.do("stream_changed", True)
    s.page("b")
    s.do("stream_changed", False, "reset")
    assert s.seen(StreamLost) == [StreamLost("reset")]
    assert s.one()["method"] == "tools/list"


def test_a_header_mismatch_lists_again_and_retries_once():
    s = connected(NEW, LIVE, http=True)
    bad = tool("bad", inputSchema={"type": "object", "properties": {"x": {"x-mcp-header": "a b"}}})
    assert names(s.load("a", bad)) == ["a"]
    call = s.do("call_tool", "a")
    s.refuse("tools/call", -32020)
    s.page("a")
    s.refuse("tools/call", -32020)
    assert (call.outcome.code, s.sent()) == (-32020, [])


@pytest.mark.parametrize("era", ERAS)
def test_settings_made_while_the_server_is_away_reach_the_next_and_notices_do_not(era):
    s = connected(era)
    s.do("connection_lost", "it died")
    s.do("set_log_level", "error")
    s.client.set_extension("com.example/x", {})
    s.do("notify", "example/poke")
    assert s.sent() == []
    s.wait(1)
    s.agree(era, {"logging": {}})
    s.do("ping")
    sent = s.sent()
    assert "example/poke" not in str(sent) and "'error'" in str(sent)


def test_whatever_comes_after_close_is_ignored():
    s = connected(OLD)
    s.do("close")
    s.seen(object), s.sent()
    s.do("connection_made")
    s.say(id=1, method="ping")
    s.do("connection_lost", "it died")
    assert (s.seen(object), s.sent(), s.client.deadline()) == ([], [], None)


def test_a_second_report_of_one_loss_starts_no_second_server():
    s = connected(NEW)
    for _ in range(2):
        s.do("connection_lost", "it died")
    s.wait(1)
    assert (len(s.seen(Disconnected)), len(s.seen(Connect))) == (1, 1)
