"""One pass over the pages of a list (2026-07-28, server/utilities/pagination)."""

from collections.abc import Callable
from typing import Any

from ..actions import Violation
from ..errors import BadResponse, Misuse
from ..limits import Limits
from ..machine.budget import json_size
from ..protocol.lists import TOOLS, Kind, item_problem
from ..protocol.meta import HINTED, STALE
from ..protocol.routing_headers import DESCRIBED_IN, mirrors
from ..text import excerpt
from ..wire.codec import Object, encode, is_number, member


class Paging:
    """Gathers the good items, and reports each bad one, each repeat, and paging that does not end."""

    def __init__(
        self, kind: Kind, limits: Limits, report: Callable[[Violation], None], headers: bool
    ) -> None:
        self.items: dict[str, Object] = {}
        self.pages = 0
        self.cursor: str | None = None
        """The cursor of the next page, or None after the last."""
        self.cut = False
        """Paging stopped early, so some items may be missing."""
        self.hinted = True
        """Every page says that a result will tell when its call has changed the list."""
        self.stale = False
        """Some page says that the server does not vouch for the list."""
        self.ttl: float | None = None
        self.scope = "public"
        self._kind = kind
        self._limits = limits
        self._report = report
        self._headers = headers
        self._cursors: set[int] = set()
        self._bytes = 0

    def add(self, page: Object) -> None:
        """Raises `BadResponse` if this is no page at all."""
        name, items = self._kind.name, page.get(self._kind.name)
        if items is None and name in page:  # Servers in Go write an empty slice as null.
            self._report(Violation("malformed-result", f"the {name} are null, and were read as none"))
        elif type(items) is not list:
            raise BadResponse(f"the result of {self._kind.method} has no list of {name}")
        items = items or []
        self.pages += 1
        ttl = cache_ttl(page)
        self.ttl = ttl if self.ttl is None else min(self.ttl, ttl)
        if page.get("cacheScope") != "public":
            self.scope = "private"
        self.hinted &= member(page, "_meta", HINTED) is True
        self.stale |= member(page, "_meta", STALE) is True
        repeats = []
        for item in items:
            if len(self.items) >= self._limits.list_items:
                self.cut = True
                break
            if self._kind is TOOLS and type(schema := member(item, "inputSchema")) is dict:
                item = item if schema.get("type") == "object" else self._with_object_schema(item)
            if problem := item_problem(self._kind, item) or self._header_problem(item):
                evidence = excerpt(encode(item))
                self._report(Violation("malformed-item", f"left out of the {name}: {problem}", evidence))
            elif self.items.setdefault(item[self._kind.key], item) is not item:
                repeats.append(item[self._kind.key])
        if repeats:
            evidence = excerpt(encode(repeats))
            self._report(Violation("duplicate-item", f"{len(repeats)} {name} were listed twice", evidence))
        if page.get("nextCursor") is not None:  # Most lists are one page, which need not be measured.
            self._bytes += json_size(items)
        self.cursor = self._next_cursor(page.get("nextCursor"))

    def _with_object_schema(self, tool: Object) -> Object:
        """Arguments are always an object, and many hosts refuse a whole list if a schema does not say so."""
        detail = f'the inputSchema of {excerpt(tool.get("name"))} lacks "type": "object", which was put in'
        self._report(Violation("malformed-item", detail, excerpt(encode(tool))))
        return {**tool, "inputSchema": {**tool["inputSchema"], "type": "object"}}

    def _next_cursor(self, cursor: Any) -> str | None:
        name, limits = self._kind.name, self._limits
        if cursor is None and not self.cut:
            return None
        if len(self.items) >= limits.list_items:
            self.cut, rule, reason = True, "paging-limit", f"the limit list_items is {limits.list_items}"
        elif type(cursor) is not str:
            self.cut, rule, reason = True, "malformed-result", "its nextCursor is not a string"
        elif hash(cursor) in self._cursors:
            rule, reason = "paging-loop", "a cursor came back a second time"
        elif self.pages >= limits.list_pages:
            self.cut, rule, reason = True, "paging-limit", f"the limit list_pages is {limits.list_pages}"
        elif self._bytes >= limits.list_bytes:
            self.cut, rule, reason = True, "paging-limit", f"the limit list_bytes is {limits.list_bytes}"
        else:
            self._cursors.add(hash(cursor))
            return cursor
        self._report(Violation(rule, f"stopped paging the {name}: {reason}", excerpt(cursor or "")))
        return None

    def _header_problem(self, item: Object) -> str | None:
        """Over HTTP, a tool with an invalid `x-mcp-header` is left out (2026-07-28, server/tools)."""
        if self._headers and self._kind.name in DESCRIBED_IN.values():
            try:
                mirrors(item.get("inputSchema"))
            except Misuse as error:
                return f"in the {self._kind.name.removesuffix('s')} {excerpt(item['name'])}, {error}"
        return None


def cache_ttl(result: Object) -> float:
    """`ttlMs` in seconds. If it is missing or negative, the result is stale at once (SEP-2549)."""
    ttl: Any = result.get("ttlMs")
    return max(ttl / 1000, 0.0) if is_number(ttl) else 0.0
