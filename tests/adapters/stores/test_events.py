"""Events across replicas, on every store."""

import threading

from mcp_adapters import threads
from tests.adapters.extensions.test_events import Build, make, take


def test_replicas_share_the_events_of_many_threads_in_one_order(place):
    replicas = [make(store=place.store()) for _ in range(2)]
    with threads.Client(replicas[0][0]) as one, threads.Client(replicas[1][0]) as other:
        first, second = one.events(), other.events()
        cursor = one.subscribe_events("build.done").cursor
        workers = [
            threading.Thread(
                target=lambda n=n: [replicas[n % 2][1].emit(Build(n + 4 * i)) for i in range(25)]
            )
            for n in range(1, 5)
        ]
        for worker in workers:
            worker.start()
        numbers = [event.data["number"] for event in take(first, 100)]
        other.subscribe_events("build.done", cursor=cursor, mode="poll")
        assert [event.data["number"] for event in take(second, 100)] == numbers
    assert sorted(numbers) == list(range(1, 101))


def test_events_that_are_emitted_while_the_store_is_down_arrive_once_it_is_back(place):
    replicas = [make(store=place.store()) for _ in range(2)]
    with threads.Client(replicas[0][0]) as one, threads.Client(replicas[1][0]) as other:
        events = other.events()
        one.subscribe_events("build.done")
        other.subscribe_events("build.done")
        with place.down():
            replicas[0][1].emit(Build(1))
            one.ping()
        replicas[0][1].emit(Build(2))
        assert [event.data["number"] for event in take(events, 2)] == [1, 2]
