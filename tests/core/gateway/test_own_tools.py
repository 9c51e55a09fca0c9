"""The driver's own tools stand beside those of the backends, under the same rules."""

import json

import pytest

from mcp_core import Abort, Entry, Invoke, RemoteError
from mcp_core.gateway.rules import Policy

from .trusting import ADA, BOB, TrustingWorld, access, rate, rule
from .world import OLD, said, text


class Driver(TrustingWorld):
    """It answers `mine`, and keeps `slow` running."""

    def offer(self, *names):
        tools = [Entry("tools", {"name": name, "inputSchema": {"type": "object"}}, name) for name in names]
        self.gateway.set_own_tools(tools, now=self.now)
        self.advance(1)

    def take(self, action):
        if not isinstance(action, Invoke | Abort):
            return super().take(action)
        self.actions.append(action)
        if isinstance(action, Invoke) and action.call.target == "mine":
            action.call.session.respond(action.call, text("own"), now=self.now)


@pytest.fixture
def world():
    world = Driver()
    world.server("a", tools=("echo",))
    yield world
    world.check_close()


def test_they_come_and_go_with_a_notice_and_outlast_the_backends(world, client_era):
    host = world.host(client_era).watch()
    world.offer("mine", "slow")
    assert (host.names(), host.call("mine"), host.notices()) == (["a__echo", "mine", "slow"], "own", 1)
    world.offer("mine")
    world.configure()
    assert (host.names(), host.call("mine")) == (["mine"], "own")


def test_rules_rates_and_the_audit_bind_them(world):
    world.start(policy=Policy(access=(rule("mine", subject="ada"),), rates=(rate(1, 60),)), audited=True)
    world.offer("mine")
    ada, bob = world.host(principal=ADA), world.host(principal=BOB)
    assert (ada.names(), bob.names(), ada.call("mine")) == (["mine"], [], "own")
    for host, cause in [(ada, "Too many calls of mine"), (bob, "Unknown tool")]:
        with pytest.raises(RemoteError, match=cause):
            host.call("mine")
    assert len(world.seen(Invoke)) == 1
    assert world.lines("name", "backend", "outcome", "reason") == [
        ("mine", None, "ok", None),
        ("mine", None, "refused", "rates"),
        ("mine", None, "refused", "access"),
    ]


def test_a_handler_is_stopped_when_its_call_is_cancelled_or_no_longer_allowed(world):
    host = world.host()
    world.offer("slow")
    host.do("cancel", host.start("slow"))
    call = host.start("slow")
    world.govern(access(rule("a__*")))
    assert ("withdrawn" in call.outcome.message, len(world.seen(Abort))) == (True, 2)


def test_they_are_behind_the_facade_like_any_other(world):
    world.start(facade=True)
    world.offer("mine")
    host = world.host()
    assert host.names() == ["call_tool", "search_tools"]
    assert json.loads(host.call("search_tools", query="mine"))["total"] == 1
    assert said(host.get("call_tool", "call_tool", {"name": "mine"})) == "own"


def test_a_client_whose_isolated_backend_has_other_tools_has_them_too(world):
    server = world.servers["a"]
    world.start(server.spec(isolated=True))
    host = world.host(OLD)
    host.call("a__echo")
    server.network.connections[0].down.stalled = True  # Only the client's own connection hears of the change.
    server.tool("new")
    world.offer("mine")
    assert (host.names(), host.call("mine")) == (["a__echo", "a__new", "mine"], "own")
    world.offer()
    assert host.names() == ["a__echo", "a__new"]
    server.network.connections[0].down.stalled = False


def test_a_view_still_calls_its_server_s_tool_by_the_bare_name(world):
    host = world.host()
    world.offer("mine")
    world.servers["a"].tool("show", _meta={"ui": {"resourceUri": "ui://a/page"}})
    world.advance(1)
    assert host.call("show") == "a show"
