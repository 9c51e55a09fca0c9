"""The gateway's instructions to a model, made of those of its backends."""

from collections.abc import Iterable, Mapping

from .backend import DOWN, Backend
from .naming import plain_prefix

_LONGEST = 20_000
"""The characters kept of each backend's instructions, so that none can make our result too large to send."""


def joined_instructions(backends: Iterable[Backend]) -> str | None:
    servers = {each.spec.name: each.shared.session.server for each in backends if each.state is not DOWN}
    return under_headings({name: server.instructions for name, server in servers.items() if server})


def under_headings(instructions: Mapping[str, str | None]) -> str | None:
    """A server speaks of its tools by its own names for them, so each part says how those are published."""
    parts = []
    for name, text in sorted(instructions.items()):
        if text:
            heading = f"# The server {name}, whose tools and prompts have the prefix {plain_prefix(name)}"
            parts.append(f"{heading}\n\n{text[:_LONGEST]}")
    return "\n\n".join(parts) or None
