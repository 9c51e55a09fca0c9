"""HTTP headers as the bindings read them: names in lower case, values as Latin-1 text."""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

JSON = "application/json"
SSE = "text/event-stream"
SESSION_ID = "mcp-session-id"
PROTOCOL_VERSION = "mcp-protocol-version"

Headers: TypeAlias = dict[str, str]


def gather(pairs: Iterable[tuple[str, str]]) -> tuple[Headers, set[str]]:
    """The headers, with repeated ones joined by commas, and the names that were repeated."""
    headers: Headers = {}
    repeated = set()
    for name, value in pairs:
        name, value = name.lower(), value.strip(" \t")
        if name in headers:
            repeated.add(name)
            value = f"{headers[name]}, {value}"
        headers[name] = value
    return headers, repeated


def from_bytes(pairs: Iterable[tuple[bytes, bytes]]) -> list[tuple[str, str]]:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in pairs]


def media_type(headers: Headers) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


class Accept(NamedTuple):
    """Which kinds of response a request's Accept header allows."""

    json: bool
    sse: bool
    wants_sse: bool
    """Prefer an event stream: the header names that type itself, or does not allow JSON."""


@functools.lru_cache(64)
def parse_accept(header: str) -> Accept:
    """The most specific media range decides, as in RFC 9110, section 12.5.1. No header accepts anything."""
    allowed = {}
    unquoted = re.sub(r'"(?:[^"\\]|\\.)*+"?', '""', header) if '"' in header else header
    for item in (unquoted.lower() or "*/*").split(","):
        media_range, *parameters = (part.strip() for part in item.split(";"))
        allowed[media_range] = not any(
            part.startswith("q=") and not part[2:].strip("0.") for part in parameters
        )

    def accepts(kind: str) -> bool:
        ranges = (kind, f"{kind.partition('/')[0]}/*", "*/*")
        return next((allowed[media_range] for media_range in ranges if media_range in allowed), False)

    json, sse = accepts(JSON), accepts(SSE)
    return Accept(json, sse, sse and (SSE in allowed or not json))
