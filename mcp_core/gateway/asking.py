"""A backend's question on its way to a client, and the answer on its way back."""

from typing import Any

from ..client.questions import Answer, Question
from ..errors import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    CallError,
    Misuse,
    ProtocolError,
    RemoteError,
)
from ..protocol.eras import Peer
from ..protocol.inputs import ROOTS, shape_question
from ..server.input_requests import InputRequests
from ..server.session import ServerSession
from ..wire.codec import Object
from .connection import Connection
from .payloads import without_hop


def give(connection: Connection, question: Question, answer: Answer) -> None:
    """Send a client's answer to the backend that asked."""
    session = connection.session
    if not isinstance(answer, ProtocolError):
        answer = without_hop(answer)
        if question.method == ROOTS and connection.dedicated:
            connection.roots = answer
    try:
        session.respond(question, answer, now=session.agenda.now)
    except Misuse as error:
        session.respond(question, ProtocolError(INTERNAL_ERROR, str(error)), now=session.agenda.now)


def refuse(connection: Connection, question: Question, reason: str, code: int = INTERNAL_ERROR) -> None:
    """Answer a question with an error, because the client cannot be asked.

    A dedicated connection declares roots before its client is known, so a request for roots gets the client's
    last answer, or an empty list.
    """
    if question.method == ROOTS and connection.dedicated:
        connection.session.respond(
            question, connection.roots or {"roots": []}, now=connection.session.agenda.now
        )
    else:
        give(connection, question, ProtocolError(code, reason))


def shaped_for(peer: Peer, connection: Connection, question: Question) -> Object | None:
    """The question as this client can read it. One that it cannot take is refused here."""
    request = {"method": question.method, "params": without_hop(question.params, "task")}
    try:
        return shape_question(request, peer, connection.session.entropy.token())
    except ProtocolError as error:
        refuse(connection, question, error.message, METHOD_NOT_FOUND)
    except Misuse as error:
        refuse(connection, question, str(error), INVALID_PARAMS)
    return None


def ask_directly(client: ServerSession, route: Any, connection: Connection, question: Question) -> None:
    """Ask a client of the handshake era with a request. Its result or its error goes to the backend."""

    def failed(error: CallError) -> None:
        if isinstance(error, RemoteError):
            give(connection, question, ProtocolError(error.code, error.message, error.data))
        else:
            refuse(connection, question, f"The client did not answer: {error}")

    shaped = None if client.peer is None else shaped_for(client.peer, connection, question)
    if shaped is not None:
        connection.expect_completion(shaped["params"].get("elicitationId"), client)
        input_requests = InputRequests(
            client.requests, lambda key, answer: give(connection, question, answer), failed
        )
        question.tag = input_requests.withdraw
        input_requests.ask({"": shaped}, route, client.hub.limits.answer_timeout)
