"""The checks of a server that declares the Events extension (SEP-3415)."""

from ..actions import Action, Notified
from ..errors import CallError, Misuse, RemoteError
from ..extensions.events.declaration import (
    ACTIVE,
    EVENTS,
    EXTENSION,
    IDENTIFIER,
    NOT_FOUND,
    POLL,
    STREAM,
    modes_of,
    type_problem,
)
from ..protocol.extensions import offered
from ..protocol.meta import SUBSCRIPTION
from ..protocol.schemas import Schema
from ..wire.codec import Object, member
from .strict import quote
from .visit import Script, Visit

_TYPES = 3


def check_events(visit: Visit) -> Script[list[str]]:
    """Every type is checked, and the first few that need no arguments are tried. It gives what it tried."""
    session = visit.session
    if (settings := offered(session.capabilities).get(IDENTIFIER)) is None or not session.revision.stateless:
        return []
    session.add_extension(EXTENSION, now=visit.now, declare=False)
    calls = visit.request(EVENTS.method), session.read_list(EVENTS.name, now=visit.now)
    page, listed = yield from visit.finish(*calls)
    if isinstance(page, CallError) or isinstance(listed, CallError):
        error = page if isinstance(page, CallError) else listed
        visit.violate("dead-capability", "Events is declared, and events/list failed", str(error))
        return []
    if settings.get("listChanged") and not session.subscriptions.covers(EVENTS.topic):
        detail = "listChanged is declared for Events, and a listen does not get it"
        visit.violate("refused-listen", detail, session.listen_answer or "")
    plain = [item for item in listed[EVENTS.name] if _is_valid(visit, item) and _needs_nothing(item)]
    for item in plain[:_TYPES]:
        for mode in modes_of(item):
            if not visit.lost:
                yield from (_check_stream if mode == "push" else _check_poll)(visit, item["name"])
    if not visit.lost and any("poll" in modes_of(item) for item in listed[EVENTS.name]):
        [outcome] = yield from visit.finish(visit.request(POLL, {"name": "no.such.event"}))
        if not isinstance(outcome, RemoteError) or outcome.code != NOT_FOUND:
            visit.violate("bad-events", f"an unknown event type does not get {NOT_FOUND}", str(outcome))
    return [f"events ({len(listed[EVENTS.name])})"]


def _is_valid(visit: Visit, item: Object) -> bool:
    try:
        if (problem := type_problem(item)) is None:
            Schema(item["inputSchema"], visit.limits)
            Schema(item["payloadSchema"], visit.limits)
    except Misuse as error:
        problem = str(error)
    if problem:
        visit.violate("bad-events", f"the event type {quote(item['name'])}: {problem}", quote(item))
    return not problem


def _needs_nothing(item: Object) -> bool:
    return not item["inputSchema"].get("required")


def _check_poll(visit: Visit, name: str) -> Script[None]:
    [outcome] = yield from visit.finish(visit.request(POLL, {"name": name, "cursor": None}))
    if isinstance(outcome, CallError):
        _check_refusal(visit, name, POLL, outcome)
    elif type(outcome.get("events")) is not list or not isinstance(outcome.get("cursor"), str | None):
        visit.violate("bad-events", f"a poll of {quote(name)} has no events or a bad cursor", quote(outcome))
    elif outcome["events"] and outcome.get("cursor") is not None:
        visit.violate("bad-events", f"a poll of {quote(name)} from now replays events", quote(outcome))


def _check_stream(visit: Visit, name: str) -> Script[None]:
    heard: list[Notified] = []

    def note(action: Action) -> Action:
        if isinstance(action, Notified) and action.call is call:
            heard.append(action)
        return action

    call = visit.request(STREAM, {"name": name, "cursor": None})
    visit.agenda.filters.insert(0, note)
    yield visit.limits.call_timeout + 1, lambda: heard or call.outcome is not None
    visit.agenda.filters.remove(note)
    if heard:
        first = heard[0]
        named = member(first.params, "_meta", SUBSCRIPTION) == call.wire_id
        if first.method != ACTIVE or type(first.params.get("heartbeatMs")) is not int or not named:
            detail = f"a stream of {quote(name)} does not begin with active, its heartbeatMs and its id"
            visit.violate("bad-events", detail, f"{first.method} {quote(first.params)}")
    else:
        _check_refusal(visit, name, STREAM, call.outcome)
    visit.session.cancel(call, now=visit.now)


def _check_refusal(visit: Visit, name: str, method: str, outcome: object) -> None:
    """A server may refuse this caller, these arguments or one more subscription."""
    if not isinstance(outcome, RemoteError) or outcome.code not in (-32600, -32602, -32024, -32025):
        visit.violate("bad-events", f"{method} is offered for {quote(name)}, and failed", str(outcome))
