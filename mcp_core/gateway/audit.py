"""A record of each call and each refusal. It never holds a result or an error's text, which may be secret."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..actions import Audited
from ..errors import ProtocolError
from ..principal import Principal
from ..protocol.lists import RESOURCES, TOOLS, Kind, named_by
from ..server.call import ServerCall
from ..server.hub import Hub
from ..server.interceptors import Interceptor
from ..server.task_methods import unknown_task
from ..server.task_record import timestamp
from ..wire.codec import Object, encode, member
from .access import Access
from .backend import Backend
from .catalog import Catalog
from .clients import owner_of
from .handover import Handover
from .naming import own_name
from .pin_file import approves
from .published_list import Route
from .redaction import HIDDEN, redact

_ROUTINE = frozenset(
    {"initialize", "server/discover", "ping", "logging/setLevel", "resources/unsubscribe"}
    | {"subscriptions/listen", "tasks/list", "tasks/update", "tasks/cancel"}
)
"""Like the lists, these are recorded only when they are refused."""
_POLLS = ("tasks/get", "tasks/result")
"""These repeat the outcome of a task, which has a line of its own."""
_LONGEST_NAME, _LONGEST_ARGUMENTS = 1000, 64 * 1024
_SECRET_NAME = re.compile(
    r"key|token|secret|passw|passphrase|pwd|auth(?!ors?(\b|_))|credential|bearer|cookie|signature", re.I
)
_SECRET_TEXT = re.compile(r"(?<=://)[^/?#\s@]++(?=@)|(?<=\bbearer )\S+|\beyJ[\w-]++\.[\w.-]+", re.I)
"""The user and password of a URL, a bearer token, and a JWT."""
_QUERY = re.compile(r"([?&][^\s=&?]++=)[^\s&]+")


class Audit(Interceptor):
    """Gives `Audited` as each call ends. A call that became a task ends with its task."""

    def __init__(self, hub: Hub, backends: Mapping[str, Backend], catalog: Catalog, access: Access) -> None:
        self.arguments = False
        self._hub = hub
        self._backends = backends
        self._catalog = catalog
        self._access = access
        self._started: dict[ServerCall, float] = {}
        self._invoked: set[ServerCall] = set()

    def request(self, call: ServerCall) -> bool:
        self._started[call] = self._hub.agenda.now
        return True

    def invoked(self, call: ServerCall) -> None:
        """Nothing has refused it, so an error from here on is a failure."""
        self._invoked.add(call)

    def refused(self, call: ServerCall) -> None:
        """It was refused after all, when its backend had woken."""
        self._invoked.discard(call)

    def response(self, call: ServerCall, outcome: Object | ProtocolError) -> Object | ProtocolError:
        if (
            call.method in _POLLS
            and isinstance(outcome, ProtocolError)
            and outcome.message == unknown_task().message
        ):
            self._record(call, None, outcome, 0, invoked=False)
        return outcome

    def unanswered(self, call: ServerCall) -> None:
        """A listen may last for days, so its subscriptions are recorded as it opens."""
        if (listener := call.session.listeners.get(call)) is not None:
            for uri in listener.uris:
                self._record(call, (RESOURCES, uri), {}, 0, invoked=False)

    def ended(self, call: ServerCall, outcome: Object | ProtocolError | None) -> None:
        now = self._hub.agenda.now
        seconds, invoked = now - self._started.pop(call, now), call in self._invoked
        self._invoked.discard(call)
        routine = call.method in _ROUTINE or call.method in self._hub.lists
        # The replica that has the client records a round that it hands over.
        if isinstance(call.link, Handover) or call.method in _POLLS:
            return
        if routine and not isinstance(outcome, ProtocolError):
            return
        named = named_by(call.method, call.params)
        kind = self._hub.kinds.get(call.method.partition("/")[0])  # As in skills/get or events/poll.
        if named is None and kind is not None and type(key := call.params.get(kind.key)) is str:
            named = kind, key
        self._record(call, named, outcome, seconds, invoked=invoked)

    def turned_away(self, principal: Principal | None, status: int) -> None:
        """An HTTP request was refused for its token or its origin, before its body was read."""
        record = {**self._start(principal, 0), "outcome": "refused", "reason": "http", "code": status}
        self._hub.agenda.emit(Audited(record))

    def _start(self, principal: Principal | None, seconds: float) -> Object:
        issuer, subject, client_id = principal.identity if principal else ("", None, "")
        return {
            "time": timestamp(self._hub.wall_clock() - seconds),
            "subject": subject,
            "issuer": issuer or None,
            "client_id": client_id or None,
            **dict.fromkeys(("method", "name", "backend")),
            "seconds": round(seconds, 6),
        }

    def _record(
        self,
        call: ServerCall,
        named: tuple[Kind, str] | None,
        outcome: Object | ProtocolError | None,
        seconds: float,
        *,
        invoked: bool,
    ) -> None:
        route = call.target if isinstance(call.target, Route) else None
        backend, reason = (route.backend, None) if route and invoked else self._look_up(call, named)
        backend = backend or (route.backend if route else None)
        secrets = [secret for each in self._backends.values() for secret in each.secrets]
        name = named[1] if named else call.entry and call.entry.key
        record = self._start(call.principal, seconds)
        record["method"], record["backend"] = call.method[:_LONGEST_NAME], backend and backend.spec.name
        record["name"] = name and _without_secrets(redact(name[:_LONGEST_NAME], secrets))
        limit = member(outcome.data, "limit") if isinstance(outcome, ProtocolError) else None
        failed = isinstance(outcome, ProtocolError) or member(outcome, "isError")
        if outcome is None:
            record["outcome"] = "cancelled"
        elif (failed and not invoked) or reason in ("access", "pins"):
            record |= {"outcome": "refused", "reason": limit if type(limit) is str else reason or "request"}
        elif member(outcome, "resultType") == "input_required":
            record["outcome"] = "input_required"
        else:
            record["outcome"] = "error" if failed else "ok"
        if isinstance(outcome, ProtocolError):
            record["code"] = outcome.code
        if call.task is not None:
            record["task"] = True
        if self.arguments and (arguments := call.params.get("arguments")) is not None:
            too_long = len(encode(arguments)) > _LONGEST_ARGUMENTS
            record["arguments"] = "[too long]" if too_long else _without_secrets(redact(arguments, secrets))
        self._hub.agenda.emit(Audited(record))

    def _look_up(self, call: ServerCall, named: tuple[Kind, str] | None) -> tuple[Backend | None, str | None]:
        """Whose the named thing is, and why the caller may not have it. The caller is told neither."""
        if named is None:
            return None, None
        (kind, key), owner = named, owner_of(call)
        registry = self._catalog.registry_for(owner)
        if kind is RESOURCES and (route := self._catalog.route_uri(registry, key)):
            return route.backend, None if self._access.route_uri(call.principal, owner, key) else "access"
        if entry := registry.find(kind, key) or self._hub.registry.find(kind, key):
            backend = entry.target.backend if isinstance(entry.target, Route) else None
            return backend, None if self._access.shows(call.principal, entry) else "access"
        for name, backend in self._backends.items():
            if (
                own := key
                if key in backend.items.get(kind, ()) and kind.key == "uri"
                else own_name(name, key)
            ):
                own, _, permitted = backend.spec.trace_back(key, own, is_tool=kind is TOOLS)
                if not permitted:
                    return backend, "access"
                item = backend.items.get(kind, {}).get(own)
                withheld = item is not None and not approves(backend.approved, kind, own, item)
                return backend, "pins" if withheld else "unknown" if backend.healthy else "down"
        return None, "unknown"


def _without_secrets(value: Any) -> Any:
    """Hide what a caller's own secrets look like, by their names and their forms."""
    if type(value) is dict:
        return {k: HIDDEN if _SECRET_NAME.search(k) else _without_secrets(v) for k, v in value.items()}
    if type(value) is list:
        return [_without_secrets(part) for part in value]
    return _QUERY.sub(rf"\1{HIDDEN}", _SECRET_TEXT.sub(HIDDEN, value)) if type(value) is str else value
