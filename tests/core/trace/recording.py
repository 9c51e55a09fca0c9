"""A pair whose two sides are recorded, and what each side really did, as a replay would report it."""

import json
import re

import attrs

from mcp_core import Call, Entry, InputRequired, PipeClient, PipeServer, Question, ServerCall, ToolError
from mcp_core.bindings.http_client.pool import Pool
from mcp_core.bindings.http_client.websocket import WebSocketClient
from mcp_core.http import HttpClient, HttpConnection, HttpServer
from mcp_core.machine.agenda import Agenda
from mcp_core.testing import Pair
from mcp_core.trace import Recorder, Replay

SEED = b"the seed of every id in this test"
KEY = b"the key that seals request state"
TOKEN = "sk-live-4f9a1c77e2b84d0c"
FORM = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
TRANSPORTS = ("pipe", "http", "sse", "websocket")


def tool(name, **more):
    return Entry("tools", {"name": name, "inputSchema": {"type": "object"}, **more})


def handle(call):
    if call.entry is None or call.entry.key == "stall":
        return None
    if call.entry.key == "fail":
        return ToolError("It broke.")
    if call.entry.key in ("ask", "task") and "sure" not in call.answers:
        return InputRequired({"sure": {"method": "elicitation/create", "params": FORM}}, {"step": 1})
    return {"content": [{"type": "text", "text": json.dumps(call.arguments)}]}


class Recorded:
    def __init__(self, revision="2026-07-28", transport="pipe", **options):
        self.client_recorder, self.hub_recorder = Recorder(), Recorder()
        hub = self.hub = self.hub_recorder.hub({"name": "server"}, seed=SEED, state_keys=[KEY], **options)
        hub.set_wall_clock(1_800_000_000, now=0)
        task = tool("task", execution={"taskSupport": "optional"})
        hub.replace(iter([*map(tool, ("echo", "ask", "stall", "fail")), task]), now=0)
        self.pair = Pair(
            hub,
            handler=handle,
            answerer=lambda question: {"action": "accept", "content": {}},
            session=self.client_recorder.client,
            capabilities={"elicitation": {"form": {}}},
            revisions=[revision],
            **_transport(transport, hub),
            **options,
        )
        self.client = self.pair.client

    def call(self, name, arguments=None, **options):
        return self.client.call_tool(name, arguments, now=self.pair.now, **options)

    def traces(self):
        self.pair.close()
        return self.client_recorder.take(), self.hub_recorder.take()


def _transport(name, hub):
    if name == "pipe":
        return {"binding": PipeClient, "accept": PipeServer}
    server, headers = HttpServer(hub), {"Authorization": f"Bearer {TOKEN}"}

    def binding():
        if name == "websocket":
            return WebSocketClient("ws://127.0.0.1:8000/mcp", headers)
        path = "sse" if name == "sse" else "mcp"
        return HttpClient(f"http://127.0.0.1:8000/{path}", headers, transport=Pool(Agenda(), hub.limits))

    return {"binding": binding, "accept": lambda hub: HttpConnection(server)}


def replayed(trace):
    """Every action of a trace that is whole."""
    replay = Replay(trace.splitlines(keepends=True))
    actions = [action for step in replay for action in step.actions]
    assert replay.cut is None
    return actions


def essence(action):
    """An original action or a replayed one, without the objects that only one of the two can hold."""
    if not isinstance(action, dict):
        fields = attrs.asdict(action, recurse=False)
        action = {"action": type(action).__name__, **fields}
        if isinstance(call := fields.get("call"), Call):
            action["call"] = f"call {call.id}"
        elif isinstance(call, ServerCall):
            del action["call"]
            if "reason" not in fields:
                action |= {"method": call.method, "name": call.entry and call.entry.key}
                action["arguments"] = call.arguments
        if isinstance(question := fields.get("question"), Question):
            action |= {"method": question.method, "params": question.params}
        if "error" in fields:
            action["error"] = {"type": type(fields["error"]).__name__, "message": str(fields["error"])}
    dropped = {"session", "question", "answers", "state"}
    dropped |= {"call"} if action["action"] in ("Invoke", "Abort") else set()
    return {key: value for key, value in action.items() if key not in dropped and value is not None}


_SECRET = re.compile(r"\b[0-9a-f]{32}\b|v1\.[\w-]+\.[\w-]+|\b(?:id|state)-?\d+\b")


def numbered(values):
    """Each id, sealed state or placeholder is replaced by the order in which it first appears."""
    order = {}
    return [
        _SECRET.sub(
            lambda found: f"<{order.setdefault(found[0], len(order))}>", json.dumps(v, sort_keys=True)
        )
        for v in values
    ]
