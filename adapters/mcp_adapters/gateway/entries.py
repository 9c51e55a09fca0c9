"""One server's entry in a host's configuration, in the spellings of the common hosts."""

import os
import re
import shutil
from collections.abc import Mapping
from typing import Any

import attrs

from mcp_core import Limits, Misuse
from mcp_core.gateway import BackendSpec
from mcp_core.gateway.redaction import redact
from mcp_core.machine.agenda import Agenda

from ..processes import Command, native
from .document import ConfigError, Number
from .variables import Variables

_URL_KEYS = ("url", "serverUrl", "httpUrl")
_TRANSPORT_KEYS = ("type", "transport", "transportType")
_LOCAL = ("stdio", "local")
_REMOTE = ("http", "https", "streamablehttp", "streamable", "httpstream", "sse", "ws", "websocket", "remote")
"""The binding finds out by itself which of these a URL speaks."""
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def read_entry(name: str, entry: Any, variables: Variables, limits: Limits) -> BackendSpec | None:
    """None for an entry that is switched off. Raises `ConfigError`, which repeats no value."""
    if not name.strip():
        raise ConfigError("it needs a name")
    if not isinstance(entry, Mapping):
        raise ConfigError('it must be an object with a "command" or a "url"')
    if isinstance(nested := entry.get("transport"), Mapping):
        entry = {**entry, "transport": None, **nested}
    fields = _Fields(entry, variables)
    if fields.flag("disabled", False) or not fields.flag("enabled", True):
        return None
    try:
        spec = attrs.evolve(
            (_local if _is_local(fields) else _remote)(name, fields),
            isolated=fields.flag("isolated", False),
            allow=fields.patterns("allow", "includeTools", otherwise=("*",)),
            deny=fields.patterns("deny", "excludeTools", "disabledTools", otherwise=()),
            secrets=variables.secrets,
        )
        spec.binding(Agenda(), limits)
    except Misuse as error:
        raise ConfigError(redact(str(error), variables.secrets)) from None
    return spec


class _Fields:
    """Reads an entry's fields by type, under any of the names that hosts give them."""

    def __init__(self, entry: Mapping[str, Any], variables: Variables) -> None:
        self.raw = {key: value for key, value in entry.items() if value is not None and value != ""}
        self.variables = variables

    def first(self, *keys: str) -> str | None:
        return next((key for key in keys if key in self.raw), None)

    def text(self, value: Any, what: str) -> str:
        if isinstance(value, bool):
            return "true" if value else "false"
        if not isinstance(value, str | int | float | os.PathLike):
            raise ConfigError(f"{what} must be a string")
        text = self.variables.expand(str(value))
        if "\0" in text:
            raise ConfigError(f"{what} holds a NUL character")
        try:
            native(text)
        except UnicodeEncodeError:
            raise ConfigError(f"{what} holds a character that this system cannot encode") from None
        return text

    def flag(self, key: str, otherwise: bool) -> bool:
        if key not in self.raw:
            return otherwise
        value = self.raw[key]
        word = self.text(value, f'"{key}"').strip().lower() if isinstance(value, str | int) else ""
        if word not in _FLAGS:
            raise ConfigError(f'"{key}" must be true or false')
        return _FLAGS[word]

    def texts(self, key: str) -> list[str]:
        values = self.raw.get(key, ())
        if not isinstance(values, list | tuple):
            raise ConfigError(f'"{key}" must be a list of strings, such as ["a", "b"]')
        return [self.text(value, f'item {at} of "{key}"') for at, value in enumerate(values, 1)]

    def patterns(self, *keys: str, otherwise: tuple[str, ...]) -> tuple[str, ...]:
        if self.first(*keys) is None:
            return otherwise
        found: list[str] = []
        for key in keys:
            value = self.raw.get(key)
            found += [self.text(value, f'"{key}"')] if isinstance(value, str) else self.texts(key)
        return tuple(found)

    def settings(self, key: str) -> dict[str, str]:
        values = self.raw.get(key) or {}
        if not isinstance(values, Mapping):
            raise ConfigError(f'"{key}" must be an object, such as {{"NAME": "value"}}')
        settings = {}
        for at, (name, value) in enumerate(values.items(), 1):
            # A name like this is most often a whole `NAME=secret`, so it is not repeated.
            if not re.fullmatch(r"[^\s=:\0]+", str(name)):
                raise ConfigError(f'name {at} in "{key}" is empty, or holds a space, "=" or ":"')
            if value is not None:
                settings[str(name)] = text = self.text(value, f'{name} in "{key}"')
                self.variables.hide_setting(str(name), text)
        return settings


def _is_local(fields: _Fields) -> bool:
    has_command, has_url = "command" in fields.raw, fields.first(*_URL_KEYS) is not None
    if (key := fields.first(*_TRANSPORT_KEYS)) is None:
        if has_command and has_url:
            raise ConfigError('it has both a "command" and a "url"; remove one, or choose with "type"')
        if not has_command and not has_url:
            raise ConfigError('it has neither a "command" nor a "url"')
        return has_command
    transport = re.sub(r"[-_ ]", "", fields.text(fields.raw[key], f'"{key}"').lower())
    if transport not in _LOCAL + _REMOTE:
        raise ConfigError(f'"{key}" must be stdio, http, sse or websocket')
    if not (has_command if transport in _LOCAL else has_url):
        raise ConfigError(f'with this "{key}" it needs a "{"command" if transport in _LOCAL else "url"}"')
    return transport in _LOCAL


def _local(name: str, fields: _Fields) -> BackendSpec:
    if "envFile" in fields.raw:
        raise ConfigError('"envFile" is not read; give the variables in "env", as values or as ${NAME}')
    cwd = os.path.expanduser(fields.text(fields.raw["cwd"], '"cwd"')) if "cwd" in fields.raw else None
    arguments = fields.texts("args")
    words = [*_program(fields, cwd, whole=bool(arguments)), *arguments]
    if not words or not words[0]:
        raise ConfigError('"command" is empty')
    fields.variables.hide_arguments(words[1:])
    environment = fields.settings("environment") | fields.settings("env")
    return BackendSpec(name=name, address=Command(words, environment, cwd))


def _program(fields: _Fields, cwd: str | None, *, whole: bool) -> list[str]:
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


def _remote(name: str, fields: _Fields) -> BackendSpec:
    from mcp_core.bindings.urls import Url

    from ..sockets import find_proxies
    from .logins import LoggedInSpec, login_settings

    key = fields.first(*_URL_KEYS)
    assert key is not None
    url = fields.text(fields.raw[key], f'"{key}"').strip()
    fields.variables.hide_url(url)
    headers = {header: value.strip() for header, value in fields.settings("headers").items()}
    parsed = Url.parse(url)
    has_credentials = parsed.credentials is not None or "authorization" in map(str.lower, headers)
    proxies, oauth = find_proxies(parsed, True), fields.raw.get("oauth")
    if not (isinstance(oauth, Mapping) or fields.flag("oauth", True)) or has_credentials:
        return BackendSpec(name=name, url=url, headers=headers, proxies=proxies)
    # Some hosts have an object here, with the settings of a login of their own. Ours may stand in it too.
    options = _Fields({**fields.raw, **oauth}, fields.variables) if isinstance(oauth, Mapping) else fields
    login = login_settings(options.raw.get("authorize_params", {}), options.flag, options.text)
    return LoggedInSpec(name=name, url=url, headers=headers, proxies=proxies, login=login)
