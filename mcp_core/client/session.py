"""The client's side of a connection, through any number of restarts."""

from collections.abc import Iterable
from typing import Any

from ..actions import Started
from ..entropy import Entropy
from ..errors import CallCancelled, CallError, ConnectionLost, Misuse
from ..limits import DEFAULT_LIMITS, Limits
from ..machine.agenda import Agenda, Machine
from ..machine.link import Link
from ..machine.requests import Request, Requests
from ..protocol.eras import Peer
from ..protocol.extensions import Extension, check_identifier, check_method
from ..protocol.lists import kind_named
from ..protocol.log_levels import check_level
from ..protocol.routing_headers import DESCRIBED_IN
from ..revisions import PLAIN_JSON_RPC, Revision, select
from ..wire.codec import Object, member, snapshot
from .call import Call
from .call_flow import CallFlow
from .capabilities import Declaration
from .catalog import Catalog
from .dispatch import receive
from .lifecycle import Lifecycle
from .notice_streams import SessionStream
from .outbound import Outbound, Step
from .pauses import PausedCall, Pauses
from .questions import Answer, Question, Questions, checked_roots
from .server_requests import ServerRequests
from .subscriptions import Subscriptions
from .tasks import Tasks


class ClientSession(Machine):
    """A client: messages and time in, actions out. With no `link`, call `connection_made` once connected.

    Every method that returns a `Call` leads to exactly one `Completed` or `Failed` for it. `timeout` is the
    longest silence that a call bears, and `max_duration` its hard deadline; both cancel the remote work.

    `info` is the client's `name` and `version`, and `seed` is the source of jitter. `capabilities` declares
    what the driver can answer (`elicitation`, `sampling`, `roots`). With `roots`, the core answers for
    those itself. With `tasks=False`, the client does not take tasks. A call's own `capabilities` add to the
    session's, though a server of the handshake era is told only the session's.
    """

    def __init__(
        self,
        info: Object,
        *,
        seed: bytes,
        capabilities: Object | None = None,
        roots: list[Object] | None = None,
        revisions: Iterable[str] | None = None,
        log_level: str | None = "info",
        tasks: bool = True,
        check_output: bool = True,
        restart: bool = True,
        limits: Limits = DEFAULT_LIMITS,
        link: Link | None = None,
        agenda: Agenda | None = None,
    ) -> None:
        super().__init__(link.agenda if link else agenda or Agenda())
        self.limits = limits
        self.entropy = Entropy(seed)
        self.link = link or Link(self.agenda)
        self.server: Peer | None = None
        """The server as it last described itself."""
        self.closed = False
        self.declaration = Declaration(
            snapshot({"version": "0", **info}, limits),
            select(revisions),
            snapshot(capabilities or {}, limits),
            tasks,
            None if log_level is None else check_level(log_level),
        )
        self.requests: Requests[Call] = Requests(self.link)
        self.questions = Questions(self.agenda, limits)
        self.server_requests = ServerRequests(self.questions)
        self.outbound = Outbound(self.requests, self.questions, limits)
        self.catalog = Catalog(self, self._backoff)
        self.subscriptions = Subscriptions(
            self.requests,
            self.outbound,
            self.catalog,
            self,
            limits,
            backoff=self._backoff,
            rediscover=lambda: self.lifecycle.rediscover(),
        )
        self.tasks = Tasks(self.requests, self.outbound, self.questions, self, limits)
        self.call_flow = CallFlow(
            self.requests,
            self.outbound,
            self.questions,
            self.catalog,
            self.tasks,
            self,
            limits,
            renegotiate=lambda reason: self.lifecycle.renew(reason),
            takes_tasks=tasks,
            check_output=check_output,
        )
        self.pauses = Pauses(self.outbound, self.questions, self.call_flow, self, self.agenda.emit)
        self.lifecycle: Lifecycle = Lifecycle(self, restart=restart)
        if roots is not None:
            self.questions.roots = checked_roots(roots, self.limits)
            self.declaration.features["roots"] = {"listChanged": True}

    @property
    def revision(self) -> Revision:
        return PLAIN_JSON_RPC if self.server is None else self.server.revision

    @property
    def capabilities(self) -> Object:
        """The server's capabilities."""
        return {} if self.server is None else self.server.capabilities

    # Inputs from the connection.

    def connection_made(self, *, now: float) -> None:
        self.agenda.now = now
        self.lifecycle.connection_made()

    def connection_lost(self, reason: str | CallError, *, now: float) -> None:
        """Also for a connection that could not be made. A `Connect` follows, after a backoff."""
        self.agenda.now = now
        self.lifecycle.connection_lost(ConnectionLost(reason) if isinstance(reason, str) else reason)

    def receive(self, message: Any, *, now: float, via: Request[Call] | None = None) -> None:
        """Take one decoded message. `via` is the request on whose exchange it came. This never raises."""
        self.agenda.now = now
        if not self.closed:
            receive(self, message, via)

    def resume(self, *, now: float) -> None:
        """The link is no longer congested."""
        self.agenda.now = now
        self.outbound.resume()

    def request_failed(self, request: Request[Call], error: CallError, *, now: float) -> None:
        """The request's exchange ended with no response."""
        self.agenda.now = now
        self.requests.end(request, error)

    def request_abandoned(self, request: Request[Call], error: CallError, *, now: float) -> None:
        """No response can reach us, though the server may still be working on it. So cancel it too."""
        self.agenda.now = now
        if request in self.requests:
            self.requests.abandon(request, error)

    def session_doubted(self, *, now: float) -> None:
        """The server may have lost the session. Send a ping, which it will refuse if so."""
        self.agenda.now = now
        self.requests.send("ping", {}, lambda outcome: None, timeout=self.limits.call_timeout)

    def session_lost(self, request: Request[Call] | None, error: CallError, *, now: float) -> None:
        """The server no longer has our session, and did not run `request`. Start another, and retry it."""
        self.agenda.now = now
        call = request.call if request is not None and request in self.requests else None
        to_retry = call if call is not None and not call.retries else None
        if request is not None and to_retry is not None:
            self.requests.forget(request)
            to_retry.mark_refused()  # Before `renew`, which may fail every call that counts as sent.
        self.lifecycle.renew(f"the server lost the session ({error})")
        if to_retry is not None:
            self.call_flow.retry(to_retry)
        elif request is not None:
            self.requests.end(request, error)

    def request_refused(self, request: Request[Call], error: CallError, *, now: float) -> None:
        """The request is known not to have run, so its call may be sent once more."""
        self.agenda.now = now
        if request.call is None or request.call.retries:
            self.requests.end(request, error)
        elif self.requests.forget(request):
            request.call.mark_refused()
            self.call_flow.retry(request.call)

    def stream_changed(self, is_open: bool, reason: str = "", *, now: float) -> None:
        """The stream for notices of the handshake era opened, or closed or could not be had."""
        self.agenda.now = now
        if isinstance(self.subscriptions.stream, SessionStream):
            self.subscriptions.stream.stream_changed(is_open, reason)

    def credentials_changed(self, *, now: float) -> None:
        """Refetch whatever was cached with the scope `private`."""
        self.agenda.now = now
        self.catalog.drop_private()

    # Calls.

    def request(
        self,
        method: str,
        params: Object | None = None,
        *,
        now: float,
        timeout: float | None = None,
        max_duration: float | None = None,
        capabilities: Object | None = None,
    ) -> Call:
        """Send any request. Input rounds and tasks are followed to the final result."""
        if timeout is None and self._is_stream(method):
            timeout = self.limits.max_task_ttl
        call = self._open(method, params or {}, now, timeout, max_duration, capabilities)
        return self.outbound.begin(self._described(call), self.call_flow.send)

    def open_call(self, name: str, *, now: float, timeout: float | None = None) -> Call:
        """A call that sends nothing, for an extension's operation of several steps. `end_call` ends it."""
        return self._open(name, {}, now, timeout, None)

    def end_call(self, call: Call, outcome: Object | CallError, *, now: float) -> None:
        self.agenda.now = now
        self.outbound.end(call, outcome)

    def call_tool(
        self,
        name: str,
        arguments: Object | None = None,
        *,
        now: float,
        timeout: float | None = None,
        max_duration: float | None = None,
        meta: Object | None = None,
        capabilities: Object | None = None,
    ) -> Call:
        """Call a tool as its listing says: with its headers, as a task if it can be, its output checked."""
        if type(name) is not str or not isinstance(arguments, dict | None):
            raise Misuse("a tool call takes a name, and a dict of arguments")
        params: Object = {"name": name, "arguments": arguments or {}}
        call = self._open(
            "tools/call",
            {**params, "_meta": meta} if meta else params,
            now,
            timeout,
            max_duration,
            capabilities,
        )
        return self._start_tool(call, name, self.call_flow.look_up)

    def resume_task(
        self,
        task_id: str,
        *,
        now: float,
        timeout: float | None = None,
        max_duration: float | None = None,
        capabilities: Object | None = None,
    ) -> Call:
        """Pick up a task by its id."""
        if type(task_id) is not str:
            raise Misuse("a task's id is a string")
        call = self._open("tools/call", {"taskId": task_id}, now, timeout, max_duration, capabilities)
        call.task_id = task_id
        return self._start_tool(call, "", lambda call: self.call_flow.follow(call, task_id))

    def pause(self, call: Call, *, now: float) -> PausedCall:
        """Stop a tool call at its open questions. If that is portable, the call ends in `CallPaused`."""
        self.agenda.now = now
        return self.pauses.pause(call, self._server_name, self.entropy.token)

    def resume_call(
        self,
        record: Object,
        answers: Object,
        *,
        now: float,
        timeout: float | None = None,
        max_duration: float | None = None,
        capabilities: Object | None = None,
    ) -> Call:
        """Go on from a `PausedCall.record`. If it is not portable, the same call goes on, with its limits."""
        paused = PausedCall(snapshot(record, self.limits))
        answers = self.pauses.checked(paused, answers, self._server_name)
        if not paused.portable:
            self.agenda.now = now
            return self.pauses.release(record["held"], answers, capabilities)
        call = self._open("tools/call", record["params"], now, timeout, max_duration, capabilities)
        return self._start_tool(call, paused.tool, self.pauses.first_step(paused.record, answers))

    def read_list(
        self,
        kind: str,
        key: str | None = None,
        *,
        now: float,
        timeout: float | None = None,
        refresh: bool = False,
    ) -> Call:
        """The current list, as `{kind: [...], "stale": ..., "version": ...}`. `refresh` forces a fetch.

        With `key`, only that item, if there is one. The items are the session's own, so do not change them.
        """
        which = kind_named(kind, self.catalog.kinds)
        call = self._open(which.method, {}, now, timeout, None)
        self.catalog.read_list(call, which, key, refresh=refresh)
        return call

    def read_resource(
        self,
        uri: str,
        *,
        now: float,
        timeout: float | None = None,
        meta: Object | None = None,
        capabilities: Object | None = None,
    ) -> Call:
        """Read a resource, from the cache while the server's TTL lasts."""
        params: Object = {"uri": str(uri), "_meta": meta} if meta else {"uri": str(uri)}
        call = self._open("resources/read", params, now, timeout, None, capabilities)
        return self.outbound.begin(call, lambda call: self.catalog.read_resource(call, self.call_flow.send))

    def subscribe(self, uri: str, *, now: float, timeout: float | None = None) -> Call:
        """Get `ResourceUpdated` for a resource from now on, across reconnections."""
        call = self._open("resources/subscribe", {"uri": str(uri)}, now, timeout, None)
        return self.subscriptions.subscribe(call)

    def ping(self, *, now: float, timeout: float | None = None) -> Call:
        return self.outbound.begin(self._open("ping", {}, now, timeout, None), self.call_flow.ping)

    def wait_ready(self, *, now: float, timeout: float | None = None) -> Call:
        """Completes when the server can take calls. It fails if the very first start does."""
        call = self._open("connect", {}, now, timeout or 2 * self.limits.start_timeout, None)
        return self.outbound.begin(call, lambda call: self.outbound.end(call, {}))

    def cancel(self, call: Call, reason: str = "the call was cancelled", *, now: float) -> None:
        """Cancelling a call that has ended does nothing."""
        self.agenda.now = now
        if self.outbound.calls.get(call.id) is call:
            self.outbound.end(call, CallCancelled(reason))

    # The client's own state.

    def respond(self, question: Question, answer: Answer, *, now: float) -> None:
        """Answer an `Asked`. A form's defaults are filled in. A withdrawn question takes no answer."""
        self.agenda.now = now
        self.questions.answer(question, answer)

    def watch(self, watched: bool = True, *, now: float) -> None:
        """Keep every list current without being asked, by polling if need be."""
        self.agenda.now = now
        self.catalog.watch(watched and not self.closed)

    def unsubscribe(self, uri: str, *, now: float) -> None:
        self.agenda.now = now
        self.subscriptions.unsubscribe(str(uri))

    def set_roots(self, roots: list[Object], *, now: float) -> None:
        if self.questions.roots is None:
            raise Misuse("this client was made without roots, and has not declared them to the server")
        checked = checked_roots(roots, self.limits)
        self.agenda.now = now
        changed, self.questions.roots = checked != self.questions.roots, checked
        # The stateless era has no such notification (SEP-2575).
        if changed and self.outbound.ready and not self.revision.stateless:
            self.requests.notify("notifications/roots/list_changed")

    def set_log_level(self, level: str | None, *, now: float) -> None:
        """The least severe messages that the server should send; None for none."""
        self.declaration.log_level = None if level is None else check_level(level)
        self.agenda.now = now
        if self.outbound.ready:
            self.declare()
            self.send_log_level()

    def set_extension(self, identifier: str, settings: Object | None) -> None:
        """Declare an extension, or with None withdraw it. The handshake era hears at the next handshake."""
        check_identifier(identifier)
        if settings is None:
            self.declaration.extensions.pop(identifier, None)
        else:
            self.declaration.extensions[identifier] = snapshot(settings, self.limits)
        if self.outbound.ready:
            self.declare()

    def add_extension(self, extension: Extension, *, now: float, declare: bool = True) -> None:
        """Have an extension's lists for `read_list`, and listen for its notices where the server has it."""
        extension.check_beside(self.catalog.extensions.values())
        if declare:
            self.set_extension(extension.identifier, extension.settings)
        self.agenda.now = now
        self.catalog.add_extension(self, extension)
        if self.subscriptions.stream is not None:
            self.subscriptions.stream.widen()
        self.catalog.watch(self.catalog.watched)

    def notify(self, method: str, params: Object | None = None, *, now: float) -> None:
        """Send a notification of an extension. While there is no connection it is dropped."""
        check_method(method)
        params = snapshot(params or {}, self.limits)
        self.agenda.now = now
        if self.outbound.ready:
            self.requests.notify(method, params)

    def close(self, *, now: float) -> None:
        """Cancel every open call and end the session. Tasks go on, and can be picked up again."""
        if self.closed:
            return
        self.agenda.now = now
        self.closed = True
        self.lifecycle.stop()
        self.subscriptions.close()
        self.outbound.close()
        self.catalog.close()
        self.server_requests.reset()
        self.questions.close()
        for request in list(self.requests):
            self.requests.forget(request)
        self.link.close(self)

    # For the session's parts.

    def proxy(self, method: str, params: Object, meta: Object, *, hold: bool = False) -> Call:
        """Pass on another client's request. It is not copied, and that client decides when to give up."""
        call = self.outbound.open(method, params, self.limits.max_task_ttl, None)
        call.proxied = meta
        if method == "tools/call":
            call.tool = params["name"]
        else:
            self._described(call)
        return call if hold else self.pass_on(call)

    def pass_on(self, call: Call) -> Call:
        """Send a call that `proxy` held, unless it has ended meanwhile."""
        return self.outbound.begin(call, self.call_flow.send if call.tool is None else self.call_flow.look_up)

    def declare(self) -> None:
        """Make later requests, and the checks of the server's questions, follow `declaration`."""
        self.requests.meta = self.declaration.meta(self.revision)
        self.questions.declared = Peer(self.revision, self.declaration.capabilities(self.revision))

    def send_log_level(self) -> None:
        if not self.revision.stateless and self.capabilities.get("logging") is not None:
            # The handshake era cannot turn logs off, so the rest are dropped as they arrive.
            params = {"level": self.declaration.log_level or "emergency"}
            self.requests.send(
                "logging/setLevel", params, lambda outcome: None, timeout=self.limits.ack_timeout
            )

    def _open(
        self,
        method: str,
        params: Object,
        now: float,
        timeout: float | None,
        max_duration: float | None,
        capabilities: Object | None = None,
    ) -> Call:
        if self.closed:
            raise Misuse("the client is closed")
        if type(method) is not str or not isinstance(params, dict):
            raise Misuse("a request takes a method's name, and a dict of params")
        params = snapshot({"params": params}, self.limits)["params"]
        self.agenda.now = now
        if capabilities is None:
            return self.outbound.open(method, params, timeout, max_duration)
        capabilities = snapshot(capabilities, self.limits)
        call = self.outbound.open(method, params, timeout, max_duration)
        call.capabilities = capabilities
        return call

    @property
    def _server_name(self) -> Any:
        return None if self.server is None else member(self.server.info, "name")

    def _is_stream(self, method: str) -> bool:
        return any(method in extension.streams for extension in self.catalog.extensions.values())

    def _described(self, call: Call) -> Call:
        """Give an extension's call what its transport needs to know."""
        if self.catalog.extensions:
            call.stream, name = self._is_stream(call.method), call.params.get("name")
            if (kind := self.catalog.kinds.get(DESCRIBED_IN.get(call.method, ""))) and type(name) is str:
                call.listed = self.catalog.lists[kind].get(name)
        return call

    def _backoff(self, failures: int) -> float:
        """Parts are handed this, and not `entropy`, which a recorder replaces after they are made."""
        return self.entropy.backoff(failures, self.limits)

    def _start_tool(self, call: Call, name: str, step: Step) -> Call:
        call.tool = name
        self.agenda.emit(Started(call))
        return self.outbound.begin(call, step)
