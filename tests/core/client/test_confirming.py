"""The first read after a tool call confirms the list, since the call's result may overtake its notice."""

import pytest

from mcp_core.protocol.meta import HINTED, LISTS_CHANGED, STALE
from tests.core.client.script import DONE, ERAS, LIVE, NEW, connected, names

HINTS = {"_meta": {HINTED: True}}


@pytest.fixture(params=ERAS)
def bare(request):
    return connected(request.param, {**LIVE, "prompts": {"listChanged": True}})


@pytest.fixture
def s(bare):
    bare.load("a")
    return bare


def call(s, **fields):
    s.do("call_tool", "a")
    s.answer("tools/call", DONE, **fields)


def test_a_run_of_calls_lists_nothing_and_the_read_after_it_lists_once(s):
    s.do("watch")
    s.answer("prompts/list", prompts=[])
    for _ in range(5):
        call(s)
        s.wait(10)
    assert not s.sent("tools/list") and not s.sent("prompts/list")
    reads = [s.do("read_list", "tools") for _ in range(3)]
    s.page("a", "b")
    assert [(names(read), read.outcome["stale"]) for read in reads] == [(["a", "b"], False)] * 3
    assert s.do("read_list", "tools").outcome and not s.sent()
    assert s.do("read_list", "prompts").outcome is None
    s.one("prompts/list")


def test_a_call_does_not_wait_for_a_confirmation(s):
    call(s)
    s.do("read_list", "tools")
    call(s)


def test_a_refresh_that_began_before_the_call_ended_does_not_count(s):
    call(s)
    first = s.do("read_list", "tools")
    call(s)
    second = s.do("read_list", "tools")
    s.page("a")
    assert not first.outcome["stale"] and second.outcome is None
    s.page("a", "b")
    assert names(second) == ["a", "b"]


def test_a_refresh_that_began_after_the_call_ended_counts(s):
    call(s)
    s.notify("tools/list_changed")
    s.wait(1)
    s.page("a", "b")
    assert names(s.do("read_list", "tools")) == ["a", "b"]


def test_the_late_notice_does_not_make_the_confirmed_list_stale(s):
    call(s)
    read = s.do("read_list", "tools")
    s.notify("tools/list_changed")
    s.page("a", "b")
    s.page("a", "b")
    assert not read.outcome["stale"]


def test_one_tool_is_confirmed_too(s):
    call(s)
    read = s.do("read_list", "tools", "a")
    s.page()
    assert names(read) == []


def test_a_list_that_cannot_be_confirmed_comes_soon_and_is_stale(s):
    call(s)
    refused = s.do("read_list", "tools")
    s.refuse("tools/list", -32603)
    unanswered = s.do("read_list", "tools")
    s.wait(s.client.limits.lookup_timeout)
    assert [(names(read), read.outcome["stale"]) for read in (refused, unanswered)] == [(["a"], True)] * 2


def test_a_server_that_promises_hints_is_asked_only_when_it_gives_one(bare):
    bare.load("a", **HINTS)
    call(bare)
    assert bare.do("read_list", "tools").outcome
    call(bare, _meta={LISTS_CHANGED: ["tools"]})
    assert bare.do("read_list", "tools").outcome is None


def test_a_hint_is_no_promise_of_the_next(s):
    call(s, _meta={LISTS_CHANGED: ["prompts"]})
    assert s.do("read_list", "tools").outcome is None


@pytest.mark.parametrize("ending", ["error", "cancellation", "timeout", "task"])
def test_an_ending_that_can_carry_no_hint_is_confirmed_on_any_server(ending):
    s = connected(NEW, LIVE)
    s.load("a", **HINTS)
    made = s.do("call_tool", "a", timeout=5)
    if ending == "error":
        s.refuse("tools/call", -32603)
    elif ending == "cancellation":
        s.do("cancel", made)
    elif ending == "timeout":
        s.wait(5)
    else:
        s.answer("tools/call", resultType="task", taskId="t", status="completed")
        s.answer("tasks/get", {"taskId": "t", "status": "completed", "result": DONE})
        assert made.status == "completed"
    assert made.outcome is not None
    assert s.do("read_list", "tools").outcome is None


def test_refresh_forces_a_fetch_and_the_version_rises_only_with_a_change(s):
    versions = [s.do("read_list", "tools").outcome["version"]]
    for tools in (["a"], ["a", "b"], ["b", "a"]):
        read = s.do("read_list", "tools", refresh=True)
        s.page(*tools)
        versions.append(read.outcome["version"])
    assert versions == [1, 1, 2, 3]


def test_a_list_that_the_server_marks_stale_is_stale_and_is_asked_for_at_each_read(bare):
    assert bare.load("a", _meta={STALE: True}).outcome["stale"]
    read = bare.do("read_list", "tools")
    bare.page("a")
    assert not read.outcome["stale"]
    assert bare.do("read_list", "tools").outcome
