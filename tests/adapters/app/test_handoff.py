"""Plain handlers share threads, and no handler may be able to tell."""

import collections
import queue
import threading
import types

import pytest

from mcp_adapters.app.handoff import Handoff
from mcp_adapters.app.pool import Pool
from tests.adapters.waiting import MAX_WAIT


class Call(types.SimpleNamespace):
    via = None
    __hash__ = object.__hash__


@pytest.fixture
def pool():
    pool = Pool()
    yield pool
    pool.close()


class Stage:
    def __init__(self, pool):
        self.batches = queue.SimpleQueue()
        self.handoff = Handoff(pool, lambda call: call.work(), lambda call, error: error, self.batches.put)

    def start(self, *works):
        calls = [Call(work=work) for work in works]
        for call in calls:
            self.handoff.invoke(call)
        return calls

    def outcomes(self, count):
        found = []
        while len(found) < count:
            found += [outcome for _, outcome in self.batches.get(timeout=MAX_WAIT)]
        return found


@pytest.mark.parametrize("place", [0, 1, 40, 80])
def test_a_handler_that_blocks_holds_up_neither_the_calls_behind_it_nor_the_outcomes_before_it(pool, place):
    stage, gate, works = Stage(pool), threading.Event(), [lambda: "quick"] * 80
    stage.start(*works[:place], gate.wait, *works[place:])
    assert stage.outcomes(80) == ["quick"] * 80
    gate.set()
    assert stage.outcomes(1) == [True]


def test_a_handler_that_only_computes_holds_up_nobody(pool):
    stage, spinning = Stage(pool), [True]

    def spin():
        while spinning:
            pass

    stage.start(lambda: "before", spin, lambda: "behind")
    try:
        assert sorted(stage.outcomes(2)) == ["before", "behind"]
    finally:
        spinning.clear()


def test_handlers_that_wait_for_each_other_all_run_at_once(pool):
    stage, barrier = Stage(pool), threading.Barrier(100, timeout=MAX_WAIT)
    stage.start(*[barrier.wait] * 100)
    assert sorted(stage.outcomes(100)) == list(range(100))


def test_calls_from_many_threads_each_end_once(pool):
    stage = Stage(pool)
    works = [lambda n=n: n if n % 7 else threading.Event().wait(0.0001) or n for n in range(4000)]
    for first in range(4):
        threading.Thread(target=stage.start, args=works[first::4]).start()
    assert sorted(stage.outcomes(4000)) == list(range(4000))


def test_a_call_for_which_there_is_no_thread_is_refused_and_the_next_is_served(pool, monkeypatch):
    def refuse(*args):
        raise RuntimeError("can't start new thread")

    stage = Stage(pool)
    with monkeypatch.context() as patch:
        patch.setattr(pool, "start", refuse)
        stage.start(lambda: "first")
        assert str(*stage.outcomes(1)) == "can't start new thread"
    stage.start(lambda: "second")
    assert stage.outcomes(1) == ["second"]


def test_an_aborted_call_counts_as_abandoned_only_while_its_handler_runs(pool):
    stage, began, gate = Stage(pool), threading.Event(), threading.Event()
    (call,) = stage.start(lambda: began.set() or gate.wait())
    assert began.wait(MAX_WAIT)
    stage.handoff.abort(call)
    assert stage.handoff.abandoned == {call}
    gate.set()
    stage.outcomes(1)
    stage.handoff.abort(call)
    assert not stage.handoff.abandoned


def test_handlers_do_not_run_far_ahead_of_whoever_takes_their_outcomes(pool):
    untaken, outcomes = collections.deque(), []
    handoff = Handoff(pool, lambda call: call.number, lambda call, error: error, untaken.append, untaken)
    for number in range(1000):
        handoff.invoke(Call(number=number))
    while len(outcomes) < 1000:
        handoff.threads.join(MAX_WAIT)
        assert 0 < sum(map(len, untaken)) < 200
        while untaken:
            outcomes += [outcome for _, outcome in untaken.popleft()]
        handoff.resume()
    assert sorted(outcomes) == list(range(1000))
