"""A client's spans: one for each call, through all its rounds, retries and polls."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import context
from opentelemetry.trace import Span, SpanKind

from mcp_core import Action, Call, ClientSession, Completed, Failed
from mcp_core.wire.codec import Object

from ..app.operations import Operation
from .conventions import Conventions, extract, inject


class ClientSpans:
    """Starts and ends the spans of one client's calls."""

    def __init__(
        self, conventions: Conventions, session: Callable[[], ClientSession], url: str | None
    ) -> None:
        self._conventions = conventions
        self._session = session
        self._network = {"network.transport": "pipe"} if url is None else _network(url)
        self._open: dict[Call, Span] = {}

    def begin(self, operation: Operation[Any]) -> None:
        """Call it in the caller's own context, and start the operation next."""
        method, params, begin = operation.method, operation.params, operation.begin
        if type(method) is not str or type(params) is not dict:
            return
        meta = params.get("_meta")
        parent = extract(meta, context.get_current())
        span = self._conventions.start(SpanKind.CLIENT, method, params, parent, self._network)
        if isinstance(meta, dict | None) and (meta := inject(meta, span, parent)):
            params["_meta"] = meta

        def begin_in_span(session: ClientSession, now: float) -> Call | None:
            try:
                call = begin(session, now)
            except Exception as error:
                self._conventions.end(span, method, error, None, None)
                raise
            assert call is not None
            self._open[call] = span
            return call

        operation.begin = begin_in_span

    def observing(self, perform: Callable[[Action], None]) -> Callable[[Action], None]:
        """A span ends before its caller hears of the outcome."""

        def observe(action: Action) -> None:
            if isinstance(action, Completed | Failed):
                self._end(action.call)
            perform(action)

        return observe

    def _end(self, call: Call) -> None:
        if (span := self._open.pop(call, None)) is not None:
            server = self._session().server
            revision = server.revision.name if server else None
            self._conventions.end(span, call.method, call.outcome, call.wire_id, revision)


def _network(url: str) -> Object:
    """Of a URL, only the host and the port are sure to hold no secret."""
    parts = urlsplit(url.strip())
    return {
        "network.transport": "tcp",
        "network.protocol.name": "websocket" if parts.scheme.startswith("ws") else "http",
        "server.address": parts.hostname,
        "server.port": parts.port or (443 if parts.scheme in ("https", "wss") else 80),
    }
