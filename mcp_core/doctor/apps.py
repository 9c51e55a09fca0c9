"""The checks of the views that a server's tools name (SEP-1865)."""

from ..errors import CallError, Misuse
from ..extensions.apps import AppView, tool_meta, view_uri
from ..wire.codec import Object, member
from .strict import quote
from .visit import Script, Visit

_VIEWS = 20


def check_views(visit: Visit, tools: list[Object]) -> Script[list[str]]:
    """Every tool is checked, and the first few views are read. It gives what it has tried."""
    uris: dict[str, None] = {}
    for tool in tools:
        try:
            tool_meta(uri := view_uri(tool), member(tool, "_meta", "ui", "visibility"))
            uris |= {uri: None} if uri else {}
        except (Misuse, TypeError) as error:
            visit.violate("bad-view", f"in the tool {quote(tool['name'])}: {error}", quote(tool["_meta"]))
    calls = {uri: visit.request("resources/read", {"uri": uri}) for uri in list(uris)[:_VIEWS]}
    for uri, outcome in zip(calls, (yield from visit.finish(*calls.values())), strict=True):
        if isinstance(outcome, CallError):
            visit.violate("bad-view", f"the view {quote(uri)} cannot be read", str(outcome))
            continue
        try:
            AppView.from_result(uri, outcome)
        except ValueError as error:
            visit.violate("bad-view", str(error), quote(outcome))
    return [f"views ({len(uris)})"] if uris else []
