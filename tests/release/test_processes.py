"""`serve` and `gateway` of both versions as processes: their routes, and what needs a whole process."""

import contextlib
import functools
import http.client
import json
import re
import time
from urllib.parse import urlsplit

import pytest

from tests.adapters.gateway.running import backend, get, save, states, wait_for
from tests.adapters.gateway.test_replicas import (  # noqa: F401
    test_a_question_of_one_replica_is_answered_on_the_other,
    test_a_session_moves_with_no_notice,
)
from tests.adapters.stores.programs import until
from tests.adapters.stores.wire import CAPABILITIES, ERAS, HANDSHAKE, INFO, Visitor, text

SERVED, LEASE = "tests/stores/served.py", 1.5
OFFER = {"protocolVersion": HANDSHAKE, "capabilities": CAPABILITIES, "clientInfo": INFO}
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    "Sec-WebSocket-Protocol": "mcp",
}
METADATA = "/.well-known/oauth-protected-resource"


@contextlib.contextmanager
def exchange(url, verb, path, headers=(), **message):
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=15)) as connection:
        body = json.dumps({"jsonrpc": "2.0", **message}) if message else None
        connection.request(verb, path, body, {**Visitor().headers, **dict(headers)})
        with connection.getresponse() as response:
            yield response


def status(*request, **message):
    with exchange(*request, **message) as response:
        return response.status


@pytest.fixture(scope="module")
def gateways(release, today, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateways")
    config = save(folder / "servers.json", old=backend("--revision", HANDSHAKE), new=backend())
    arguments = "gateway", config, "--store", f"sqlite:///{folder}/store.db"
    with release.serving(*arguments) as old, today.serving(*arguments) as new:
        wait_for(lambda: all(states(each.url) == {"old": "up", "new": "up"} for each in (old, new)))
        yield {release: old.url, today: new.url}


@pytest.fixture
def replicas(gateways, versions):
    return [gateways[version] for version in versions]


@pytest.mark.parametrize("slash", ["", "/"])
def test_the_routes_of_every_transport_answer(gateways, slash):
    for url in gateways.values():
        assert status(url, "POST", f"/mcp{slash}", id=1, method="initialize", params=OFFER) == 200
        assert status(url, "GET", f"/mcp{slash}", UPGRADE) == 101
        with exchange(url, "GET", f"/sse{slash}") as stream:
            endpoint = next(events(stream)).replace("/messages?", f"/messages{slash}?")
            assert endpoint.startswith("/messages")
            assert status(url, "POST", endpoint, id=1, method="initialize", params=OFFER) == 202


def test_a_gateways_pages_have_every_field_and_metric(gateways):
    def outline(url):
        Visitor().greet(url).call(url, "new__pid")
        health = json.loads(get(url, "/health")[1])
        samples = re.findall(r"^(\w+)(\S*) ", get(url, "/metrics")[1], re.MULTILINE)
        metrics = {(name, *re.findall(r'(\w+)="', labels)) for name, labels in samples}
        return {*health, *(f"backend.{key}" for key in health["backends"]["new"]), *metrics}

    old, new = map(outline, gateways.values())
    assert {"status", "backend.state", ("mcp_gateway_backend_up", "backend")} <= old <= new


def test_a_protected_server_publishes_its_metadata(today):
    # Nothing listens there. A request with no token does not make the server ask its issuer.
    options = "--issuer", "http://127.0.0.1:9", "--public-url", "https://mcp.example/mcp"
    with today.serving("serve", SERVED, *options) as server:
        assert [status(server.url, "GET", METADATA + path) for path in ("", "/mcp", "/sse")] == [200] * 3


def events(stream):
    return (line[5:].strip().decode() for line in stream if line.startswith(b"data:"))


def test_a_legacy_session_and_a_lease_are_honoured_by_the_other_version(versions, place, tmp_path):
    arguments, env = ("serve", SERVED, "--store", place.store()), {"RUNS": str(tmp_path / "runs")}
    with versions[0].serving(*arguments, env=env) as a, versions[1].serving(*arguments, env=env) as b:
        owners = [Visitor(revision).greet(a.url) for revision in ERAS]
        tasks = {owner: owner.start(a.url, "job", text="long", seconds=100) for owner in owners}
        renewed = time.monotonic() + LEASE * 1.5

        with exchange(a.url, "GET", "/sse") as stream:
            endpoint = next(received := events(stream))
            long = "x" * 2**21  # Today's replicas would send that through Redis as a parcel.
            assert status(b.url, "POST", endpoint, id=1, method="initialize", params=OFFER) == 202
            assert json.loads(next(received))["result"]["serverInfo"]["name"] == "served"
            call = {"name": "echo", "arguments": {"text": long}}
            assert status(b.url, "POST", endpoint, id=2, method="tools/call", params=call) == 202
            assert text(json.loads(next(received))["result"]) == long

        time.sleep(max(0, renewed - time.monotonic()))
        assert all(owner.task_in(b.url, task, "working") for owner, task in tasks.items())
        a.kill()
        for owner, task in tasks.items():
            failed = until(functools.partial(owner.task_in, b.url, task, "failed"))
            assert "lease ran out" in failed["statusMessage"]
