"""The extension's names and errors (SEP-3415)."""

from typing import Any, TypeAlias

from mcp_core import Extension, ProtocolError, list_kind

Object: TypeAlias = dict[str, Any]

IDENTIFIER = "io.modelcontextprotocol/events"
POLL, STREAM = "events/poll", "events/stream"
ACTIVE, EVENT, HEARTBEAT, TERMINATED = (
    f"notifications/events/{name}" for name in ("active", "event", "heartbeat", "terminated")
)
SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"
INVALID_PARAMS, NOT_FOUND, FORBIDDEN, UNSUPPORTED = -32602, -32023, -32024, -32026
MODES = ("push", "poll")
"""The delivery modes that we have, the better one first."""
DEFAULT_HEARTBEAT = 30

EVENTS = list_kind(
    "events", "events/list", "name", notice="notifications/events/list_changed", filter="eventsListChanged"
)
EXTENSION = Extension(
    IDENTIFIER, {"listChanged": True}, lists=(EVENTS,), streams=(STREAM,), stateless_only=True
)


def not_found(name: str) -> ProtocolError:
    return ProtocolError(NOT_FOUND, f"Unknown event type: {name[:200]!r}", {"kind": "event"})


def revoked() -> ProtocolError:
    return ProtocolError(
        FORBIDDEN, "The caller may no longer have these events", {"reason": "Access revoked"}
    )


def modes_of(item: Object) -> list[str]:
    """Those of an event type's delivery modes that we have."""
    delivery = item.get("delivery")
    return [mode for mode in MODES if type(delivery) is list and mode in delivery]


def type_problem(item: Object) -> str | None:
    """Why an item of `events/list` is not a valid event type, or None."""
    delivery = item.get("delivery")
    if (
        type(delivery) is not list
        or not delivery
        or any(mode not in (*MODES, "webhook") for mode in delivery)
    ):
        return "its delivery is not a list of poll, push and webhook"
    for key in ("inputSchema", "payloadSchema"):
        if type(item.get(key)) is not dict:
            return f"it has no {key}"
    return None


def event_problem(event: Any) -> str | None:
    """Why something cannot be used as an event, or None."""
    if type(event) is not dict:
        return "an event is not an object"
    if type(event.get("eventId")) is not str:
        return "an event has no eventId"
    return None if type(event.get("data")) is dict else "an event has no data"
