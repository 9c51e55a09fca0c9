"""What the gateway does for the Apps extension, besides routing views (SEP-1865).

A backend of the handshake era hears just once whether views can be shown. Unless its one client is known by
then, it is told that they can. So the gateway itself looks after a host that has no views: it keeps an app's
tools from that host, and sees that a result has text.
"""

from collections.abc import Collection

from ..extensions import apps
from ..extensions.apps.tools import with_text
from ..protocol.extensions import offered
from ..protocol.lists import TOOLS
from ..server.call import ServerCall
from ..server.entry import Entry
from ..server.hub import Hub
from ..server.registry import View
from ..server.results import list_page
from ..wire.codec import Object
from .backend import Backend
from .connection import Connection
from .facade import usable_capabilities
from .published_list import Route


def declare(hub: Hub, backends: Collection[Backend]) -> None:
    hub.set_extension(apps.IDENTIFIER, {} if any(map(_may_have_apps, backends)) else None)


def _may_have_apps(backend: Backend) -> bool:
    """One that is still starting counts, since a client asks for our capabilities only once."""
    declared = apps.IDENTIFIER in offered(backend.capabilities)
    return declared or not backend.settled or any(map(apps.view_uri, backend.items.get(TOOLS, {}).values()))


def speak_for(call: ServerCall, connection: Connection) -> None:
    """A connection that has one client declares what that client does, if it is not too late."""
    if connection.dedicated and not connection.session.outbound.ready:
        declared = call.params.get("capabilities") if call.method == "initialize" else call.peer.capabilities
        settings = apps.SUPPORT[apps.IDENTIFIER] if _shows_views(call, declared) else None
        connection.session.set_extension(apps.IDENTIFIER, settings)


def result_for(call: ServerCall, result: Object) -> Object:
    """A backend that was told of views may have left all of a result to one."""
    has_view = call.entry is not None and apps.view_uri(call.entry.item)
    return with_text(result) if has_view and not _shows_views(call, call.peer.capabilities) else result


def _shows_views(call: ServerCall, declared: object) -> bool:
    return type(declared) is dict and apps.supported(offered(usable_capabilities(call, declared)))


def page_of_tools(call: ServerCall, only_for_views: Collection[str]) -> Object:
    """It lacks the tools that are only for a view, unless the caller knows of views."""
    knows = apps.IDENTIFIER in offered(call.peer.capabilities)
    page = list_page(call, TOOLS, call.params.get("cursor"), () if knows else only_for_views)
    return {**page, "cacheScope": "private"} if only_for_views else page


def by_own_name(name: str, backends: Collection[Backend], view: View) -> Entry | None:
    """The tool that a view means. It knows nothing of prefixes, and the call does not say whose view it is.

    A tool that is hidden counts as a rival too, or the call could go to a server that it was not meant for.
    """
    having = [backend for backend in backends if name in backend.items.get(TOOLS, ())]
    if len(having) != 1 or not _may_have_apps(having[0]):
        return None
    relayed = (each for each in view.each(TOOLS) if isinstance(each.target, Route))
    ours = (each for each in relayed if (each.target.backend, each.target.key) == (having[0], name))
    return next((entry for entry in ours if apps.for_app(entry.item)), None)
