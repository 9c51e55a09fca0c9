"""Whatever a host's file says to keep a server or a tool from being used.

Each such setting is honoured. One that cannot be read or honoured raises `ConfigError`, and its server does
not run. Asking the user before a call is left to the host in front of the gateway.
"""

import fnmatch
import glob
import itertools
import operator
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs

from mcp_core.gateway import BackendSpec
from mcp_core.gateway.naming import SEPARATOR, plain_prefix

from .document import ConfigError, Members, Number
from .fields import FLAGS, Fields, quoted
from .hosts import HostFile, setting

_ALL = ("*",)
_MEANINGS = {
    "allow": "allow allowlist allowtools allowedtools includetools includedtools enabledtools whitelist",
    "deny": "deny denylist denytools deniedtools excludetools excludedtools disabledtools disallowedtools "
    "blockedtools blocklist blacklist",
    "disabled": "disabled",
    "enabled": "enabled isactive",
    "isolated": "isolated",
    "tools": "tools",
    "sandbox": "sandbox sandboxenabled",
    "elsewhere": "environmentid experimentalenvironment",
    "partly hidden": "omittoolsfrom",
}
_MEANING = {spelling: meaning for meaning, spellings in _MEANINGS.items() for spelling in spellings.split()}
"""The keys of an entry that restrict, in lower case and without punctuation."""
_ADMITS = "allow(?:ed)?|included?|enabled?|permit(?:ted)?|expose|only|white"
_WITHHOLDS = "den(?:y|ied)|block(?:ed)?|excluded?|disabled?|disallow(?:ed)?|forbid(?:den)?|hid(?:e|den)|black"
_ITEMS = "(?:tool|prompt|resource|tag)s?|names?|list"
_CHOOSES_ITEMS = re.compile(
    rf"(?:{_ITEMS})*(?:({_ADMITS})|{_WITHHOLDS}|filter(?:s|ed)?|restrict(?:ed|ions)?)(?:{_ITEMS}|only)*"
)
"""A whole key that says which tools or other items to offer, such as `toolFilter` or `hidden_prompts`.

One that is about anything else, such as `allowedDirectories` or `blockSize`, means nothing to a host either.
"""
_CONFINES = re.compile(r"readonly(?:mode|tools)?|(?:use|enable)?sandbox(?:ed|mode|policy|profile)?")
_POLICIES = ("permission", "permissions", "toolpermissions", "policy", "toolpolicy", "access", "security")
"""These restrict only if something in them does."""


@attrs.frozen
class Restrictions:
    """The patterns for what one server may publish, and whether each client gets its own."""

    allow: tuple[str, ...] = _ALL
    deny: tuple[str, ...] = ()
    isolated: bool = False

    def on(self, spec: BackendSpec) -> BackendSpec:
        return attrs.evolve(spec, allow=self.allow, deny=self.deny, isolated=self.isolated)

    def __and__(self, other: "Restrictions") -> "Restrictions":
        both = [*_within(self.allow, other.allow), *_within(other.allow, self.allow)]
        return Restrictions(
            tuple(dict.fromkeys(both)), self.deny + other.deny, self.isolated or other.isolated
        )


def _within(patterns: tuple[str, ...], others: tuple[str, ...]) -> Iterator[str]:
    """Those that `others` surely allow too. Two patterns that only overlap allow nothing."""
    for pattern in patterns:
        named = not glob.has_magic(pattern) and any(fnmatch.fnmatchcase(pattern, each) for each in others)
        if named or pattern in others or "*" in others:
            yield pattern


# In an entry.


def is_restriction(key: str) -> bool:
    return _bare(key) in _MEANING


def refuse_if_restrictive(key: str, value: Any) -> None:
    """For a key that we do not know. It may be a misspelt restriction, or one of another host's."""
    meant = _misspelt(_bare(key), value)
    if meant or _restricts(_bare(key), value):
        hint = f'did you mean "{meant}"?' if meant else 'use "allow" or "deny", or remove it'
        raise ConfigError(f"{quoted(key)} looks like a restriction, which the gateway does not know ({hint})")


def _misspelt(bare: str, value: Any) -> str | None:
    """The restriction that is one slip away, if this value would restrict something there."""
    names, flag = isinstance(value, list | tuple | str) and _flag(value) is None, _flag(value)
    effective = {"allow": names, "deny": names and bool(value), "enabled": flag is False}
    effective |= dict.fromkeys(("disabled", "isolated", "sandbox"), flag is True)
    close = (meaning for spelling, meaning in _MEANING.items() if _one_slip(bare, spelling))
    return next(filter(effective.get, close), None)


def _one_slip(word: str, other: str) -> bool:
    """Whether a letter is missing, added or wrong, or two have changed places."""
    at = sum(itertools.takewhile(bool, map(operator.eq, word, other)))
    a, b = word[at:], other[at:]
    return a[1:] in (b, b[1:]) or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])


def _restricts(bare: str, value: Any) -> bool:
    if bare in _POLICIES:
        inner = value.items() if isinstance(value, Mapping) else ()
        says_so = isinstance(value, str) and _bare(value) in ("readonly", "deny")
        return says_so or any(is_restriction(key) or _restricts(_bare(key), each) for key, each in inner)
    chooses = _CHOOSES_ITEMS.fullmatch(bare)
    if chooses and chooses[1] and "only" not in bare:
        return _flag(value) is not True  # An empty list of what to allow restricts too.
    if chooses and chooses[1] and isinstance(value, list | tuple):
        return True
    return bool((chooses or _CONFINES.fullmatch(bare)) and value and _flag(value) is not False)


def _flag(value: Any) -> bool | None:
    return FLAGS.get(str(value).strip().lower()) if isinstance(value, str | int) else None


def is_off(fields: Fields) -> bool:
    off = any(fields.flag(key, False) for key in _keys(fields, "disabled"))
    return off or not all(fields.flag(key, True) for key in _keys(fields, "enabled"))


def entry_restrictions(entry: Mapping[str, Any], fields: Fields) -> Restrictions:
    for key in entry.repeated if isinstance(entry, Members) else ():
        if is_restriction(key):
            raise ConfigError(f"{quoted(key)} is given more than once; make them one")
    _refuse_confinement(fields)
    allow = [pattern for key in _keys(fields, "allow") for pattern in _patterns(fields, key)]
    # Gemini CLI takes `name(arguments)` for the name.
    allow += [pattern.partition("(")[0] for pattern in allow if re.fullmatch(r"[\w.-]+\(.*", pattern)]
    found = Restrictions(
        tuple(allow) if _keys(fields, "allow") else _ALL,
        tuple(pattern for key in _keys(fields, "deny") for pattern in _patterns(fields, key)),
        any(fields.flag(key, False) for key in _keys(fields, "isolated")),
    )
    for key in _keys(fields, "tools"):
        tools = fields.raw[key]
        if isinstance(tools, list | tuple) and tools and all(isinstance(each, Mapping) for each in tools):
            tools = {str(each.get("name", "*")): each for each in tools}  # As directories describe them.
        if isinstance(tools, Mapping):  # Settings for each tool, as Codex has.
            settings = {
                name: each if isinstance(each, Mapping) else {"enabled": each} for name, each in tools.items()
            }
            off = (str(name) for name, each in settings.items() if is_off(Fields(each, fields.variables)))
            found &= Restrictions(deny=tuple(off))
        elif tools is False or not isinstance(tools, Number | int):  # A count of them restricts nothing.
            found &= Restrictions(tuple(_patterns(fields, key)))  # Those to publish, as in Copilot's files.
    return found


def _refuse_confinement(fields: Fields) -> None:
    # VS Code's rules under "sandbox" apply only with its switch.
    switches = [key for key in _keys(fields, "sandbox") if _bare(key) == "sandboxenabled"]
    for key in switches or _keys(fields, "sandbox"):
        if isinstance(fields.raw[key], Mapping) or fields.flag(key, False):
            raise ConfigError(f"{quoted(key)} asks for a sandbox, and the gateway has none")
    for key in _keys(fields, "elsewhere"):
        if fields.raw[key] != "local":
            raise ConfigError(f"{quoted(key)} asks to run it somewhere else, which the gateway cannot do")
    for key in _keys(fields, "partly hidden"):
        if fields.raw[key]:
            raise ConfigError(f'{quoted(key)} hides tools in a way that the gateway cannot; use "deny"')


def _bare(key: str) -> str:
    """JSON has no comments, so people put `//` or `#` in front of a key that is not to count."""
    return "" if str(key).startswith(("//", "#")) else re.sub(r"[\W_]", "", str(key)[:200]).lower()


def _keys(fields: Fields, meaning: str) -> list[str]:
    return [key for key in fields.raw if _MEANING.get(_bare(key)) == meaning]


def _patterns(fields: Fields, key: str) -> list[str]:
    """A string may hold several names. Only a URI has commas or spaces of its own."""
    value = fields.raw[key]
    one_string = isinstance(value, str)
    patterns: list[str] = []
    for text in [fields.text(value, quoted(key))] if one_string else fields.texts(key):
        if ":/" not in text and re.search(r"[\"']\s*[,\]]|[{}]", text):
            raise ConfigError(f'{quoted(key)} must be a list of strings, such as ["a", "b"]')
        parts = [text] if ":/" in text else re.split(r"[,;\s]" if one_string else r"[,;]", text)
        patterns += dict.fromkeys([text, *filter(None, map(str.strip, parts))])
    return patterns


# In the rest of the file.


def why_excluded(host: HostFile, name: str) -> str | None:
    """The setting that keeps a whole server from being used, if there is one."""
    for place in (host.document, *host.current_projects):
        for key in ("mcp.excluded", "excludeMCPServers", "disabledMcpServers", "deniedMcpServers"):
            if name.strip().lower() in (_server_names(place, key) or ()):
                return key
        for key in ("mcp.allowed", "allowMCPServers", "allowedMcpServers"):
            if (names := _server_names(place, key)) is not None and name.strip().lower() not in names:
                return key
    if name.strip().lower() in (_server_names(host.document, "disabledMcpjsonServers") or ()):
        return "disabledMcpjsonServers"
    switches = {
        "admin.mcp.enabled": True,
        "chat.mcp.enabled": True,
        "chat.mcp.access": "all",
        "disable_ai": False,
    }
    return next((key for key, on in switches.items() if setting(host.document, key) not in (None, on)), None)


def refuse_if_sandboxed(host: HostFile) -> None:
    """Gemini CLI's sandbox holds the commands that it starts. VS Code's `sandbox` object is only rules."""
    for key in ("tools.sandbox", "sandbox"):
        value = setting(host.document, key)
        if value.get("enabled") and key != "sandbox" if isinstance(value, Mapping) else value:
            raise ConfigError(f'"{key}" asks for a sandbox, and the gateway has none')


def file_restrictions(host: HostFile, name: str, own: Restrictions) -> Restrictions:
    """Narrow the entry's `own` by the host's rules, which name a tool together with its server."""
    document, safe = host.document, plain_prefix(name).removesuffix(SEPARATOR)
    excluded = [each for key in ("tools.exclude", "excludeTools", "deny") for each in _texts(document, key)]
    # Claude Code's rules may name a whole server, and may have a condition on arguments in brackets.
    denied = [rule.partition("(")[0] for rule in _texts(document, "permissions.deny")]
    own &= Restrictions(deny=tuple(excluded))
    found = Restrictions()
    for prefix, rules in (
        (f"mcp_{safe}_", [(rule, False) for rule in excluded]),
        (f"mcp__{safe}__", [(rule + "__*" * (rule == f"mcp__{safe}"), False) for rule in denied]),
        (f"{safe}_", list(_opencode_rules(document)) if host.is_opencode else []),
        (f"mcp:{name}:", list(_zed_permissions(document))),
        (f"mcp:{name}:", list(_zed_profile(document, name))),
    ):
        found &= _in_order(rules, prefix)
    both = own & found
    return attrs.evolve(
        both, allow=_anchored(both.allow, own.allow, name), deny=_anchored(both.deny, own.deny, name)
    )


def _anchored(patterns: tuple[str, ...], own: tuple[str, ...], server: str) -> tuple[str, ...]:
    """Patterns are also tried on published names, where a host's `g*` would match all of `git__...`."""
    prefixes = dict.fromkeys((plain_prefix(server), glob.escape(server) + SEPARATOR))
    as_written = {*own, "*"}
    return tuple(
        prefix + pattern
        for pattern in patterns
        for prefix in (prefixes if "*" in pattern and pattern not in as_written else [""])
    )


def _opencode_rules(document: Mapping[str, Any]) -> Iterator[tuple[str, bool]]:
    agent = _section(_section(document, "agent"), str(document.get("default_agent") or "build"))
    for place in (document, agent):
        if place.get("permissions"):
            raise ConfigError('"permissions" is not read; use "permission"')
        yield from ((pattern, on is True) for pattern, on in _section(place, "tools").items())
        whole = place.get("permission")
        rules = {"*": whole} if isinstance(whole, str) else _section(place, "permission")
        for pattern, action in rules.items():
            actions = action.values() if isinstance(action, Mapping) else [action]
            yield pattern, all(each in ("allow", "ask") for each in actions)


def _zed_permissions(document: Mapping[str, Any]) -> Iterator[tuple[str, bool]]:
    permissions = _section(document, "agent.tool_permissions")
    allowing = ("allow", "confirm")
    yield "*", permissions.get("default", "confirm") in allowing
    for tool in (tools := _section(permissions, "tools")):
        rule = _section({"tools": tools[tool]}, "tools")
        if rule.get("always_deny") or "default" in rule:
            yield tool, not rule.get("always_deny") and rule["default"] in allowing


def _zed_profile(document: Mapping[str, Any], server: str) -> Iterator[tuple[str, bool]]:
    """Of Zed's own profiles, only `write` has the tools of servers."""
    if "context_servers" in document:
        chosen = str(setting(document, "agent.default_profile") or "write")
        profile = _section(_section(document, "agent.profiles"), chosen)
        yield "*", profile.get("enable_all_context_servers", chosen == "write") is True
        for tool, on in _section(_section(_section(profile, "context_servers"), server), "tools").items():
            yield f"mcp:{server}:{tool}", on is True


def _in_order(rules: Iterable[tuple[str, bool]], prefix: str) -> Restrictions:
    """The last rule that matches counts, except that a tool stays denied by a part of a name with a `*`."""
    allow, deny = ["*"], list[str]()
    for rule, allowed in rules:
        for pattern in _after(str(rule), prefix):
            if pattern == "*":
                allow, deny = ["*"] * allowed, []
            elif allowed:
                allow, deny = [*allow, pattern], [each for each in deny if each != pattern]
            else:
                deny.append(pattern)
    # In its name for a tool, a host puts `_` in the place of a dot or a slash.
    deny += [each.replace("_", "[!a-zA-Z0-9-]") for each in deny if "_" in each]
    return Restrictions(_ALL if "*" in allow else tuple(allow), tuple(deny))


def _after(pattern: str, prefix: str) -> list[str]:
    """The patterns that a name must match, for `prefix` and that name together to match `pattern`."""
    pattern = re.sub(r"\*+", "*", pattern)
    places = {0}
    for letter in prefix:
        places |= {at + 1 for at in places if pattern[at : at + 1] == "*"}
        staying = {at for at in places if pattern[at : at + 1] == "*"}
        places = staying | {at + 1 for at in places - staying if pattern[at : at + 1] in (letter, "?")}
    return [pattern[at:].replace("[", "[[]") for at in sorted(places) if pattern[at:]]


def _section(document: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    if not isinstance(value := setting(document, key) or {}, Mapping):
        raise ConfigError(f"{quoted(key)} must be an object")
    return value


def _texts(document: Mapping[str, Any], key: str) -> list[str]:
    values = setting(document, key) or []
    if not isinstance(values, list | tuple) or not all(isinstance(each, str) for each in values):
        raise ConfigError(f'"{key}" must be a list of strings, such as ["a", "b"]')
    return list(values)


def _server_names(document: Mapping[str, Any], key: str) -> list[str] | None:
    """Claude Code's lists have objects, which may also choose servers by their command or URL."""
    if (values := setting(document, key)) is None:
        return None
    if isinstance(values, list | tuple):
        names = [each.get("serverName") if isinstance(each, Mapping) else each for each in values]
        if all(isinstance(name, str) for name in names):
            return [str(name).strip().lower() for name in names]
    raise ConfigError(f'"{key}" must be a list of the names of servers')
