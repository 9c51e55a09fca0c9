"""The machines over the network bindings, with exchanges dropped at random."""

import types

import pytest
import wsproto.frame_protocol
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import rule, run_state_machine_as_test

from . import runs, story, tables
from .networked import HttpWorld, LegacyWorld, WebSocketWorld
from .test_machines import PHASES, RUNS

OLD, NEW = "2025-11-25", "2026-07-28"
WIRES = [(HttpWorld, NEW), (HttpWorld, OLD), (LegacyWorld, OLD), (WebSocketWorld, NEW)]
MIXES = [mix for mix in runs.MIXES if mix != "garbage"]


@pytest.fixture(autouse=True)
def _repeatable(monkeypatch):
    """wsproto draws its masks from the system. With masks of zero, runs repeat and the tap can read them."""
    monkeypatch.setattr(wsproto.frame_protocol, "os", types.SimpleNamespace(urandom=bytes))
    with tables.enforced():
        yield


@pytest.mark.hypothesis
@pytest.mark.timeout(30 * RUNS)
@pytest.mark.parametrize("mix", MIXES)
@pytest.mark.parametrize(("world", "revision"), WIRES)
def test_the_rules_hold_whichever_exchanges_are_lost(world, revision, mix):
    class Machine(runs.machine(mix, revision, world)):
        @rule(index=st.integers(0, 3), drained=st.booleans())
        def cut(self, index, drained):
            self.take("cut", (index,), drained)

    count = RUNS * 2 // 3 if world is HttpWorld else RUNS // 3
    chosen = settings(max_examples=max(count, 1), stateful_step_count=30, phases=PHASES)
    run_state_machine_as_test(Machine, settings=chosen)


@pytest.mark.parametrize(("world", "revision"), [*WIRES, (HttpWorld, "2025-03-26")])
def test_a_run_with_every_feature_is_the_same_in_small_pieces(world, revision):
    steps = [("split", ("up", [7]), True), ("split", ("down", [7]), True), *story.STORY]
    runs.check(lambda: world(revision, page_size=2), steps)


def test_a_task_that_the_store_cannot_take_fails_with_the_status_503():
    world = HttpWorld(NEW)
    runs.play(world, [("wait", [1], True), ("break_store", (True,), True)])
    runs.play(world, story.interview("task", [], []))
    runs.conclude(world, recover=True)
    work = world.ledger.works[0]
    assert work.calls[0].outcome.status == 503
