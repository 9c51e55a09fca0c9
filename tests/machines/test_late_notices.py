"""The machines with a server like somebody else's: it sends no hint, and its notices come late."""

import pytest
from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from mcp_core.client.live_list import LiveList

from . import runs, story, tables
from .networked import HttpWorld
from .test_machines import PHASES, RUNS
from .world import World

OLD, NEW = "2025-11-25", "2026-07-28"
LATE = {
    "pipe": type("LatePipe", (World,), {"notice_delay": 2}),
    "http": type("LateHttp", (HttpWorld,), {"notice_delay": 2}),
}
pytestmark = [pytest.mark.parametrize("revision", [OLD, NEW]), pytest.mark.parametrize("wire", LATE)]


@pytest.fixture(autouse=True)
def no_hints(monkeypatch):
    monkeypatch.setattr("mcp_core.client.paging.HINTED", "a key that no server sends")
    with tables.enforced():
        yield


@pytest.mark.hypothesis
@pytest.mark.timeout(30 * RUNS)
@pytest.mark.parametrize("mix", ["effects", "lists"])
def test_a_read_has_the_effects_of_every_call_that_has_ended(wire, revision, mix):
    chosen = settings(max_examples=max(RUNS // 2, 1), stateful_step_count=20, phases=PHASES)
    run_state_machine_as_test(runs.machine(mix, revision, LATE[wire]), settings=chosen)


def test_the_machines_catch_a_client_that_does_not_confirm(wire, revision, monkeypatch):
    steps = story.growth("plain", "tools", "result", 0)
    runs.check(lambda: LATE[wire](revision), steps)
    monkeypatch.setattr(LiveList, "confirm", lambda self: False)
    with pytest.raises(AssertionError, match="a read gave an old list"):
        runs.check(lambda: LATE[wire](revision), steps)
