import contextlib
import queue
import signal

import pytest
import redis
import trustme

from mcp_adapters import StoreError, open_store
from mcp_core import Load, Publish, Save, Swap

from .conftest import InRedis
from .fleet import NOTES, Fleet
from .programs import Redis, until
from .wire import ERAS, TOOLS_CHANGED, Visitor


def outcome(url, request):
    with contextlib.closing(open_store(url, "test")) as store:
        [found] = store.perform([request])
    return str(found) if isinstance(found, StoreError) else found


def test_every_key_is_under_the_servers_name_and_expires(tmp_path):
    with Redis(tmp_path) as server, redis.Redis("127.0.0.1", server.port) as client:
        place = InRedis(server)
        place.store = lambda: server.url
        with contextlib.closing(Fleet(place, "asyncio")) as fleet:
            url = fleet.start("a")
            Visitor().greet(url).start(url, "work")
            keys = client.keys()
            assert all(client.pttl(key) > 0 for key in keys)
    kinds = {key.decode().split("/")[0] for key in keys}
    assert kinds == {f"mcp:fleet:{kind}" for kind in ("session", "state-key", "task", "worker")}


def test_namespaces_and_databases_share_neither_keys_nor_the_bus(redis_server):
    heard = queue.SimpleQueue()
    ours = open_store(redis_server.url, "apart")
    leave = ours.subscribe(heard.put, lambda: heard.put("gap"))
    for other in ("?namespace=apart:a", "/1?namespace=apart"):
        for request in (Save("k", b"theirs", 60), Publish(b"theirs")):
            assert outcome(redis_server.url + other, request) is None
    assert ours.perform([Load("k"), Load("a:k"), Publish(b"ours")]) == [None] * 3
    assert heard.get(timeout=15) == b"ours"
    leave()
    ours.close()


def test_clients_are_told_to_refetch_after_the_bus_was_lost(redis_server):
    place = InRedis(redis_server)
    with contextlib.closing(Fleet(place, "trio")) as fleet:
        url = fleet.start("a")
        streams = [Visitor(revision).greet(url).listen(url, NOTES) for revision in ERAS]
        with place.down():
            pass
        for stream in streams:
            with contextlib.closing(stream):
                assert TOOLS_CHANGED in (message["method"] for message in stream)


def test_a_silent_redis_costs_one_timeout_and_no_write_is_sent_twice(tmp_path):
    with Redis(tmp_path) as server, redis.Redis("127.0.0.1", server.port) as client:
        store = open_store(f"{server.url}?timeout=2", "test")
        store.perform([Load("k")])
        server.process.send_signal(signal.SIGSTOP)
        assert "did not answer" in str(store.perform([Swap("k", None, b"once", 60)])[0])
        for _ in range(1000):  # If each waited, the test would run out of time.
            with pytest.raises(StoreError, match="did not answer"):
                store.perform([Save("never", b"", 60)])
        server.process.send_signal(signal.SIGCONT)

        def is_back():
            with contextlib.suppress(StoreError):
                return store.perform([Load("never")]) == [None]

        until(is_back)
        assert client.info("commandstats")["cmdstat_eval"]["calls"] == 1
        store.close()


def test_a_bus_that_is_only_quiet_is_kept_and_one_that_is_dead_is_replaced(tmp_path, caplog):
    with Redis(tmp_path) as server, redis.Redis("127.0.0.1", server.port) as client:
        heard = queue.SimpleQueue()
        leave = open_store(f"{server.url}?timeout=2", "test").subscribe(heard.put, lambda: heard.put("gap"))
        try:
            until(lambda: client.info("commandstats").get("cmdstat_ping", {}).get("calls", 0) >= 2)
            assert heard.empty()
            server.process.send_signal(signal.SIGSTOP)
            until(lambda: "The store's bus failed" in caplog.text)
            server.process.send_signal(signal.SIGCONT)
            assert heard.get(timeout=15) == "gap"
        finally:
            leave()


def test_a_full_redis_refuses_writes_and_still_reads(tmp_path):
    with Redis(tmp_path, "--maxmemory", "1") as server:
        for write in (Save("k", b"v", 60), Swap("k", None, b"v", 60)):
            assert outcome(server.url, write) == "Redis is out of memory"
        assert outcome(server.url, Load("k", 60)) is None


def test_a_password_comes_from_the_url_or_the_environment_and_is_never_shown(tmp_path, monkeypatch, caplog):
    with Redis(tmp_path, "--requirepass", "open/sesame") as server:
        right, wrong = (server.url.replace("//", f"//:{word}@") for word in ("open%2Fsesame", "sesame2"))
        assert outcome(right, Save("k", b"v", 60)) is None
        assert outcome(server.url, Load("k")) == "Redis refused the user name or password"
        monkeypatch.setenv("MCP_SANSIO_STORE_PASSWORD", "open/sesame")
        assert outcome(server.url, Load("k")) == b"v"

        place = InRedis(server)
        place.store = lambda: wrong
        with contextlib.closing(Fleet(place, "asyncio")) as fleet:
            url = fleet.start("a")
            reply = Visitor(ERAS[1]).request_task(url, "work").last()
    assert "refused the user name or password" in caplog.text
    assert "sesame" not in f"{caplog.text} {reply} {fleet.servers[url].store!r}"


@pytest.mark.parametrize(("name", "trusted"), [("127.0.0.1", True), ("other.example", False)])
def test_tls_checks_the_issuer_and_the_name(tmp_path, name, trusted):
    authority, ca, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "redis.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(pem)
    options = ["--tls-cert-file", pem, "--tls-key-file", pem, "--tls-auth-clients", "no"]
    refusal = "the certificate of Redis is not trusted"
    with Redis(tmp_path, *options, tls=True) as server:
        url = server.url.replace("redis", "rediss")
        assert outcome(f"{url}?ssl_ca_certs={ca}", Swap("k", None, b"v", 60)) == (
            b"v" if trusted else refusal
        )
        assert outcome(url, Load("k")) == refusal
