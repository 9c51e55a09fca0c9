"""A client and any number of replicas that serve Events, on the virtual clock."""

import itertools

from mcp_core import Hub, Limits, PipeServer
from mcp_core.bindings.http_client.choice import binding_for_url
from mcp_core.extensions.events.client import EventClient, EventReceived, EventsMissed, SubscriptionEnded
from mcp_core.extensions.events.server import EventServer, EventType, Match
from mcp_core.http import HttpConnection, HttpServer
from mcp_core.replicas.cluster import Cluster
from mcp_core.testing import Pair
from mcp_core.testing.clock import earliest

GAP = "gap"
ARGUMENTS = {"type": "object", "properties": {"every": {"type": "integer", "x-mcp-header": "Every"}}}


def multiples(arguments, payload):
    return payload["n"] % arguments.get("every", 1) == 0


def ticks(target=multiples, item=(), **options):
    return EventType({"name": "tick", "inputSchema": ARGUMENTS, **dict(item)}, target, **options)


class Replica:
    def __init__(self, world, seed):
        self.hub = Hub({"name": "server"}, seed=seed, limits=world.limits)
        self.hub.set_wall_clock(1.8e9 + world.now, now=world.now)
        if world.shared:
            world.store.replicas.append(Cluster(self.hub, now=world.now, share_key=False))
        self.events = EventServer(self.hub, now=world.now)
        self.events.put(world.type, now=world.now)
        self.http = HttpServer(self.hub) if world.http else None


class World(Pair):
    """Each new connection goes to the next replica. With `slow`, a `Match` waits for `judge`."""

    def __init__(self, type=None, *, http=False, replicas=0, principal=None, limits=None, **client):
        binding = {"binding": lambda: binding_for_url("http://localhost/mcp")} if http else {}
        super().__init__(accept=self._accept, **binding, **client)
        self.type, self.http, self.shared = type or ticks(), http, replicas > 0
        self.principal, self.limits, self.slow, self.matches = principal, limits or Limits(), False, []
        self._count, self._turn, self.emitted = itertools.count(), itertools.count(), 0
        self.replicas = [self._new_replica() for _ in range(replicas or 1)]
        self.hub = self.replicas[0].hub
        self.events = EventClient(self.client, now=self.now)

    def subscribe(self, arguments=None, name="tick", **options):
        subscription = self.events.subscribe(name, arguments, now=self.now, **options)
        self.wait(subscription.opened)
        return subscription

    def emit(self, count=1, on=0, id=None):
        for _ in range(count):
            self.emitted += 1
            wall = 1.8e9 + self.now
            record = self.type.event({"n": self.emitted}, id=id or str(self.emitted), wall=wall)
            self.replicas[on].events.emit(record, now=self.now)

    def got(self, subscription):
        """Each event's number, `GAP` for each gap, and the error that ended it."""
        found = []
        for action in self.client_actions:
            if getattr(action, "subscription", None) is subscription:
                match action:
                    case EventReceived():
                        found.append(action.data["n"])
                    case EventsMissed():
                        found.append(GAP)
                    case SubscriptionEnded():
                        found.append(action.error)
        return found

    def restart(self, number=0):
        old = self.replicas[number].hub
        self.network.drop("the server exited")
        self.store.replicas = [each for each in self.store.replicas if each.hub is not old]
        old.close(now=self.now)
        self.replicas[number] = self._new_replica()
        self.hub = self.replicas[0].hub

    def judge(self):
        while self.matches:
            match = self.matches.pop(0)
            try:
                verdicts = [match.target(match.arguments, each) for each in match.payloads]
            except Exception as error:
                verdicts = error
            match.answer(verdicts, now=self.now)

    def deadline(self):
        return earliest(super().deadline(), *(each.hub.deadline() for each in self.replicas))

    def handle_timeout(self, *, now):
        for each in self.replicas:
            each.hub.handle_timeout(now=now)
        super().handle_timeout(now=now)

    def _new_replica(self):
        return Replica(self, b"replica %d" % next(self._count))

    def _accept(self, _):
        replica = self.replicas[next(self._turn) % len(self.replicas)]
        return (
            HttpConnection(replica.http) if self.http else PipeServer(replica.hub, principal=self.principal)
        )

    def _drain_server(self):
        busy = False
        for replica in self.replicas:
            self.hub = replica.hub
            busy |= super()._drain_server()
        self.hub = self.replicas[0].hub
        self.matches += [each for each in self.server_actions if isinstance(each, Match)]
        self.server_actions[:] = [each for each in self.server_actions if not isinstance(each, Match)]
        if not self.slow:
            self.judge()
        return busy
