"""The checks of a server that declares the Skills extension (SEP-2640)."""

import contextlib

from ..errors import INVALID_PARAMS, CallError, Misuse, RemoteError
from ..extensions.skills import GET, IDENTIFIER, READ_DIRECTORY, SKILLS, Skill, SkillMismatch, extension
from ..extensions.skills.serving import check_fields, check_size
from ..protocol.extensions import offered
from ..wire.codec import member
from .strict import quote
from .visit import Script, Visit

_SKILLS, _FILES = 10, 5
"""How many skills are fetched, and how many files of each."""


def check_skills(visit: Visit) -> Script[list[str]]:
    """Every entry is checked, and the first few against what is served. It gives what it has tried."""
    session = visit.session
    if (settings := offered(session.capabilities).get(IDENTIFIER)) is None:
        return []
    if session.capabilities.get("resources") is None:
        detail = "it has skills, and does not declare resources"
        visit.violate("undeclared-capability", detail, quote(session.capabilities))
    session.add_extension(extension(), now=visit.now, declare=False)
    first, unknown, listing = yield from visit.finish(
        visit.request(SKILLS.method),  # The session would take a missing method for an empty list.
        visit.request(GET, {"uri": "skill://no-such-skill/SKILL.md"}),
        session.read_list(SKILLS.name, now=visit.now),
    )
    if isinstance(first, CallError):
        _dead(visit, SKILLS.method, first)
    if not isinstance(unknown, RemoteError) or unknown.code != INVALID_PARAMS:
        visit.violate("bad-skill", f"{GET} of an unknown skill did not give the error -32602", str(unknown))
    skills = []
    for item in member(listing, SKILLS.name) or ():
        try:
            skill = Skill.from_wire(item)
            check_fields(skill.frontmatter, skill.name)
            sizes = [size for _, size in (skill.files or {}).values()]
            check_size(len(sizes), sum(sizes))
            skills.append(skill)
        except ValueError as error:
            visit.violate("bad-skill", str(error), quote(item))
    for skill in skills[:_SKILLS]:
        if not visit.lost:
            yield from _check_served(visit, skill, directories=settings.get("directoryRead") is True)
    return [f"skills ({len(skills)})"]


def _check_served(visit: Visit, skill: Skill, *, directories: bool) -> Script[None]:
    uris = list(dict.fromkeys((skill.uri, *(skill.files or ()))))[:_FILES]
    requests = [(GET, skill.uri), *(("resources/read", uri) for uri in uris)]
    requests += [(READ_DIRECTORY, skill.root)] if directories else []
    outcomes = yield from visit.finish(*(visit.request(method, {"uri": uri}) for method, uri in requests))
    for (method, uri), outcome in zip(requests, outcomes, strict=True):
        if isinstance(outcome, CallError):
            _dead(visit, f"{method} of {quote(uri)}", outcome)
        elif method == GET:
            try:
                same = Skill.from_wire(outcome.get("skill")) == skill
            except ValueError:
                same = False
            if not same:
                visit.violate("bad-skill", f"{GET} and the list differ on {quote(uri)}", quote(outcome))
        elif method != READ_DIRECTORY:
            try:
                with contextlib.suppress(Misuse):  # With no YAML library, the digest has still been checked.
                    skill.verify(uri, outcome)
            except SkillMismatch as error:
                visit.violate("bad-skill", str(error), quote(outcome))


def _dead(visit: Visit, request: str, error: CallError) -> None:
    if not visit.lost:
        visit.violate("dead-capability", f"skills are declared, and {request} failed", str(error))
