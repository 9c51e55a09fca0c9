"""A gateway on a virtual clock, with real clients in front of it and real hubs behind."""

import json
from urllib.parse import urlsplit

from mcp_core import (
    Abort,
    Asked,
    ClientSession,
    Entry,
    Hub,
    InputRequired,
    Invoke,
    Limits,
    Load,
    Open,
    Save,
    Scan,
    Wake,
)
from mcp_core.actions import Reported
from mcp_core.bindings.http_client.choice import binding_for_url
from mcp_core.bindings.http_server.connection import HttpConnection
from mcp_core.bindings.http_server.server import HttpServer
from mcp_core.bindings.pipe_client import PipeClient
from mcp_core.bindings.pipe_server import PipeServer
from mcp_core.gateway import BackendSpec, Gateway
from mcp_core.testing import Clock, Network, SimulatedStore
from mcp_core.testing.clock import earliest

OLD, NEW = "2025-11-25", "2026-07-28"
ERAS = [OLD, NEW]
EVERYTHING = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}
FORM = {"type": "object", "properties": {"word": {"type": "string"}}}


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def said(result):
    return result["content"][0]["text"]


def question(kind, message="Which?"):
    turn = {"role": "user", "content": {"type": "text", "text": message}}
    method, params = {
        "elicitation": ("elicitation/create", {"message": message, "requestedSchema": FORM}),
        "link": ("elicitation/create", {"mode": "url", "message": message, "url": "https://example.com/"}),
        "sampling": ("sampling/createMessage", {"messages": [turn], "maxTokens": 5}),
        "roots": ("roots/list", {}),
    }[kind]
    return {"method": method, "params": params}


def answer(kind, word):
    return {
        "elicitation": {"action": "accept", "content": {"word": word}},
        "sampling": {"role": "assistant", "model": "m", "content": {"type": "text", "text": word}},
        "roots": {"roots": [{"uri": f"file:///{word}"}]},
    }[kind]


class Party:
    def seen(self, kind):
        return [action for action in self.actions if isinstance(action, kind)]


class Server(Party):
    """A backend. `echo` answers at once, `ask` and `task` after any question, and `hold` is the test's."""

    def __init__(self, world, name, era, http, tools):
        self.world, self.name, self.era, self.http = world, name, era, http
        self.actions, self.held, self.calls = [], [], []
        self.network, self.store = Network(self._accept, world.clock), SimulatedStore(world.clock)
        self.url = f"http://localhost:{9000 + len(world.servers)}/mcp" if http else None
        self.hub = None
        self.deploy(*tools)

    def spec(self, **options):
        return BackendSpec(**{"name": self.name, "address": self.name, "url": self.url, **options})

    def deploy(self, *tools):
        """Start a new process in place of any that is running."""
        if self.hub is not None:
            self.network.drop("the server exited")
            self.hub.close(now=self.world.now)
        self.hub = Hub({"name": self.name}, seed=self.name.encode(), revisions=[self.era])
        self.site = HttpServer(self.hub) if self.http else None
        self.network.refusing = False
        for tool in tools:
            self.tool(tool)

    def kill(self):
        self.network.refusing = True
        self.network.drop("the server exited")

    def hang(self, hung=True):
        self.network.up.stalled = hung

    def put(self, kind, **item):
        self.hub.put(Entry(kind, item, completer=self), now=self.world.now)

    def tool(self, name, **fields):
        if name == "task":
            fields = {"execution": {"taskSupport": "optional"}, **fields}
        self.put("tools", name=name, inputSchema={"type": "object"}, **fields)

    def resource(self, uri):
        self.put("resourceTemplates" if "{" in uri else "resources", name="r", uri=uri, uriTemplate=uri)

    def update(self, uri):
        self.hub.resource_updated(uri, now=self.world.now)
        self.world.advance(1)

    def do(self, method, call, *args, **options):
        getattr(call.session, method)(call, *args, now=self.world.now, **options)
        self.world.advance(0)

    def write(self, message, connection=-1):
        """Put something on the pipe that no hub would send."""
        data = message if type(message) is bytes else json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.network.live[connection].down.inject(data + b"\n")
        self.world.advance(0)

    def received(self, method=None):
        return _messages(self.network, "up", method)

    @property
    def watched(self):
        return sorted(self.hub.announcer._by_uri)

    def take(self, action):
        self.actions.append(action)
        if isinstance(action, Abort) and action.call in self.held:
            self.held.remove(action.call)
        elif isinstance(action, Invoke):
            self.calls.append(call := action.call)
            if (outcome := self._handle(call)) is not None:
                call.session.respond(call, outcome, now=self.world.now)

    def _handle(self, call):
        if call.method == "resources/read":
            contents = [{"uri": call.params["uri"], "text": f"{self.name} {len(self.calls)}"}]
            return {"contents": contents, "ttlMs": 60_000, "cacheScope": "public"}
        if call.method == "completion/complete":
            return {"completion": {"values": [self.name, call.entry.key]}}
        if call.method == "prompts/get":
            return {"messages": [{"role": "user", "content": {"type": "text", "text": self.name}}]}
        if "kind" in call.arguments and not call.answers:
            return InputRequired({"q": question(call.arguments["kind"])}, "kept")
        if "kind" in call.arguments:
            return text(json.dumps([call.state, call.answers["q"]]))
        if call.entry.key in ("hold", "task"):
            return self.held.append(call)
        return text(f"{self.name} {call.entry.key}")

    def _accept(self):
        return HttpConnection(self.site) if self.http else PipeServer(self.hub)


class Host(Party):
    """A client. With a `word`, it answers every question with that."""

    def __init__(self, world, era, http, word, principal, options):
        self.world, self.word, self.actions = world, word, []
        self.network = Network(lambda: world.accept(http, principal), world.clock)
        link = binding_for_url("http://localhost/mcp") if http else PipeClient()
        options = {"capabilities": EVERYTHING, "restart": False, **options}
        self.client = ClientSession({"name": "host"}, seed=b"host", revisions=[era], link=link, **options)
        link.start(self.client, now=world.now)

    def do(self, method, *args, **options):
        outcome = getattr(self.client, method)(*args, now=self.world.now, **options)
        self.world.advance(0)
        return outcome

    def get(self, method, *args, **options):
        return self.world.wait(self.do(method, *args, **options))

    def start(self, name, **arguments):
        return self.do("call_tool", name, arguments, timeout=10_000)

    def call(self, name, **arguments):
        return said(self.world.wait(self.start(name, **arguments)))

    def read(self, uri):
        return self.get("request", "resources/read", {"uri": uri})

    def names(self, kind="tools"):
        method = "resources/templates/list" if kind == "resourceTemplates" else f"{kind}/list"
        key = {"resources": "uri", "resourceTemplates": "uriTemplate"}.get(kind, "name")
        return [item[key] for item in self.get("request", method)[kind]]

    def watch(self):
        self.do("watch")
        self.world.advance(1)
        return self

    def received(self, method=None):
        return _messages(self.network, "down", method)

    def notices(self, topic="tools"):
        return len(self.received(f"notifications/{topic}/list_changed"))

    def take(self, action):
        self.actions.append(action)
        if isinstance(action, Asked) and self.word is not None:
            self.client.respond(action.question, answer(action.question.kind, self.word), now=self.world.now)


class _Site(HttpServer):
    principal = None

    def screen(self, exchange, repeated):
        exchange.principal = exchange.carrier.principal
        super().screen(exchange, repeated)


class World(Party):
    def __init__(self):
        self.clock = Clock()
        self.servers, self.hosts, self.actions = {}, [], []
        self.store = SimulatedStore(self.clock)
        self.hub = self.gateway = self.site = None

    @property
    def now(self):
        return self.clock.now

    def server(self, name="a", era=NEW, *, http=False, tools=("echo", "hold", "ask", "task")):
        self.servers[name] = Server(self, name, era, http, tools)
        return self.servers[name]

    def start(self, *specs, limits=None, seed=b"gateway", state_keys=None, instructions=None, **options):
        """Start a gateway in front of these backends, or else of all."""
        self.hub = Hub({"name": "gateway"}, seed=seed, limits=Limits(**limits or {}), state_keys=state_keys)
        self.hub.instructions = instructions
        self.site = _Site(self.hub)
        specs = specs or [server.spec() for server in self.servers.values()]
        self.gateway = Gateway(self.hub, specs, now=self.now, **options)
        self.advance(0)

    def configure(self, *specs):
        self.gateway.configure(specs, now=self.now)
        self.advance(0)

    def host(self, era=NEW, *, http=False, word=None, principal=None, **options):
        if self.gateway is None:
            self.start()
        self.hosts.append(Host(self, era, http, word, principal, options))
        self.advance(0)
        return self.hosts[-1]

    def accept(self, http, principal):
        if not http:
            return PipeServer(self.hub, principal)
        connection = HttpConnection(self.site)
        connection.principal = principal
        return connection

    def reports(self):
        return [report.message for report in self.seen(Reported)]

    def wait(self, call):
        self.advance(0)
        for _ in range(200):
            if call.outcome is None:
                self.advance(0.1)
        assert call.outcome is not None, f"{call!r} hangs"
        if isinstance(call.outcome, Exception):
            raise call.outcome
        return call.outcome

    def advance(self, seconds):
        self.settle()
        self.clock.advance(seconds, self)

    def deadline(self):
        networks = [party.network for party in (*self.servers.values(), *self.hosts)]
        return earliest(*(part.deadline() for part in (*self._machines(), *networks)))

    def handle_timeout(self, *, now):
        for machine in self._machines():
            machine.handle_timeout(now=now)
        self.settle()

    def settle(self):
        for _ in range(10_000):
            moved = [self.hub is not None and self._drain(self.hub, self), self.store.step()]
            for server in self.servers.values():
                moved += [self._drain(server.hub, server), server.network.step(), server.store.step()]
            for host in self.hosts:
                moved += [self._drain(host.client, host), host.network.step()]
            if not any(moved):
                return
        raise AssertionError("still busy, though no time passes")

    def take(self, action):
        assert not isinstance(action, Invoke | Abort), "the gateway's driver runs no handlers"
        self.actions.append(action)

    def check_close(self):
        """Close the gateway with whatever is going on, and find nothing left."""
        gateway = self.gateway
        backends = list(gateway.backends.values())
        connections = [each for backend in backends for each in (backend.shared, *backend.own.values())]
        gateway.close(now=self.now)
        self.advance(0)
        assert [backend.open_calls for backend in backends] == [0] * len(backends)
        assert not any(gateway.catalog.shared.entries.values())
        self.hub.close(now=self.now)
        for host in self.hosts:
            host.client.close(now=self.now)
            host.network.down.stalled = False
        for server in self.servers.values():
            server.hang(False)
        self.advance(11)
        for host in self.hosts:
            host.network.drop()
        self.advance(0)
        assert self.hub.deadline() is None
        assert not any(budget.used for budget in vars(self.hub.budgets).values())
        assert not any(server.network.live for server in self.servers.values())
        for part in (
            gateway,
            gateway.catalog,
            gateway.clients,
            gateway.subscriptions,
            gateway.admission,
            *connections,
        ):
            tables = {
                name: value for name, value in vars(part).items() if isinstance(value, dict | list | set)
            }
            assert not any(tables.values()), tables
        assert not any(each.attribution.relays or each.attribution._counts for each in connections)

    def _machines(self):
        hubs = [party.hub for party in (self, *self.servers.values()) if party.hub is not None]
        return [*hubs, *(host.client for host in self.hosts)]

    def _drain(self, machine, party):
        actions = machine.drain()
        for action in actions:
            match action:
                case Open(channel):
                    (self._serving(channel.address) if party is self else party).network.connect(channel)
                case Wake(channel) if channel.tag is not None:
                    channel.tag._awake.add(channel)
                case Save() | Load() | Scan():
                    party.store.ask(machine, action)
                case _:
                    party.take(action)
        return bool(actions)

    def _serving(self, address):
        if type(address) is str:
            return self.servers[address.split()[0]]
        return next(s for s in self.servers.values() if s.url and urlsplit(s.url).port == address.port)


def _messages(network, direction, method):
    """The messages that were written, on a pipe or in HTTP."""
    streams = (b"".join(getattr(connection, direction).written) for connection in network.connections)
    found, decoder = [], json.JSONDecoder()
    for written in map(bytes.decode, streams):
        at = 0
        while (at := written.find('{"jsonrpc"', at)) >= 0:
            message, at = decoder.raw_decode(written, at)
            found.append(message)
    return [message for message in found if method is None or message.get("method") == method]
