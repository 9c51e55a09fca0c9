"""Sentinel and Cluster, on real servers."""

import collections
import contextlib
import http.client
import itertools
import queue
import subprocess
import threading
import types

import pytest
import redis
import trustme

from mcp_adapters import StoreError, open_store
from mcp_core import Load, Publish, Save, Scan, Swap
from tests import peers
from tests.ports import free_port

from .fleet import NOTES, Fleet
from .programs import Redis, until
from .wire import STATELESS, TOOLS_CHANGED, Visitor

QUICK = ["--repl-diskless-sync-delay", "0", "--loglevel", "notice"]


def start(stack, folder, *options):
    folder.mkdir()
    server = stack.enter_context(Redis(folder, *QUICK, *options))
    password = "sesame" if "--requirepass" in options else None
    server.admin = stack.enter_context(redis.Redis("127.0.0.1", server.port, password=password, retry=None))
    return server


def in_step(replica):
    return replica.admin.info("replication").get("master_link_status") == "up"


def watched(stack, folder):
    """A primary and its replica, under a sentinel. Each kind has a password of its own."""
    secured = ["--requirepass", "sesame", "--masterauth", "sesame"]
    primary = start(stack, folder / "primary", *secured)
    replica = start(stack, folder / "replica", *secured, "--replicaof", "127.0.0.1", str(primary.port))
    until(lambda: in_step(replica))
    port, config = free_port(), folder / "sentinel.conf"
    config.write_text(
        f"bind 127.0.0.1\nport {port}\ndir {folder}\nrequirepass watchword\n"
        f"sentinel monitor main 127.0.0.1 {primary.port} 1\nsentinel auth-pass main sesame\n"
        "sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 6000\n"
    )
    command = [peers.program("redis-server"), config, "--sentinel"]
    stack.callback(stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL)).kill)
    sentinel = stack.enter_context(redis.Redis("127.0.0.1", port, password="watchword"))

    def knows_the_replica():
        with contextlib.suppress(redis.ConnectionError):
            return any(each.get("master-link-status") == "ok" for each in sentinel.sentinel_slaves("main"))

    until(knows_the_replica, 30)
    hosts = f"127.0.0.1:{free_port()},127.0.0.1:{port}"  # The first is down.
    url = f"redis+sentinel://:sesame@{hosts}/main/2?sentinel_password=watchword"
    return types.SimpleNamespace(url=url, primary=primary, replica=replica, sentinel=sentinel)


def clustered(stack, folder, node_timeout=2000):
    """Three primaries. The first has nearly every slot, and a replica."""
    nodes = []
    for number in range(4):
        bus = str(free_port())
        options = ["--cluster-enabled", "yes", "--cluster-port", bus]
        nodes.append(
            node := start(stack, folder / str(number), *options, "--cluster-announce-ip", "127.0.0.1")
        )
        node.ask = lambda *words, node=node: node.admin.execute_command("CLUSTER", *words)
        node.id, node.bus = node.ask("MYID"), bus
        node.ask("SET-CONFIG-EPOCH", number + 1)
    primary, other, third, replica = nodes
    for node, slots in ((primary, (2, 16383)), (other, (0, 0)), (third, (1, 1))):
        node.ask("ADDSLOTSRANGE", *slots)
    for one, another in itertools.combinations(nodes, 2):
        one.ask("MEET", "127.0.0.1", another.port, another.bus)
    until(lambda: all(b"cluster_state:ok" in node.ask("INFO") for node in nodes), 30)
    replica.ask("REPLICATE", primary.id)
    until(lambda: in_step(replica) and all(node.ask("REPLICAS", primary.id) for node in nodes), 30)
    for node in nodes:  # Not before: it also bounds each handshake, and one that fails is not made again.
        node.admin.config_set("cluster-node-timeout", node_timeout)
    url = f"redis+cluster://127.0.0.1:{free_port()},127.0.0.1:{primary.port}"  # The first is down.
    return types.SimpleNamespace(url=url, primary=primary, replica=replica, other=other, third=third)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


def opened(stack, url):
    return stack.enter_context(contextlib.closing(open_store(url, "test")))


@pytest.mark.parametrize("arrange", [watched, clustered])
def test_replicas_serve_through_the_death_of_the_primary(arrange, stack, tmp_path):
    def load():
        for url in itertools.cycle((a, b)):
            if done.wait(0.005):
                return
            try:
                response = client.request(url, "tools/call", name="who")
                answers[response.status, "result" in response.last()] += 1
            except (OSError, http.client.HTTPException) as error:
                answers[repr(error)] += 1

    redises = arrange(stack, tmp_path)
    place = types.SimpleNamespace(store=lambda: redises.url)
    fleet = stack.enter_context(contextlib.closing(Fleet(place, "asyncio")))
    a, b = fleet.pair()
    client, worker = Visitor().greet(a), Visitor(STATELESS)
    task = worker.start(a, "work")
    stream = stack.enter_context(contextlib.closing(worker.listen(b, NOTES)))
    written = redises.primary.admin.info("replication")["master_repl_offset"]
    until(lambda: redises.replica.admin.info("replication")["slave_repl_offset"] >= written)

    answers, done = collections.Counter(), threading.Event()
    callers = [threading.Thread(target=load) for _ in range(3)]
    for caller in callers:
        caller.start()
        stack.callback(caller.join)
    stack.callback(done.set)
    until(lambda: answers[200, True] > 50)
    redises.primary.kill()
    until(lambda: answers[503, False] > 10)
    before = answers[200, True]
    until(lambda: answers[200, True] > before + 50, 60)
    done.set()

    assert answers.keys() <= {(200, True), (503, False), (200, False)}
    assert TOOLS_CHANGED in (message["method"] for message in stream)  # It may have missed a change.
    assert worker.task_in(b, task, "working")
    fleet.go.set()
    until(lambda: worker.task_in(b, task, "completed"))
    assert worker.task_text(b, task) == "worked on a"
    call = client.request(a, "tools/call", name="ask")
    question = next(message for message in call if "id" in message)
    client.send(b, id=question["id"], result={"action": "accept", "content": {"word": "w" * 100_000}})
    assert call.last()["result"]["content"][0]["text"].endswith("w" * 100_000)


def test_a_store_leaves_a_primary_that_sentinel_has_replaced_while_it_still_answers(stack, tmp_path):
    redises, heard = watched(stack, tmp_path), queue.SimpleQueue()
    store = opened(stack, redises.url)
    stack.callback(store.subscribe(heard.put, lambda: heard.put("gap")))
    assert store.perform([Save("k", b"old", 60)]) == [None]
    redises.sentinel.execute_command("SENTINEL", "FAILOVER", "main")
    assert heard.get(timeout=30) == "gap"
    assert store.perform([Save("k", b"new", 60), Publish(b"moved")]) == [None, None]
    assert heard.get(timeout=15) == b"moved"
    redises.replica.admin.select(2)
    assert redises.replica.admin.get("mcp:test:k") == b"new"

    for wrong in (redises.url.replace("/main", "/other"), redises.url.replace("watchword", "wrong")):
        assert "no sentinel named a primary" in str(opened(stack, wrong).perform([Load("k")])[0])


def test_no_request_fails_while_a_cluster_moves_the_slot(stack, tmp_path):
    def check(step):
        requests = [
            Save(f"k/{step}", b"v", 60),
            Swap("n", b"%d" % (step - 1), b"%d" % step, 60),
            Load("k/0", 60),
        ]
        assert store.perform([*requests, Scan("k/")]) == [None, b"%d" % step, b"v", [b"v"] * (step + 1)]
        large = b"%d" % step * 100_000
        assert store.perform([Publish(large)]) == [None]
        until(lambda: heard.get(timeout=15) == large)

    redises, heard = clustered(stack, tmp_path, 15_000), queue.SimpleQueue()
    source, target, store = redises.primary, redises.other, opened(stack, redises.url)
    stack.callback(store.subscribe(heard.put, lambda: heard.put("gap")))
    store.perform([Save("k/0", b"v", 60), Save("n", b"0", 60)])
    check(1)
    slot = source.ask("KEYSLOT", "mcp:{test}:")
    target.ask("SETSLOT", slot, "IMPORTING", source.id)
    source.ask("SETSLOT", slot, "MIGRATING", target.id)
    check(2)
    source.admin.migrate("127.0.0.1", target.port, source.ask("GETKEYSINSLOT", slot, 100), 0, 5000)
    check(3)
    for node in (target, source, redises.third):
        node.ask("SETSLOT", slot, "NODE", target.id)
    until(lambda: heard.get(timeout=15) == "gap")
    check(4)

    plain = opened(stack, f"redis://127.0.0.1:{redises.third.port}")
    assert "redis+cluster://" in str(plain.perform([Load("k")])[0])


def test_a_cluster_that_is_down_or_is_none_fails_requests_and_not_the_start(stack, redis_server):
    for port, words in ((free_port(), "connection to Redis failed"), (redis_server.port, "no Redis cluster")):
        [outcome] = opened(stack, f"redis+cluster://127.0.0.1:{port}").perform([Load("k")])
        assert isinstance(outcome, StoreError)
        assert words in str(outcome)


@pytest.mark.parametrize("kind", ["sentinel", "cluster"])
def test_tls_and_the_documented_permissions_are_enough(kind, stack, tmp_path):
    authority, ca, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "redis.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    tls = f"--tls-cert-file {pem} --tls-key-file {pem} --tls-ca-cert-file {ca} --tls-auth-clients no".split()
    names = "mcp:{test}:*" if kind == "cluster" else "mcp:test:*"
    commands = "+get +set +del +pttl +pexpire +scan +eval +publish +subscribe +ping"
    options = f"--user app on >sesame ~{names} &{names} {commands}"
    if kind == "cluster":
        options += f" +cluster|slots +command +asking --cluster-enabled yes --cluster-port {free_port()}"
        options += " --tls-cluster yes --cluster-announce-ip 127.0.0.1"
    port = stack.enter_context(Redis(tmp_path, *tls, *options.split(), tls=True)).port
    if kind == "cluster":
        admin = stack.enter_context(redis.Redis("127.0.0.1", port, ssl=True, ssl_ca_certs=str(ca)))
        admin.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    else:
        (config := tmp_path / "sentinel.conf").write_text(f"sentinel monitor main 127.0.0.1 {port} 1\n")
        command = [peers.program("redis-server"), config, "--sentinel", "--bind", "127.0.0.1", "--port", "0"]
        command += ["--tls-port", str(port := free_port()), "--tls-replication", "yes", *tls]
        stack.callback(stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL)).kill)
    url = f"rediss+{kind}://app:sesame@127.0.0.1:{port}{'/main' * (kind == 'sentinel')}"
    store, heard = opened(stack, f"{url}?ssl_ca_certs={ca}"), queue.SimpleQueue()
    until(lambda: store.perform([Save("k", b"v", 60)]) == [None])
    stack.callback(store.subscribe(heard.put, lambda: None))
    requests = [Load("k", 600), Scan("k"), Swap("k", b"v", None, 60), Publish(b"m" * 100_000)]
    assert store.perform(requests) == [b"v", [b"v"], None, None]
    assert heard.get(timeout=15) == b"m" * 100_000
    assert str(opened(stack, url).perform([Load("k")])[0]) == "the certificate of Redis is not trusted"
