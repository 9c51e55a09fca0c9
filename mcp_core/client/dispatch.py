"""Hands each message from a server to the part of the client that it is for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..actions import Logged, Notified, Violation
from ..errors import BadResponse, CallError, ProtocolError, RemoteError
from ..machine.batch import open_batch
from ..machine.budget import json_size
from ..machine.link import Link
from ..machine.requests import Request, own_number
from ..protocol.inputs import ELICIT, METHODS_WITH_ROUNDS, ROOTS, SAMPLE
from ..protocol.log_levels import LEVELS, passes
from ..protocol.meta import RELATED_TASK, SUBSCRIPTION
from ..protocol.tasks import STATUS_NOTICE
from ..wire.codec import Object, member
from ..wire.envelope import IncomingRequest, IncomingResponse, Malformed, parse
from .call import ENDED, Call
from .notice_streams import Listens
from .questions import Candidate

if TYPE_CHECKING:
    from .session import ClientSession


def receive(session: ClientSession, message: Any, via: Request[Call] | None) -> None:
    if type(message) is not list:
        _take(session, message, via, session.link)
        return
    parts = [parse(part) for part in message[: session.limits.running_calls]]
    # Only the members that need a response are kept, so only they count against the budget.
    owed = (
        raw
        for raw, part in zip(message, parts, strict=False)
        if part.id is not None and type(part) is not IncomingResponse
    )
    size = sum(map(json_size, owed))
    batch = open_batch(
        message, size, session.link, session.questions.budget, session.revision, session.limits
    )
    if isinstance(batch, Malformed):
        _take(session, batch, via, session.link)
        for parsed in parts:
            if isinstance(parsed, IncomingResponse):
                session.requests.fail_malformed(
                    Malformed("response", parsed.id, batch.code, batch.reason, "")
                )
    else:
        for part in message:
            _take(session, part, via, batch)


def _take(session: ClientSession, message: Any, via: Request[Call] | None, link: Link) -> None:
    parsed = parse(message)
    if isinstance(parsed, IncomingResponse):
        if isinstance(parsed.outcome, RemoteError) and type(message["error"]["code"]) is not int:
            session.agenda.emit(
                Violation("malformed-message", "an error needs an integer code and a message")
            )
        _take_reply(session, parsed, via)
    elif isinstance(parsed, Malformed):
        rule = "noise" if parsed.kind in ("foreign", "glued") else "malformed-message"
        session.agenda.emit(Violation(rule, parsed.reason, parsed.evidence))
        if parsed.kind in ("response", "unknown"):
            session.requests.fail_malformed(parsed)
        elif parsed.kind == "glued":
            _take_glued(session, parsed)
        elif parsed.kind == "request" and parsed.id is not None and not session.requests.meta:
            session.server_requests.reply(parsed.id, ProtocolError(parsed.code, parsed.reason), link)
            return
    elif parsed.id is None:
        _take_notice(session, parsed, via)
    elif session.requests.meta:  # Input rounds have replaced requests from the server (SEP-2322).
        session.agenda.emit(Violation("server-request", "a server of the stateless era sent a request"))
    else:
        call, candidates = _asker(session, parsed.params, via)
        session.server_requests.take(parsed.id, parsed.method, parsed.params, call, candidates, link)
        return
    if link is not session.link:
        link.release(None)


def _take_glued(session: ClientSession, glued: Malformed) -> None:
    """A message behind other text may only be a log's quotation, so nothing is done that it asks for."""
    method, wait = glued.method, session.limits.stray_response_wait
    if method is None:
        if own_number(glued.id) not in session.server_requests.recent:
            session.requests.suspect_lost(glued.id, wait)
    elif method in session.catalog.topic_of_notice:
        session.catalog.notice(session.catalog.topic_of_notice[method])  # To list again does no harm.
    elif glued.id is not None and not session.requests.meta and method in (ELICIT, SAMPLE, ROOTS, "ping"):
        call = _owner(session, {}, None) if method != "ping" else None

        def lost(reason: str) -> None:
            if call is not None:
                session.outbound.end(call, BadResponse(reason))

        session.server_requests.suspect_lost(glued.id, method, wait, session.link, lost)


def _take_reply(session: ClientSession, reply: IncomingResponse, via: Request[Call] | None) -> None:
    if reply.id is None and isinstance(reply.outcome, CallError):
        if via is not None:
            session.requests.end(via, reply.outcome)
            return
        if session.lifecycle.detection is not None:
            session.lifecycle.detection.take_error_without_id(reply.outcome)
            return
    if not session.requests.settle(reply) and session.requests.issued(reply.id):
        session.tasks.take_late(reply.outcome)


def _take_notice(session: ClientSession, notice: IncomingRequest, via: Request[Call] | None) -> None:
    method, params, stream = notice.method, notice.params, session.subscriptions.stream
    if method == "notifications/progress":
        session.outbound.take_progress(params)
    elif method == "notifications/message":
        level = params["level"] if params.get("level") in LEVELS else "info"
        if passes(level, session.declaration.log_level):
            logger = params["logger"] if type(params.get("logger")) is str else None
            session.agenda.emit(Logged(level, params.get("data"), logger, _owner(session, params, via)))
    elif method in session.catalog.topic_of_notice:
        session.catalog.notice(session.catalog.topic_of_notice[method])
    elif method == "notifications/resources/updated":
        session.subscriptions.updated(params.get("uri"))
    elif method == "notifications/subscriptions/acknowledged":
        if isinstance(stream, Listens):
            subscription = via.id if via else member(params, "_meta", SUBSCRIPTION)
            stream.acknowledged(subscription, params.get("notifications"))
    elif method == "notifications/cancelled":
        if isinstance(stream, Listens):
            stream.cancelled(params.get("requestId"))
        else:
            session.server_requests.cancel(params.get("requestId"))
    elif method in STATUS_NOTICE.values():
        if type(task_id := params.get("taskId")) is str and task_id in session.tasks.pollers:
            session.tasks.pollers[task_id].update(params, whole=False)
    elif method == "notifications/elicitation/complete":
        session.questions.complete_elicitation(params.get("elicitationId"))
    else:
        request = via or session.requests.get(member(params, "_meta", SUBSCRIPTION))
        session.agenda.emit(Notified(method, params, call=request.call if request else None))


def _asker(
    session: ClientSession, params: Object, via: Request[Call] | None
) -> tuple[Call | None, tuple[Candidate, ...]]:
    """The call that a question is sure to belong to, or else those that it may belong to.

    A server asks only while it works on a request of ours (SEP-2260). So where a question names no task and
    comes on no call's exchange, it is from the only call that the server may be working on, if there is one.
    One that names an unknown task may have overtaken the response to a call that asked for a task.
    """
    if member(params, "_meta", RELATED_TASK, "taskId") is not None:
        owner = _owner(session, params, via)
        creating = () if owner else (each.call for each in session.requests if "task" in (each.params or ()))
        return owner, tuple(Candidate(call.caller, call.capabilities) for call in creating if call)
    if via is not None:
        return _owner(session, params, via), ()
    calls = [each.call for each in session.requests if each.call is not None and each.method != "ping"]
    candidates = (
        *(Candidate(call.caller, call.capabilities) for call in calls),
        *session.outbound.given_up(),
    )
    if len(calls) == len(candidates) == 1:
        # Over HTTP the server had the call's own stream to ask on, so a call must have said that it answers.
        expected = calls[0].capabilities or not session.link.exchanges
        if expected and calls[0].method in METHODS_WITH_ROUNDS:
            return calls[0], ()
    return None, candidates


def _owner(session: ClientSession, params: Object, via: Request[Call] | None) -> Call | None:
    """The call that a log or a question belongs to: by its task, its exchange, or as the only one open."""
    task_id = member(params, "_meta", RELATED_TASK, "taskId")
    if type(task_id) is str:
        return session.tasks.pollers[task_id].call if task_id in session.tasks.pollers else None
    if via is not None:
        return via.call if via.call is not None and via.call.state is not ENDED else None
    if session.link.exchanges:
        return None
    sole = None
    for request in session.requests:
        if request.call is not None and request.method in METHODS_WITH_ROUNDS:
            if sole is not None:
                return None
            sole = request.call
    return sole
