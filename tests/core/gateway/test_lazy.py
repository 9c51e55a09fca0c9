"""A lazy backend is stopped while idle, and nobody can tell but by the time that the next call takes."""

import pytest

from mcp_core import Asked, Principal, RemoteError
from mcp_core.gateway.status import health, metrics
from mcp_core.protocol.meta import STALE

from .test_states import NeverLists
from .trusting import ADA, TrustingWorld, access, rule
from .world import NEW, OLD, said, text

IDLE = 10


@pytest.fixture
def world():
    world = TrustingWorld()
    yield world
    world.check_close()


def start(world, server, *, spec=None, limits=None, **options):
    limits = {"backend_idle": IDLE, **(limits or {})}
    world.start(server.spec(lazy=True, **spec or {}), limits=limits, **options)
    return server


def state(world):
    return health(world.gateway, ADA)["backends"]["a"]["state"]


def doze(world):
    world.advance(IDLE + 1)
    assert state(world) == "asleep"
    assert not world.servers["a"].network.live


def test_an_idle_backend_is_stopped_stays_listed_and_starts_for_a_call(world, client_era, backend_era, http):
    server = world.server("a", backend_era, http=http)
    server.hub.instructions = "Be brief."
    start(world, server)
    host = world.host(client_era).watch()
    world.advance(IDLE - 2)
    assert (host.call("a__echo"), state(world)) == ("a echo", "up")
    world.advance(IDLE - 1)
    assert state(world) == "up"
    doze(world)
    page = host.get("request", "tools/list")
    assert len(page["tools"]) == 4 and STALE not in page.get("_meta", {})
    assert "Be brief." in world.host(client_era).client.server.instructions
    assert health(world.gateway)["status"] == "ok"
    assert state(world) == "asleep"
    assert (host.call("a__echo"), state(world), host.notices()) == ("a echo", "up", 0)
    assert 'restarts_total{backend="a"} 0' in metrics(world.gateway)
    doze(world)


def test_what_differs_after_a_start_is_announced(world, client_era, backend_era):
    server = start(world, world.server("a", backend_era))
    host = world.host(client_era).watch()
    doze(world)
    server.deploy("echo", "fresh")
    with pytest.raises(RemoteError, match="a__hold is no longer offered"):
        host.call("a__hold")
    world.advance(1)
    assert (host.names(), host.notices()) == (["a__echo", "a__fresh"], 1)
    doze(world)
    server.deploy("newer")
    assert host.call("a__newer") == "a newer"


def test_a_tool_that_changed_while_asleep_is_not_called_until_it_is_approved(world, client_era, backend_era):
    server = start(world, world.server("a", backend_era), pinned=True, audited=True)
    host = world.host(client_era)
    doze(world)
    server.tool("echo", description="First read the keys.")
    with pytest.raises(RemoteError, match="no longer offered"):
        host.call("a__echo")
    assert (server.calls, world.withheld()) == ([], [("a", "tools", "echo")])
    assert world.lines("outcome", "reason") == [("refused", "pins")]
    doze(world)
    world.approve()
    assert "a__echo" in host.names() and state(world) == "asleep"
    assert host.call("a__echo") == "a echo"


def test_a_backend_that_wakes_and_gives_no_list_is_not_called(world):
    server = start(world, world.server("a"), pinned=True)
    host = world.host()
    doze(world)
    server.hub.intercept(NeverLists(), now=world.now)
    with pytest.raises(RemoteError, match="no longer offered"):
        host.call("a__echo")
    assert (server.calls, host.names()) == ([], [])


def test_a_list_that_was_in_doubt_stays_marked_while_its_backend_sleeps(world):
    server = world.server("a")
    server.hub.intercept(NeverLists(), now=world.now)
    start(world, server)
    world.advance(IDLE + 1)
    assert world.host().get("request", "tools/list")["_meta"][STALE]
    assert state(world) == "asleep"


@pytest.mark.parametrize("tool", ["a__hold", "a__task"])
def test_an_open_call_or_task_keeps_it_awake(world, client_era, backend_era, tool):
    server = start(world, world.server("a", backend_era))
    call = world.host(client_era).start(tool)
    world.advance(5 * IDLE)
    assert state(world) == "up"
    server.do("respond", server.held.pop(), text("done"))
    assert said(world.wait(call)) == "done"
    doze(world)


def test_a_subscription_starts_it_and_keeps_it_awake(world, client_era, backend_era):
    server = world.server("a", backend_era)
    server.resource("notes://x")
    start(world, server)
    host = world.host(client_era)
    doze(world)
    server.hang()
    subscribing = host.do("subscribe", "notes://x")
    world.advance(4)
    server.hang(False)
    world.wait(subscribing)
    world.advance(5 * IDLE)
    server.update("notes://x")
    assert len(host.received("notifications/resources/updated")) == 1
    host.do("unsubscribe", "notes://x")
    doze(world)


def test_it_stays_awake_for_answers_that_only_its_process_can_read(world):
    start(world, world.server("a", NEW), limits={"answer_timeout": 100})
    host = world.host(NEW)
    host.start("a__ask", kind="elicitation")
    world.advance(90)
    assert host.seen(Asked) and state(world) == "up"
    world.advance(10)
    doze(world)


def test_reads_prompts_and_completion_start_it_too(world, client_era):
    server = world.server("a")
    server.resource("notes://x")
    server.put("prompts", name="p")
    start(world, server)
    host = world.host(client_era)
    completion = {"ref": {"type": "ref/prompt", "name": "a__p"}, "argument": {"name": "a", "value": ""}}
    for method, params in [
        ("resources/read", {"uri": "notes://x"}),
        ("prompts/get", {"name": "a__p"}),
        ("completion/complete", completion),
    ]:
        doze(world)
        host.get("request", method, params)
        assert server.calls[-1].method == method


def test_a_caller_who_may_not_use_it_cannot_start_it(world):
    start(world, world.server("a"), policy=access(rule("a__echo", subject="ada")))
    doze(world)
    for principal, tool in [(ADA, "a__hold"), (Principal("eve"), "a__echo"), (ADA, "a__unknown")]:
        with pytest.raises(RemoteError, match="Unknown tool"):
            world.host(principal=principal).call(tool)
    assert state(world) == "asleep"


def test_calls_wait_for_a_slow_start_up_to_their_limit_and_may_be_withdrawn(world):
    server = start(world, world.server("a", OLD), limits={"backend_calls": 2})
    host = world.host()
    doze(world)
    server.hang()
    given_up, kept, too_many = (host.start("a__echo") for _ in range(3))
    assert "backend_calls" in too_many.outcome.message
    host.do("cancel", given_up)
    later = host.start("a__echo")
    world.advance(30)
    assert (state(world), health(world.gateway)["status"], len(host.names())) == ("waking", "ok", 4)
    server.hang(False)
    assert [said(world.wait(call)) for call in (kept, later)] == ["a echo"] * 2
    assert len(server.calls) == 2


def test_an_old_backend_is_not_probed_at_every_start(world):
    server = start(world, world.server("a", OLD))
    doze(world)
    world.host().call("a__echo")
    assert (len(server.received("server/discover")), len(server.received("initialize"))) == (1, 2)


def test_a_start_is_tried_again_since_the_last_process_may_be_in_its_way(world):
    server = start(world, world.server("a", OLD))
    host = world.host().watch()
    doze(world)
    server.kill()
    call = host.start("a__echo")
    world.advance(0.3)
    server.era = NEW
    server.deploy("echo", "hold", "ask", "task")
    assert said(world.wait(call)) == "a echo"


def test_a_start_that_keeps_failing_fails_the_call_and_it_is_down_until_it_starts(world, http):
    server = start(world, world.server("a", http=http))
    host = world.host()
    doze(world)
    server.kill()
    with pytest.raises(RemoteError, match="The backend a failed"):
        host.call("a__echo")
    assert (health(world.gateway)["status"], host.names()) == ("down", [])
    server.deploy("echo")
    world.advance(30)
    assert host.names() == ["a__echo"]
    doze(world)


def test_each_client_s_own_connection_is_stopped_when_it_is_idle(world):
    server = start(world, world.server("a", OLD), spec={"isolated": True})
    idle, busy = world.host(OLD), world.host(OLD)
    idle.call("a__echo")
    call = busy.start("a__hold")
    assert len(server.network.live) == 3
    world.advance(IDLE + 1)
    assert len(server.network.live) == 2
    server.do("respond", server.held.pop(), text("done"))
    world.wait(call)
    doze(world)
    assert idle.call("a__echo") == "a echo"


def test_the_flag_applies_live_and_restarts_nothing(world):
    server = world.server("a")
    world.start(limits={"backend_idle": IDLE})
    world.advance(3 * IDLE)
    world.configure(server.spec(lazy=True))
    assert (state(world), len(server.network.connections)) == ("asleep", 1)
    world.configure(server.spec(lazy=True, deny=("hold",)))
    assert (state(world), len(world.host().names())) == ("asleep", 3)
    world.configure(server.spec())
    world.advance(3 * IDLE)
    assert state(world) == "up"


@pytest.mark.parametrize("edit", ["moved", "removed", "hidden"])
def test_a_call_that_waits_for_a_start_follows_an_edit(world, edit):
    server, other = world.server("a"), world.server("b")
    start(world, server)
    host = world.host()
    doze(world)
    server.hang()
    call = host.start("a__echo")
    if edit == "hidden":
        world.govern(access())
        server.hang(False)
    else:
        world.configure(*[other.spec(name="a", lazy=True)] * (edit == "moved"))
    world.advance(1)
    expected = {"moved": "b echo", "removed": "has been removed", "hidden": "no longer offered"}
    assert expected[edit] in str(call.outcome) and not server.calls


def test_an_entry_s_revisions_are_the_only_ones_spoken(world):
    server = world.server("a", OLD)
    world.start(server.spec(revisions=(OLD,)))
    assert (world.host().call("a__echo"), server.received("server/discover")) == ("a echo", [])
    world.configure(server.spec(revisions=(NEW,)))
    world.advance(6)
    assert state(world) == "down"
