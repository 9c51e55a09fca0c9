"""What every store does with the core's requests."""

import concurrent.futures
import queue
import time

from mcp_core import Load, Publish, Save, Scan, Swap

from .programs import until


def test_requests_take_effect_in_order_and_others_see_them(connect):
    value = bytes(range(256)) * 4096
    requests = [Load("a"), Save("a", b"1", 60), Load("a"), Scan("a"), Save("a", value, 60), Load("b", 60)]
    assert connect().perform(requests) == [None, None, b"1", [b"1"], None, None]
    assert connect().perform([Load("a"), Load("a", 60)]) == [value, value]


def test_a_swap_needs_the_expected_value_and_gives_what_is_then_stored(connect):
    steps = [
        (b"x", b"1", None),
        (b"", b"1", None),
        (None, b"", b""),
        (None, b"2", b""),
        (b"", b"\0\xff", b"\0\xff"),
        (b"\0", None, b"\0\xff"),
        (b"\0\xff", None, None),
        (None, None, None),
    ]
    store = connect()
    for expected, value, held in steps:
        assert store.perform([Swap("k", expected, value, 60), Load("k")]) == [held, held]


def test_of_swaps_that_race_exactly_one_wins(connect):
    def race(store):
        ours = repr(id(store)).encode() + next(names)
        return ours, store.perform([Swap(f"k{number}", None, ours, 60) for number in range(50)])

    names = iter([b"a", b"b", b"c", b"d"])
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        runs = dict(pool.map(race, [connect() for _ in range(4)]))
    winners, *others = runs.values()
    assert others == [winners] * 3
    assert set(winners) <= runs.keys()


def test_a_prefix_is_text_and_not_a_pattern(connect):
    prefixes = ["a*", "a?", "a[b]", "a\\", "a%", "a_", "ab", "Ab", "é"]
    store = connect()
    store.perform([Save(f"{prefix}/ü", prefix.encode(), 60) for prefix in prefixes])
    assert store.perform([Scan(prefix) for prefix in prefixes]) == [[prefix.encode()] for prefix in prefixes]


def test_a_scan_gives_only_the_page_that_is_asked_for(connect):
    store = connect()
    store.perform([Save(f"k/{name}", name.encode(), 60) for name in "dbeac"] + [Save("l/a", b"other", 60)])
    pages = [Scan("k/", after=after, limit=2) for after in ("", "b", "d", "e")]
    assert store.perform(pages) == [[b"a", b"b"], [b"c", b"d"], [b"e"], []]


def test_keys_expire_unless_a_load_keeps_them(connect):
    store = connect()
    store.perform([Save("k/kept", b"1", 0.3), Load("k/kept", 60), Load("k/kept", 0.001)])
    store.perform([Save("k/saved", b"2", 0.3), Swap("k/swapped", None, b"3", 0.3), Save("k/past", b"4", 0)])
    until(lambda: store.perform([Scan("k/")]) == [[b"1"]])
    time.sleep(0.01)
    late = [Load("k/saved", 60), Load("k/saved"), Swap("k/swapped", b"3", b"5", 60), Load("k/kept")]
    assert store.perform(late) == [None, None, None, b"1"]


def test_a_subscriber_hears_in_order_what_is_published_while_it_listens(connect):
    speaker, heard, left = connect(), queue.SimpleQueue(), []
    speaker.perform([Publish(b"before")])
    connect().subscribe(left.append, lambda: left.append("gap"))()
    leave = connect().subscribe(heard.put, lambda: heard.put("gap"))
    messages = [b"%d" % number for number in range(300)]
    try:
        speaker.perform([Publish(message) for message in messages])
        assert [heard.get(timeout=15) for _ in messages] == messages
    finally:
        leave()
    assert left == []
