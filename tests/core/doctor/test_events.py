"""The checks of Events, on a server that has each fault and on one that has none."""

import pytest

from mcp_core.extensions.events import IDENTIFIER
from mcp_core.protocol.meta import SUBSCRIPTION

from .examining import Pipe, evidence, examine, found
from .scripted_server import ScriptedServer

TYPE = {"name": "a", "delivery": ["push", "poll"], "inputSchema": {}, "payloadSchema": {}}
EVENT_FAULTS = [
    ({"events/list": -32601}, "dead-capability", "events/list failed"),
    ({"settings": {"listChanged": True}}, "refused-listen", "declared for Events"),
    ({"events/list": {"events": [{**TYPE, "delivery": []}]}}, "bad-events", "its delivery"),
    ({"events/list": {"events": [{**TYPE, "payloadSchema": {"type": 1}}]}}, "bad-events", "event type"),
    ({"events/poll": -32026}, "bad-events", "events/poll is offered"),
    ({"events/poll": {"cursor": "c"}}, "bad-events", "has no events"),
    ({"events/poll": {"events": [{}], "cursor": "c"}}, "bad-events", "replays"),
    ({"no.such.event": -32602}, "bad-events", "unknown event type"),
    ({"active": {}}, "bad-events", "does not begin"),
    ({"active": None}, "bad-events", "events/stream is offered"),
]


class WithEvents(ScriptedServer):
    """`changes` replace its results, by event name or by method. A number is an error's code."""

    def __init__(self, changes):
        super().__init__("modern")
        self.results = {
            "settings": {},
            "events/list": {"events": [TYPE]},
            "events/poll": {"events": [], "cursor": "c"},
            "no.such.event": -32023,
            "active": {"heartbeatMs": 1000},
            **changes,
        }

    def answer(self, request):
        method, id, results = request.get("method"), request.get("id"), self.results
        if method == "subscriptions/listen":
            request["params"]["notifications"].pop("eventsListChanged", None)
        if method == "events/stream":
            params = {**(results["active"] or {}), "_meta": {SUBSCRIPTION: id}}
            notice = {"jsonrpc": "2.0", "method": "notifications/events/active", "params": params}
            return [] if results["active"] is None else [notice]
        outcome = results.get((request.get("params") or {}).get("name"), results.get(method))
        if type(outcome) is int:
            return [{"jsonrpc": "2.0", "id": id, "error": {"code": outcome, "message": "No"}}]
        if outcome is not None:
            return [{"jsonrpc": "2.0", "id": id, "result": {"resultType": "complete", **outcome}}]
        messages = super().answer(request)
        for message in messages if method == "server/discover" else ():
            result = message["result"]
            result["capabilities"] = {
                **result["capabilities"],
                "extensions": {IDENTIFIER: results["settings"]},
            }
        return messages


@pytest.mark.parametrize("changes", [{}, {"events/poll": -32024}], ids=["sound", "forbidden"])
def test_a_sound_server_has_no_findings_and_its_events_are_named(changes):
    report = examine(Pipe(WithEvents(changes)), revisions=["2026-07-28"])
    assert found(report) == {} and "events (1)" in str(report["checks"])


@pytest.mark.parametrize(("changes", "rule", "words"), EVENT_FAULTS)
def test_each_fault_is_found(changes, rule, words):
    report = examine(Pipe(WithEvents(changes)), revisions=["2026-07-28"])
    assert list(found(report)) == [rule] and words in evidence(report)
