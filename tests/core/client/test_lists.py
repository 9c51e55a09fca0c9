import pytest

from mcp_core.actions import CatalogChanged, StreamLost, Violation
from mcp_core.errors import BadResponse, CallTimeout, ConnectionLost, RemoteError
from tests.core.client.script import ERAS, LIVE, NEW, OLD, Script, connected, names, tool

CHANGED = "tools/list_changed"


@pytest.fixture(params=ERAS)
def s(request):
    script = connected(request.param, LIVE)
    script.load("a")
    assert script.seen(CatalogChanged) == [CatalogChanged("tools", ["a"], [], [], True)]
    return script


def test_the_listen_is_acknowledged_before_the_list_is_asked_for():
    s = connected(NEW, LIVE)
    s.do("read_list", "tools")
    listen = s.one()
    assert listen["params"]["notifications"] == {"toolsListChanged": True}
    s.acknowledge(listen)
    assert s.one()["method"] == "tools/list"


def test_a_null_list_is_empty_and_is_reported():
    s = connected(OLD, LIVE)
    call = s.do("read_list", "tools")
    s.answer("tools/list", tools=None)
    assert (call.outcome["tools"], call.outcome["stale"]) == ([], False)
    assert [violation.rule for violation in s.seen(Violation)] == ["malformed-result"]


def test_a_list_with_a_change_stream_is_read_from_memory(s):
    s.wait(1000)
    assert names(s.do("read_list", "tools")) == ["a"]
    assert s.sent() == []


def test_a_burst_is_one_refresh_and_comes_out_as_a_diff(s):
    for _ in range(200):
        s.notify(CHANGED)
    assert s.sent() == []
    s.wait(0.06)
    s.page(tool("a", description="new"), "b")
    s.wait(10)
    assert s.sent() == []
    assert s.seen(CatalogChanged) == [CatalogChanged("tools", ["b"], [], ["a"])]


def test_endless_notices_do_not_starve_the_refresh(s):
    for _ in range(13):
        s.notify(CHANGED)
        s.wait(0.04)
    assert len(s.sent("tools/list")) == 1


def test_notices_during_a_refresh_cause_just_one_more(s):
    s.notify(CHANGED)
    s.wait(0.1)
    first = s.one()
    for _ in range(5):
        s.notify(CHANGED)
        s.wait(1)
    assert s.sent() == []
    s.answer(first, tools=[tool("b")])
    s.page("c")
    s.answer(first, tools=[tool("b")])
    assert names(s.do("read_list", "tools")) == ["c"]
    assert s.sent() == []


def test_a_notice_between_pages_restarts_three_times_and_then_publishes_as_stale(s):
    s.notify(CHANGED)
    call = s.do("read_list", "tools")
    for _ in range(4):
        s.notify(CHANGED)
        assert "cursor" not in s.page("b", nextCursor="2")["params"]
    assert s.page("c")["params"]["cursor"] == "2"
    assert (names(call), call.outcome["stale"]) == (["b", "c"], True)
    s.wait(0.1)
    assert len(s.sent("tools/list")) == 1


def announce_on_list(s, seconds, ahead=False):
    """Play a server that announces a change whenever it is listed, and count the lists."""
    count = 0
    for _ in range(seconds * 20):
        s.wait(0.05)
        for request in s.sent("tools/list"):
            count += 1
            if ahead:
                s.notify(CHANGED)
            s.answer(request, tools=[tool("a")])
            if not ahead:
                s.notify(CHANGED)
    return count


@pytest.mark.parametrize("ahead", [False, True])
def test_a_server_that_announces_a_change_on_every_list_is_listed_less_and_less(s, ahead):
    s.notify(CHANGED)
    assert announce_on_list(s, 100, ahead) < 20
    assert 2 <= announce_on_list(s, 100, ahead) <= 4
    s.do("close")
    assert s.client.deadline() is None


def test_spurious_notices_delay_neither_a_read_nor_a_notice_at_another_time(s):
    s.notify(CHANGED)
    announce_on_list(s, 40)
    call = s.do("read_list", "tools")
    s.page("a")
    s.notify(CHANGED)
    assert names(call) == ["a"]
    assert announce_on_list(s, 1) == 0
    s.notify(CHANGED)
    s.wait(0.06)
    s.page("a", "b")
    assert s.seen(CatalogChanged) == [CatalogChanged("tools", ["b"], [], [])]


def test_real_changes_right_after_each_refresh_are_not_delayed(s):
    for number in range(20):
        s.notify(CHANGED)
        s.wait(0.06)
        s.page(f"t{number}")
    assert len(s.seen(CatalogChanged)) == 20


def test_an_expired_cursor_starts_the_paging_again(s):
    s.notify(CHANGED)
    call = s.do("read_list", "tools")
    s.page("b", nextCursor="2")
    s.refuse("tools/list", -32602)
    s.page("c")
    assert names(call) == ["c"]


def test_a_failed_refresh_keeps_the_old_list_and_retries_with_backoff(s):
    s.notify(CHANGED)
    call = s.do("read_list", "tools")
    s.refuse("tools/list", -32603)
    assert (names(call), call.outcome["stale"]) == (["a"], True)
    tries = 0
    for _ in range(100):
        s.wait(0.1)
        for request in s.sent():
            s.refuse(request, -32603)
            tries += 1
    assert 3 <= tries <= 6
    s.wait(15)
    s.page("b")
    assert s.do("read_list", "tools").outcome["stale"] is False


def test_a_read_that_times_out_gives_the_stale_list(s):
    s.notify(CHANGED)
    call = s.do("read_list", "tools", timeout=2)
    s.wait(2)
    assert (names(call), call.outcome["stale"]) == (["a"], True)


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (lambda s: s.refuse("tools/list", -32603), RemoteError),
        (lambda s: s.answer("tools/list", tools={}), BadResponse),
        (lambda s: s.answer("tools/list"), BadResponse),
        (lambda s: s.answer("tools/list", tools=[], resultType="input_required"), BadResponse),
        (lambda s: s.wait(61), CallTimeout),
        (lambda s: s.do("connection_lost", "gone"), ConnectionLost),
    ],
)
def test_a_failed_read_raises_where_there_is_no_list(fault, error):
    s = connected(OLD, LIVE)
    call = s.do("read_list", "tools")
    fault(s)
    assert type(call.outcome) is error


def test_a_miss_refreshes_once_and_is_rate_limited(s):
    call = s.do("read_list", "tools", "b")
    s.page("a")
    assert names(call) == names(s.do("read_list", "tools", "b")) == []
    assert s.sent() == []
    s.wait(1)
    call = s.do("read_list", "tools", "b")
    s.page("a", "b")
    assert names(call) == ["b"]


def test_a_restart_refetches_unasked(s):
    s.restart(LIVE)
    if s.revision == NEW:
        s.acknowledge()
    s.page("b")
    assert s.seen(CatalogChanged) == [CatalogChanged("tools", ["b"], ["a"], [])]


@pytest.mark.parametrize("graceful", [True, False])
def test_a_lost_listen_is_reported_reopened_and_followed_by_a_refetch(graceful):
    s = connected(NEW, LIVE)
    s.load("a")
    s.answer(s.listen) if graceful else s.notify("cancelled", requestId=s.listen["id"])
    assert len(s.seen(StreamLost)) == 1
    s.page("a")
    s.wait(0.2)
    s.acknowledge()
    s.page("b")
    assert names(s.do("read_list", "tools")) == ["b"]
    s.answer("server/discover", capabilities={**LIVE, "prompts": {"listChanged": True}})
    assert s.one("subscriptions/listen")["params"]["notifications"]["promptsListChanged"]


@pytest.mark.parametrize("fault", [lambda s: s.wait(5), lambda s: s.refuse("subscriptions/listen", -32601)])
def test_a_list_is_read_even_if_the_listen_fails(fault):
    s = connected(NEW, LIVE)
    call = s.do("read_list", "tools")
    fault(s)
    s.page("a")
    assert names(call) == ["a"]


def test_without_a_stream_a_read_refetches_once_the_ttl_has_passed():
    s = connected(NEW, {"tools": {}})
    s.load("a", ttlMs=5000)
    s.wait(4.9)
    assert names(s.do("read_list", "tools")) == ["a"]
    s.wait(0.2)
    assert s.sent() == []
    assert names(s.load("b")) == ["b"]


def test_without_a_stream_a_watcher_polls_with_a_floor_and_backoff():
    s = connected(OLD, {"tools": {}})
    s.do("watch")
    gaps = []
    for _ in range(9):
        s.page("a")
        gaps.append(s.client.deadline() - s.now)
        s.wait(gaps[-1] + 0.001)
    assert 2 <= gaps[0] < gaps[2] < gaps[4] < 30 <= gaps[-1] <= 37.5
    s.page("b")
    assert s.client.deadline() - s.now <= 2.5


def test_a_private_list_is_never_served_to_other_credentials():
    s = connected(NEW, LIVE)
    s.load("secret", cacheScope="private")
    s.do("credentials_changed")
    whole, one = s.do("read_list", "tools"), s.do("read_list", "tools", "secret")
    s.refuse("tools/list", -32603)
    assert type(whole.outcome) is type(one.outcome) is RemoteError
    assert names(s.load("b")) == ["b"]


@pytest.mark.parametrize(
    ("pages", "listed", "rules"),
    [
        ([("a", None)], "a", set()),
        ([("a", ""), ("b", None)], "ab", set()),
        ([("a", ""), ("a", "")], "a", {"paging-loop", "duplicate-item"}),
        ([("a", ["x"])], "a", {"malformed-result"}),
        ([("a", "1"), ("b", "2"), ("c", "3")], "abc", {"paging-limit"}),
        ([("abcde", "1")], "abcde", {"paging-limit"}),
        ([("abcde", None)], "abcde", set()),
        ([("abcdefgh", None)], "abcde", {"paging-limit"}),
    ],
)
def test_paging_always_ends(pages, listed, rules):
    s = connected(OLD, LIVE, limits={"list_pages": 3, "list_items": 5})
    call = s.do("read_list", "tools")
    for items, cursor in pages:
        s.page(*items, nextCursor=cursor)
    assert names(call) == list(listed)
    assert {violation.rule for violation in s.seen(Violation)} == rules


def test_odd_items_are_named_and_left_out():
    s = connected(OLD, LIVE)
    call = s.load({"name": "odd", "inputSchema": []}, {"name": []}, None, "good")
    assert names(call) == ["good"]
    assert "odd" in s.seen(Violation)[0].detail


def test_a_stateless_list_without_hints_is_taken_and_reported():
    s = connected(NEW, {"tools": {}})
    call = s.do("read_list", "tools")
    s.say(id=s.one()["id"], result={"tools": [tool("a")]})
    assert names(call) == ["a"]
    assert [violation.rule for violation in s.seen(Violation)] == ["missing-field"] * 2


def test_a_list_that_the_server_lacks_is_empty():
    s = connected(OLD, {"resources": {}})
    assert s.do("read_list", "prompts").outcome["prompts"] == []
    call = s.do("read_list", "resourceTemplates")
    s.refuse(s.one(), -32601)
    assert call.outcome["resourceTemplates"] == []


TEMPLATES = "resources/templates/list"


def old_server(code):
    """An old server with resources, which refuses the probe with this code, or with None ignores it."""
    s = Script()
    s.do("connection_made")
    s.wait(5) if code is None else s.refuse("server/discover", code)
    s.answer("initialize", protocolVersion=OLD, capabilities={"resources": {}})
    return s


def test_a_server_that_ignores_unknown_methods_is_waited_for_once_over_templates():
    s = old_server(None)
    read = s.do("read_list", "resourceTemplates")
    s.one(TEMPLATES)
    s.wait(5)
    assert read.outcome["resourceTemplates"] == [] and s.seen(Violation)[0].rule == "unanswered"
    assert s.do("read_list", "resourceTemplates").outcome["resourceTemplates"] == []
    assert not s.sent(TEMPLATES)
    s.notify("resources/list_changed")
    s.wait(1)
    assert s.sent(TEMPLATES)


@pytest.mark.parametrize(("probe", "empty"), [(-32603, True), (-32601, False), (None, False)])
def test_templates_that_are_refused_as_the_probe_was_count_as_none(probe, empty):
    s = old_server(probe)
    read = s.do("read_list", "resourceTemplates")
    s.refuse(TEMPLATES, -32603)
    assert read.status == ("completed" if empty else "failed")


def test_templates_that_were_once_listed_are_kept_through_any_refusal():
    s = old_server(-32603)
    s.do("read_list", "resourceTemplates")
    s.answer(TEMPLATES, resourceTemplates=[{"name": "a", "uriTemplate": "a://{b}"}])
    read = s.do("read_list", "resourceTemplates")
    s.refuse(TEMPLATES, -32603)
    assert read.outcome["stale"] and len(read.outcome["resourceTemplates"]) == 1


def test_a_public_list_outlives_a_change_of_credentials():
    s = connected(NEW, LIVE)
    s.load("a", cacheScope="public")
    s.do("credentials_changed")
    assert (names(s.do("read_list", "tools")), s.sent()) == (["a"], [])


def test_a_read_that_follows_a_notice_does_not_take_the_refresh_that_began_before_it(s):
    s.notify(CHANGED)
    early = s.do("read_list", "tools")
    s.notify(CHANGED)
    late = s.do("read_list", "tools")
    s.page("b")
    assert (names(early), late.outcome) == (["b"], None)
    s.page("c")
    assert names(late) == ["c"]
