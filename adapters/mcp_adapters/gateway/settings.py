"""The settings under the key `gateway`. That key is ours, so whatever is not understood is an error."""

import difflib
import math
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from mcp_core import Limits
from mcp_core.gateway.rules import AccessRule, Callers, Patterns, Policy, Rate

from ..limit_values import limit_value
from .document import ConfigError, Members, Unreadable, parse, read_file
from .fields import quoted

_KEY = "gateway"
_SECTIONS = ("access", "rates", "limits", "audit")
_CONDITIONS = ("subject", "scope", "issuer", "client_id")
_CALLERS = (*_CONDITIONS, "claim")


@attrs.frozen
class Settings:
    """A gateway's policy, and the fields of `Limits` that its operator has set."""

    policy: Policy
    limits: dict[str, float] = attrs.field(factory=dict)


def load_settings(path: Path, limits: Limits) -> Any:
    """The document in a second file."""
    try:
        return parse(read_file(path, limits.message_bytes), path.suffix.lower())
    except Unreadable:
        raise
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def read_settings(config: Mapping[str, Any], *second: Any) -> Settings:
    """Read them from the configuration, or from the `second` file if there is one. Raises `ConfigError`."""
    _refuse_misplaced(config)
    document = second[0] if second else config
    if second:
        if _KEY in config:
            raise ConfigError('"gateway" is in the configuration too; keep the settings in one file')
        if _KEY not in _object(document, "the file of settings", (_KEY, "$schema")):
            raise ConfigError('the file of settings has no "gateway"')
    if isinstance(document, Members) and _KEY in document.repeated:
        raise ConfigError('"gateway" is given twice')
    given = _object(document.get(_KEY, {}), '"gateway"', _SECTIONS)
    audit = _object(given.get("audit", {}), '"audit"', ("arguments",))
    policy = Policy(
        access=tuple(_rule(*each) for each in _listed(given, "access")) if "access" in given else None,
        rates=tuple(_rate(*each) for each in _listed(given, "rates")),
        audit_arguments=_flag(audit, "arguments", '"audit"'),
    )
    try:
        limits = _object(given.get("limits", {}), '"limits"').items()
        return Settings(policy, {name: limit_value(name, value) for name, value in limits})
    except ValueError as error:
        raise ConfigError(f'in "limits", {error}') from None


def _refuse_misplaced(config: Mapping[str, Any]) -> None:
    """Rules that nobody reads would leave the gateway open."""
    for key, value in config.items():
        misspelled = key != _KEY and difflib.get_close_matches(str(key).lower(), [_KEY], cutoff=0.7)
        if misspelled and isinstance(value, Mapping) and value.keys() & _SECTIONS:
            raise ConfigError(f'{quoted(key)} must be spelled "gateway"')
        loose = str(key).removeprefix("gateway.") in ("access", "rates") and isinstance(value, list)
        if loose and any(isinstance(v, Mapping) and v.keys() & {"allow", "deny", "calls"} for v in value):
            raise ConfigError(f'{quoted(key)} belongs inside "gateway"')


def _rule(value: Any, where: str) -> AccessRule:
    given = _object(value, where, (*_CALLERS, "allow", "deny"))
    if not given.keys() & {"allow", "deny"}:
        raise ConfigError(f'{where} needs "allow" or "deny"')
    allow, deny = (_names(given.get(key, []), f'"{key}" in {where}') for key in ("allow", "deny"))
    return AccessRule(_callers(given, where), allow, deny)


def _rate(value: Any, where: str) -> Rate:
    given = _object(value, where, (*_CALLERS, "tools", "calls", "seconds", "together"))
    calls, seconds = (_number(given.get(key), f'"{key}" in {where}') for key in ("calls", "seconds"))
    if not calls.is_integer():
        raise ConfigError(f'"calls" in {where} must be a whole number')
    tools = _names(given.get("tools", "*"), f'"tools" in {where}')
    return Rate(int(calls), seconds, _callers(given, where), tools, _flag(given, "together", where))


def _callers(given: Mapping[str, Any], where: str) -> Callers:
    conditions = {key: _patterns(given[key], f'"{key}" in {where}') for key in _CONDITIONS if key in given}
    if "scope" in conditions and any(re.search(r"\s", scope) for scope in conditions["scope"].texts):
        raise ConfigError(f'a scope has no spaces; give "scope" in {where} as a list')
    claims = _object(given.get("claim", {}), f'"claim" in {where}')
    if "claim" in given and not claims:
        raise ConfigError(f'"claim" in {where} is empty; leave it out to mean everybody')
    return Callers(**conditions, claim=tuple(_claims(claims, "", where)))


def _claims(claims: Mapping[str, Any], path: str, where: str) -> Iterator[tuple[str, Patterns]]:
    """TOML makes nested tables of a key with dots."""
    for name, value in claims.items():
        what = f"the claim {quoted(name)} in {where}"
        if isinstance(value, Mapping) and value:
            yield from _claims(_object(value, what), f"{path}{name}.", where)
        else:
            yield f"{path}{name}", _patterns(value, what)


def _names(value: Any, what: str) -> Patterns:
    """As in an entry, one string may hold several."""
    texts = _patterns(value, what).texts
    # A comma between braces is part of a URI template.
    return Patterns(name for text in texts for name in re.split(r"\s*,\s*(?![^{]*\})", text) if name)


def _patterns(value: Any, what: str) -> Patterns:
    texts = []
    for each in value if isinstance(value, list | tuple) else [value]:
        text = str(each).lower() if isinstance(each, bool) else str(each).strip()
        if not isinstance(each, str | int | float) or not text:
            raise ConfigError(f'{what} must be a string or a list of strings, such as ["a", "b"]')
        if "${" in text:
            raise ConfigError(f"{what} holds a variable, and these settings take none")
        texts.append(text)
    return Patterns(texts)


def _object(value: Any, what: str, known: Collection[str] | None = None) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise ConfigError(f"{what} must be an object")
    for key in value:
        if known is not None and key not in known:
            raise ConfigError(f"{what} has {quoted(key)}, which is unknown; it takes {', '.join(known)}")
        if isinstance(value, Members) and key in value.repeated:
            raise ConfigError(f"{what} has {quoted(key)} twice")
    return value


def _listed(given: Mapping[str, Any], key: str) -> list[tuple[Any, str]]:
    if not isinstance(rules := given.get(key, ()), list | tuple):
        raise ConfigError(f'"{key}" must be a list of rules')
    return [(rule, f'rule {at} of "{key}"') for at, rule in enumerate(rules, 1)]


def _number(value: Any, what: str) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not 0 < number < 1e15:
        raise ConfigError(f"{what} must be a number above zero")
    return number


def _flag(given: Mapping[str, Any], key: str, where: str) -> bool:
    word = str(given.get(key, False)).lower()
    if word not in ("true", "false"):
        raise ConfigError(f'"{key}" in {where} must be true or false')
    return word == "true"
