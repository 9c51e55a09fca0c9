"""The two methods of the Skills extension, answered for all backends (SEP-2640).

Skills are listed as tools are, and their files are read as any resource is.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote

from ..errors import INTERNAL_ERROR, INVALID_PARAMS, CallError, Misuse, ProtocolError, RemoteError
from ..extensions.skills import GET, IDENTIFIER, READ_DIRECTORY, SKILLS, Skill, directory
from ..extensions.skills.serving import DIRECTORY
from ..protocol.extensions import offered
from ..protocol.lists import RESOURCES, ancestors
from ..server.call import RUNNING, ServerCall
from ..server.entry import Entry
from ..server.hub import Hub
from ..server.registry import Registry, View
from ..server.results import with_cache_hints
from ..text import excerpt
from ..wire.codec import Object, member
from ..wire.params import string_param
from .backend import Backend
from .catalog import Catalog
from .claims import MAIN
from .clients import owner_of
from .connection import Connection, after
from .naming import mark
from .pin_file import approves
from .published_list import Route
from .relay import conclude


def skill_settings(connection: Connection) -> Object | None:
    return offered(connection.session.capabilities).get(IDENTIFIER)


class Skills:
    """Is the target of both methods. Whatever it answers has been through the caller's view."""

    def __init__(
        self, hub: Hub, backends: Mapping[str, Backend], catalog: Catalog, publish: Callable[[], None]
    ) -> None:
        self._hub = hub
        self._backends = backends
        self._catalog = catalog
        self._publish = publish

    def invoke(self, call: ServerCall) -> None:
        self._step(call, self._get if call.method == GET else self._read_directory)

    def _step(self, call: ServerCall, step: Callable[[ServerCall, str], Object | None]) -> None:
        """A step gives the result, or None if it has left the rest to a later one."""
        try:
            if call.phase is RUNNING and (result := step(call, string_param(call.params, "uri"))) is not None:
                conclude(call, with_cache_hints(call, {**result, "ttlMs": 0, "cacheScope": "private"}))
        except ProtocolError as refusal:
            conclude(call, refusal)
        except Misuse as error:  # A backend's answer may be too large to pass on.
            conclude(call, ProtocolError(INTERNAL_ERROR, str(error)))

    # skills/get always asks the backend, since it is how a client recovers from an entry that is stale.

    def _get(self, call: ServerCall, uri: str) -> None:
        if self._catalog.claimant(view := self._view(call), uri):
            routes = [route] if (route := self._catalog.route_uri(view, uri)) else []
        else:  # A server may have skills that it does not list.
            routes = [
                Route(each, uri) for _, each in sorted(self._backends.items()) if each.spec.permits(uri)
            ]
        routes = [each for each in routes if skill_settings(self._connection(call, each)) is not None]
        self._ask(call, GET, routes, {}, self._got)

    def _got(self, answers: dict[Route, Object], call: ServerCall, uri: str) -> Object:
        for route, answer in answers.items():
            try:
                skill = Skill.from_wire(answer.get("skill"))
            except ValueError as error:
                raise ProtocolError(INTERNAL_ERROR, route.backend.explain(str(error))) from None
            if skill.uri != route.key or not approves(
                route.backend.approved, SKILLS, skill.uri, answer["skill"]
            ):
                continue
            if self._catalog.note_skill(route.backend, skill.uri):
                self._publish()
            # It is routed again, now that it is known to be a skill.
            view = self._view(call)
            if (found := self._catalog.route_uri(view, uri)) and found.backend is route.backend:
                item = self._catalog.claims(view, route.backend).skill(route.backend.spec, answer["skill"])
                if self._shows(call, Entry(SKILLS, item, found, checked=False, limits=self._hub.limits)):
                    return {"skill": _under(found, item, uri)}
        raise ProtocolError(INVALID_PARAMS, f"No skill is served at {excerpt(uri)}")

    # A directory is asked of its backend, or is made from the manifests if that does not offer the method.

    def _read_directory(self, call: ServerCall, uri: str) -> Object | None:
        view = self._view(call)
        route = self._catalog.route_uri(view, uri)
        if route and member(skill_settings(self._connection(call, route)), "directoryRead") is True:
            cursor = {"cursor": call.params["cursor"]} if "cursor" in call.params else {}
            self._ask(call, READ_DIRECTORY, [route], cursor, self._got_directory)
            return None
        manifests = (entry.item["resources"] for entry in view.each(SKILLS))
        uris = (file["uri"] for files in manifests if files != "dynamic" for file in files)
        below = (each for each in uris if each.startswith(f"{uri}/") and self._readable(call, view, each))
        return directory(uri, (_resource(view, each) for each in below))

    def _got_directory(self, answers: dict[Route, Object], call: ServerCall, uri: str) -> Object:
        view = self._view(call)
        for route, answer in answers.items():
            given = answer.get("resources")
            named = (
                [each for each in given if type(member(each, "uri")) is str] if type(given) is list else []
            )
            inside = (route.marked(each) for each in named if each["uri"].startswith(f"{route.key}/"))
            more = {"nextCursor": answer["nextCursor"]} if type(answer.get("nextCursor")) is str else {}
            shown = [each for each in inside if self._lists(call, view, each)]
            if shown or more or (not named and self._lists(call, view, {"uri": uri, "mimeType": DIRECTORY})):
                return {"resources": shown, **more}
        raise ProtocolError(INVALID_PARAMS, f"No directory is served at {excerpt(uri)}")

    def _ask(self, call: ServerCall, method: str, routes: list[Route], params: Object, then: Any) -> None:
        """Go on with the answers of the backends that have the URI. If none has, report one that failed."""
        now, timeout = self._hub.agenda.now, self._hub.limits.backend_wait
        routes = [route for route in routes if self._shows(call, _file(route))]
        if dormant := [route.backend for route in routes if route.backend.dormant]:
            for backend in dormant:
                backend.wake()
            dormant[0].waiting[call] = functools.partial(self.invoke, call)
            return
        calls = {
            route: session.request(method, {**params, "uri": route.key}, now=now, timeout=timeout)
            for route in routes
            if not (session := self._connection(call, route).session).closed
        }
        for route in calls:
            self._connection(call, route).used_at = now

        def answered(call: ServerCall, uri: str) -> Object:
            answers = {route: each.outcome for route, each in calls.items() if type(each.outcome) is dict}
            for route, each in () if answers else calls.items():
                unknown = isinstance(each.outcome, RemoteError) and each.outcome.code != INTERNAL_ERROR
                if isinstance(each.outcome, CallError) and not unknown:
                    raise ProtocolError(INTERNAL_ERROR, route.backend.explain(each.outcome))
            result: Object = then(answers, call, uri)
            return result

        after(list(calls.values()), functools.partial(self._step, call, answered))

    def _connection(self, call: ServerCall, route: Route) -> Connection:
        backend: Backend = route.backend
        return backend.own.get(owner_of(call), backend.shared)

    def _view(self, call: ServerCall) -> View:
        return self._hub.view_of(call.principal).over(self._catalog.registry_for(owner_of(call)))

    def _lists(self, call: ServerCall, view: View, child: Object) -> bool:
        """No rule knows of directories, so one is shown with the skill that it is in."""
        uri = child["uri"]
        if child.get("mimeType") == DIRECTORY and any(view.get(SKILLS, up + MAIN) for up in ancestors(uri)):
            return self._catalog.route_uri(view, uri) is not None
        return self._readable(call, view, uri)

    def _readable(self, call: ServerCall, view: View, uri: str) -> bool:
        if (route := self._catalog.route_uri(view, uri)) is None:
            return False
        return self._shows(call, Entry(RESOURCES, _resource(view, uri), route, checked=False))

    def _shows(self, call: ServerCall, entry: Entry) -> bool:
        """Any rule is asked about what is in no list, as about what is."""
        alone = Registry()
        alone.put(entry)
        return self._hub.view_of(call.principal).over(alone).shows(entry)


def _file(route: Route) -> Entry:
    """A backend is asked only about what the caller may see, or its error would tell that it is there."""
    return Entry(RESOURCES, {"uri": mark(route.prefix, route.key), "name": "unlisted"}, route, checked=False)


def _resource(view: View, uri: str) -> Object:
    listed = view.get(RESOURCES, uri)
    return listed.item if listed else {"uri": uri, "name": unquote(uri.rpartition("/")[2])}


def _under(route: Route, item: Object, uri: str) -> Object:
    """A marked URI goes on working once the clash is over, and then the entry must still have it."""
    if item["uri"] == uri:
        return item
    files = (
        item["resources"] if item["resources"] == "dynamic" else list(map(route.marked, item["resources"]))
    )
    return {**item, "uri": uri, "resources": files}
