"""The gateway's instructions to a model, made of those of its backends."""

import re
from collections.abc import Iterable, Iterator, Mapping

from ..principal import Principal
from .access import Access
from .backend import Backend
from .naming import plain_prefix
from .pin_file import approves, approves_instructions

_LONGEST = 20_000
"""The characters kept of each backend's instructions, so that none can make our result too large to send."""


def instructions_for(principal: Principal | None, backends: Iterable[Backend], access: Access) -> str | None:
    """Those of the backends that the caller sees, if they are approved and name nothing that is hidden."""
    return under_headings(
        {
            backend.spec.name: text
            for backend in backends
            if (text := backend.instructions)
            and access.sees(principal, backend)
            and approves_instructions(backend.approved, text)
            and not names_any(text, _hidden(principal, backend, access))
        }
    )


def _hidden(principal: Principal | None, backend: Backend, access: Access) -> Iterator[str]:
    yield from (entry.target.key for entry in access.hidden(principal, backend))
    for kind, items in backend.items.items():
        yield from (key for key, item in items.items() if not approves(backend.approved, kind, key, item))


def names_any(text: str, keys: Iterable[str]) -> bool:
    """Whether one of them stands in the text as a word of its own, or behind a backend's prefix."""
    return any(key in text and re.search(rf"(?:(?<!\w)|(?<=__)){re.escape(key)}(?!\w)", text) for key in keys)


def under_headings(instructions: Mapping[str, str | None]) -> str | None:
    """A server speaks of its tools by its own names for them, so each part says how those are published."""
    parts = []
    for name, text in sorted(instructions.items()):
        if text:
            heading = f"# The server {name}, whose tools and prompts have the prefix {plain_prefix(name)}"
            parts.append(f"{heading}\n\n{text[:_LONGEST]}")
    return "\n\n".join(parts) or None
