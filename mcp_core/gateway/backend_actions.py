"""What a backend says, and whom it is for. Where the wire does not tell, nothing is guessed."""

from __future__ import annotations

from typing import TYPE_CHECKING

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
from ..machine.budget import short_key
from ..protocol.lists import KINDS
from ..protocol.log_levels import passes
from ..protocol.meta import RELATED_TASK
from ..server.session import ServerSession
from ..wire.codec import encode, member
from ..wire.envelope import notification
from .asking import ask_directly, refuse
from .connection import Connection
from .redaction import redact
from .relay import Relay

if TYPE_CHECKING:
    from .gateway import Gateway

_AMBIGUOUS = (
    "The gateway cannot tell which of its clients this question is for. "
    'Set "isolated": true for this backend to give each client a connection of its own'
)


def hear(gateway: Gateway, connection: Connection, action: Action) -> None:
    match action:
        case Completed(call) | Failed(call):
            if isinstance(call.tag, Relay):
                call.tag.back_ended()
            elif call.tag is not None:
                call.tag()
        case Progressed(call) if isinstance(call.tag, Relay):
            call.tag.progressed(action)
        case TaskChanged(call) if isinstance(call.tag, Relay):
            call.tag.task_changed(action)
        case Asked() if gateway.admission.greeting:
            gateway.admission.questions.append(lambda: hear(gateway, connection, action))
        case Asked(question):
            _ask(connection, question, gateway.clients.session_for(connection))
        case Withdrawn(question) if question.tag is not None:
            question.tag()
        case Logged():
            _log(connection, action, gateway.clients.session_for(connection))
        case ResourceUpdated(uri):
            gateway.interests.updated(connection, uri)
        case ElicitationCompleted(elicitation_id):
            if client := connection.visitors.pop(short_key(elicitation_id), None):
                client.complete_elicitation(elicitation_id)
        case Notified(method, params):
            if client := gateway.clients.session_for(connection):
                client.requests.notify(method, params)
        case Stderr(line):
            connection.backend.quote("info", f"stderr: {line}")
        case Closed():
            gateway.clients.forget(connection)
        case _ if not connection.session.closed:
            _track(gateway, connection, action)


def _track(gateway: Gateway, connection: Connection, action: Action) -> None:
    backend, shared = connection.backend, connection is connection.backend.shared
    match action:
        case Connected():
            connection.connected()
            gateway.interests.restore(connection)
            if shared:
                backend.connected()
        case Disconnected(error):
            connection.disconnected()
            if shared:
                backend.lost(error)
            else:
                backend.quote("warning", f"a client's own connection: {error}")
        case CatalogChanged() if shared:
            backend.lists_changed()
        case CatalogChanged(kind):
            gateway.clients.list_changed(connection, KINDS[kind])
        case StreamLost() | Violation("failed-refresh") if shared:
            backend.doubt()
            if isinstance(action, Violation) and backend.state == "up":
                backend.quote("warning", action.detail)
        case Violation("malformed-item", detail):
            backend.quote_once("warning", f"malformed-item: {detail}")
        case Violation(rule, detail):
            backend.quote("warning", f"{rule}: {detail}")


def _whose(connection: Connection, call: Call | None, sole: Relay | None) -> Relay | None:
    """Only the wire's word counts, or there being a `sole` client that it could be for."""
    if call is None:
        return sole
    if not isinstance(call.tag, Relay):
        return None
    in_response = call.request is None and call.outcome is None
    certain = connection.session.link.exchanges or call.task_id is not None or in_response
    return call.tag if certain or sole else None


def _ask(connection: Connection, question: Question, client: ServerSession | None) -> None:
    if question not in connection.session.questions.open:
        return
    of_a_lost_task = question.call is None and member(question.params, "_meta", RELATED_TASK) is not None
    relay = None if of_a_lost_task else _whose(connection, question.call, connection.callers.to_ask())
    if client is not None and (question.call is None or relay is None):
        # Over HTTP, a client may have no stream but those of its calls.
        front = None if relay is None else relay.front
        ask_directly(client, front.route if front and front.pending else None, connection, question)
    elif relay is not None:
        relay.asked(question)
    elif connection.dedicated:
        refuse(connection, question, "The client can be asked only during one of its calls")
    else:
        connection.backend.quote("warning", f"refused {question.method}: it could be for any client")
        refuse(connection, question, _AMBIGUOUS)


def _log(connection: Connection, entry: Logged, client: ServerSession | None) -> None:
    entry.data = redact(entry.data, connection.backend.secrets)
    # Over HTTP, a log outside every exchange says that it belongs to no call.
    detached = entry.call is None and connection.session.link.exchanges
    relay = None if detached else _whose(connection, entry.call, connection.callers.to_tell())
    if relay is not None and relay.front is not None:
        relay.logged(entry)
    elif client is not None and client.peer is not None:
        if passes(entry.level, client.peer.log_level):
            logger = entry.logger or connection.backend.spec.name
            params = {"level": entry.level, "logger": logger, "data": entry.data}
            message = notification("notifications/message", params)
            client.link.send(Send(message, encode(message), droppable=True))
    else:
        text = entry.data if type(entry.data) is str else encode(entry.data).decode()
        connection.backend.quote(entry.level, text)
