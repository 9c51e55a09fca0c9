"""The gateway's instructions to a model, made of those of its backends."""

from collections.abc import Iterable

from .backend import DOWN, Backend
from .naming import plain_prefix

_LONGEST = 20_000
"""The characters kept of each backend's instructions, so that none can make our result too large to send."""


def joined_instructions(backends: Iterable[Backend]) -> str | None:
    """A backend speaks of its tools by its own names for them, so each part says how those are published."""
    parts = []
    for backend in sorted(backends, key=lambda backend: backend.spec.name):
        name, server = backend.spec.name, backend.shared.session.server
        if backend.state is not DOWN and server is not None and server.instructions:
            heading = f"# The server {name}, whose tools and prompts have the prefix {plain_prefix(name)}"
            parts.append(f"{heading}\n\n{server.instructions[:_LONGEST]}")
    return "\n\n".join(parts) or None
