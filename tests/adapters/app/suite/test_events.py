import logging

import pytest

from mcp_adapters import Context, Limits, Overflow
from mcp_core import Asked, CallCancelled, Completed, Failed, Logged, Progressed, Started
from tests.adapters.waiting import MAX_WAIT, eventually

from .reading import first, only, through


def chatter(ctx: Context):
    ctx.debug("d")
    ctx.info({"rows": 3})
    ctx.log("error", "\x1b[31mred", logger="db")


def test_a_background_call_reports_its_life_in_order(server, connect):
    @server.tool
    def work(ctx: Context) -> str:
        ctx.once("progress", ctx.progress, 1)
        ctx.once("log", ctx.info, "asking")
        return ctx.elicit("go", "Go?").action

    client = connect(server, on_elicit=lambda params: {"action": "accept"})
    events = client.events()
    call = client.start_tool("work")
    kinds = [Started, Progressed, Logged, Asked, Completed]
    seen = only(through(events, Completed), *kinds)
    assert [type(event) for event in seen] == kinds
    assert seen[0].call is seen[1].call is seen[-1].call is call.call
    assert call.result().text == "accept"


def test_a_call_that_fails_ends_with_its_error(server, connect):
    client = connect(server)
    events = client.events()
    call = client.start_tool("missing")
    assert "missing" in str(first(events, Failed).error)
    assert call.status == "failed"


def test_logs_are_filtered_by_the_level_that_the_client_sets(server, connect):
    server.add_tool(chatter)
    client = connect(server)
    events = client.events()

    def levels():
        client.ping()
        client.call_tool("chatter")
        return [event.level for event in only(through(events, Completed), Logged)]

    assert levels() == ["info", "error"]
    for level, expected in (("debug", ["debug", "info", "error"]), ("error", ["error"]), (None, [])):
        client.set_log_level(level)
        assert levels() == expected


def test_logs_reach_pythons_logging_as_harmless_text(server, connect, caplog):
    server.add_tool(chatter)
    with caplog.at_level(logging.DEBUG, "mcp_adapters.remote"):
        connect(server).call_tool("chatter")
    info, error = [record for record in caplog.records if record.name == "mcp_adapters.remote"]
    assert (info.levelno, info.message, error.levelno) == (logging.INFO, '{"rows":3}', logging.ERROR)
    assert error.message.startswith("db: ") and "red" in error.message and "\x1b" not in error.message


def test_a_reader_that_lags_is_told_how_much_it_missed(server, connect):
    @server.tool
    def flood(ctx: Context):
        for n in range(20):
            ctx.info(n)

    client = connect(server, limits=Limits(events=5))
    client.tools()
    events = client.events()
    client.call_tool("flood")
    client.close()
    overflow, *kept = events
    assert isinstance(overflow, Overflow) and overflow.dropped >= 17
    assert len(kept) == 5 and only(kept, Completed)


def test_a_reader_that_lags_holds_few_large_events(server, connect):
    @server.tool
    def large():
        return "x" * 30_000

    client = connect(server, limits=Limits(connection_bytes=100_000))
    client.tools()
    events = client.events()
    for _ in range(6):
        client.call_tool("large")
    client.close()
    overflow, *kept = events
    assert isinstance(overflow, Overflow) and len(only(kept, Completed)) == 3


def test_each_reader_gets_what_happens_from_its_start_until_the_close(server, connect):
    server.add_tool(chatter)
    client = connect(server)
    early = client.events()
    client.call_tool("chatter")
    late = client.events()
    client.call_tool("chatter")
    client.close()
    assert [len(only(events, Completed)) for events in (early, late, client.events())] == [2, 1, 0]


def test_a_background_call_reports_progress_and_outlasts_a_wait_until_it_is_cancelled(server, connect, gate):
    @server.tool
    def work(ctx: Context):
        ctx.progress(1)
        gate.wait()

    reports = []
    call = connect(server).start_tool("work", on_progress=reports.append)
    eventually(lambda: reports)
    with pytest.raises(TimeoutError):
        call.result(0.01)
    assert call.cancel() is True
    with pytest.raises(CallCancelled):
        call.result()


@pytest.mark.parametrize("on_progress", [None, print])
def test_a_result_that_is_there_needs_no_time(server, connect, on_progress):
    server.add_tool(lambda: "done", name="quick")
    call = connect(server).start_tool("quick", on_progress=on_progress)
    assert call.result().text == call.result(0).text == "done"


def test_a_wait_for_an_event_can_time_out_or_be_ended(server, connect):
    server.add_tool(lambda: "", name="quick")
    client = connect(server)
    events, call = client.events(), client.start_tool("quick")
    while not isinstance(events.get(MAX_WAIT), Completed):
        pass
    assert call.done() and call.cancel() is False
    with pytest.raises(TimeoutError, match=r"0\.01 seconds"):
        while events.get(0.01):
            pass
    events.close()
    assert list(events) == [] and events.get(0) is None
