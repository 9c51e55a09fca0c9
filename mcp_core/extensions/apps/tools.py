"""A tool's tie to its view, and who may call the tool (SEP-1865, Resource Discovery)."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from mcp_core import Misuse

from .views import check_uri

if TYPE_CHECKING:
    from mcp_core.models import Tool


def tool_meta(view: str | None, visibility: Iterable[str] | None = None) -> dict[str, Any]:
    """The `_meta` of a tool that has this view. `visibility` has `model`, `app` or both."""
    ui: dict[str, Any] = {} if view is None else {"resourceUri": check_uri(view)}
    if visibility is not None:
        callers = ui["visibility"] = [visibility] if isinstance(visibility, str) else list(visibility)
        if not callers or any(caller not in ("model", "app") for caller in callers):
            raise Misuse(f'a tool\'s visibility has "model", "app" or both, not {callers!r}')
    return {"ui": ui}


def view_uri(tool: Tool | dict[str, Any]) -> str | None:
    """The URI of a tool's view, if it has one. The deprecated flat key counts too."""
    match _meta(tool):
        case {"ui": {"resourceUri": str(uri)}} | {"ui/resourceUri": str(uri)} if uri:
            return uri
    return None


def for_model(tool: Tool | dict[str, Any]) -> bool:
    """Whether a model may be shown the tool, and call it."""
    return _open_to("model", tool)


def for_app(tool: Tool | dict[str, Any]) -> bool:
    """Whether a view of the same server may call the tool."""
    return _open_to("app", tool)


def with_text(result: dict[str, Any]) -> dict[str, Any]:
    """A result that is of use with no view: structured content that stands alone is given as text too."""
    if result.get("content") or result.get("structuredContent") is None:
        return result
    text = json.dumps(result["structuredContent"], ensure_ascii=False)
    return {**result, "content": [{"type": "text", "text": text}]}


def _open_to(caller: str, tool: Tool | dict[str, Any]) -> bool:
    match _meta(tool):
        case {"ui": {"visibility": callers}} if callers is not None:
            # It restricts, so one that cannot be read lets nobody in.
            return caller == callers or (isinstance(callers, list) and caller in callers)
    return True


def _meta(tool: Tool | dict[str, Any]) -> Any:
    return tool.get("_meta") if isinstance(tool, dict) else tool.meta
