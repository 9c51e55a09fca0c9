"""The table of protocol revisions. Code asks a revision what it has, never how old it is."""

from collections.abc import Iterable
from typing import Literal

import attrs

from .errors import INVALID_PARAMS, RESOURCE_NOT_FOUND, Misuse


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Revision:
    """What one revision of the protocol has."""

    name: str
    stateless: bool = False
    batches: bool = False
    null_ids: bool = True
    """An error whose request is unknown says `"id": null`, as JSON-RPC does, rather than leaving it out."""
    content_types: frozenset[str] = frozenset({"text", "image", "resource"})
    absent_fields: frozenset[str] = frozenset({"title", "icons", "outputSchema", "execution"})
    """Fields of listed items that this revision does not have."""
    structured: Literal["none", "objects", "any"] = "none"
    elicitation: Literal["none", "basic", "modes"] = "none"
    elicitation_ids: bool = False
    """URL elicitations have an id, a completion notice and error -32042."""
    sampling_tools: bool = False
    tasks: Literal["none", "core", "extension"] = "none"
    version_header: bool = False
    """Over HTTP, a server must check MCP-Protocol-Version."""
    primed_streams: bool = False
    """An event stream opens with an id and no data, so that it can be resumed at once (SEP-1699)."""
    not_found_code: int = RESOURCE_NOT_FOUND
    """The error code for a resource that does not exist, which SEP-2164 changed."""

    def __repr__(self) -> str:
        return f"<Revision {self.name}>"


_2024_11 = Revision(name="2024-11-05")
_2025_03 = attrs.evolve(
    _2024_11, name="2025-03-26", batches=True, content_types=_2024_11.content_types | {"audio"}
)
_2025_06 = attrs.evolve(
    _2025_03,
    name="2025-06-18",
    batches=False,
    content_types=_2025_03.content_types | {"resource_link"},
    absent_fields=frozenset({"icons", "execution"}),
    structured="objects",
    elicitation="basic",
    version_header=True,
)
_2025_11 = attrs.evolve(
    _2025_06,
    name="2025-11-25",
    null_ids=False,
    absent_fields=frozenset(),
    elicitation="modes",
    elicitation_ids=True,
    sampling_tools=True,
    tasks="core",
    primed_streams=True,
)
_2026_07 = attrs.evolve(
    _2025_11,
    name="2026-07-28",
    stateless=True,
    absent_fields=frozenset({"execution"}),
    structured="any",
    elicitation_ids=False,
    tasks="extension",
    primed_streams=False,
    not_found_code=INVALID_PARAMS,
)

REVISIONS = {revision.name: revision for revision in (_2026_07, _2025_11, _2025_06, _2025_03, _2024_11)}
"""Every revision by its name, newest first."""

PLAIN_JSON_RPC = _2024_11
"""The form in which to answer a peer that has not named a revision yet."""


def select(names: Iterable[str] | None) -> dict[str, Revision]:
    """The named revisions, newest first; all of them for None."""
    if names is None:
        return REVISIONS
    wanted = {names} if isinstance(names, str) else set(names)
    if not wanted or not wanted <= REVISIONS.keys():
        raise Misuse(f"revisions must be some of {', '.join(REVISIONS)}, not {sorted(wanted)}")
    return {name: revision for name, revision in REVISIONS.items() if name in wanted}


def newest(revisions: Iterable[Revision], *, stateless: bool) -> Revision | None:
    return next((revision for revision in revisions if revision.stateless is stateless), None)
