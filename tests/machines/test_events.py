"""Whatever is dropped or restarted, every event arrives once and in order, or a gap stands in its place."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from ..core.extensions.event_world import GAP, World, ticks


class Events(RuleBasedStateMachine):
    """It is `lossless` for as long as nothing has happened that would excuse a gap."""

    def __init__(self, replicas):
        super().__init__()
        self.replicas, self.subscriptions, self.lossless = replicas, [], True

    @initialize(http=st.booleans(), keep=st.sampled_from([3, 1000]), slow=st.booleans())
    def start(self, http, keep, slow):
        self.world = world = World(ticks(keep=keep), http=http, replicas=self.replicas)
        for mode, every in (("push", 1), ("push", 2), ("poll", 1), ("poll", 3)):
            self.subscriptions.append((world.subscribe({"every": every}, mode=mode), every))
        world.slow, self.lossless, self.last = slow, keep > 3, 0

    def stored(self):
        """An emit is not acknowledged, so it counts once the store has it."""
        if self.replicas:
            self.world.store.failure = None
            self.world.advance(1.5)

    @rule(count=st.integers(1, 5), on=st.integers(0, 2))
    def emit(self, count, on):
        on %= len(self.world.replicas)
        if on != self.last:  # So that the order of the numbers is the order in the store.
            self.stored()
        self.last = on
        self.world.emit(count, on)

    @rule(steps=st.integers(1, 6))
    def step(self, steps):
        for _ in range(steps):
            self.world.step()

    @rule(seconds=st.sampled_from([0.05, 1, 6, 40]))
    def wait(self, seconds):
        self.world.advance(seconds)

    @rule()
    def judge(self):
        self.world.judge()

    @rule()
    def drop(self):
        self.world.network.drop("cut")

    @rule(number=st.integers(0, 2))
    def restart(self, number):
        self.stored()
        self.world.restart(number % len(self.world.replicas))
        self.lossless &= self.replicas > 0

    @rule()
    def fail_store(self):
        self.world.store.failure = "down"

    @rule()
    def lose_bus(self):
        del self.world.store.replicas[:1]

    @invariant()
    def nothing_is_repeated_reordered_or_lost_in_silence(self):
        for subscription, every in self.subscriptions:
            last, excused = 0, False
            for got in self.world.got(subscription):
                if got == GAP:
                    assert not self.lossless
                    excused = True
                else:
                    assert got % every == 0 and (got > last if excused else got == last + every)
                    last, excused = got, False

    def teardown(self):
        if self.subscriptions:
            world = self.world
            world.slow, world.store.failure = False, None
            world.advance(100)
            while True:
                world.emit()
                world.advance(35)
                if world.emitted % 6 == 0:
                    break
            self.nothing_is_repeated_reordered_or_lost_in_silence()
            assert {world.got(subscription)[-1] for subscription, _ in self.subscriptions} == {world.emitted}


@pytest.mark.parametrize("replicas", [0, 3], ids=["one server", "replicas"])
def test_every_event_arrives_once_and_in_order_or_its_gap_is_reported(replicas):
    budget = settings(
        max_examples=max(settings().max_examples // 5, 10), stateful_step_count=25, deadline=None
    )
    run_state_machine_as_test(lambda: Events(replicas), settings=budget)
