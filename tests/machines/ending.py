"""The end of a run: what must hold once the network is sound again, and once both sides have closed."""

from mcp_core import Hub
from mcp_core.protocol.lists import KINDS
from mcp_core.testing import Pair

from . import census
from .world import URIS


def recover(world):
    """Mend the network, and check that everything comes right without being asked to."""
    ledger, network = world.ledger, world.network
    world.settle()
    for conditions in (network.up, network.down):
        conditions.delay, conditions.stalled, conditions.tamper = 0, False, None
    network.refusing, world.pair.store.failure, world.pair.store.delay = False, None, 0
    if not ledger.honest:
        world.drop()  # Each side may rightly believe what was forged, until the next connection.
    world.wait(100)
    if ledger.honest:
        _check_no_orphans(world)
    for _ in range(200):
        if not (ledger.running or ledger.questions or world.open_calls()):
            break
        while ledger.running or ledger.questions:
            world.finish(0)
            world.answer(0)
            world.settle()
        world.wait(3)
    assert not world.open_calls(), "calls hang, though every handler has finished"
    world.result_of(world.ping())
    _check_lists(world)
    _check_subscriptions(world)
    world.wait(world.limits.task_ttl + 1)
    assert census.leftovers(world.client, world.pair.hub) == []


def _check_no_orphans(world):
    for call in world.ledger.running:
        work = world.ledger.work_of(call)
        survives = call.task is not None and world.ledger.faults > work.faults
        survives |= world.cannot_stop(call, work)
        wanted = any(mine.outcome is None for mine in work.calls)
        assert wanted or survives, f"{call!r} still runs, though its caller has gone"


def _served(world, kind):
    return {key: entry.item.get("description") for (of, key), entry in world.offered.items() if of == kind}


def _check_read(world, kind):
    result = world.result_of(world.read(kind))
    assert not result["stale"]
    assert {item[KINDS[kind].key]: item.get("description") for item in result[kind]} == _served(
        world, kind
    ), "a read gave an old list"


def _check_lists(world):
    diffs = world.ledger.diffs
    for kind in KINDS:
        if world.watched:
            assert world.ledger.names[kind] == _served(world, kind).keys(), f"the {kind} did not converge"
        _check_read(world, kind)
    assert not world.watched or world.ledger.diffs == diffs, "a watcher had missed a change"
    # A change that a handler makes is known to whoever has its result.
    call = world.call("plain")
    world.settle()
    world.put("tools", "newest", 0)
    world.finish(0)
    world.result_of(call)
    _check_read(world, "tools")
    world.put("tools", "newest", 1)
    world.wait(1 + (world.notice_delay or 0))
    _check_read(world, "tools")


def _check_subscriptions(world):
    ledger = world.ledger
    if not ledger.honest:
        return
    assert not ledger.owed, "an update was lost"
    ledger.updates.clear()
    for uri in URIS:
        world.update(uri)
    world.wait(2)
    assert ledger.subscribed <= set(ledger.updates) <= ledger.wanted.keys(), "wrong updates came"
    assert len(ledger.updates) == len(set(ledger.updates))


def close(world):
    world.ledger.closing = True
    world.pair.close()
    world.settle()
    assert not world.open_calls() and not world.ledger.running and not world.ledger.questions
    assert world.client.deadline() is None
    assert [hub.deadline() for hub in world.hubs] == [None] * len(world.hubs)
    budgets = [world.client.questions.budget, *(b for hub in world.hubs for b in vars(hub.budgets).values())]
    assert not any(budget.used for budget in budgets), "bytes were not given back"
    ends = [end for made in world.network.connections for end in (made.client, made.server)]
    unused = Pair(Hub({"name": "server"}, seed=b"server"), roots=[{"uri": "file:///a"}], **world.wire())
    unused.client.drain()
    fixed = census.table_sizes(unused.client, unused.hub)
    for hub in world.hubs:
        held = census.table_sizes(world.client, hub, *(end for end in ends if end.agenda is hub.agenda))
        left = {field: size for field, size in held.items() if size > fixed.get(field, 0)}
        assert not left, f"not empty after close: {left}"
    assert census.leftovers(world.client, *world.hubs) == []
