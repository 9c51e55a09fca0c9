"""An operator's rules about callers: what each may see, and how often it may call."""

from __future__ import annotations

import fnmatch
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import attrs

from ..principal import Principal
from ..wire.codec import member


def _as_tuple(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(texts)


@attrs.frozen
class Patterns:
    """Shell patterns. Each also matches its own text, since a name may have brackets in it."""

    texts: tuple[str, ...] = attrs.field(default=(), converter=_as_tuple)
    _each: tuple[re.Pattern[str], ...] = attrs.field(init=False, eq=False, repr=False)

    @_each.default
    def _compile(self) -> tuple[re.Pattern[str], ...]:
        return tuple(re.compile(rf"{re.escape(text)}\Z|{fnmatch.translate(text)}") for text in self.texts)

    def first(self, names: Sequence[str]) -> str | None:
        """The first pattern that matches any of the names."""
        for text, pattern in zip(self.texts, self._each, strict=True):
            if any(map(pattern.match, names)):
                return text
        return None


@attrs.frozen(kw_only=True)
class Callers:
    """Those who meet every condition that is given, by any one of its patterns. With none, everybody."""

    subject: Patterns | None = None
    scope: Patterns | None = None
    issuer: Patterns | None = None
    client_id: Patterns | None = None
    claim: tuple[tuple[str, Patterns], ...] = ()
    """Each claim's name, or its path with dots. A claim that is a list needs one member that matches."""

    def include(self, principal: Principal | None) -> bool:
        if principal is None:
            return self == EVERYBODY
        conditions = [
            (self.subject, [principal.subject]),
            (self.scope, list(principal.scopes)),
            (self.issuer, [principal.issuer]),
            (self.client_id, [principal.client_id]),
            *((patterns, _claimed(principal.claims, name)) for name, patterns in self.claim),
        ]
        return all(patterns is None or patterns.first(values) is not None for patterns, values in conditions)


EVERYBODY = Callers()


def _claimed(claims: dict[str, Any], name: str) -> list[str]:
    value = claims[name] if name in claims else member(claims, *name.split("."))
    values = value if isinstance(value, list | tuple | set | frozenset) else [value]
    return [v if isinstance(v, str) else json.dumps(v) for v in values if isinstance(v, str | int | float)]


@attrs.frozen
class AccessRule:
    """What some callers may see, and what they may not whatever any rule allows."""

    callers: Callers = EVERYBODY
    allow: Patterns = Patterns()
    deny: Patterns = Patterns()


@attrs.frozen
class Rate:
    """Each of the callers may make so many `calls` in any `seconds`: to each tool, or to all `together`."""

    calls: int
    seconds: float
    callers: Callers = EVERYBODY
    tools: Patterns = Patterns(("*",))
    together: bool = False


@attrs.frozen(kw_only=True)
class Policy:
    """What an operator has laid down. With `access`, a caller sees only what some rule allows it."""

    access: tuple[AccessRule, ...] | None = None
    rates: tuple[Rate, ...] = ()
    audit_arguments: bool = False


OPEN = Policy()


class Verdict(NamedTuple):
    """Whether something is allowed, with the number of the rule that says so and its pattern, if any does."""

    allowed: bool
    rule: int | None = None
    pattern: str | None = None


class Grant:
    """The access rules that apply to one caller."""

    def __init__(self, rules: Iterable[AccessRule], principal: Principal | None) -> None:
        self.principal = principal
        self.rules = [(at, rule) for at, rule in enumerate(rules, 1) if rule.callers.include(principal)]

    def verdict(self, names: Sequence[str], spellings: Sequence[str] = ()) -> Verdict:
        """Judge one thing by all its `names`. Its other `spellings` can get it denied, but not allowed."""
        for number, rule in self.rules:
            if (pattern := rule.deny.first((*names, *spellings))) is not None:
                return Verdict(False, number, pattern)
        for number, rule in self.rules:
            if (pattern := rule.allow.first(names)) is not None:
                return Verdict(True, number, pattern)
        return Verdict(False)
