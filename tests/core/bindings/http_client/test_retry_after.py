"""What the client does by itself waits for `Retry-After`."""

import gzip
import pickle

import pytest

from mcp_core import ClientSession, Disconnected
from mcp_core.http import binding_for_url

from .site import ERAS, NEW, OLD, notice

WAIT = {"retry-after": "30"}
NOON = "Fri, 25 Dec 2026 12:00:00 GMT"
NOON_STAMP = 1_798_200_000


def comes_after_thirty_seconds(site, method):
    site.wait(29.9)
    assert site.take_all(method) == []
    site.wait(1.2)
    return site.take(method)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        (WAIT, 30),
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "Fri, 25 Dec 2026 12:00:30 GMT", "date": NOON}, 30),
        ({"retry-after": "Friday, 25-Dec-26 12:00:30 GMT", "date": NOON}, 30),
        ({"retry-after": "Fri Dec 25 12:00:30 2026", "date": NOON}, 30),
        ({"retry-after": "Fri, 25 Dec 2026 11:00:00 GMT", "date": NOON}, 0),
        ({"retry-after": NOON}, 7),
        *(({"retry-after": value}, None) for value in ("soon", "-1", "nan", "9" * 5000, "31 Feb 99999 1:1")),
        ({}, None),
    ],
)
def test_a_caller_reads_it_in_seconds_and_its_call_is_not_sent_again(connect, headers, seconds):
    site = connect(NEW, binding={"wall_clock": lambda: NOON_STAMP - 7})
    call, exchange = site.start_call()
    exchange.respond(429, b"", headers)
    site.wait(40)
    assert call.outcome.retry_after == pickle.loads(pickle.dumps(call.outcome)).retry_after == seconds
    assert len(site.sent("tools/call")) == 1


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(("era", "method"), [(OLD, "GET"), (NEW, "subscriptions/listen")])
def test_a_change_stream_waits(connect, era, method, status):
    site = connect(era, held=[method])
    site.do("watch")
    site.take(method).respond(status, b"", WAIT)
    comes_after_thirty_seconds(site, method)


@pytest.mark.parametrize("era", ERAS)
def test_a_list_waits_also_when_a_notice_comes(connect, era):
    site = connect(era, held=["tools/list"])
    site.do("watch")
    site.take("tools/list").respond(429, b"", WAIT)
    site.stream.event(notice("tools/list_changed"))
    comes_after_thirty_seconds(site, "tools/list")


def test_the_polls_of_a_task_wait(connect):
    site = connect(NEW, held=["tasks/get"])
    task = {"taskId": "t", "status": "working", "pollIntervalMs": 200}
    call, exchange = site.start_call()
    exchange.answer({**task, "resultType": "task"})
    site.wait(0.2)
    site.take("tasks/get").respond(429, b"", WAIT)
    comes_after_thirty_seconds(site, "tasks/get").answer(
        {**task, "status": "completed", "result": {"content": []}}
    )
    assert call.outcome["content"] == []


def test_a_new_connection_waits_and_no_handshake_is_tried_meanwhile(connect):
    site = connect(NEW, held=["server/discover"])
    site.take("server/discover").respond(503, b"", WAIT)
    assert site.seen(Disconnected)[0].error.retry_after == 30 and "retry after 30 s" in str(
        site.ready.outcome
    )
    comes_after_thirty_seconds(site, "server/discover")
    assert not site.sent("initialize")


def test_a_resumption_waits(connect):
    site = connect(OLD)
    _, exchange = site.start_call()
    site.held.add("GET")
    exchange.head().data(b"id: 1\ndata:\n\n").cut()
    site.wait(1)
    site.take("GET").respond(429, b"", WAIT)
    assert comes_after_thirty_seconds(site, "GET").headers["last-event-id"] == "1"


def test_a_subscription_that_is_being_restored_waits(connect):
    site = connect(OLD)
    site.do("subscribe", "n://a")
    site.held.add("resources/subscribe")
    site.restart()
    site.wait(1)
    site.take("resources/subscribe").respond(429, b"", WAIT)
    comes_after_thirty_seconds(site, "resources/subscribe")


def test_no_wait_is_longer_than_an_hour(connect):
    site = connect(OLD, held=["GET"])
    site.take("GET").respond(429, b"", {"retry-after": "999999999"})
    site.wait(3600)
    assert site.take("GET").open


@pytest.mark.parametrize(("coding", "said"), [("gzip", "503: busy"), ("br", "503 (retry")])
def test_a_refused_websocket_waits_and_its_reason_is_decoded(coding, said):
    binding, body = binding_for_url("ws://mcp.test/mcp"), gzip.compress(b"busy")
    client = ClientSession({"name": "host"}, seed=b"seed", link=binding)
    binding.start(client, now=0)
    channel = client.drain()[0].channel
    channel.connection_made(now=0)
    channel.receive_data(
        f"HTTP/1.1 503 X\r\nretry-after: 30\r\ncontent-encoding: {coding}\r\n\r\n".encode() + body, now=0
    )
    channel.connection_lost("closed", now=0)
    [lost] = [action for action in client.drain() if isinstance(action, Disconnected)]
    assert lost.retry_in == 30 and said in str(lost.error)
