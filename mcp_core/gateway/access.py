"""Applies the access rules to a gateway's catalog.

Whatever a backend offers, of any kind, is judged as `backend__key`, so a kind that no rule foresaw is hidden
like all else that no rule allows. The hub's views do the hiding; this answers for what they do not cover.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from urllib.parse import unquote

from ..extensions.apps import view_uri
from ..extensions.skills import SKILLS
from ..principal import Principal
from ..protocol.lists import RESOURCES, TEMPLATES, TOOLS
from ..server.call import ServerCall
from ..server.entry import Entry
from ..server.hub import Hub
from ..server.task_methods import unknown_task
from ..wire.codec import Object, member
from .backend import Backend
from .catalog import Catalog
from .claims import MAIN
from .facade import FACADE
from .naming import SEPARATOR, mark, plain_prefix
from .published_list import Route
from .rules import AccessRule, Grant, Verdict

TASK_TOOL = "mcp-sansio/tool"
"""In the `_meta` of a task's stored result: the names by which the rules know its tool."""
_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*:/*)([^?#]*)")
_NO_RULES = Verdict(True)


class Access:
    """Who may see what. With no rules, everybody sees everything, at no cost."""

    def __init__(self, hub: Hub, catalog: Catalog) -> None:
        self.rules: tuple[AccessRule, ...] | None = None
        self._hub = hub
        self._catalog = catalog
        self._grant = Grant((), None)

    def configure(self, rules: tuple[AccessRule, ...] | None) -> None:
        if rules != self.rules:
            self.rules, self._grant = rules, Grant(rules or (), None)
            self._hub.restrict(self.shows)

    def reconsider(self) -> None:
        """A verdict on a view or a skill's file depends on other entries, and some of those have changed."""
        if self.rules is not None and any(c.views or c.roots for c in self._catalog.shared.claims.values()):
            self._hub.restrict(self.shows)

    def shows(self, principal: Principal | None, entry: Entry) -> bool:
        return self.verdict(principal, entry).allowed

    def verdict(self, principal: Principal | None, entry: Entry) -> Verdict:
        if self.rules is None or entry.target is FACADE:
            return _NO_RULES
        if entry.kind is RESOURCES and isinstance(entry.target, Route):
            return self._judge_uri(principal, entry.key, entry.target)
        return self._of(principal).verdict(names_of(entry), aliases_of(entry))

    def allows(self, principal: Principal | None, *names: str, aliases: Sequence[str] = ()) -> bool:
        """Whether something with these names would be allowed, such as a tool that is not listed yet."""
        return self.rules is None or self._of(principal).verdict(names, aliases).allowed

    def permits(self, call: ServerCall) -> bool:
        """Whether a call may reach its target. A method with no entry is judged as `backend__method`."""
        if self.rules is None:
            return True
        if call.entry is not None:
            return self.shows(call.principal, call.entry)
        backend = call.target.backend.spec.name + SEPARATOR if isinstance(call.target, Route) else ""
        return self.allows(call.principal, backend + call.method)

    def task_outcome(self, call: ServerCall, outcome: Object) -> Object:
        """A stored result names its tool, so that any replica can keep it from one who has lost access."""
        result = outcome if call.method == "tasks/result" else outcome.get("result")
        if type(result) is not dict or type(names := member(result, "_meta", TASK_TOOL)) is not list:
            return outcome
        own = [name for name in names if type(name) is str]
        aliases = [str(alias) for each in names if type(each) is list for alias in each]
        if not self.allows(call.principal, *own, aliases=aliases):
            raise unknown_task()
        result = {**result, "_meta": {k: v for k, v in result["_meta"].items() if k != TASK_TOOL}}
        if not result["_meta"]:
            del result["_meta"]
        return result if call.method == "tasks/result" else {**outcome, "result": result}

    def sees(self, principal: Principal | None, backend: Backend) -> bool:
        """Whether the caller sees any of a backend's things, or where it has none, has a rule for them."""
        if self.rules is None:
            return True
        if entries := list(self._catalog.published_by(backend)):
            return any(self.shows(principal, entry) for entry in entries)
        prefix, rules = plain_prefix(backend.spec.name), self._of(principal).rules
        named = (text for _, rule in rules for text in rule.allow.texts if text.startswith(prefix))
        return any(self.allows(principal, name) for name in (prefix + "*", *named))

    def hidden(self, principal: Principal | None, backend: Backend) -> Iterator[Entry]:
        entries = () if self.rules is None else self._catalog.published_by(backend)
        return (entry for entry in entries if not self.shows(principal, entry))

    def route_uri(self, principal: Principal | None, owner: Hashable, uri: str) -> Route | None:
        """Where a URI is served, if this caller may read it."""
        route = self._catalog.route_uri(self._catalog.registry_for(owner), uri)
        if route is None or self.rules is None:
            return route
        return route if self._judge_uri(principal, uri, route).allowed else None

    def hears(self, principal: Principal | None, owner: Hashable, uri: str) -> bool:
        """Whether the caller may be told of an update, by these rules and by any other of the hub's."""
        if self._hub.views is None:
            return True
        view = self._hub.view_of(principal).over(self._catalog.registry_for(owner))
        return bool(self._catalog.route_uri(view, uri) and self.route_uri(principal, owner, uri))

    def _judge_uri(self, principal: Principal | None, uri: str, route: Route) -> Verdict:
        grant, backend, shared = self._of(principal), route.backend, self._catalog.shared
        names, claims = _names(uri, route), self._catalog.claims(shared, backend)
        spellings = [name for key in _spellings(route.key) for name in _names_for(backend, key)]
        listed = route.key in backend.items.get(RESOURCES, ())
        found = None if listed else shared.resolve(uri)
        template = (
            names_of(found[0]) if found and getattr(found[0].target, "backend", None) is backend else []
        )
        if roots := claims.roots_above(route.key):  # A skill's files go with the skill.
            main = Route(backend, roots[-1] + MAIN)
            skill = _names(mark(route.prefix, main.key), main)
            verdict = grant.verdict(skill)
            return grant.verdict([*names, *skill], [*spellings, *template]) if verdict.allowed else verdict
        if route.key in claims.views:  # A view goes with any tool that shows it.
            tools = (e for e in self._catalog.published_by(backend, [TOOLS]) if view_uri(e.item) == uri)
            showing = [name for tool in tools if self.shows(principal, tool) for name in names_of(tool)]
            return grant.verdict([*names, *showing, *template], spellings)
        if listed or template:
            return grant.verdict([*names, *template], spellings)
        # A URI that is in no list could be another spelling of one that is hidden.
        for entry in self._catalog.published_by(backend, (RESOURCES, TEMPLATES, SKILLS)):
            if not (verdict := self.verdict(principal, entry)).allowed:
                return verdict
        return grant.verdict(names, spellings)

    def _of(self, principal: Principal | None) -> Grant:
        """A view asks about many entries in a row, so the last caller's rules are kept."""
        if principal is not self._grant.principal:
            self._grant = Grant(self.rules or (), principal)
        return self._grant


def names_of(entry: Entry) -> list[str]:
    """The names by which a rule can mean an entry."""
    route = entry.target
    return _names(route.original or entry.key, route) if isinstance(route, Route) else [entry.key]


def aliases_of(entry: Entry) -> list[str]:
    """The name that an override gave it. That can get a tool denied or counted, but never allowed."""
    return [entry.key] if isinstance(entry.target, Route) and entry.target.original else []


def task_names(entry: Entry) -> list[object]:
    """Its names, and then any aliases as one list."""
    return [*names_of(entry), aliases] if (aliases := aliases_of(entry)) else [*names_of(entry)]


def _names_for(backend: Backend, key: str) -> list[str]:
    """Those of an item that has no entry, by the backend's own name or URI for it."""
    return _names(key, Route(backend, key))


def _names(published: str, route: Route) -> list[str]:
    backend = route.backend.spec.name
    names = [plain_prefix(backend) + route.key, backend + SEPARATOR + route.key]
    # A backend chooses its own URIs, and must not pass one off as the tool of another.
    if published != route.key or _URI.match(published):
        names.insert(0, published)
    return list(dict.fromkeys(names))


def _spellings(uri: str) -> list[str]:
    """What a backend may take a URI for (RFC 3986, section 6.2.2)."""
    decoded = unquote(uri)
    plain, segments = decoded, list[str]()
    if parts := _URI.match(decoded.replace("\\", "/")):
        for segment in parts[2].split("/"):
            if segment == "..":
                del segments[-1:]
            elif segment not in ("", "."):
                segments.append(segment)
        plain = parts[1].lower() + "/".join(segments)
    slashes = (re.sub(":/+", ":" + "/" * count, plain, count=1) for count in (1, 2, 3))
    return [spelling for spelling in dict.fromkeys((decoded, *slashes)) if spelling != uri]
