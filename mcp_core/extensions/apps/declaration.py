"""How a host says that it can show views (SEP-1865, Capability Negotiation)."""

from collections.abc import Mapping
from typing import Any

IDENTIFIER = "io.modelcontextprotocol/ui"
MIME_TYPE = "text/html;profile=mcp-app"
SUPPORT: dict[str, dict[str, Any]] = {IDENTIFIER: {"mimeTypes": [MIME_TYPE]}}
"""What a host passes as a client's `extensions`."""


def supported(extensions: Mapping[str, Any]) -> bool:
    """Whether a client that has declared these extensions shows HTML views."""
    match extensions.get(IDENTIFIER):
        case {"mimeTypes": list(types)}:
            return MIME_TYPE in types
    return False
