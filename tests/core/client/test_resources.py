import pytest

from mcp_core.actions import ResourceUpdated, Violation
from mcp_core.errors import ConnectionLost, LimitExceeded, RemoteError, Unsupported
from tests.core.client.script import ERAS, LIVE, NEW, OLD, connected

SERVER = {"resources": {"subscribe": True}}
A, B = "file:///a", "file:///b"


def grant(s):
    return s.acknowledge() if s.revision == NEW else s.answer("resources/subscribe")


def read(s, uri=A, **fields):
    """Whether the read reached the server."""
    call, requests = s.do("read_resource", uri), s.sent("resources/read")
    for request in requests:
        s.answer(request, {"contents": [], "ttlMs": 5000, **fields})
    assert call.status == "completed"
    return bool(requests)


@pytest.mark.parametrize("era", ERAS)
def test_updates_are_coalesced_and_a_subscription_is_restored_after_a_restart(era):
    s = connected(era, SERVER)
    s.do("read_list", "tools")
    call = s.do("subscribe", A)
    grant(s)
    s.wait(1)
    assert (call.outcome, s.seen(ResourceUpdated)) == ({}, [])
    for _ in range(9):
        s.notify("resources/updated", uri=A + "/part")
    s.wait(1)
    assert s.seen(ResourceUpdated) == [ResourceUpdated(A + "/part")]
    s.restart(SERVER)
    assert A in str(grant(s))
    s.wait(1)
    assert s.seen(ResourceUpdated) == [ResourceUpdated(A)]
    s.do("unsubscribe", A)
    assert s.one()["method"] == ("resources/unsubscribe" if era == OLD else "notifications/cancelled")


def test_a_listen_is_closed_only_a_while_after_its_replacement_is_open():
    s = connected(NEW, SERVER)
    s.do("subscribe", A)
    first = grant(s)
    assert s.do("subscribe", A).outcome == {}
    declined = s.do("subscribe", B)
    second = s.one()
    assert second["params"]["notifications"] == {"resourceSubscriptions": [A, B]}
    s.acknowledge(second, {"resourceSubscriptions": [A, {}]})
    assert (type(declined.outcome), s.sent("notifications/cancelled")) == (Unsupported, [])
    s.wait(1)
    assert s.one("notifications/cancelled")["params"]["requestId"] == first["id"]


def test_replaced_listens_are_few_and_their_end_is_no_loss():
    s, listens = connected(NEW, SERVER), []
    for n in range(12):
        s.do("subscribe", f"{A}{n}")
        listens.append(grant(s))
    assert len(s.sent("notifications/cancelled")) == 3
    s.answer(listens[-2])
    s.wait(10)
    assert (len(s.sent("notifications/cancelled")), s.sent(), len(s.client.requests)) == (7, [], 1)


def test_a_replaced_listen_brings_no_update_that_is_no_longer_wanted():
    s = connected(NEW, SERVER)
    for uri in (A, B):
        s.do("subscribe", uri)
        grant(s)
    s.do("unsubscribe", A)
    grant(s)
    for uri in (A, B):
        s.notify("resources/updated", uri=uri)
    s.wait(0.1)
    assert s.seen(ResourceUpdated) == [ResourceUpdated(B)]
    s.do("close")
    assert s.client.deadline() is None


def test_an_update_that_crosses_an_unsubscribe_is_dropped():
    s = connected(OLD, SERVER)
    for uri in (A, B):
        s.do("subscribe", uri)
        grant(s)
    s.do("unsubscribe", A)
    s.answer("resources/unsubscribe")  # Over HTTP, the response may overtake the update.
    for uri in (A, A + "/part", B):
        s.notify("resources/updated", uri=uri)
    s.wait(s.client.limits.ack_timeout)
    assert s.seen(ResourceUpdated) == [ResourceUpdated(B)]
    s.notify("resources/updated", uri=A)  # By now the server can only mean it as a part of B.
    s.wait(1)
    assert s.seen(ResourceUpdated) == [ResourceUpdated(A)]


def test_a_refused_replacement_leaves_the_old_listen_open():
    s = connected(NEW, {**LIVE, **SERVER})
    s.load("a")
    for _ in range(2):
        call = s.do("subscribe", A)
        s.refuse("subscriptions/listen", -32601)
        s.wait(10)
        assert (type(call.outcome), s.sent()) == (RemoteError, [])


def test_a_list_that_a_new_listen_no_longer_covers_is_polled():
    s = connected(NEW, {**LIVE, **SERVER})
    s.load("a")
    s.do("subscribe", A)
    s.acknowledge(granted={"resourceSubscriptions": [A]})
    s.client.watch(now=s.now)
    s.page("a")
    s.wait(3)
    assert len(s.sent("tools/list")) == 1


@pytest.mark.parametrize("era", ERAS)
def test_a_pending_subscription_fails_with_its_connection_and_is_not_restored(era):
    s = connected(era, SERVER)
    call = s.do("subscribe", A)
    s.one()
    s.restart(SERVER)
    assert (type(call.outcome), s.sent()) == (ConnectionLost, [])


def test_a_subscription_that_is_given_up_is_withdrawn():
    s = connected(OLD, SERVER)
    s.do("cancel", s.do("subscribe", A))
    assert s.one("resources/unsubscribe")["params"] == {"uri": A}


def test_a_subscription_that_cannot_be_made_or_restored_says_so():
    assert type(connected(OLD).do("subscribe", A).outcome) is Unsupported
    s = connected(OLD, SERVER, limits={"subscriptions": 1})
    s.do("subscribe", A)
    grant(s)
    assert type(s.do("subscribe", B).outcome) is LimitExceeded
    s.restart(SERVER)
    s.refuse("resources/subscribe", -32002)
    assert "could not be restored" in s.seen(Violation)[0].detail


@pytest.mark.parametrize(
    "spoil",
    [
        lambda s: s.wait(5),
        lambda s: s.notify("resources/updated", uri=A),
        lambda s: s.notify("resources/list_changed"),
        lambda s: s.do("credentials_changed"),
        lambda s: s.restart(),
    ],
)
def test_a_read_is_cached_until_it_may_be_wrong(spoil):
    s = connected(NEW)
    assert [read(s), read(s)] == [True, False]
    spoil(s)
    assert read(s)


def test_a_read_that_raced_an_update_or_took_a_round_is_not_cached():
    s = connected(NEW)
    s.do("read_resource", A)
    s.notify("resources/updated", uri=A)
    s.answer("resources/read", contents=[], ttlMs=5000)
    s.do("read_resource", A)
    s.answer("resources/read", resultType="input_required", requestState="s")
    s.wait(0)
    s.answer("resources/read", contents=[], ttlMs=5000)
    assert read(s)


def test_the_cache_drops_its_oldest_and_skips_what_cannot_fit():
    s = connected(NEW, limits={"cache_bytes": 100})
    assert [read(s), read(s, B, padding="x" * 100), read(s)] == [True, True, False]
    assert [read(s, B), read(s, B), read(s)] == [True, False, True]


@pytest.mark.parametrize("era", ERAS)
def test_unsubscribing_reaches_a_subscription_that_waits_for_a_connection(era):
    s = connected(era, SERVER)
    s.do("connection_lost", "died")
    calls = [s.do("subscribe", A) for _ in range(2)]
    s.do("cancel", calls[0])
    s.do("unsubscribe", A)
    s.wait(1)
    s.agree(era, SERVER)
    assert (calls[1].outcome, s.sent()) == ({}, [])


def test_two_subscriptions_to_one_resource_share_a_request():
    s = connected(OLD, SERVER)
    calls = [s.do("subscribe", A) for _ in range(2)]
    grant(s)
    assert [call.outcome for call in calls] == [{}, {}]


def test_a_server_with_no_listen_is_asked_for_one_only_once():
    s = connected(NEW, SERVER)
    first = s.do("subscribe", A)
    s.refuse("subscriptions/listen", -32601)
    second = s.do("subscribe", B)
    s.wait(60)
    assert (first.outcome.code, second.outcome.code, s.sent()) == (-32601, -32601, [])


def test_subscriptions_whose_restoring_times_out_are_all_tried_again():
    s = connected(OLD, SERVER, limits={"call_timeout": 5})
    for uri in (A, B):
        s.do("subscribe", uri)
        grant(s)
    s.restart(SERVER)
    s.sent()
    s.wait(6)
    assert [request["params"]["uri"] for request in s.sent("resources/subscribe")] == [A, B]
