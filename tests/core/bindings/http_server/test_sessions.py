import pytest

from mcp_core import Entry, InputRequired, Limits, ProtocolError
from tests.core.server.transcript import CONFIRM, HANDSHAKE, YES, text, tool

from .site import CHANGED, Session, Site, hello, rpc

PROGRESS = "notifications/progress"


def cancel(id):
    return rpc("notifications/cancelled", None, requestId=id)


def test_session_ids_are_long_distinct_and_visible_ascii():
    site = Site()
    ids = {Session(site).id for _ in range(50)}
    assert len(ids) == 50
    assert all(len(id) >= 22 and all("!" <= letter <= "~" for letter in id) for id in ids)


def test_a_notification_gets_202_and_no_body():
    visit = Session().post(rpc("notifications/initialized", None))
    assert (visit.status, visit.pull()) == (202, b"")


def test_a_quick_result_is_json_and_a_slow_one_is_a_primed_stream():
    session = Session()
    site, (quick, first), (slow, second) = session.site, session.call(1), session.call(2)
    site.wait(0.9)
    site.respond(first, text())
    assert (quick.headers["content-type"], slow.status) == ("application/json", None)
    site.wait(0.2)
    assert slow.messages() == []
    assert slow.events.last_id
    assert slow.headers["x-accel-buffering"] == "no"
    site.respond(second, text())
    assert (slow.methods(), slow.closed) == (["response"], True)
    site.assert_empty()


def test_older_revisions_get_no_empty_event():
    session = Session(revision="2025-06-18")
    assert b"data:" not in session.get().pull()


@pytest.mark.parametrize("accept", ["application/json", "*/*"])
def test_a_simple_client_gets_json_however_long_it_takes(accept):
    session = Session()
    visit, call = session.call(accept=accept)
    session.site.progress(call, 1)
    session.site.wait(100)
    session.site.respond(call, text())
    assert (visit.headers["content-type"], visit.methods()) == ("application/json", ["response"])


def test_callers_that_reuse_an_id_get_their_own_results():
    session = Session()
    (first, a), (second, b) = session.call(1), session.call(1)
    session.post(cancel(1))
    session.site.respond(b, text("b"))
    session.site.respond(a, text("a"))
    assert [visit.messages()[0]["result"] for visit in (first, second)] == [text("a"), text("b")]


def test_a_cancel_notice_stops_a_call_and_a_disconnect_does_not():
    session = Session()
    (cancelled, call), (dropped, _) = session.call(1), session.call(2)
    dropped.leave()
    session.post(cancel(1))
    assert session.site.aborted == [call]
    assert (cancelled.messages(), cancelled.closed) == ([], True)


def test_an_error_of_a_handler_that_ran_is_never_a_400():
    session = Session()
    visit, call = session.call()
    session.site.respond(call, ProtocolError(-32600, "no database session"))
    assert visit.status == 200


def test_batches_are_for_2025_03_26_alone():
    batch = [rpc("ping", 1), rpc("notifications/initialized", None), rpc("ping", 2)]
    [answers] = Session(revision="2025-03-26").post(batch).messages()
    assert [answer["id"] for answer in answers] == [1, 2]
    assert Session().post(batch).status == 400


def test_a_question_goes_on_its_calls_stream_or_else_on_the_get():
    session = Session()
    site, own = session.site, session.get()
    for accept in ("application/json, text/event-stream", "application/json"):
        visit, call = session.call(accept=accept)
        site.respond(call, InputRequired({"q": CONFIRM}))
        [question] = (visit if "text" in accept else own).messages()
        assert session.post({"jsonrpc": "2.0", "id": question["id"], "result": YES}).status == 202
        site.respond(site.invoked[-1], text())
        assert (visit.methods(), own.methods()) == (["response"], [])


def test_a_question_that_no_stream_can_carry_fails_its_call_with_that_reason():
    session = Session()
    visit, call = session.call(accept="application/json")
    session.site.respond(call, InputRequired({"q": CONFIRM}))
    session.site.wait(6)
    [answer] = visit.messages()
    assert answer["result"]["isError"]
    assert "accepts no event stream" in answer["result"]["content"][0]["text"]


@pytest.mark.parametrize("revision", HANDSHAKE)
def test_a_burst_is_one_notice_on_the_get(revision):
    session = Session(revision=revision)
    own = session.get()
    for number in range(12):
        session.site.put(tool(f"t{number}"))
    session.site.wait(2)
    assert own.methods() == [CHANGED]
    assert session.post(rpc("ping")).methods() == ["response"]


def test_missed_notices_ride_once_ahead_of_the_next_response_that_can_carry_them():
    session = Session()
    session.site.change("a")
    session.site.change("b")
    assert session.post(rpc("ping"), accept="application/json").methods() == ["response"]
    assert session.post(rpc("ping")).methods() == [CHANGED, "response"]
    assert session.post(rpc("ping")).methods() == ["response"]


def test_a_second_get_takes_over_and_repeats_a_notice_that_may_have_been_lost():
    session = Session()
    first = session.get()
    session.site.change()
    second = session.get()
    assert (first.methods(), first.closed) == ([CHANGED], True)
    assert (second.status, second.methods()) == (200, [CHANGED])
    session.post(rpc("tools/list"))
    assert session.get().methods() == []


def test_a_change_made_by_a_call_whose_stream_was_dropped_still_reaches_the_client():
    session = Session()
    site, own, (visit, call) = session.site, session.get(), session.call()
    site.wait(2)
    visit.leave()
    site.put(tool("new"))
    site.respond(call, text())
    site.wait(1)
    assert own.methods() == [CHANGED]


@pytest.mark.parametrize("revision", ["2025-03-26", "2025-11-25"])
def test_a_resumed_stream_gives_just_what_its_client_missed(revision):
    session = Session(revision=revision)
    site, (visit, call), (_, other) = session.site, session.call(1), session.call(2)
    site.progress(call, 1)
    assert visit.methods() == [PROGRESS]
    site.progress(call, 2)
    visit.leave()
    site.progress(other, 9)
    site.put(tool("new"))
    site.respond(call, text())
    again = session.get(after=visit)
    notice, progress, response = again.messages()
    assert (notice["method"], progress["params"]["progress"], response["id"]) == (CHANGED, 2, 1)
    assert again.closed
    assert session.get(after=again).messages() == []
    assert session.get(after=again).status == 410
    site.assert_empty()


def test_the_get_resumes_too():
    session = Session()
    own = session.get()
    own.messages()
    session.site.change()
    own.leave()
    assert session.get(after=own).methods() == [CHANGED]


@pytest.mark.parametrize("wait", [0, 2])
def test_an_interrupted_stream_says_when_to_come_back(wait):
    session = Session()
    site, (visit, call) = session.site, session.call()
    site.wait(wait)
    call.session.interrupt_stream(call, 0.25, now=site.now)
    assert (visit.messages(), visit.closed, visit.events.retry) == ([], True, 0.25)
    again = session.get(after=visit)
    site.respond(call, text())
    assert again.methods() == ["response"]


def test_a_client_that_cannot_resume_is_not_interrupted():
    session = Session(revision="2025-06-18")
    visit, call = session.call()
    call.session.interrupt_stream(call, 1, now=0)
    session.site.respond(call, text())
    assert visit.methods() == ["response"]


def test_kept_events_are_bounded_in_bytes_and_in_age():
    session = Session(replay_bytes=10_000)
    site, visits = session.site, []
    for id in range(3):
        visit, call = session.call(id)
        site.wait(1)
        visit.messages()
        visit.leave()
        site.respond(call, text("x" * 4000))
        visits.append(visit)
    assert [session.get(after=visit).status for visit in visits] == [410, 200, 200]
    site.wait(301)
    assert session.get(after=visits[2]).status == 410
    assert not site.http.sessions[session.id].streams


def test_deleted_abandoned_and_refused_sessions_leave_nothing():
    site = Site()
    for _ in range(100):
        assert Session(site).ask("DELETE").status == 204
        Session(site)
        site.ask("GET").pull()
        assert "mcp-session-id" not in site.post(rpc("initialize")).headers
    assert len(site.http.sessions) == 100
    site.wait(1801)
    assert (site.http.sessions, len(site.hub.sessions)) == ({}, 1)
    site.assert_empty()


def test_delete_ends_calls_and_streams():
    session = Session()
    own, (visit, call) = session.get(), session.call()
    session.ask("DELETE")
    assert (own.messages(), visit.messages(), own.closed, visit.closed) == ([], [], True, True)
    assert (session.site.aborted, session.post(rpc("ping")).status) == ([call], 404)
    session.site.assert_empty()


def test_work_streams_and_requests_keep_a_session_alive():
    site = Site(session_idle=20)
    working, listening, chatting, _ = (Session(site) for _ in range(4))
    working.call()[0].leave()
    own = listening.get()
    own.pull()
    for _ in range(5):
        site.wait(15)
        assert own.pull().endswith(b":\n\n")
        chatting.post(rpc("ping"))
    assert set(site.http.sessions) == {working.id, listening.id, chatting.id}


def test_a_client_that_vanishes_loses_its_stream_and_then_its_session():
    session = Session()
    own = session.get()
    session.site.wait(61)
    assert own.channel.aborted
    own.leave()
    session.site.wait(1800)
    assert not session.site.http.sessions


def test_the_cap_on_sessions_is_named_and_lifts():
    session = Session(http_sessions=1)
    for refused in (session.site.post(hello()), session.site.ask("GET", target="/sse")):
        assert (refused.status, "http_sessions" in refused.error()["message"]) == (503, True)
    session.ask("DELETE")
    assert session.site.post(hello()).status == 200


@pytest.mark.parametrize("relief", ["pull", "leave"])
def test_calls_wait_while_too_much_of_a_sessions_output_is_unread(relief):
    session = Session(connection_bytes=20_000)
    site, started = session.site, [session.call(id) for id in range(3)]
    for _, call in started:
        site.respond(call, text("x" * 4000))
    session.post(rpc("tools/call", 9, name="t"))
    Session(site).call()
    assert len(site.invoked) == 4
    getattr(started[0][0], relief)()
    assert site.invoked[4].id == 9


def test_notifications_cannot_pile_up_across_a_sessions_streams():
    session = Session(connection_bytes=20_000, outbox_bytes=2000)
    site, started = session.site, [session.call(id) for id in range(4)]
    for _ in range(15):
        for _, call in started:
            site.notify(call, 1000)
        assert started[0][0].methods() == ["x/note"]
    assert sum(visit.channel.outbox.size for visit, _ in started) < 22_000
    assert not started[0][0].channel.aborted


def test_a_tiny_limit_on_what_is_missed_never_costs_a_list_notice():
    session = Session(subscriptions=1)
    session.post(rpc("resources/subscribe", uri="a://b"))
    session.site.hub.resource_updated("a://b", now=0)
    session.site.change()
    assert session.get().methods() == [CHANGED]


def test_a_drain_finishes_accepted_work_and_answers_what_is_too_slow():
    session = Session()
    site, own, (quick, call), (slow, _) = session.site, session.get(), session.call(1), session.call(2)
    site.http.finish(now=0)
    assert session.post(rpc("ping")).status == 503
    site.respond(call, text())
    assert quick.messages()[0]["result"] == text()
    site.wait(10)
    assert "drain_timeout" in slow.error()["message"]
    assert (own.messages(), own.closed) == ([], True)
    site.assert_empty()


def test_a_question_with_no_stream_of_its_own_takes_that_of_another_call():
    session = Session()
    (_, asking), (other, _) = session.call(1, accept="application/json"), session.call(2)
    session.site.respond(asking, InputRequired({"q": CONFIRM}))
    assert other.methods() == ["elicitation/create"]


def test_every_question_that_no_stream_can_carry_fails_its_call():
    session = Session()
    visits = [session.call(id, accept="application/json") for id in (1, 2)]
    session.site.change()
    for _, call in visits:
        session.site.respond(call, InputRequired({"q": CONFIRM}))
    session.site.wait(Limits().probe_timeout)
    assert [visit.messages()[0]["result"]["isError"] for visit, _ in visits] == [True, True]


def test_missed_list_notices_are_kept_even_past_the_limit():
    session = Session(subscriptions=1)
    session.site.put(Entry("prompts", {"name": "p"}))
    session.site.change()
    assert sorted(session.get().methods()) == ["notifications/prompts/list_changed", CHANGED]


def test_missed_notices_count_for_the_memory_that_they_take():
    session = Session(connection_bytes=100_000)
    session.post(rpc("resources/subscribe", uri="a://d"))
    uris = [f"a://d/{number:01000}" for number in range(80)]
    for uri in uris:
        session.site.hub.resource_updated(uri, now=session.site.now)
        session.site.wait(1)
    kept = [notice["params"]["uri"] for notice in session.get().messages()]
    assert kept == uris[-len(kept) :] and 15 < len(kept) < 25  # Each counts four times its text.


def test_a_resumed_stream_is_not_copied_whole():
    session = Session()
    first, call = session.call()
    session.site.progress(call, 1)
    first.messages()
    first.leave()
    for _ in range(10):
        session.site.notify(call, 500_000)
    second = session.get(after=first)
    assert [second.take().count(b"x/note") for _ in range(4)] == [4, 4, 2, 0]


def test_a_question_of_most_of_the_limit_waits_for_a_stream():
    session = Session(connection_bytes=100_000)
    session.post(rpc("resources/subscribe", uri="a://d"))
    _, call = session.call(accept="application/json")
    question = {**CONFIRM, "params": {**CONFIRM["params"], "message": "x" * 90_000}}
    session.site.respond(call, InputRequired({"q": question}))
    for number in range(20):
        session.site.hub.resource_updated(f"a://d/{number}", now=0)
    session.site.wait(1)
    asked, *notices = session.get().messages()
    assert (asked["method"], notices[-1]["params"]["uri"]) == ("elicitation/create", "a://d/19")
