"""What a gateway is told about one backend."""

import fnmatch
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

import attrs

from ..bindings.pipe_client import ClientBinding, PipeClient
from ..limits import Limits
from ..machine.agenda import Agenda

_APPLIED_IN_PLACE = ("allow", "deny", "secrets", "lazy", "overrides")


@attrs.frozen
class Override:
    """What to publish for one tool in the place of its own. The `name` goes behind the backend's prefix."""

    name: str | None = None
    description: str | None = None


class Origin(NamedTuple):
    """An item's `own` name, the one that clients would see without a rename, and the filters' verdict."""

    own: str
    original: str
    permitted: bool


@attrs.frozen(kw_only=True)
class BackendSpec:
    """A backend has a `url`, or else an `address` that the driver knows how to open as a pipe.

    `allow` and `deny` are shell patterns for the backend's own names and URIs. With `isolated`, each client
    gets a connection of its own. A `lazy` backend is stopped while it is idle. `revisions` are those to speak
    to it, or None for all. `overrides` are by the backend's own names for its tools. No message of the
    gateway's repeats any of the `secrets`.
    """

    name: str
    address: Any = attrs.field(default=None, repr=False)
    url: str | None = attrs.field(default=None, repr=False)
    headers: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    proxies: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    isolated: bool = False
    lazy: bool = False
    revisions: tuple[str, ...] | None = None
    allow: tuple[str, ...] = ("*",)
    deny: tuple[str, ...] = ()
    overrides: Mapping[str, Override] = attrs.field(factory=dict)
    secrets: tuple[str, ...] = attrs.field(default=(), repr=False)

    def connects_like(self, other: "BackendSpec") -> bool:
        return attrs.evolve(self, **{name: getattr(other, name) for name in _APPLIED_IN_PLACE}) == other

    def binding(self, agenda: Agenda, limits: Limits) -> ClientBinding:
        """Raises `Misuse` for a URL, header or proxy that cannot be used."""
        if self.url is None:
            return PipeClient(self.address, agenda)
        from ..bindings.http_client.choice import binding_for_url

        return binding_for_url(self.url, self.headers, proxies=self.proxies, limits=limits, agenda=agenda)

    @property
    def new_names(self) -> dict[str, str]:
        """Those of the tools that are renamed, by their own."""
        return {own: to.name for own, to in self.overrides.items() if to.name and to.name != own}

    def tool_called(self, name: str) -> str:
        """The backend's own name for the tool that has this one behind its prefix."""
        return next((own for own, new in self.new_names.items() if new == name), name)

    def trace_back(self, published: str, alias: str, *, is_tool: bool) -> Origin:
        """What lies behind a name that may be in no list. `alias` is the part behind the backend's prefix."""
        own = self.tool_called(alias) if is_tool else alias
        original = published.removesuffix(alias) + own
        return Origin(own, original, self.permits(own, original) and not self.denies(alias, published))

    @property
    def filters(self) -> bool:
        return bool(self.deny) or "*" not in self.allow

    def permits(self, *names: str) -> bool:
        """Whether the patterns allow an item. `names` are its own name and the one that clients see."""
        return _matches(self.allow, names) and not self.denies(*names)

    def denies(self, *names: str) -> bool:
        return bool(self.deny) and _matches(self.deny, (*names, *map(unquote, names)))


def _matches(patterns: tuple[str, ...], names: tuple[str, ...]) -> bool:
    return any(
        name == pattern or fnmatch.fnmatchcase(name, pattern) for pattern in patterns for name in names
    )
