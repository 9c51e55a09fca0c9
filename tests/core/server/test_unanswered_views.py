"""What a view shows while the driver has not been asked: only what it has allowed, and the guard too."""

from mcp_core import CheckVisibility, Entry, Principal
from mcp_core.protocol.lists import TOOLS
from mcp_core.server.registry import Registry

from .transcript import World, tool

ANN = Principal("ann")


def allowed_view(world):
    world.hub.set_visibility(now=0)
    view = world.hub.view(ANN, now=0)
    world.settle()
    [check] = [action for action in world.actions if isinstance(action, CheckVisibility)]
    world.hub.visibility_checked(check, [True], now=0)
    assert view.get(TOOLS, "t")
    return view


def test_a_new_entry_does_not_inherit_the_answer_for_one_that_has_gone():
    view = allowed_view(world := World())
    world.remove("t")
    world.put(tool("secret"))
    assert list(view.each(TOOLS)) == []


def test_an_entry_from_elsewhere_must_pass_the_guard_although_its_name_is_allowed():
    world, other = World(), Registry()
    world.hub.restrict(lambda principal, entry: entry.target != "refused")
    view = allowed_view(world)
    for target, shown in (("taken", True), ("refused", False)):
        other.put(Entry("tools", tool().item, target))
        assert bool(view.over(other).get(TOOLS, "t")) == shown
