"""Sessions and hubs that pass their inputs through a tap. The ordinary classes pay nothing for these."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from ..client.session import ClientSession
from ..entropy import Entropy
from ..machine.link import Link
from ..server.hub import Hub
from ..server.request_state import Sealer
from ..server.session import ServerSession
from ..wire.codec import DecodeError, Object, decode, member
from .add_ons import recorded_interceptor, recorded_rule
from .inputs import INPUTS, SETTINGS
from .tap import Tap, TappedLink
from .values import listed

_M = TypeVar("_M", bound=type)
_T = TypeVar("_T")
_ADD_ONS: dict[str, Callable[[Tap, Any], Any]] = {
    "intercept": recorded_interceptor,
    "set_visibility": recorded_rule,
}
_UNRECORDED = ("seed", "state_keys", "link", "agenda")


def _recorded(machine: _M) -> _M:
    for name, method in INPUTS[machine.__mro__[1]].items():
        setattr(machine, name, _through_tap(name, method))
    return machine


def _through_tap(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    positions = method.__code__.co_varnames[1 : method.__code__.co_argcount]

    @functools.wraps(method)
    def recorded(self: Any, *args: Any, **keywords: Any) -> Any:
        if not self.tap.outside:
            return method(self, *args, **keywords)
        if name == "replace":
            args, keywords = tuple(map(listed, args)), {key: listed(value) for key, value in keywords.items()}
        if wrap := _ADD_ONS.get(name):
            now, add_on = keywords.pop("now"), next(iter([*args, *keywords.values()]), None)
            args, keywords = (add_on and wrap(self.tap, add_on),), {"now": now}
        given = {**dict(zip(positions, args, strict=False)), **keywords}
        return self.take_input(name, given, lambda: method(self, *args, **keywords))

    return recorded


def _settings(info: Object, options: Object) -> Object:
    if "revisions" in options:
        options["revisions"] = listed(options["revisions"])
    return {"info": info, **{name: value for name, value in options.items() if name not in _UNRECORDED}}


class _Entropy(Entropy):
    """Records each token and each jitter that is drawn, since a trace does not hold the seed."""

    def __init__(self, tap: Tap, source: Entropy) -> None:
        self._tap, self._source = tap, source

    def take(self, size: int) -> bytes:
        if self._tap.record is not None:
            self._tap.give_up("the session drew raw entropy, which may be a key")
        return self._source.take(size)

    def token(self) -> str:
        return self._tap.fact("token", self._source.token, "id")

    def jitter(self, delay: float) -> float:
        return self._tap.fact("jitter", lambda: self._source.jitter(delay))


class _Sealer(Sealer):
    """Records the outcome of sealing and opening `requestState`, since a trace does not hold the keys."""

    def __init__(self, tap: Tap, source: Sealer) -> None:
        self._tap, self._source = tap, source

    def __getattr__(self, name: str) -> Any:
        self._tap.give_up("the keys were used for more than sealing")
        return getattr(self._source, name)

    def seal(self, value: Any, context: Any, expires: float) -> str:
        return self._tap.fact("seal", lambda: self._source.seal(value, context, expires), "state")

    def open(self, sealed: Any, context: Any, wall: float) -> Any:
        return self._tap.fact("open", lambda: self._source.open(sealed, context, wall))


@_recorded
class RecordedClient(ClientSession):
    """A client session whose inputs are recorded."""

    def __init__(self, tap: Tap, info: Object, options: Object) -> None:
        self.tap = tap
        self._port = TappedLink(tap, options.get("link"))
        make = super().__init__
        settings = {**_settings(info, options), "confirms": True}
        tap.run("client", settings, lambda: make(info, **{**options, "link": self._port}))
        self.entropy = _Entropy(tap, self.entropy)

    def take_input(self, name: str, args: Object, act: Callable[[], Any]) -> Any:
        # The id of an HTTP session stays in the binding, but a server may quote it in an error.
        if session_id := getattr(self._port.inner, "session_id", None):
            self.tap.masks.conceal(session_id, "id")
        for secret in getattr(self._port.inner, "secrets", ()):
            self.tap.masks.conceal(secret, "secret")
        return self.tap.run(name, args, act, last=name == "close")


@_recorded
class RecordedSession(ServerSession):
    """A server session whose inputs are recorded with those of its hub."""

    def __init__(self, hub: "RecordedHub", link: Link | None = None, *, shared: bool = False) -> None:
        self.tap = hub.tap
        port, make = TappedLink(hub.tap, link), super().__init__
        hub.tap.names.meet(self)
        hub.tap.run("session", {"shared": shared}, lambda: make(hub, port, shared=shared), self)

    def take_input(self, name: str, args: Object, act: Callable[[], Any]) -> Any:
        args.pop("via", None)  # Headers stay out of a trace. No decision of a session depends on them.
        return self.tap.run(name, args, act, self)


@_recorded
class RecordedHub(Hub):
    """A hub whose inputs, and the assignments of its settings, are recorded."""

    session_class = RecordedSession
    tap: Tap

    def __init__(self, tap: Tap, info: Object, options: Object) -> None:
        vars(self)["tap"] = tap
        make = super().__init__
        tap.run("hub", _settings(info, options), lambda: make(info, **{**options, "agenda": tap.agenda}))
        vars(self).update(entropy=_Entropy(tap, self.entropy), sealer=_Sealer(tap, self.sealer))

    def take_input(self, name: str, args: Object, act: Callable[[], Any]) -> Any:
        if args.get("target") is not None:
            args["target"] = True
        if name == "stored":
            self._learn_ids(args.get("value"))
        if name != "close":
            return self.tap.run(name, args, act)
        # The `on_close` callbacks belong to parts that a replay lacks, so they run outside the record.
        others, self.on_close[:] = self.on_close[:], []
        self.tap.run(name, args, act, last=True)
        self.on_close.extend(others)
        return act()

    def draw(self, name: str, function: Callable[[], _T]) -> _T:
        return self.tap.fact(name, function, "id" if name == "authorization" else None)

    def __setattr__(self, name: str, value: Any) -> None:
        assign = functools.partial(super().__setattr__, name, value)
        if name in SETTINGS:
            self.tap.run("assign", {name: value}, assign)
            return
        if self.tap.outside:
            self.tap.give_up(f"the hub's {name} was assigned, which a trace cannot hold")
        assign()

    def _learn_ids(self, stored: Any) -> None:
        """Mask the ids of stored tasks too. Another process may have made them, so they can be new to us."""
        for value in stored if isinstance(stored, list) else [stored]:
            try:
                task_id = member(decode(value), "id") if type(value) is bytes else None
            except DecodeError:
                continue
            if type(task_id) is str:
                self.tap.masks.placeholder(task_id, "id")
