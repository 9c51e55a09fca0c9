"""What an operator can see of a gateway: its health, and its metrics in Prometheus's text format."""

from ..bindings.http_server.status import OUTCOMES, Family, exposition, label
from ..principal import Principal
from ..protocol.lists import KINDS, Kind
from ..wire.codec import Object
from .backend import Backend
from .gateway import Gateway


def health(gateway: Gateway, principal: Principal | None = None) -> Object:
    """`status` is `ok` when every backend that the caller sees is up or asleep, `down` when none is, or else
    `degraded`.
    """
    seen = _seen(gateway, principal)
    backends = {
        name: {
            "state": backend.status,
            "lastError": backend.last_error,
            "revision": backend.shared.session.server and backend.shared.session.revision.name,
            "openCalls": backend.open_calls,
            **{kind.name: _count(gateway, principal, backend, kind) for kind in KINDS.values()},
        }
        for name, backend in seen
    }
    up = [backend.healthy for _, backend in seen]
    return {"status": "ok" if all(up) else "degraded" if any(up) else "down", "backends": backends}


def metrics(gateway: Gateway, principal: Principal | None = None) -> str:
    backends = [(label("backend", name), backend) for name, backend in _seen(gateway, principal)]
    families: list[Family] = [
        ("backend_up", "gauge", "Whether it is up or asleep.", [(at, b.healthy) for at, b in backends]),
        ("backend_restarts_total", "counter", "Times it was lost.", [(at, b.restarts) for at, b in backends]),
        ("open_calls", "gauge", "Calls being relayed.", [(at, b.open_calls) for at, b in backends]),
        (
            "calls_total",
            "counter",
            "Relayed calls that have ended.",
            [(f'{at},outcome="{how}"', b.outcomes[how]) for at, b in backends for how in OUTCOMES],
        ),
        (
            "call_seconds_total",
            "counter",
            "Time spent on those calls.",
            [(at, b.seconds) for at, b in backends],
        ),
        (
            "published",
            "gauge",
            "Items in the shared catalog.",
            [
                (f'kind="{kind.name}"', sum(gateway.access.shows(principal, e) for e in entries.values()))
                for kind, entries in gateway.catalog.shared.entries.items()
            ],
        ),
        (
            "sessions",
            "gauge",
            "Open sessions of clients.",
            [("", sum(not s.shared for s in gateway.hub.sessions))],
        ),
    ]
    return exposition("mcp_gateway", families)


def _seen(gateway: Gateway, principal: Principal | None) -> list[tuple[str, Backend]]:
    return [each for each in sorted(gateway.backends.items()) if gateway.access.sees(principal, each[1])]


def _count(gateway: Gateway, principal: Principal | None, backend: Backend, kind: Kind) -> int:
    if gateway.access.rules is None and backend.approved is None:
        return len(backend.items.get(kind, ()))
    return sum(gateway.access.shows(principal, e) for e in gateway.catalog.published_by(backend, [kind]))
