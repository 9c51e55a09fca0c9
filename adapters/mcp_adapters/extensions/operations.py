"""What a client can do with skills and views. The async and the blocking client wrap these."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mcp_core import Call, ClientSession, Misuse, Unsupported, models
from mcp_core.protocol.extensions import offered
from mcp_core.wire.codec import Object

from ..app.operations import Operation

if TYPE_CHECKING:
    from mcp_core.extensions.apps import AppView
    from mcp_core.extensions.skills import Skill, SkillFile
    from mcp_core.models import ListResourcesResult, Tool

    from ..app.listing import Listing


def skills(*, timeout: float | None = None, refresh: bool = False) -> Operation[Listing[Skill]]:
    """The skills that the server lists, of which no file is fetched. It may serve others, by their URIs."""
    from mcp_core.extensions.skills import SKILLS, Skill, extension

    def begin(session: ClientSession, now: float) -> Call:
        if SKILLS.name not in session.catalog.kinds:
            session.add_extension(extension(), now=now, declare=False)
        return session.read_list(SKILLS.name, now=now, timeout=timeout, refresh=refresh)

    return Operation(begin, lambda result: result, listed=(SKILLS.name, Skill))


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
