"""A server that the test plays by hand, on a virtual clock. All that the client writes is schema-checked."""

import json
import os

from mcp_core.actions import Send
from mcp_core.client.session import ClientSession
from mcp_core.limits import Limits
from mcp_core.machine.agenda import Agenda
from mcp_core.machine.link import Link
from tests.spec import has_schema
from tests.wire_check import assert_valid

OLD, NEW = "2025-11-25", "2026-07-28"
ERAS = [OLD, NEW]
META = "io.modelcontextprotocol/"
LIVE = {"tools": {"listChanged": True}}
DONE = {"content": []}
ASKABLE = {"elicitation": {"form": {}, "url": {}}, "sampling": {"tools": {}}}
FORM = {
    "message": "Who?",
    "requestedSchema": {"type": "object", "properties": {"name": {"type": "string", "default": "Ada"}}},
}


def tool(name, **fields):
    return {"name": name, "inputSchema": {"type": "object"}, **fields}


def names(call):
    return [item["name"] for item in call.outcome["tools"]]


class Exchanges(Link):
    exchanges = True


class Script:
    def __init__(self, *, http=False, limits=None, **options):
        self.now = 0.0
        self.revision = OLD
        self.link = (Exchanges if http else Link)(Agenda())
        self.client = ClientSession(
            {"name": "host"}, seed=b"seed", link=self.link, limits=Limits(**limits or {}), **options
        )
        self.requests = {}
        self._messages, self._actions = [], []

    def do(self, method, *args, **options):
        return getattr(self.client, method)(*args, now=self.now, **options)

    def wait(self, seconds):
        end = self.now + seconds
        while (when := self.client.deadline()) is not None and when <= end:
            self.now = max(self.now, when)
            self.do("handle_timeout")
        self.now = end

    def sent(self, method=None):
        """Take the messages of one method, or all of them."""
        self._collect()
        taken = [message for message in self._messages if method is None or message.get("method") == method]
        self._messages = [message for message in self._messages if message not in taken]
        return taken

    def one(self, method=None):
        (message,) = self.sent(method)
        return message

    def seen(self, kind):
        self._collect()
        taken = [action for action in self._actions if isinstance(action, kind)]
        self._actions = [action for action in self._actions if not isinstance(action, kind)]
        return taken

    def say(self, via=None, **message):
        self._collect()
        self.do("receive", {"jsonrpc": "2.0", **message}, via=via)

    def notify(self, method, /, **params):
        self.say(method=f"notifications/{method}", params=params)

    def answer(self, request, result=None, **fields):
        request = self.one(request) if isinstance(request, str) else request
        hints = {"resultType": "complete", "ttlMs": 0, "cacheScope": "public"} if self.revision == NEW else {}
        self.say(id=request["id"], result={**hints, **(result or {}), **fields})
        return request

    def refuse(self, request, code, data=None):
        request = self.one(request) if isinstance(request, str) else request
        self.say(id=request["id"], error={"code": code, "message": "no", "data": data})

    def agree(self, revision, capabilities=None):
        self.do("connection_made")
        probes, capabilities = self.sent("server/discover"), capabilities or {}
        self.revision = revision
        if revision == NEW:
            self.answer(probes[0], supportedVersions=[NEW], capabilities=capabilities)
        else:
            for probe in probes:
                self.refuse(probe, -32601)
            self.answer("initialize", protocolVersion=revision, capabilities=capabilities)
            self.one("notifications/initialized")
        return self

    def acknowledge(self, listen=None, granted=None):
        listen = listen or self.one("subscriptions/listen")
        granted = listen["params"]["notifications"] if granted is None else granted
        meta = {META + "subscriptionId": listen["id"]}
        self.notify("subscriptions/acknowledged", notifications=granted, _meta=meta)
        return listen

    def restart(self, capabilities=None, revision=None):
        self.do("connection_lost", "it died")
        self.wait(1)
        self.agree(revision or self.revision, capabilities)

    def load(self, *tools, **fields):
        """Read the tools for the first time on this connection."""
        call = self.do("read_list", "tools")
        for listen in self.sent("subscriptions/listen"):
            self.listen = self.acknowledge(listen)
        self.page(*tools, **fields)
        return call

    def page(self, *tools, **fields):
        tools = [tool(item) if isinstance(item, str) else item for item in tools]
        return self.answer("tools/list", tools=tools, **fields)

    def _collect(self):
        for action in self.client.drain():
            if not isinstance(action, Send):
                self._actions.append(action)
                continue
            message = json.loads(action.data)
            if action.route is not None:
                self.requests[message["id"]] = action.route
            self._check(message)
            self._messages.append(message)

    def _check(self, message):
        params = message.get("params", {}) if isinstance(message, dict) else {}
        named = params.get("protocolVersion") or params.get("_meta", {}).get(META + "protocolVersion")
        if has_schema(revision := named or self.revision) or os.environ.get("CI") == "true":
            assert_valid(message, revision)


def connected(revision, server=None, **options):
    return Script(**options).agree(revision, server)
