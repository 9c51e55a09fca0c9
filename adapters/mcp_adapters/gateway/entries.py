"""One server's entry in a host's configuration, in the spellings of the common hosts."""

import os
import re
import shutil
from collections.abc import Mapping
from typing import Any

import attrs

from mcp_core import Limits, Misuse
from mcp_core.gateway import BackendSpec
from mcp_core.gateway.spec import Override
from mcp_core.machine.agenda import Agenda
from mcp_core.revisions import REVISIONS

from ..processes import Command, native
from . import restrictions
from .document import ConfigError, Members, Number
from .fields import Fields, quoted
from .hosts import HostFile
from .restrictions import Restrictions
from .variables import Syntax, Variables

_URL_KEYS = ("url", "serverUrl", "httpUrl")
_TRANSPORT_KEYS = ("type", "transport", "transportType")
_LOCAL = ("stdio", "local")
_REMOTE = ("http", "https", "streamablehttp", "streamable", "httpstream", "sse", "ws", "websocket", "remote")
"""The binding finds out by itself which of these a URL speaks."""
_KEYS = {
    *_URL_KEYS,
    *_TRANSPORT_KEYS,
    *("command", "args", "cwd", "env", "environment", "envFile", "env_vars"),
    *("headers", "http_headers", "env_http_headers", "bearer_token_env_var"),
    *("oauth", "assume_pkce", "send_resource", "authorize_params"),
    *("lazy", "revisions", "overrides"),
}
"""The keys that are read, besides those that restrict. Any other gets a warning."""
_FOR_THE_HOST = {
    *("name", "description", "version", "gallery", "source", "settings", "remote", "dev", "required"),
    *("timeout", "startup_timeout_sec", "startup_timeout_ms", "tool_timeout_sec", "startup_readiness"),
    *("trust", "autoApprove", "alwaysAllow", "alwaysLoad", "default_tools_approval_mode"),
    *("supports_parallel_tool_calls", "tool_input_schema_max_bytes"),
}
"""Keys that concern only a host's own display, patience and questions, and so get no warning."""
_BARE_VARIABLE = re.compile(r"(Bearer )?\$[A-Z_][A-Z0-9_]*")


class ServerEntry:
    """Reads an entry in two steps, so that its restrictions are known even if the rest of it is bad.

    Each step raises `ConfigError`. `remarks` gains what the operator should be told.
    """

    def __init__(self, name: str, entry: Any, variables: Variables, host: HostFile) -> None:
        if not name.strip():
            raise ConfigError("it needs a name")
        if not isinstance(entry, Mapping):
            raise ConfigError('it must be an object with a "command" or a "url"')
        self.remarks: list[str] = []
        self._name, self._host, self._parts = name, host, [entry]
        if isinstance(nested := entry.get("transport"), Mapping):
            self._parts.append(nested)
            entry = {**entry, "transport": None, **nested}
        if isinstance(nested := entry.get("command"), Mapping):  # Zed's earlier form.
            self._parts.append(nested)
            entry = {**entry, **nested, "command": nested.get("path"), "path": None}
        self._fields = Fields(entry, variables)

    def restrictions(self) -> Restrictions | None:
        """None for an entry that is switched off."""
        parts = [(part, Fields(part, self._fields.variables)) for part in self._parts]
        if any(restrictions.is_off(fields) for _, fields in parts):
            return None
        if key := restrictions.why_excluded(self._host, self._name):
            self.remarks.append(f'left out, because of "{key}"')
            return None
        for key, value in self._fields.raw.items():
            if key not in _KEYS and key not in _FOR_THE_HOST and not restrictions.is_restriction(key):
                restrictions.refuse_if_restrictive(key, value)
                self.remarks.append(f"the gateway does not know {quoted(key)}, and ignores it")
        if "command" in self._fields.raw:
            restrictions.refuse_if_sandboxed(self._host)
        own = Restrictions()
        for part, fields in parts:
            own &= restrictions.entry_restrictions(part, fields)
        return restrictions.file_restrictions(self._host, self._name, own)

    def spec(self, limits: Limits) -> BackendSpec:
        """How to reach the server, with no restrictions yet."""
        fields = self._fields
        try:
            spec = (
                _local(self._name, fields, self._host) if _is_local(fields) else _remote(self._name, fields)
            )
            spec.binding(Agenda(), limits)
            spec = attrs.evolve(
                spec,
                lazy=fields.flag("lazy", False),
                revisions=_revisions(fields),
                overrides=_overrides(fields),
            )
        except Misuse as error:
            raise ConfigError(str(error)) from None
        values = spec.headers if spec.url else spec.address.env
        if fields.variables.syntax is Syntax.BRACES and any(map(_BARE_VARIABLE.fullmatch, values.values())):
            self.remarks.append("a value like $NAME is passed on as it is; for a variable, write ${NAME}")
        if isinstance(oauth := fields.raw.get("oauth"), Mapping) and oauth.keys() & {"scope", "scopes"}:
            self.remarks.append('the scopes in "oauth" are not read; it has those of the stored login')
        return attrs.evolve(spec, secrets=fields.variables.secrets)


def _revisions(fields: Fields) -> tuple[str, ...] | None:
    """TOML reads a revision without quotes as a date."""
    if (given := fields.raw.get("revisions")) is None:
        return None
    each = given if isinstance(given, list | tuple) else [given]
    names = [fields.text(str(name), '"revisions"').strip() for name in each]
    if not names or not REVISIONS.keys() >= set(names):
        raise ConfigError(f'"revisions" must be some of {", ".join(REVISIONS)}')
    return tuple(name for name in REVISIONS if name in names)


def _overrides(fields: Fields) -> dict[str, Override]:
    """Their texts go to clients, so no variable in them is expanded."""
    given = fields.raw.get("overrides", {})
    if not isinstance(given, Mapping):
        raise ConfigError('"overrides" must be an object, such as {"git_log": {"name": "history"}}')
    overrides, owners = dict[str, Override](), dict[str, str]()
    for tool, override in given.items():
        if override is None:
            continue
        what = f"the override of {quoted(tool)}"
        if isinstance(given, Members) and tool in given.repeated:
            raise ConfigError(f"{what} is given more than once; make them one")
        if not isinstance(override, Mapping):
            raise ConfigError(f'{what} must be an object with a "name" or a "description"')
        for key, value in override.items():
            if key not in ("name", "description"):
                raise ConfigError(f'{what} has {quoted(key)}, and takes only "name" and "description"')
            if not isinstance(value, str | None):
                raise ConfigError(f'"{key}" in {what} must be a string')
        name, description = (
            None if (text := override.get(key)) is None else str(text) for key in ("name", "description")
        )
        if name is not None:
            if not re.fullmatch(r"[A-Za-z0-9_-]+", name := name.strip()):
                raise ConfigError(f'"name" in {what} must consist of ASCII letters, digits, "_" and "-"')
            if (rival := owners.setdefault(name, tool)) != tool:
                raise ConfigError(f"{quoted(rival)} and {quoted(tool)} cannot both be named {quoted(name)}")
        overrides[str(tool)] = Override(name, description)
    return overrides


def _is_local(fields: Fields) -> bool:
    has_command, has_url = "command" in fields.raw, fields.first(*_URL_KEYS) is not None
    if (key := fields.first(*_TRANSPORT_KEYS)) is None:
        if has_command and has_url:
            raise ConfigError('it has both a "command" and a "url"; remove one, or choose with "type"')
        if not has_command and not has_url and "settings" in fields.raw:
            raise ConfigError("only its extension of Zed knows how to start it")
        if not has_command and not has_url:
            raise ConfigError('it has neither a "command" nor a "url"')
        return has_command
    transport = re.sub(r"[-_ ]", "", fields.text(fields.raw[key], f'"{key}"').lower())
    if transport not in _LOCAL + _REMOTE:
        raise ConfigError(f'"{key}" must be stdio, http, sse or websocket')
    if not (has_command if transport in _LOCAL else has_url):
        raise ConfigError(f'with this "{key}" it needs a "{"command" if transport in _LOCAL else "url"}"')
    return transport in _LOCAL


def _local(name: str, fields: Fields, host: HostFile) -> BackendSpec:
    cwd = host.working_directory
    if "cwd" in fields.raw:
        cwd = os.path.join(cwd or "", os.path.expanduser(fields.text(fields.raw["cwd"], '"cwd"')))
    arguments = fields.texts("args")
    words = [*_program(fields, cwd, whole=bool(arguments)), *arguments]
    if not words or not words[0]:
        raise ConfigError('"command" is empty')
    fields.variables.hide_arguments(words[1:])
    environment = host.given_variables | _forwarded(fields)
    if "envFile" in fields.raw:
        environment |= fields.variables.read_env_file(fields.text(fields.raw["envFile"], '"envFile"'))
    environment |= fields.settings("environment") | fields.settings("env")
    return BackendSpec(name=name, address=Command(words, environment, cwd))


def _forwarded(fields: Fields) -> dict[str, str]:
    """Codex's `env_vars` names variables of ours that the server gets, if they are set."""
    given = fields.raw.get("env_vars", ())
    if not isinstance(given, list | tuple):
        raise ConfigError('"env_vars" must be a list of the names of variables')
    items = (each.get("name") if isinstance(each, Mapping) else each for each in given)
    names = (fields.text(each, 'a name in "env_vars"') for each in items)
    return {name: value for name in names if (value := fields.variables.get(name)) is not None}


def _headers(fields: Fields) -> dict[str, str]:
    """Codex has keys of its own for fixed headers, for those from variables, and for a token."""
    headers = fields.settings("http_headers") | fields.settings("headers")
    for header, variable in fields.settings("env_http_headers").items():
        if value := (fields.variables.get(variable) or "").strip():
            headers[header] = value
    if key := fields.first("bearer_token_env_var"):
        if not (token := fields.variables.get(variable := fields.text(fields.raw[key], f'"{key}"'))):
            # The token itself is often pasted here.
            shown = variable if re.fullmatch(r"[A-Z_]+", variable) else f'in "{key}"'
            raise ConfigError(f"the environment variable {shown} is not set")
        headers = {header: value for header, value in headers.items() if header.lower() != "authorization"}
        headers["Authorization"] = f"Bearer {token}"
    return {header: value.strip() for header, value in headers.items()}


def _program(fields: Fields, cwd: str | None, *, whole: bool) -> list[str]:
    """Some hosts take a list, or a whole command line. A path with a space in it is neither."""
    given = fields.raw["command"]
    if isinstance(given, list | tuple):
        return fields.texts("command")
    if isinstance(given, Number | int | float):
        raise ConfigError('"command" must be a string')
    program = fields.text(given, '"command"').strip()
    if (
        whole
        or " " not in program
        or shutil.which(native(os.path.join(cwd or "", os.path.expanduser(program))))
    ):
        return [program]
    return [fields.text(word, '"command"') for word in Command(str(given)).args]


def _remote(name: str, fields: Fields) -> BackendSpec:
    from mcp_core.bindings.urls import Url

    from ..sockets import find_proxies
    from .logins import LoggedInSpec, RemoteSpec, login_settings

    key = fields.first(*_URL_KEYS)
    assert key is not None
    url = fields.text(fields.raw[key], f'"{key}"').strip()
    fields.variables.hide_url(url)
    headers = _headers(fields)
    parsed = Url.parse(url)
    has_credentials = parsed.credentials is not None or "authorization" in map(str.lower, headers)
    proxies, oauth = find_proxies(parsed, True), fields.raw.get("oauth")
    wanted = oauth.get("enabled") is not False if isinstance(oauth, Mapping) else fields.flag("oauth", True)
    if not wanted or has_credentials:
        return RemoteSpec(name=name, url=url, headers=headers, proxies=proxies)
    # Some hosts have an object here, with the settings of a login of their own. Ours may stand in it too.
    options = Fields({**fields.raw, **oauth}, fields.variables) if isinstance(oauth, Mapping) else fields
    login = login_settings(options.raw.get("authorize_params", {}), options.flag, options.text)
    return LoggedInSpec(name=name, url=url, headers=headers, proxies=proxies, login=login)
