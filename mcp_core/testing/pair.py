"""A client and a server, with a driver for both."""

from collections.abc import Callable
from typing import Any

from ..actions import Action, Asked, Invoke, Load, Open, Publish, Save, Scan, Swap, Wake
from ..bindings.channel import Channel
from ..bindings.pipe_client import ClientBinding, PipeClient
from ..bindings.pipe_server import PipeServer
from ..client.call import Call
from ..client.questions import Answer, Question
from ..client.session import ClientSession
from ..errors import ProtocolError, ToolError
from ..server.call import ServerCall
from ..server.hub import Hub
from ..server.rounds import InputRequired
from ..wire.codec import Object
from .clock import Clock, earliest
from .network import Network
from .store import SimulatedStore

_STEPS = 100_000


class Pair:
    """Give inputs to `client` or `hub` with `now=pair.now`, then `settle`, `advance` or `wait`.

    The pair performs the actions that concern channels and the store, and serves every reconnection. All
    other actions build up in `client_actions` and `server_actions`. Faults are set on `network` and `store`.

    `handler` gives the outcome of each `Invoke`, and `answerer` the answer to each `Asked`; where one is
    missing or returns None, responding is left to the test. `binding` makes the client's binding, and
    `accept` the server's channel for each connection. Further keywords go to `session`, which makes the
    client.
    """

    def __init__(
        self,
        hub: Hub | None = None,
        *,
        handler: Callable[[ServerCall], Object | InputRequired | ToolError | ProtocolError | None]
        | None = None,
        answerer: Callable[[Question], Answer | None] | None = None,
        binding: Callable[[], ClientBinding] = PipeClient,
        accept: Callable[[Hub], Channel] = PipeServer,
        clock: Clock | None = None,
        session: Callable[..., ClientSession] = ClientSession,
        **client: Any,
    ) -> None:
        self.hub = hub or Hub({"name": "server"}, seed=b"server")
        self.handler = handler
        self.answerer = answerer
        self.clock = clock or Clock()
        self.network = Network(lambda: accept(self.hub), self.clock)
        self.store = SimulatedStore(self.clock)
        self.client_actions: list[Action] = []
        self.server_actions: list[Action] = []
        self.binding = binding()
        self.client = session(
            **{"info": {"name": "client"}, "seed": b"client", "link": self.binding, **client}
        )
        self.binding.start(self.client, now=self.now)

    @property
    def now(self) -> float:
        return self.clock.now

    def step(self) -> bool:
        """Drain both sides and move bytes once, and say whether anything happened."""
        return any([self._drain_client(), self._drain_server(), self.network.step(), self.store.step()])

    def settle(self) -> None:
        """Step until nothing more can happen without time passing."""
        for _ in range(_STEPS):
            if not self.step():
                return
        raise AssertionError(f"the two sides are still busy after {_STEPS} steps in which no time passed")

    def advance(self, seconds: float) -> None:
        """Let time pass, settling at every deadline on the way."""
        self.settle()
        self.clock.advance(seconds, self)

    def wait(self, call: Call) -> Object:
        """Let time pass until the call ends. Return its result, or raise its `CallError`."""
        self.settle()
        while call.outcome is None:
            when = self.deadline()
            if when is None:
                raise AssertionError(f"{call!r} is open and no timer is running, so it would hang")
            self.advance(max(when - self.now, 0))
        if isinstance(call.outcome, Exception):
            raise call.outcome
        return call.outcome

    def restart(self, hub: Hub) -> None:
        """The server dies with its connections, and `hub` takes its place. The store is kept."""
        self.network.drop("the server exited")
        self.hub.close(now=self.now)
        self._drain_server()
        self.hub = hub

    def close(self) -> None:
        """Close the client, let the server see that, and close the server."""
        self.client.close(now=self.now)
        self.settle()
        self.hub.close(now=self.now)
        self.settle()
        self.network.refusing = True
        self.network.drop("the pair was closed")
        self.settle()

    def deadline(self) -> float | None:
        return earliest(*(part.deadline() for part in (self.client, self.hub, self.network, self.store)))

    def handle_timeout(self, *, now: float) -> None:
        self.client.handle_timeout(now=now)
        self.hub.handle_timeout(now=now)
        self.settle()

    def _drain_client(self) -> bool:
        actions = self.client.drain()
        for action in actions:
            self._perform(action, self.client_actions)
            if isinstance(action, Asked) and self.answerer is not None:
                answer = self.answerer(action.question)
                if answer is not None:
                    self.client.respond(action.question, answer, now=self.now)
        return bool(actions)

    def _drain_server(self) -> bool:
        actions = self.hub.drain()
        for action in actions:
            self._perform(action, self.server_actions)
            if isinstance(action, Invoke) and self.handler is not None:
                outcome = self.handler(action.call)
                if outcome is not None:
                    action.call.session.respond(action.call, outcome, now=self.now)
        return bool(actions)

    def _perform(self, action: Action, others: list[Action]) -> None:
        match action:
            case Open(channel):
                self.network.connect(channel)
            case Wake(channel):
                self.network.wake(channel)
            case Save() | Load() | Scan() | Swap() | Publish():
                self.store.ask(self.hub, action)
            case _:
                others.append(action)
