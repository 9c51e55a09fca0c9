"""Rates, and the audit of calls and refusals."""

import contextlib
import json

import pytest

from mcp_core import CallError, Principal, RemoteError
from mcp_core.actions import Audited
from mcp_core.gateway.rules import Policy

from .trusting import ADA, BOB, TrustingWorld, access, rate, rule
from .world import NEW, OLD, answer, text


@pytest.fixture
def world():
    world = TrustingWorld()
    yield world
    world.check_close()


def refused(host, name, **arguments):
    with pytest.raises(RemoteError) as raised:
        host.call(name, **arguments)
    return raised.value


def test_a_rate_counts_each_principal_and_tool_and_says_when_to_try_again(world, client_era, http):
    world.server(tools=("echo", "other"))
    world.start(policy=Policy(rates=(rate(2, 60),)))
    ada, twin, bob = (
        world.host(client_era, http=http, principal=who) for who in (ADA, Principal("ada", "", "app"), BOB)
    )
    ada.call("a__echo")
    world.advance(20)
    ada.call("a__echo")
    error = refused(twin, "a__echo")
    assert error.message == "Too many calls of a__echo: the rate is 2 in 60 s. Try again in 40 s"
    assert (ada.call("a__other"), bob.call("a__echo")) == ("a other", "a echo")
    world.advance(error.data["retryAfterMs"] / 1000 - 0.01)
    refused(ada, "a__echo")
    world.advance(0.01)
    assert ada.call("a__echo") == "a echo"
    assert "in 20 s" in refused(ada, "a__echo").message


def test_every_rate_that_matches_holds_and_an_edit_keeps_the_counts_of_the_others(world):
    world.server(tools=("echo", "other"))
    total = rate(2, 100, together=True, subject="ada")
    world.start(policy=Policy(rates=(total, rate(1, 10, "a__echo"))))
    ada = world.host(principal=ADA)
    ada.call("a__echo")
    refused(ada, "a__echo")
    ada.call("a__other")
    world.govern(Policy(rates=(total,)))
    assert refused(ada, "a__echo").message.startswith("Too many calls: the rate is 2 in 100 s")


def test_the_facade_is_no_way_round_a_rate(world):
    world.server()
    world.start(facade=True, policy=Policy(rates=(rate(1, 60, "a__echo"),)))
    host = world.host()
    host.get("call_tool", "call_tool", {"name": "a__echo"})
    with pytest.raises(RemoteError, match="Too many"):
        host.get("call_tool", "call_tool", {"name": "a__echo"})


def test_the_rounds_of_a_call_count_once(world, client_era, backend_era):
    world.server(era=backend_era)
    world.start(policy=Policy(rates=(rate(1, 60),)))
    host = world.host(client_era, word="yes")
    assert "yes" in host.call("a__ask", kind="elicitation")
    refused(host, "a__ask")


def test_a_round_that_is_sent_twice_counts_as_a_call(world):
    world.server()
    world.start(policy=Policy(rates=(rate(1, 60),)))
    host = world.host(NEW, word="yes")
    host.call("a__ask", kind="elicitation")
    state = next(m["result"] for m in host.received() if "requestState" in m.get("result", ()))
    again = {"requestState": state["requestState"], "inputResponses": {"q": answer("elicitation", "yes")}}
    with pytest.raises(RemoteError, match="Too many"):
        host.get("request", "tools/call", {"name": "a__ask", "arguments": {"kind": "elicitation"}, **again})


def test_the_counters_have_a_limit_and_expire(world):
    world.server()
    world.start(policy=Policy(rates=(rate(5, 10),)), limits={"rate_counters": 1})
    world.host(principal=ADA).call("a__echo")
    bob = world.host(principal=BOB)
    assert refused(bob, "a__echo").data == {"limit": "rate_counters"}
    world.advance(10)
    assert bob.call("a__echo") == "a echo"


def test_the_audit_has_each_call_and_refusal_and_no_routine(world, client_era):
    server = world.server()
    server.resource("notes://x"), server.resource("notes://secret")
    policy = Policy(access=(rule("*", "a__ask notes://secret"),), rates=(rate(1, 60, "a__echo"),))
    world.start(policy=policy, audited=True, pinned=True)
    server.tool("new")
    host = world.host(client_era, principal=ADA).watch()
    host.names()
    for name in ("a__echo", "a__echo", "a__ask", "a__new", "a__none", "none"):
        with contextlib.suppress(RemoteError):
            host.call(name, word="private")
    failing, given_up = host.start("a__hold"), host.start("a__hold")
    world.advance(2)
    server.do("respond", server.held[0], {**text("private"), "isError": True})
    world.wait(failing)
    host.do("cancel", given_up)
    host.read("notes://x")
    host.get("subscribe", "notes://secret")
    assert world.lines("name", "backend", "outcome", "reason") == [
        ("a__echo", "a", "ok", None),
        ("a__echo", "a", "refused", "rates"),
        ("a__ask", "a", "refused", "access"),
        ("a__new", "a", "refused", "pins"),
        ("a__none", "a", "refused", "unknown"),
        ("none", None, "refused", "unknown"),
        ("a__hold", "a", "error", None),
        ("a__hold", "a", "cancelled", None),
        ("notes://x", "a", "ok", None),
        ("notes://secret", "a", "refused", "access"),
    ]
    assert world.lines("subject", "method", "seconds")[6] == ("ada", "tools/call", pytest.approx(2))
    assert "private" not in repr(world.seen(Audited))


def test_arguments_are_recorded_on_request_and_without_secrets(world):
    world.start(world.server().spec(secrets=("hunter2-of-a",)), audited=True, policy=access(rule("*")))
    world.govern(Policy(audit_arguments=True))
    host = world.host()
    secrets = {
        "api_key": "S1",
        "deep": [{"Password": "S2"}],
        "text": "use hunter2-of-a, Bearer S3 or eyJS4.b.c",
        "url": "https://me:S5@example.com/a?sig=S6",
    }
    host.call("a__echo", author="Ada", **secrets)
    host.call("a__echo", text="x" * 70_000)
    with pytest.raises(RemoteError):
        host.read("db://me:S7@example.com/t?token=S8")
    (first,), (second,), _ = world.lines("arguments")
    assert (first["author"], first["url"], second) == (
        "Ada",
        "https://[hidden]@example.com/a?sig=[hidden]",
        "[too long]",
    )
    written = json.dumps([line.record for line in world.seen(Audited)])
    assert not [word for word in ("hunter2", *(f"S{n}" for n in range(1, 9))) if word in written]


def test_limits_that_change_in_place_bind_what_is_already_running(world):
    world.server()
    world.start(limits={"http_sessions": 1})
    assert world.host(OLD, http=True).call("a__echo") == "a echo"
    object.__setattr__(world.hub.limits, "http_sessions", 2)
    object.__setattr__(world.hub.limits, "server_bytes", 50_000)
    world.hub.limits_changed()
    second = world.host(OLD, http=True)
    assert (second.call("a__echo"), len(world.site.sessions)) == ("a echo", 2)
    with pytest.raises(CallError, match="server_bytes, which is 50000"):
        second.call("a__echo", text="x" * 100_000)
