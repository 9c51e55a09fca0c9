"""What a client can do with skills, views, events and other lists. Both kinds of client wrap these."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from mcp_core import Call, ClientSession, Extension, Misuse, Unsupported, models
from mcp_core.protocol.extensions import offered
from mcp_core.wire.codec import Object

from ..app.operations import Operation
from ..app.typed import to_json

if TYPE_CHECKING:
    from mcp_core.extensions.apps import AppView
    from mcp_core.extensions.events.client import Subscription
    from mcp_core.extensions.skills import Skill, SkillFile
    from mcp_core.models import ListResourcesResult, Tool

    from ..app.listing import Listing


def read_list(
    extension: Extension, kind: str, *, timeout: float | None = None, refresh: bool = False
) -> Operation[Listing[Object]]:
    """One of an extension's lists, by its name and in wire form. It stays true as that of tools does."""
    return _listing(extension, kind, _WireForm, timeout, refresh)


def skills(*, timeout: float | None = None, refresh: bool = False) -> Operation[Listing[Skill]]:
    """The skills that the server lists, of which no file is fetched. It may serve others, by their URIs."""
    from mcp_core.extensions.skills import SKILLS, Skill, extension

    return _listing(extension(), SKILLS.name, Skill, timeout, refresh)


def get_skill(uri: str, *, timeout: float | None = None) -> Operation[Skill]:
    """The present entry of a skill, listed or not, by the URI of its `SKILL.md`."""
    from mcp_core.extensions.skills import GET, Skill

    def read(result: Object) -> Skill:
        if (skill := Skill.from_wire(result.get("skill"))).uri != uri:
            raise ValueError(f"it is the entry of another skill, {skill.uri!r:.200}")
        return skill

    return _request(GET, {"uri": uri}, read, timeout)


def read_skill(skill: Skill, path: str = "SKILL.md", *, timeout: float | None = None) -> Operation[SkillFile]:
    """Fetch one file of a skill, by its path there, a link from `SKILL.md` or its URI.

    Raises `SkillMismatch` unless its size, its digest and any front matter are as `skill` has them.
    """
    if not hasattr(skill, "locate"):
        raise Misuse(f"read_skill takes a Skill from skills() or get_skill(), not {type(skill).__name__}")
    uri = skill.locate(path)
    # It goes past the cache of resources, whose copy could be older than the entry.
    return _request("resources/read", {"uri": uri}, lambda result: skill.verify(uri, result), timeout)


def read_directory(
    uri: str, cursor: str | None = None, *, timeout: float | None = None
) -> Operation[ListResourcesResult]:
    """One page of a directory's children, such as those of a skill's `root`."""
    from mcp_core.extensions.skills import READ_DIRECTORY

    params = {"uri": uri} if cursor is None else {"uri": uri, "cursor": cursor}
    return _request(READ_DIRECTORY, params, models.ListResourcesResult.from_wire, timeout)


def read_view(tool: Tool | str, *, timeout: float | None = None) -> Operation[AppView | None]:
    """The view of a tool, or with this `ui://` URI. It is None for a tool that has no view."""
    from mcp_core.extensions.apps import AppView, view_uri

    uri = tool if isinstance(tool, str) else view_uri(tool)
    if uri is None:
        return Operation(lambda session, now: None, lambda result: None)
    if not uri.startswith("ui://"):
        raise Misuse(f"read_view takes a Tool or a URI that starts with ui://, and {uri!r:.200} does not")
    params: Object = {"uri": uri}
    return Operation(
        lambda session, now: session.read_resource(uri, now=now, timeout=timeout, meta=params.get("_meta")),
        lambda result: AppView.from_result(uri, result),
        method="resources/read",
        params=params,
    )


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


def _listing(
    extension: Extension, kind: str, model: Any, timeout: float | None, refresh: bool
) -> Operation[Listing[Any]]:
    def begin(session: ClientSession, now: float) -> Call:
        if extension.identifier not in session.catalog.extensions:
            session.add_extension(extension, now=now, declare=False)
        return session.read_list(kind, now=now, timeout=timeout, refresh=refresh)

    return Operation(begin, lambda result: result, listed=(kind, model))


def _request(method: str, params: Object, read: Any, timeout: float | None) -> Operation[Any]:
    """A request of the Skills extension is sent only to a server that has declared it (SEP-2640)."""
    from mcp_core.extensions.skills import IDENTIFIER, READ_DIRECTORY

    def begin(session: ClientSession, now: float) -> Call:
        settings = offered(session.capabilities).get(IDENTIFIER)
        lacks = settings is None or (method == READ_DIRECTORY and settings.get("directoryRead") is not True)
        if lacks and session.server is not None:
            raise Unsupported(f"the server does not offer {'skills' if settings is None else method}")
        return session.request(method, params, now=now, timeout=timeout)

    return Operation(begin, read, method=method, params=params)
