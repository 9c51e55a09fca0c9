"""A server's spans: one for each request, and in a gateway one more for each call to a backend."""

from collections.abc import Callable, Coroutine
from typing import Any, TypeAlias

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind

from mcp_core import Call, Hub, ServerCall
from mcp_core.actions import Ended, Received, Relayed, Relaying

from ..app.job import Outcome, Step
from .conventions import Conventions, extract, inject

_Run: TypeAlias = Callable[[ServerCall], Outcome | None]
_AsyncRun: TypeAlias = Callable[[ServerCall], Coroutine[Any, Any, Outcome]]


class ServerSpans:
    """Starts and ends the spans of one hub's requests, as its actions report them."""

    def __init__(self, conventions: Conventions, hub: Hub, submit: Callable[[Step], None]) -> None:
        self._conventions = conventions
        self._submit = submit
        self._served: dict[ServerCall, Context] = {}
        """Each open call's span, with its baggage."""
        self._relayed: dict[Call, Span] = {}
        hub.observe()

    def take(self, action: Received | Ended | Relaying | Relayed) -> None:
        match action:
            case Received(call):
                # Whatever is current here belongs to the task that drains the core, which may be any call's.
                parent = extract(call.meta, Context())
                span = self._conventions.start(SpanKind.SERVER, call.method, call.params, parent, {})
                self._served[call] = trace.set_span_in_context(span, parent)
            case Ended(call, outcome):
                span = trace.get_current_span(self._served.pop(call))
                self._conventions.end(
                    span, call.method, outcome, call.id, call.peer.revision.name, served=True
                )
            case Relaying(front, back, backend, proceed):
                parent, more = self._context(front), {"mcp_sansio.backend": backend}
                span = self._conventions.start(SpanKind.CLIENT, back.method, back.params, parent, more)
                self._relayed[back] = span
                meta = inject(back.params.get("_meta"), span, parent)
                self._submit(lambda now: proceed(meta, now=now))
            case Relayed(back, revision):
                # A backend's errors may quote its credentials. The front's span has the redacted message.
                span = self._relayed.pop(back)
                self._conventions.end(span, back.method, back.outcome, back.wire_id, revision, quote=False)

    def around(self, run: _Run) -> _Run:
        """Make the call's span current in the thread that runs its handler."""

        def run_in_span(call: ServerCall) -> Outcome | None:
            token = context.attach(self._context(call))
            try:
                return run(call)
            finally:
                context.detach(token)

        return run_in_span

    def around_async(self, run: _AsyncRun) -> _AsyncRun:
        async def run_in_span(call: ServerCall) -> Outcome:
            context.attach(self._context(call))  # Each run has context variables of its own to leave it in.
            return await run(call)

        return run_in_span

    def _context(self, call: ServerCall) -> Context:
        return self._served.get(call) or Context()
