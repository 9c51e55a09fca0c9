"""Records what crosses the boundary of one machine.

A record is one input, with all else that its outcome depended on: the `facts` that were drawn from entropy
and keys, and what the `link` did meanwhile. A session shares its agenda and its entropy with its binding,
which is not recorded. So a timer, a draw or an action counts as the session's only if it happens while one of
the session's inputs is running.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from ..actions import Action
from ..errors import McpError, Misuse
from ..machine.agenda import Agenda
from ..machine.link import Link
from ..wire.codec import Object
from .masks import Masks
from .names import Names
from .port import NEVER, Port
from .values import OPAQUE, write

_T = TypeVar("_T")


class Tap:
    """Builds a record for each input of one machine, and gives it to `keep`."""

    def __init__(self, agenda: Agenda, masks: Masks, keep: Callable[[Object], None]) -> None:
        if agenda.wrap_timer is not None:
            raise Misuse("this agenda already has a recorded machine")
        self.agenda = agenda
        self.masks = masks
        self.names = Names()
        self.record: Object | None = None
        """The input that is running. None while the driver or the binding runs."""
        self.ended = False
        self._keep = keep
        self._step = 0
        """How often this input has used its link."""
        self._caller: tuple[Object, int] | None = None
        self._routes = 0
        self._emit, agenda.emit, agenda.wrap_timer = agenda.emit, self._note, self._wrap_timer

    @property
    def outside(self) -> bool:
        """Whether a call now would be a new input to record, and not the machine calling itself."""
        return self.record is None and not self.ended

    def run(self, name: str, args: Object, act: Callable[[], _T], on: Any = None, last: bool = False) -> _T:
        """Record an input, unless it is one part of the machine calling another."""
        if not self.outside:
            return act()
        record: Object = {"at": args.pop("now", self.agenda.now), "input": name}
        if on is not None:
            record["on"] = self.names.of(on)
        if args.get("route") is not None:
            self._routes += 1
            args["route"] = f"route {self._routes}"
        if args:
            record["args"] = self._written(args)
        self.record, self._step = record, 0
        try:
            result = act()
            self.names.meet(result)
            return result
        except BaseException as error:
            record["raised"] = type(error).__name__
            last = last or name in ("client", "hub")
            raise
        finally:
            self.record = None
            if self._caller is not None:
                self._caller[0].setdefault("link", []).append([self._caller[1], "input", record])
            elif not self.ended:
                self._keep(record)
            self.ended = self.ended or last

    def fact(self, name: str, draw: Callable[[], _T], secret: str | None = None) -> _T:
        """Record the outcome of something that a replay cannot do. A `secret` one is given a placeholder."""
        if self.record is None:
            return draw()
        facts = self.record.setdefault("facts", [])
        try:
            value = draw()
        except McpError as error:
            facts.append([name, self._written({name: error})[name]])
            raise
        if secret is None:
            facts.append([name, self._written({name: value})[name]])
        else:
            facts.append([name, self.masks.placeholder(str(value), secret)])
        return value

    def look(self, port: Port, name: str, value: Any) -> Any:
        """Record a value that the session reads from its link, if it differs from the last reading."""
        if self.record is not None:
            self._step += 1
            if port.state[name] != value:
                port.state[name] = value
                self.record.setdefault("link", []).append([self._step, name, value])
        return value

    def tell(self, action: str | None, act: Callable[[], None]) -> None:
        """Run a method of the binding. Any input that this gives the session is nested in the open record."""
        record, caller, step = self.record, self._caller, self._step + 1
        if record is None:
            self.give_up("the session acted on something that is not one of its inputs")
            return act()
        if action is not None:
            record.setdefault("did", []).append(action)
        self.record, self._caller = None, (record, step)
        try:
            act()
        finally:
            self.record, self._caller, self._step = record, caller, step

    def give_up(self, reason: str) -> None:
        if not self.ended:
            self.ended = True
            self._keep({"cut": reason})

    def _written(self, args: Object) -> Object:
        written = {}
        for name, value in args.items():
            try:
                written.update(self.masks.apply({name: write(value, self.names)}))
            except (RecursionError, ValueError):  # The core refuses these too.
                written[name] = OPAQUE
        return written

    def _note(self, action: Action) -> None:
        if self.record is not None:
            self.names.meet(action)
            self.record.setdefault("did", []).append(type(action).__name__)
        self._emit(action)

    def _wrap_timer(self, callback: Callable[[], None]) -> Callable[[], None]:
        return callback if self.record is None else lambda: self.run("timer", {}, callback)


class TappedLink(Port):
    """Stands between a session and its real link, and records how the session uses it."""

    def __init__(self, tap: Tap, link: Link | None) -> None:
        super().__init__(tap.agenda)
        self.inner = link or Link(tap.agenda)
        self._tap = tap

    def look(self, name: str, *args: Any) -> Any:
        value = getattr(self.inner, name)(*args) if args else getattr(self.inner, name)
        return self._tap.look(self, name, None if value == NEVER else value)

    def tell(self, action: str | None, method: str, *args: Any) -> None:
        self._tap.tell(action, lambda: getattr(self.inner, method)(*args))
