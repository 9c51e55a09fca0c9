"""The record of a paused call is refused as misuse, or reads back, and a client can go on from it."""

import contextlib

from mcp_core import ClientSession, Entry, Hub, Misuse, PausedCall, Send, ServerSession
from tests.fuzz.inputs import as_json

WORDS = [
    *(b'"%b":' % key for key in b"held taskId rounds requestState inputResponses server _meta mode".split()),
    *b"sampling/createMessage roots/list -1 1e30".split(),
]


def seeds():
    form = {
        "message": "Sure?",
        "requestedSchema": {"type": "object", "properties": {"a": {"type": "string"}}},
    }
    record = {
        "version": 1,
        "server": "shop",
        "params": {"name": "pay", "arguments": {"sum": 5}, "_meta": {"a/b": 1}},
        "questions": {"q": {"method": "elicitation/create", "params": form}},
    }
    yield as_json({**record, "requestState": "v1.abc", "inputResponses": {"p": {"roots": []}}, "rounds": 2})
    yield as_json({**record, "taskId": "7"})
    yield as_json({**record, "held": "abc"})


def check(data):
    try:
        paused = PausedCall.from_json(data)
    except Misuse:
        return
    assert PausedCall.from_json(paused.to_json()).record == paused.record and repr(paused)
    hub, client = Hub({"name": "shop"}, seed=b"hub"), ClientSession({"name": "host"}, seed=b"host")
    hub.put(Entry("tools", {"name": "pay", "inputSchema": {"type": "object"}}), now=0)
    server = ServerSession(hub)
    client.connection_made(now=0)
    _exchange(client, server, hub)
    answers = {key: {"action": "accept", "content": {"a": "b"}} for key in paused.questions}
    with contextlib.suppress(Misuse):
        call = client.resume_call(paused.record, answers, now=0)
        _exchange(client, server, hub)
        client.handle_timeout(now=10_000)
        assert call.outcome is not None


def _exchange(client, server, hub):
    while actions := [(server, each) for each in client.drain()] + [(client, each) for each in hub.drain()]:
        for peer, action in actions:
            if isinstance(action, Send):
                peer.receive(action.message, now=0)
