"""What an operator can see of a server: its health, and its metrics in Prometheus's text format."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from ...principal import Principal
from ...server.call import ServerCall
from ...server.hub import Hub
from ...server.providers import Provided
from ...server.rounds import InputRequired
from ...wire.codec import Object, encode
from .pages import Page

OUTCOMES = ("ok", "error", "cancelled", "input_required")

Family: TypeAlias = tuple[str, str, str, list[tuple[str, float]]]
"""A metric's name, type and help, and its samples with their labels."""


def health_page(health: Callable[[Principal | None], Object]) -> Page:
    return Page(lambda exchange: exchange.respond(200, encode(health(exchange.principal))))


def metrics_page(metrics: Callable[[Principal | None], str]) -> Page:
    media_type = "text/plain; version=0.0.4; charset=utf-8"
    return Page(lambda exchange: exchange.respond(200, metrics(exchange.principal).encode(), media_type))


def exposition(prefix: str, families: Iterable[Family]) -> str:
    lines = []
    for name, kind, text, samples in families:
        lines += [f"# HELP {prefix}_{name} {text}", f"# TYPE {prefix}_{name} {kind}"]
        lines += [
            f"{prefix}_{name}{f'{{{labels}}}' if labels else ''} {value + 0}" for labels, value in samples
        ]
    return "\n".join(lines) + "\n"


def label(name: str, value: str) -> str:
    whole = value.encode("utf-8", "replace").decode()
    escaped = whole.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'{name}="{escaped}"'


class Meter:
    """Counts the runs of a hub's handlers by method. Names are left out, since not everybody may see them."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._outcomes: Counter[tuple[str, str]] = Counter()
        self._seconds: defaultdict[str, float] = defaultdict(float)

    def count(self, call: ServerCall, outcome: Any, seconds: float) -> None:
        if isinstance(outcome, Provided):  # A lookup is only a step on the way to a list or a handler.
            return
        if call.aborted:
            how = "cancelled"
        elif isinstance(outcome, InputRequired):
            how = "input_required"
        else:
            how = "ok" if isinstance(outcome, dict) and not outcome.get("isError") else "error"
        self._outcomes[call.method, how] += 1
        self._seconds[call.method] += seconds

    def metrics(self) -> str:
        hub = self._hub
        methods = [(label("method", method), method) for method in sorted(self._seconds)]
        calls: list[tuple[str, float]] = [
            (f'{at},outcome="{how}"', self._outcomes[method, how])
            for at, method in methods
            for how in OUTCOMES
        ]
        seconds = [(at, self._seconds[method]) for at, method in methods]
        published: list[tuple[str, float]] = [
            (label("kind", kind.name), len(entries)) for kind, entries in hub.registry.entries.items()
        ]
        open_calls = sum(session.inbound.count for session in hub.sessions)
        families: list[Family] = [
            ("calls_total", "counter", "Runs of handlers that have ended.", calls),
            ("call_seconds_total", "counter", "Time spent on those runs.", seconds),
            ("open_calls", "gauge", "Requests that are owed a response.", [("", open_calls)]),
            ("tasks", "gauge", "Tasks held by this process.", [("", len(hub.tasks.tasks))]),
            ("published", "gauge", "Registered items.", published),
            (
                "sessions",
                "gauge",
                "Open sessions of clients.",
                [("", sum(not s.shared for s in hub.sessions))],
            ),
        ]
        return exposition("mcp_server", families)
