"""Replays one machine. Its inputs, its link, its entropy and its keys all come from the recording."""

from collections import deque
from typing import Any

import attrs

from ..actions import Action, CheckVisibility, StoreRequest
from ..client.session import ClientSession
from ..entropy import Entropy
from ..machine.agenda import Agenda
from ..machine.requests import Request
from ..principal import Principal
from ..server.call import ServerCall
from ..server.hub import Hub
from ..server.interceptors import Interceptor
from ..server.request_state import Sealer
from ..server.session import ServerSession
from ..wire.codec import Object
from .add_ons import StandIn
from .inputs import INPUTS, SETTINGS
from .names import NAMED, Names
from .port import Port
from .values import read, write

_SEED = b"never drawn from"
_UNSHOWN = ("data", "key", "droppable")
"""Of a `Send`: its bytes, and its hints to an outbox."""


class Diverged(BaseException):
    """The replay differs from the recording. It is no `Exception`, so that the core cannot catch it."""


class Player:
    """Gives one machine its recorded inputs, and checks that each leads to the same kinds of actions."""

    def __init__(self) -> None:
        self.agenda = Agenda()
        self.agenda.emit = self._note
        self.machine: Any = None
        self.ended = False
        self.actions: list[Object] = []
        self._names = Names()
        self._things: dict[Any, Any] = {}
        self._did: list[str] = []
        self._facts: deque[list[Any]] = deque()
        self._link: deque[list[Any]] = deque()
        self._step = 0

    def play(self, record: Object) -> Exception | None:
        """Give one input, and return what it raised. Its actions are added to `actions`."""
        outer = self._did, self._facts, self._link, self._step
        self._did, self._step = [], 0
        self._facts, self._link = deque(record.get("facts", ())), deque(record.get("link", ()))
        name, on, args = record["input"], record.get("on"), record.get("args", {})
        self.agenda.now = record["at"] + 0.0
        raised = None
        # The driver passed something of another machine's, and this one ignored it.
        if {"$": "name", "name": None} not in args.values():
            act = self._prepare(name, on, read(args, self._things))
            try:
                self._meet(act())
            except Exception as error:
                raised = error
            self._compare(record, raised)
        if on is None and (name == "close" or self.machine is None):
            self.ended = True
        self._did, self._facts, self._link, self._step = outer
        return raised

    def fact(self, name: str) -> Any:
        if not self._facts or self._facts[0][0] != name:
            raise Diverged(f"the core now needs a {name} that was not recorded")
        value = read(self._facts.popleft()[1], self._things)
        if isinstance(value, Exception):
            raise value
        return value

    def use_link(self, port: Port) -> None:
        self._step += 1
        while self._link and self._link[0][0] == self._step:
            _, name, value = self._link.popleft()
            if name == "input":
                self.play(value)
            else:
                port.state[name] = value

    def show(self, action: str, fields: Object) -> None:
        self._did.append(action)
        shown = {name: self._shown(value) for name, value in fields.items() if value is not None}
        self.actions.append({"action": action, **shown})

    def _prepare(self, name: str, on: str | None, args: Object) -> Any:
        if self.machine is None:
            return {"client": lambda: self._make_client(args), "hub": lambda: self._make_hub(args)}[name]
        if name == "timer":
            return self._fire
        if name == "session":
            return lambda: ServerSession(self.machine, _Link(self, on), **args)
        if name == "assign":
            return lambda: vars(self.machine).update({key: args[key] for key in SETTINGS if key in args})
        if args.get("interceptor") is not None:
            args["interceptor"] = StandIn(self._consult, Interceptor())
        if args.get("rule") is not None:
            args["rule"] = lambda *about: self.fact("visible")
        receiver = self.machine if on is None else self._things[on]
        method = INPUTS[type(receiver)][name]
        if "now" in method.__annotations__:
            args["now"] = self.agenda.now
        return lambda: method(receiver, **args)

    def _make_client(self, args: Object) -> None:
        confirms = args.pop("confirms", False)
        self.machine = ClientSession(**args, seed=_SEED, link=_Link(self, None))
        self.machine.catalog.confirms = confirms
        self.machine.entropy = _Entropy(self)

    def _make_hub(self, args: Object) -> None:
        self.machine = Hub(**args, seed=_SEED, agenda=self.agenda)
        self.machine.entropy, self.machine.sealer = _Entropy(self), _Sealer(self)
        self.machine.draw = lambda name, function: self.fact(name)

    def _consult(self, hook: str, about: Any, *more: Any) -> Any:
        self._meet(about)
        self.use_link(Port(self.agenda))
        return self.fact(hook)

    def _fire(self) -> None:
        if not self.agenda.run_next():
            raise Diverged("a timer ran, and now none is due")

    def _compare(self, record: Object, raised: Exception | None) -> None:
        then = [*record.get("did", ()), *filter(None, [record.get("raised")])]
        now = self._did if raised is None else [*self._did, type(raised).__name__]
        if then != now:
            was, is_now = (", ".join(names) or "nothing" for names in (then, now))
            raise Diverged(f"{record['input']} led to {was}, and now leads to {is_now}")
        if self._facts:
            raise Diverged(f"the core no longer needs the {self._facts[0][0]} that was recorded")

    def _meet(self, output: Any) -> None:
        thing = self._names.meet(output)
        if thing is not None:
            self._things[self._names.of(thing)] = thing

    def _note(self, action: Action) -> None:
        self._meet(action)
        fields = attrs.asdict(action, recurse=False)
        for value in list(fields.values()):
            if isinstance(value, ServerCall) and "reason" not in fields:
                fields |= {"method": value.method, "name": value.entry and value.entry.key}
                fields |= {"arguments": value.arguments, "answers": value.answers or None}
                fields["state"] = value.state
        if isinstance(action, StoreRequest | CheckVisibility):
            fields = {"request": action, **fields}
        if "question" in fields:
            fields |= {"method": fields["question"].method, "params": fields["question"].params}
        self.show(type(action).__name__, fields)

    def _shown(self, value: Any) -> Any:
        if isinstance(value, Request):
            self._things[self._names.of(value)] = value
        elif isinstance(value, NAMED):
            self._meet(value)
        elif isinstance(value, Exception):
            return {"type": type(value).__name__, "message": str(value)}
        elif isinstance(value, Principal):
            return value.identity
        elif isinstance(value, bytes):
            return value.decode("utf-8", "replace")
        else:
            return read(write(value, self._names), {})  # A copy, since the core may change its own.
        return self._names.of(value)


class _Link(Port):
    """Plays back what the real link showed and did."""

    def __init__(self, player: Player, session: str | None) -> None:
        super().__init__(player.agenda)
        self._player = player
        self._session = session

    def look(self, name: str, *args: Any) -> Any:
        self._player.use_link(self)
        return self.state[name]

    def tell(self, action: str | None, method: str, *args: Any) -> None:
        fields: Object = {}
        if method == "send":
            fields = attrs.asdict(args[0], recurse=False, filter=lambda field, _: field.name not in _UNSHOWN)
            fields["final"] = fields["final"] or None
        elif method != "close":
            fields = dict(zip(("route", "retry"), args, strict=False))
        if action is not None:
            self._player.show(action, {"session": self._session, **fields})
        self._player.use_link(self)


class _Entropy(Entropy):
    """Gives the recorded tokens and jitters, in order."""

    def __init__(self, player: Player) -> None:
        self._player = player

    def take(self, size: int) -> bytes:
        raise Diverged("the core now needs entropy that was not recorded")

    def token(self) -> str:
        return str(self._player.fact("token"))

    def jitter(self, delay: float) -> float:
        return float(self._player.fact("jitter"))


class _Sealer(Sealer):
    """Gives the recorded outcomes of sealing and opening, in order."""

    def __init__(self, player: Player) -> None:
        self._player = player

    def seal(self, value: Any, context: Any, expires: float) -> str:
        return str(self._player.fact("seal"))

    def open(self, sealed: Any, context: Any, wall: float) -> Any:
        return self._player.fact("open")
