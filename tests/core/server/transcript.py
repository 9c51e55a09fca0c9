"""A server behind a pipe, driven with raw messages and virtual time. All that it writes meets the schema."""

import json

from mcp_core.actions import Abort, Invoke, Load, Save, Scan
from mcp_core.bindings.pipe_server import PipeServer
from mcp_core.limits import Limits
from mcp_core.server.entry import Entry
from mcp_core.server.hub import Hub
from tests.wire_check import assert_valid

NEW, OLD = "2026-07-28", "2025-11-25"
HANDSHAKE = ["2024-11-05", "2025-03-26", "2025-06-18", OLD]
ALL, ERAS = [*HANDSHAKE, NEW], [OLD, NEW]
KEY = "io.modelcontextprotocol/"
CAPABLE = {"elicitation": {"form": {}, "url": {}}, "sampling": {"tools": {}}, "roots": {}}
FORM = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
CONFIRM = {"method": "elicitation/create", "params": FORM}
YES = {"action": "accept", "content": {}}


def text(words="done"):
    return {"content": [{"type": "text", "text": words}]}


def tool(name="t", ask_first=False, **fields):
    return Entry("tools", {"name": name, "inputSchema": {"type": "object"}, **fields}, ask_first=ask_first)


def methods(messages):
    return [message.get("method", "response") for message in messages]


class World:
    """A hub with the tool `t`, its clock and its store. The store can be `up`, `down` or `silent`."""

    def __init__(self, seed=b"seed", limits=None, **options):
        self.hub = Hub({"name": "s"}, seed=seed, limits=Limits(**limits or {}), **options)
        self.now, self.store, self.store_state = 0.0, {}, "up"
        self.invoked, self.aborted, self.actions = [], [], []
        self.put(tool())

    def put(self, entry):
        self.hub.put(entry, now=self.now)

    def remove(self, key, kind="tools"):
        self.hub.remove(kind, key, now=self.now)

    def settle(self):
        while actions := self.hub.drain():
            for action in actions:
                if isinstance(action, Invoke | Abort):
                    (self.invoked if isinstance(action, Invoke) else self.aborted).append(action.call)
                elif isinstance(action, Save | Load | Scan) and self.store_state != "silent":
                    self._serve(action)
                else:
                    self.actions.append(action)

    def wait(self, seconds):
        end = self.now + seconds
        self.settle()
        while (when := self.hub.deadline()) is not None and when <= end:
            self.now = when
            self.hub.handle_timeout(now=when)
            self.settle()
        self.now = end

    def _serve(self, request):
        if self.store_state == "down":
            return self.hub.store_failed(request, "it is down", now=self.now)
        match request:
            case Save(key, value):
                self.store[key], found = value, None
            case Load(key):
                found = self.store.get(key)
            case Scan(prefix):
                found = [value for key, value in self.store.items() if key.startswith(prefix)]
        self.hub.stored(request, found, now=self.now)


class Wire:
    """One connection. With no revision, nothing is said until the test says it."""

    def __init__(self, revision=None, world=None, capabilities=CAPABLE, principal=None, **limits):
        self.world = world or World(limits=limits)
        self.hub, self.revision, self.capabilities = self.world.hub, revision, capabilities
        self.pipe = PipeServer(self.hub, principal)
        self.session, self.last_id, self._asked = self.pipe.session, 0, {}
        if revision in HANDSHAKE:
            client = {"name": "c", "version": "1"}
            self.hello = self.result(
                "initialize", protocolVersion=revision, capabilities=capabilities, clientInfo=client
            )
            self.send({"method": "notifications/initialized"})

    @property
    def now(self):
        return self.world.now

    def feed(self, data):
        self.pipe.receive_data(data, now=self.now)
        self.world.settle()

    def send(self, message):
        self.feed(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def eof(self):
        self.pipe.receive_eof(now=self.now)
        return self.read()

    def request(self, method, id=None, meta=None, **params):
        self.last_id = id = len(self._asked) + 1 if id is None else id
        if self.revision == NEW:
            meta = {
                KEY + "protocolVersion": NEW,
                KEY + "clientCapabilities": self.capabilities,
                **(meta or {}),
            }
        self._asked[id] = {
            "id": id,
            "method": method,
            "params": {**params, "_meta": meta} if meta else params,
        }
        self.send(self._asked[id])

    def read(self, after=0):
        self.world.wait(after)
        data = b""
        while chunk := self.pipe.data_to_send(now=self.now) or self.pipe.data_to_send(now=self.now):
            data += chunk
            self.world.settle()
        self.world.settle()
        messages = [json.loads(line) for line in data.splitlines()]
        for message in messages if self.revision else ():
            asked = self._asked.get(message.get("id")) if type(message) is dict else None
            assert_valid(message, self.revision, asked)
        return messages

    def one(self, after=0):
        [message] = self.read(after)
        return message

    def result(self, method, **params):
        self.request(method, **params)
        return self.one()["result"]

    def error(self, method, **params):
        self.request(method, **params)
        return self.one()["error"]

    def start(self, method="tools/call", **params):
        """Make a request, and return the call that it invoked."""
        count = len(self.world.invoked)
        self.request(method, **{"name": "t", **params} if method == "tools/call" else params)
        [call] = self.world.invoked[count:]
        return call

    def respond(self, call, outcome):
        self.session.respond(call, outcome, now=self.now)
        return self.read()

    def cancel(self, id):
        self.send({"method": "notifications/cancelled", "params": {"requestId": id}})

    def listen(self, **wanted):
        """Ask for notices where they have to be asked for."""
        if self.revision == NEW:
            everything = {f"{topic}ListChanged": True for topic in ("tools", "prompts", "resources")}
            self.request("subscriptions/listen", notifications=wanted or everything)
            assert methods(self.read()) == ["notifications/subscriptions/acknowledged"]
        else:
            for uri in wanted.get("resourceSubscriptions", ()):
                self.result("resources/subscribe", uri=uri)
        return self
