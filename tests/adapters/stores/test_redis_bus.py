import contextlib
import json
import queue

import pytest
import redis

from mcp_adapters import open_store
from mcp_core import Publish

from .conftest import InRedis
from .fleet import Fleet
from .programs import Redis, until
from .wire import Visitor, text


@contextlib.contextmanager
def listening(url, namespace):
    heard, store = queue.SimpleQueue(), open_store(url, namespace)
    leave = store.subscribe(heard.put, lambda: heard.put("gap"))
    try:
        yield store, lambda: heard.get(timeout=15)
    finally:
        leave()
        store.close()


@pytest.mark.parametrize("command", ["subscribe", "ping"])
def test_a_bus_that_an_acl_breaks_is_logged(tmp_path, caplog, command):
    rules = ["--user", "app", "on", ">sesame", "~mcp:test:*", "&mcp:test:*", "+@all", f"-{command}"]
    with (
        Redis(tmp_path, *rules) as server,
        redis.Redis("127.0.0.1", server.port) as admin,
        listening(server.url.replace("//", "//app:sesame@") + "?timeout=3", "test"),
    ):
        until(
            lambda: "bus failed: the Redis user lacks a permission; it needs SUBSCRIBE, PING" in caplog.text
        )
        admin.execute_command("ACL", "SETUSER", "app", "+@all")
        until(lambda: "The store's bus is back" in caplog.text)
    assert (caplog.text.count("bus failed"), "sesame" in caplog.text) == (1, False)


def test_large_messages_arrive_in_order_among_small_ones(tmp_path):
    messages = [b"first", b"a" * 30_000_000, b"between", *[b"b" * 9_000_000] * 4, b"last"]
    with Redis(tmp_path) as server, listening(f"{server.url}?timeout=15", "large") as (store, hear):
        assert store.perform([Publish(data) for data in messages]) == [None] * len(messages)
        assert [hear() == data for data in messages] == [True] * len(messages)


def test_a_replica_that_knows_no_parcels_gets_what_the_bus_can_carry_and_is_not_dropped(tmp_path):
    with Redis(tmp_path) as server, redis.Redis("127.0.0.1", server.port) as client, client.pubsub() as old:
        old.subscribe("mcp:mixed:bus:0")
        assert old.get_message(timeout=15)["type"] == "subscribe"
        with listening(f"{server.url}?timeout=15", "mixed") as (store, hear):
            for data in (b"a" * 1_000_000, b"b" * 30_000_000, b"last"):
                store.perform([Publish(data)])
                assert hear() == data
        roll_call, *rest = (old.get_message(timeout=15)["data"] for _ in range(3))
    assert json.loads(roll_call) == {"format": 1, "from": "", "kind": "roll-call"}
    assert [len(data) for data in rest] == [1_000_000, 4]


def test_a_parcel_that_has_expired_is_a_gap(redis_server):
    with (
        listening(redis_server.url, "late") as (_, hear),
        redis.Redis("127.0.0.1", redis_server.port) as client,
    ):
        client.publish("mcp:late:parcels:0", "mcp:late:parcel/gone")
        assert hear() == "gap"


def test_an_answer_of_30_megabytes_reaches_the_replica_that_asked(tmp_path):
    with Redis(tmp_path) as server:
        place = InRedis(server)
        place.store = lambda: f"{server.url}?timeout=15"
        with contextlib.closing(Fleet(place, "asyncio")) as fleet:
            a, b = fleet.pair()
            client, word = Visitor().greet(a), "w" * 30_000_000
            call = client.request(a, "tools/call", name="ask")
            client.send(b, id=next(call)["id"], result={"action": "accept", "content": {"word": word}})
            assert len(text(call.last()["result"])) == len("a asked, a heard ") + len(word)


def test_an_answer_reaches_a_replica_that_was_off_the_bus(tmp_path, caplog):
    with (
        Redis(tmp_path) as server,
        redis.Redis("127.0.0.1", server.port) as admin,
        contextlib.closing(Fleet(InRedis(server), "asyncio")) as fleet,
    ):
        a, b = fleet.pair()
        client = Visitor().greet(a)
        call = client.request(a, "tools/call", name="ask")
        question = next(call)
        admin.execute_command("ACL", "SETUSER", "default", "-subscribe")
        admin.client_kill_filter(_type="pubsub")
        until(lambda: caplog.text.count("bus failed") >= 2)
        client.send(b, id=question["id"], result={"action": "accept", "content": {"word": "late"}})
        admin.execute_command("ACL", "SETUSER", "default", "+subscribe")
        assert text(call.last()["result"]) == "a asked, a heard late"
