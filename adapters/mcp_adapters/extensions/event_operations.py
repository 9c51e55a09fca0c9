"""What a client can do with events. The async and the blocking client wrap these."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from mcp_core import Call, ClientSession
from mcp_core.wire.codec import Object

from ..app.operations import Operation
from ..app.typed import to_json

if TYPE_CHECKING:
    from mcp_core.extensions.events.client import Subscription

    from ..app.listing import Listing


class _WireForm:
    """In the place of a model, for items that are handed out as they came."""

    from_wire = dict


def event_types(*, timeout: float | None = None, refresh: bool = False) -> Operation[Listing[Object]]:
    """The server's event types, in wire form. The list stays true as that of tools does."""
    from mcp_core.extensions.events.client import EventClient

    def begin(session: ClientSession, now: float) -> Call:
        EventClient.of(session, now=now)
        return session.read_list("events", now=now, timeout=timeout, refresh=refresh)

    return Operation(begin, lambda result: result, listed=("events", _WireForm))


def subscribe_events(
    name: str,
    arguments: Mapping[str, Any] | None = None,
    *,
    cursor: str | None = None,
    max_age: float | None = None,
    mode: Literal["push", "poll"] | None = None,
    timeout: float | None = None,
) -> Operation[Subscription]:
    """Get an `EventReceived` in `events()` for each event of this type, across reconnections.

    It starts from now, or from a `cursor` that you have stored, but replays nothing older than `max_age`
    seconds. It uses push where it can, and otherwise polls, unless you name the `mode`.
    """
    from mcp_core.extensions.events.client import EventClient

    values = to_json(arguments)
    made: list[Subscription] = []

    def begin(session: ClientSession, now: float) -> Call:
        subscribe = EventClient.of(session, now=now).subscribe
        made.append(
            subscribe(name, values, now=now, cursor=cursor, max_age=max_age, mode=mode, timeout=timeout)
        )
        return made[0].opened

    return Operation(begin, lambda result: made[0])


def unsubscribe_events(subscription: Subscription) -> Operation[None]:
    from mcp_core.extensions.events.client import EventClient

    return Operation(
        lambda session, now: EventClient.of(session, now=now).unsubscribe(subscription, now=now),
        lambda result: None,
    )
