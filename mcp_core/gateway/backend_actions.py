"""Takes each action of a backend's session to the relay, the client or the `Backend` that it concerns."""

from __future__ import annotations

import contextlib

from ..actions import (
    Action,
    Asked,
    CatalogChanged,
    Closed,
    Completed,
    Connected,
    Disconnected,
    ElicitationCompleted,
    Failed,
    Logged,
    Notified,
    Progressed,
    ResourceUpdated,
    Send,
    Stderr,
    StreamLost,
    TaskChanged,
    Violation,
    Withdrawn,
)
from ..client.call import Call
from ..client.questions import Question
from ..errors import Misuse
from ..machine.budget import short_key
from ..protocol.log_levels import passes
from ..protocol.meta import RELATED_TASK, SUBSCRIPTION
from ..server.call import ServerCall
from ..server.session import ServerSession
from ..wire.codec import Object, encode, member
from ..wire.envelope import notification
from . import events
from .admission import Admission
from .asking import ask_directly, refuse
from .clients import Clients
from .connection import Connection
from .items import CARRIED
from .redaction import redact
from .relay import Relay
from .subscriptions import SharedSubscriptions

_AMBIGUOUS = (
    "The gateway cannot tell which of its clients this question is for. "
    'Set "isolated": true for this backend to give each client a connection of its own'
)


class BackendActions:
    """Does for every connection to a backend what an application does for its client session."""

    def __init__(self, admission: Admission, clients: Clients, subscriptions: SharedSubscriptions) -> None:
        self._admission = admission
        self._clients = clients
        self._subscriptions = subscriptions

    def handle(self, connection: Connection, action: Action) -> None:
        match action:
            case Completed(call) | Failed(call):
                if isinstance(call.tag, Relay):
                    call.tag.backend_call_ended()
                elif call.tag is not None:
                    call.tag()
            case Progressed(call) if isinstance(call.tag, Relay):
                call.tag.progressed(action)
            case TaskChanged(call) if isinstance(call.tag, Relay):
                call.tag.task_changed(action)
            case Asked() if self._admission.delaying_greeting:
                self._admission.questions.append(lambda: self.handle(connection, action))
            case Asked(question):
                _ask(connection, question, self._session_for(connection))
            case Withdrawn(question) if question.tag is not None:
                question.tag()
            case Logged():
                _log(connection, action, self._session_for(connection))
            case ResourceUpdated(uri):
                self._subscriptions.updated(connection, uri)
            case ElicitationCompleted(elicitation_id):
                if client := connection.url_elicitations.pop(short_key(elicitation_id), None):
                    client.complete_elicitation(elicitation_id)
            case Notified(method, params, call=Call(tag=Relay(client_call=ServerCall() as front))):
                self._pass_on(connection, front, method, params)
            case Notified(method, params):
                client = self._session_for(connection)
                if client is not None and not method.startswith("notifications/events/"):
                    client.requests.notify(method, params)
            case Stderr(line):
                connection.backend.report_limited("info", f"stderr: {line}")
            case Closed():
                self._clients.forget(connection)
            case _ if not connection.session.closed:
                self._track(connection, action)

    def _pass_on(self, connection: Connection, call: ServerCall, method: str, params: Object) -> None:
        """An extension's notification that belongs to one call goes to that call's client."""
        if call.method in events.READS and not call.ended:
            if (shown := events.notice(call, self._admission.catalog_view(call), method, params)) is None:
                return
            params = shown
        if member(params, "_meta", SUBSCRIPTION) is not None:
            params = {**params, "_meta": {**params["_meta"], SUBSCRIPTION: call.id}}
        if "error" in params:
            params = {**params, "error": redact(params["error"], connection.backend.secrets)}
        with contextlib.suppress(Misuse):  # Its name may be one that no extension can have.
            call.session.notify(call, method, params, now=call.session.now)
        self._clients.drop_if_not_reading(call.session)

    def _track(self, connection: Connection, action: Action) -> None:
        """Follow the connection's health and lists."""
        backend, shared = connection.backend, connection is connection.backend.shared
        match action:
            case Connected():
                connection.connected()
                self._subscriptions.restore(connection)
                if shared:
                    backend.connected()
            case Disconnected(error):
                connection.disconnected()
                if shared:
                    backend.lost(error)
                else:
                    backend.report_limited("warning", f"a client's own connection: {error}")
            case CatalogChanged() if shared:
                backend.lists_changed()
            case CatalogChanged(kind):
                self._clients.list_changed(connection, CARRIED[kind])
            case StreamLost() | Violation("failed-refresh") if shared:
                backend.check_health()
                if isinstance(action, Violation) and backend.up:
                    backend.report_limited("warning", action.detail)
            case Violation("malformed-item", detail):
                backend.report_once("warning", f"malformed-item: {detail}")
            case Violation(rule, detail):
                backend.report_limited("warning", f"{rule}: {detail}")

    def _session_for(self, connection: Connection) -> ServerSession | None:
        return None if self._admission.delaying_greeting else self._clients.session_for(connection)


def _relay_for(connection: Connection, call: Call | None, sole: Relay | None) -> Relay | None:
    """The relay that a question or log is for, or None if that is not certain.

    On a pipe, `call` may be just the session's guess. A guess is accepted only when one client alone is using
    the connection, in which case `sole` is one of its relays.
    """
    if call is None:
        return sole
    if not isinstance(call.tag, Relay):
        return None
    in_response = call.request is None and call.outcome is None
    certain = connection.exchanges or call.task_id is not None or in_response
    return call.tag if certain or sole else None


def _ask(connection: Connection, question: Question, client: ServerSession | None) -> None:
    if question not in connection.open_questions:
        return
    # It names a task (2025-11-25, basic/utilities/tasks) that is no longer any open call's.
    of_a_lost_task = question.call is None and member(question.params, "_meta", RELATED_TASK) is not None
    relay = (
        None
        if of_a_lost_task
        else _relay_for(connection, question.call, connection.attribution.relay_to_ask())
    )
    if client is not None and (question.call is None or relay is None):
        # An HTTP client may have no GET stream, so use its call's stream (2025-11-25, basic/transports).
        call = None if relay is None else relay.client_call
        ask_directly(client, call.route if call and call.pending else None, connection, question)
    elif relay is not None:
        relay.asked(question)
    elif connection.dedicated:
        refuse(connection, question, "The client can be asked only during one of its calls")
    else:
        connection.backend.report_limited("warning", f"refused {question.method}: it could be for any client")
        refuse(connection, question, _AMBIGUOUS)


def _log(connection: Connection, entry: Logged, client: ServerSession | None) -> None:
    entry.data = redact(entry.data, connection.backend.secrets)
    # Over HTTP, a log that came on no call's stream belongs to no call.
    detached = entry.call is None and connection.exchanges
    relay = None if detached else _relay_for(connection, entry.call, connection.attribution.relay_to_log())
    if relay is not None and relay.client_call is not None:
        relay.logged(entry)
    elif client is not None and client.peer is not None:
        if passes(entry.level, client.peer.log_level):
            logger = entry.logger or connection.backend.spec.name
            params = {"level": entry.level, "logger": logger, "data": entry.data}
            message = notification("notifications/message", params)
            client.link.send(Send(message, encode(message), droppable=True))
    else:
        text = entry.data if type(entry.data) is str else encode(entry.data).decode()
        connection.backend.report_limited(entry.level, text)
