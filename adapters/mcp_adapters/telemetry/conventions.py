"""What a span says of a call, by OpenTelemetry's semantic conventions for MCP, and how context travels."""

import logging
import re
from typing import Any

from opentelemetry import propagate, trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode, TracerProvider

from mcp_core import CallCancelled, CallTimeout, Misuse, ProtocolError, RemoteError
from mcp_core.text import excerpt
from mcp_core.wire.codec import Object, encode, member

log = logging.getLogger("mcp_adapters.telemetry")

_TOOL_CALL = "tools/call"
_TARGETS = {_TOOL_CALL: "gen_ai.tool.name", "prompts/get": "gen_ai.prompt.name"}
_WITH_URI = ("resources/read", "resources/subscribe", "resources/unsubscribe")
_PRIVATE_IN_URI = re.compile(r"(?<=://)[^/?#]*@|[?#].*", re.DOTALL)
_CALLERS_FAULT = (-32700, -32600, -32601, -32602, -32002)
"""The conventions do not count these against the server that gives them."""
_LONGEST_NAME = 200
_LONGEST_URI = 2000


class Conventions:
    """Starts and ends spans, with the names and attributes of the semantic conventions."""

    def __init__(self, provider: TracerProvider | None, content: bool) -> None:
        self._tracer = trace.get_tracer("mcp-sansio", tracer_provider=provider)
        self._content = content

    def start(self, kind: SpanKind, method: str, params: Object, parent: Context, more: Object) -> Span:
        """The span's parent is the one in `parent`. Peers choose the names, so their length is bounded."""
        name = excerpt(method, _LONGEST_NAME)
        attributes = {"mcp.method.name": name, **more}
        if method in _TARGETS and type(target := params.get("name")) is str:
            target = attributes[_TARGETS[method]] = excerpt(target, _LONGEST_NAME)
            name = f"{name} {target}"
        if method in _WITH_URI and type(uri := params.get("uri")) is str:
            shown = uri if self._content else _PRIVATE_IN_URI.sub("", uri)
            attributes["mcp.resource.uri"] = excerpt(shown, _LONGEST_URI)
        if method == _TOOL_CALL:
            attributes["gen_ai.operation.name"] = "execute_tool"
        try:
            span = self._tracer.start_span(name, parent, kind, attributes)
        except Exception:  # Samplers and processors are the application's, and must not spoil a call.
            log.exception("A span could not be started")
            return trace.NonRecordingSpan(trace.get_current_span(parent).get_span_context())
        if method == _TOOL_CALL and "arguments" in params:
            self._disclose(span, "gen_ai.tool.call.arguments", params["arguments"] or {})
        return span

    def end(
        self,
        span: Span,
        method: str,
        outcome: Any,
        id: object,
        revision: str | None,
        *,
        quote: bool = True,
        served: bool = False,
    ) -> None:
        """`outcome` is a result, an error, or None for a call that was given up.

        Without `quote`, an error's message is left out even where content is wanted. `served` is for a
        server's span.
        """
        if id is not None:
            span.set_attribute("jsonrpc.request.id", excerpt(str(id), _LONGEST_NAME))
        if revision is not None:
            span.set_attribute("mcp.protocol.version", revision)
        coded = isinstance(outcome, ProtocolError | RemoteError)
        if coded:
            span.set_attribute("rpc.response.status_code", str(outcome.code))
        excused = served and coded and outcome.code in _CALLERS_FAULT
        if not excused and (failure := _error_type(method, outcome)) is not None:
            span.set_attribute("error.type", failure)
            # Messages tend to quote arguments.
            told = self._content and quote and isinstance(outcome, Exception)
            message = excerpt(outcome.message if coded else str(outcome), 1000) if told else None
            span.set_status(StatusCode.ERROR, message)
        elif member(outcome, "resultType") == "input_required":
            span.set_attribute("mcp_sansio.input_required", True)
        elif method == _TOOL_CALL and not coded:
            result = {key: outcome[key] for key in ("content", "structuredContent") if key in outcome}
            self._disclose(span, "gen_ai.tool.call.result", result)
        try:
            span.end()
        except Exception:
            log.exception("A span could not be ended")

    def _disclose(self, span: Span, attribute: str, value: Any) -> None:
        if self._content and span.is_recording():
            try:
                span.set_attribute(attribute, encode(value).decode())
            except (Misuse, TypeError):
                return  # The session refuses such a value, and says why.


def extract(meta: Any, base: Context) -> Context:
    """`base`, with any valid trace context that `meta` carries (SEP-414)."""
    if type(meta) is not dict:
        return base
    # Propagators are written for HTTP headers, and quote what they cannot read in their logs.
    texts = {key: value for key, value in meta.items() if type(value) is str}
    carrier = {key: text for key, text in texts.items() if text.isascii() and text.isprintable()}
    try:
        return propagate.extract(carrier, base)
    except Exception:  # They are the application's, and a peer chooses their input.
        log.exception("A trace context could not be read")
        return base


def inject(meta: Object | None, span: Span, parent: Context) -> Object:
    """A copy of `meta` that names `span` as the parent, and has nothing left of an earlier hop's context."""
    fields = propagate.get_global_textmap().fields
    carrier = {key: value for key, value in (meta or {}).items() if key not in fields}
    propagate.inject(carrier, trace.set_span_in_context(span, parent))
    return carrier


def _error_type(method: str, outcome: Any) -> str | None:
    match outcome:
        case ProtocolError() | RemoteError():
            return str(outcome.code)
        case None if method == "subscriptions/listen":
            return None  # Cancellation is the normal end of `subscriptions/listen`.
        case None | CallCancelled():
            return "cancelled"
        case CallTimeout():
            return "timeout"
        case BaseException():
            return type(outcome).__name__
    return "tool_error" if method == _TOOL_CALL and outcome.get("isError") else None
