"""The checks that HTTP makes before a session sees the request go by the caller's view too."""

import json

import pytest

from mcp_core import CheckVisibility, Entry, Hub, Provided
from mcp_core.http import HttpServer, HttpSettings
from mcp_core.oauth.server import Protection, StaticTokens
from mcp_core.trace import Recorder
from tests.core.server.transcript import KEY, NEW
from tests.core.trace.recording import replayed

TOKEN = "ann-0123456789abcdef"
SCHEMA = {"type": "object", "properties": {"zone": {"type": "string", "x-mcp-header": "Zone"}}}
MIRRORED = Entry("tools", {"name": "t", "inputSchema": SCHEMA})
SCOPED = [
    ("tools/call", Entry("tools", {"name": "t", "inputSchema": {"type": "object"}}, scopes="admin")),
    ("prompts/get", Entry("prompts", {"name": "t"}, scopes="admin")),
    ("resources/read", Entry("resources", {"name": "t", "uri": "n://t"}, scopes="admin")),
]


def ask(hub, method, visible=True, provided=None):
    """The status and the body of one request, with the driver's answer for every item."""
    server = HttpServer(hub, HttpSettings(protection=Protection(StaticTokens({TOKEN: "ann"}))))
    meta = {f"{KEY}protocolVersion": NEW, f"{KEY}clientCapabilities": {}}
    params = {"name": "t", "uri": "n://t", "arguments": {"zone": "north"}, "_meta": meta}
    headers = {"host": "localhost", "content-type": "application/json", "authorization": f"Bearer {TOKEN}"}
    headers |= {"mcp-protocol-version": NEW, "mcp-method": method}
    headers["mcp-name"] = "n://t" if method == "resources/read" else "t"
    exchange = server.open("POST", "/mcp", headers.items(), now=0)
    exchange.receive_data(
        json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode(), now=0
    )
    exchange.receive_eof(now=0)
    while exchange.status is None:
        actions = hub.drain()
        assert actions or hub.deadline() == 0
        for action in actions:
            if isinstance(action, CheckVisibility):
                hub.visibility_checked(
                    action, None if visible is None else [visible] * len(action.items), now=0
                )
            elif hasattr(action, "call"):
                action.call.session.respond(action.call, Provided(provided), now=0)
        hub.handle_timeout(now=0)
    answer = exchange.status, json.loads(exchange.data_to_send(now=0))
    hub.close(now=0)
    assert not any(budget.used for budget in vars(hub.budgets).values())
    return answer


def hub_with(*entries, make=Hub):
    hub = make({"name": "s"}, seed=b"s")
    hub.replace(entries, now=0)
    hub.set_visibility(now=0)
    return hub


@pytest.mark.parametrize(
    ("method", "entry", "status"), [*((*each, 403) for each in SCOPED), ("tools/call", MIRRORED, 400)]
)
def test_only_a_visible_thing_is_refused_for_its_scopes_or_headers(method, entry, status):
    assert ask(hub_with(entry), method)[0] == status
    recorder = Recorder()
    hidden = ask(hub_with(entry, make=recorder.hub), method, visible=False)
    assert hidden == ask(hub_with(), method)
    assert [action["message"] for action in replayed(recorder.take()) if "message" in action] == [hidden[1]]


def test_a_rule_that_fails_gives_503():
    assert ask(hub_with(MIRRORED), "tools/call", visible=None)[0] == 503


def test_the_headers_of_a_provided_tool_are_checked_and_the_verdict_is_replayed():
    recorder = Recorder()
    hub = hub_with(make=recorder.hub)
    hub.set_provider("p", "tools", "p", now=0)
    status, body = ask(hub, "tools/call", provided=MIRRORED)
    assert (status, body["error"]["code"]) == (400, -32020)
    assert [action["message"] for action in replayed(recorder.take()) if "message" in action] == [body]
