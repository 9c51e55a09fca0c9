"""What the async and the blocking client share: settings, the session, events and the host's callbacks."""

from __future__ import annotations

import contextvars
import functools
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeGuard

from mcp_core import (
    Action,
    Asked,
    Authorize,
    Call,
    CallPaused,
    Channel,
    ClientSession,
    Closed,
    Completed,
    Disconnected,
    ExtensionAction,
    Failed,
    Limits,
    Logged,
    Misuse,
    Open,
    PipeClient,
    Progressed,
    ProtocolError,
    Question,
    Started,
    Stderr,
    Violation,
    Withdrawn,
)
from mcp_core.bindings.pipe_client import ClientBinding
from mcp_core.errors import INTERNAL_ERROR, check_type
from mcp_core.limits import DEFAULT_LIMITS
from mcp_core.protocol.extensions import offered
from mcp_core.text import excerpt, printable
from mcp_core.version import VERSION
from mcp_core.wire.codec import Object

from ..processes import Command
from ..sdks.recognition import ForeignServer, as_server
from .callbacks import OPTIONS, PAUSE, Callbacks, Caller, asked_by, in_full
from .driver import DriverBase
from .events import Event, Reader, Readers
from .job import Step, python_level
from .listing import Listings
from .operations import OnElicit, OnSample, Operation, RootLike, wire_roots
from .returns import as_text
from .server import ServerBase
from .typed import to_json

if TYPE_CHECKING:
    from ssl import SSLContext

    from mcp_core.models import CallToolResult

    from ..oauth.client import Auth
    from ..telemetry import Switch
    from ..telemetry.client import ClientSpans

log = logging.getLogger("mcp_adapters.client")
_remote = logging.getLogger("mcp_adapters.remote")
_URL = re.compile(r"\s*[A-Za-z][A-Za-z0-9+.-]*://")

Target: TypeAlias = "str | Sequence[str | os.PathLike[str]] | Command | ServerBase | ForeignServer"


class ClientBase:
    """A connection to one server that restarts itself and keeps its lists true.

    `target` is a URL (http, https, ws or wss), a command line, a list of arguments, a `Command`, or a
    `Server` in this process. A URL may have `headers`, a `tls` context in place of the system's trust, and
    a `proxy`: a URL, True for the environment's, or False. `message_path` overrides the path that a legacy
    SSE server names for its messages. `auth` gets tokens for it: `OAuth()`, `ClientCredentials` and so on.

    `on_elicit` gets `ElicitRequestParams` and returns an `ElicitResult`; `on_sample` gets
    `CreateMessageRequestParams` and returns a `CreateMessageResult` or a string. Giving one declares the
    capability, and `elicit_urls`, `sample_tools` and `sample_context` say what more it can take. True only
    declares it, for calls that bring their own callback.
    `roots=None` leaves roots undeclared. `revisions` narrows the protocol revisions that are offered.
    `trace` is a file in which to record the session, payloads included, for `mcp-sansio replay`.
    `telemetry` makes OpenTelemetry spans of calls: True, a `TracerProvider` or a `Telemetry`.
    """

    _driver: DriverBase | None = None
    _spans: ClientSpans | None = None
    _group_name: str | None = None
    """Its server's name in the group that has it."""
    _hide_secrets: Callable[[Any], Any] = staticmethod(lambda value: value)
    """A group knows which values of a host's file are secrets, and keeps them out of the log with this."""

    def __init__(
        self,
        target: Target,
        *,
        headers: Mapping[str, str] | None = None,
        auth: Auth | None = None,
        tls: SSLContext | None = None,
        proxy: str | bool = True,
        message_path: str | None = None,
        name: str = "mcp-sansio",
        version: str = VERSION,
        on_elicit: OnElicit | Literal[True] | None = None,
        on_sample: OnSample | Literal[True] | None = None,
        elicit_urls: bool = True,
        sample_tools: bool = True,
        sample_context: bool = False,
        roots: Iterable[RootLike] | None = (),
        log_level: str | None = "info",
        extensions: Mapping[str, Object] | None = None,
        revisions: Iterable[str] | None = None,
        tasks: bool = True,
        check_output: bool = True,
        restart: bool = True,
        limits: Limits = DEFAULT_LIMITS,
        trace: str | os.PathLike[str] | None = None,
        telemetry: Switch = False,
    ) -> None:
        check_type("limits", limits, Limits)
        if tls is not None and not hasattr(tls, "wrap_socket"):
            raise Misuse(f"tls must be an ssl.SSLContext, not {type(tls).__name__}")
        self._callbacks = Callbacks(
            on_elicit,
            on_sample,
            {
                "elicitation": {"form": True, "url": elicit_urls},
                "sampling": {"tools": sample_tools, "context": sample_context},
            },
        )
        target = as_server(target)
        target = target._for_one_client() if isinstance(target, ServerBase) else target
        self._new_binding = functools.partial(
            _binding_for, target, headers, proxy, message_path, limits, auth
        )
        self._binding = self._new_binding()
        self._auth, self._proxy = auth, proxy
        self._target = target if isinstance(target, ServerBase) else None
        self._tls = tls
        self._trace = None
        if trace is not None:
            from ..trace_file import TraceFile

            self._trace = TraceFile(trace)
            self._trace.conceal(target, target.env if isinstance(target, Command) else headers)
        self._new_session = functools.partial(
            self._trace.client if self._trace else ClientSession,
            {"name": name, "version": version},
            capabilities=self._callbacks.capabilities(self._callbacks.own),
            revisions=list(revisions) if isinstance(revisions, Iterator) else revisions,
            tasks=tasks,
            check_output=check_output,
            restart=restart,
            limits=limits,
        )
        self._begin_session(None if roots is None else wire_roots(roots), log_level, extensions or {})
        self._listings = Listings()
        self._warned: set[str] = set()
        """The kinds of question that it has warned are undeclared. The clients of a group share it."""
        self._blocks = 0
        """How many `with` blocks are inside it now."""
        self._kept = False
        """`connect` opened it, so it stays open when the last block ends."""
        self._shared = False
        """Several blocks have used this connection, so its opener's context is not everyone's."""
        if telemetry:
            from ..telemetry import Telemetry

            url = target if is_url(target) else None
            self._spans = Telemetry._of(telemetry)._for_client(lambda: self._session, url)
            self._perform = self._spans.observing(self._perform)  # type: ignore[method-assign,assignment]

    @property
    def revision(self) -> str | None:
        """The protocol revision in use; None before the first connection."""
        return self._session.server.revision.name if self._session.server else None

    @property
    def server_info(self) -> Object:
        """The server's `name`, `version` and so on, as it gave them."""
        return (self._session.server.info if self._session.server else None) or {}

    @property
    def server_capabilities(self) -> Object:
        return self._session.capabilities

    @property
    def server_extensions(self) -> dict[str, Object]:
        return offered(self._session.capabilities)

    @property
    def instructions(self) -> str | None:
        return self._session.server.instructions if self._session.server else None

    def _begin_session(
        self, roots: list[Object] | None, log_level: str | None, extensions: Mapping[str, Object]
    ) -> None:
        self._session: ClientSession = self._new_session(
            seed=os.urandom(32), roots=roots, log_level=log_level, link=self._binding
        )
        for identifier, settings in extensions.items():
            self._session.set_extension(identifier, settings)
        self._readers = Readers()

    def _enter(self, *, block: bool, reader: Reader | None) -> bool:
        """Count one more user, and say whether it has to open the connection.

        A closed client starts afresh, so its last connection must have wound down.
        """
        if self._session.closed:
            old, self._binding = self._session, self._new_binding()
            self._begin_session(old.questions.roots, old.declaration.log_level, old.declaration.extensions)
            self._driver, self._kept = None, False
        if self._driver is not None and not block:
            raise Misuse("a client connects once until it is closed; `with` can enter one that is connected")
        self._shared = self._driver is not None
        self._blocks += 1
        if reader is not None:
            self._readers.add(reader)
            self._watch()
        return self._driver is None

    def _leave(self) -> bool:
        """Count one user less, and say whether that closes the client."""
        self._blocks = max(self._blocks - 1, 0)
        return not self._blocks and not self._kept

    def _prepare(self, operation: Operation[Any]) -> None:
        """Call it in the caller's own context, and start the operation next."""
        if operation.listed is not None:
            operation.read = functools.partial(self._listings.read, self._session, *operation.listed)
        elif (caller := operation.caller) is not None:
            caller.capabilities = self._callbacks.capabilities(caller.callbacks)
            self._warn_if_undeclared(caller)
        elif self._callbacks.own:
            operation.caller = Caller({})
        if self._spans is not None:
            self._spans.begin(operation)

    def _warn_if_undeclared(self, caller: Caller) -> None:
        for kind in () if self._session.revision.stateless else caller.callbacks:
            if kind not in self._callbacks.own and kind not in self._warned:
                self._warned.add(kind)
                log.warning(
                    "Revision %s declares capabilities only at the start, so the server may not ask. "
                    "Make the %s with %s=True",
                    self.revision,
                    "client" if self._group_name is None else "group",
                    OPTIONS[kind],
                )

    def _start(self, now: float) -> None:
        self._binding.start(self._session, now=now)
        self._session.watch(bool(self._readers.held), now=now)

    def _watch(self) -> None:
        """The lists are kept current for as long as anybody reads events."""
        if self._driver is not None:
            self._driver.submit(lambda now: self._session.watch(bool(self._readers.held), now=now))

    def _perform(self, action: Action) -> None:
        # Every call gives two of these, and a class pattern costs several times as much.
        if type(action) is Started:
            self._tell_readers(action)
        elif type(action) is Completed or type(action) is Failed:
            self._end(action)
        else:
            self._perform_other(action)

    def _perform_other(self, action: Action) -> None:
        match action:
            case Open(channel):
                self._open(channel)
            case Asked(question):
                self._publish(action)
                self._route(question)
            case Withdrawn(question):
                if question.tag is not None:
                    question.tag()
                self._submit_pause(question.call)
            case Authorize(errand):
                assert self._auth is not None and self._driver is not None
                self._auth._start(errand, self._tls, self._proxy, self._session.limits, self._driver.submit)
            case Closed():
                pass
            case _:
                self._publish(action)  # type: ignore[arg-type]

    def _open(self, channel: Channel) -> None:
        raise NotImplementedError

    def _ask(self, question: Question, callback: Any, context: contextvars.Context) -> Callable[[], None]:
        """Start the host's callback, and give a function that interrupts it if that can be done."""
        raise NotImplementedError

    def _route(self, question: Question) -> None:
        callback, context = self._callbacks.route(question)
        if callback == PAUSE:
            self._submit_pause(question.call)
        elif question.tag is None:  # A call that is resumed repeats its open questions.
            if context is None:
                assert self._driver is not None
                context = contextvars.Context() if self._shared else self._driver.pool.context.copy()
            question.tag = self._ask(question, callback, asked_by(self._group_name, context))

    def _submit_pause(self, call: Call | None) -> None:
        if self._driver is not None and call is not None and call.caller is not None:
            self._driver.submit(functools.partial(_pause_if_due, self._session, call))

    def _publish(self, event: Event) -> None:
        """Pass an action on to whoever waits for its call, to the readers of events, and to `logging`."""
        _log_event(event, self._group_name, self._hide_secrets)
        self._tell_readers(event)
        if isinstance(event, Progressed) and (waiter := event.call.tag) is not None:
            waiter(event)

    def _end(self, event: Completed | Failed) -> None:
        call = event.call
        waiter, call.tag = call.tag, None
        if call.tool is not None:
            self._tell_readers(event)
        # Last, so that a reader who starts once the call has returned hears none of it.
        if waiter is not None:
            waiter(event)

    def _tell_readers(self, event: Event) -> None:
        if self._readers.held:
            self._readers.put(event)
        elif isinstance(event, ExtensionAction):
            self._readers.keep(event, self._session.limits)
        elif self._session.catalog.watched:
            self._watch()


def answer(session: ClientSession, question: Question, outcome: Any, take: Callable[[Step], object]) -> None:
    """`outcome` is what the callback returned or raised. `take` runs a step at once."""

    def respond(answer: Any, now: float) -> None:
        session.respond(question, answer, now=now)
        _pause_if_due(session, question.call, now)

    try:
        if isinstance(outcome, BaseException):
            raise outcome
        take(functools.partial(respond, to_json(in_full(question.method, outcome))))
    except ProtocolError as refusal:
        take(functools.partial(respond, refusal))
    except Exception as error:
        log.error("The callback for %s failed", question.kind, exc_info=error)
        failure = ProtocolError(INTERNAL_ERROR, f"The client's callback for {question.kind} failed")
        take(functools.partial(respond, failure))


def _pause_if_due(session: ClientSession, call: Call | None, now: float) -> None:
    if call is not None and call.caller is not None and call.caller.stops_at(call.questions):
        paused = session.pause(call, now=now)
        if call.outcome is None:  # The call stays open, and only its caller's wait ends.
            call.caller.paused = error = CallPaused(paused)
            waiter, call.tag = call.tag, None
            waiter(Failed(call, error))


class ToolCallBase:
    """A tool call that runs in the background. Its events carry `call`."""

    def __init__(self, operation: Operation[CallToolResult]) -> None:
        self._operation = operation

    @property
    def call(self) -> Call:
        assert self._operation.call is not None
        return self._operation.call

    @property
    def status(self) -> str:
        """`working`, `input_required`, `completed`, `failed` or `cancelled`."""
        return self.call.status

    @property
    def progress(self) -> Progressed | None:
        return self.call.progress

    @property
    def task_id(self) -> str | None:
        """Set once the server has made a task of the call. Pass it to `resume_task`."""
        return self.call.task_id


def is_url(target: object) -> TypeGuard[str]:
    return isinstance(target, str) and _URL.match(target) is not None


def _binding_for(
    target: Target,
    headers: Mapping[str, str] | None,
    proxy: str | bool,
    message_path: str | None,
    limits: Limits,
    auth: Auth | None,
) -> ClientBinding:
    if is_url(target):
        from ..sockets import network_binding

        if auth is not None and not hasattr(auth, "_for"):
            raise Misuse(
                f"auth must be OAuth, ClientCredentials or the like, not {type(auth).__name__}; "
                'a token of your own goes in headers={"Authorization": "Bearer ..."}'
            )
        authorizer = None if auth is None else auth._for(target)
        return network_binding(target, headers, proxy, message_path, limits, authorizer)
    if auth is not None:
        raise Misuse("auth is for a server with a URL")
    if headers:
        raise Misuse("headers are for a server with a URL")
    if isinstance(target, ServerBase | Command):
        return PipeClient(target)
    if not isinstance(target, str | list | tuple):
        raise Misuse(f"a target is a command, a URL or a Server, not {type(target).__name__}")
    return PipeClient(Command(target))


def _log_event(event: Event, server: str | None, hide: Callable[[Any], Any]) -> None:
    def write(logger: logging.Logger, level: int, *parts: Any) -> None:
        if logger.isEnabledFor(level):
            said = (printable(as_text(hide(part))) for part in parts)
            logger.log(level, "%s", ": ".join([printable(server), *said] if server else said))

    match event:
        case Logged(level, data, logger):
            write(_remote, python_level(level), *([excerpt(logger, 60)] if logger else []), data)
        case Stderr(line):
            write(_remote, logging.INFO, "stderr", line)
        case Violation(rule, detail, evidence):
            write(log, logging.WARNING, rule, f"{detail} ({evidence})" if evidence else detail)
        case Disconnected(error):
            write(log, logging.INFO, "Disconnected", str(error))
