"""`${...}` in the values of one entry, and which of those values no message may repeat."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from .document import ConfigError

_REFERENCE = re.compile(
    r"\$(?P<escaped>\$)?\{(?:(?P<scheme>[a-z]+):(?!-))?(?P<name>[A-Za-z_][\w.-]*|/)(?::-(?P<default>[^}]*))?\}"
)
_SETTINGS = re.compile(
    r"HOME|USER(NAME|PROFILE)?|PWD|LANG|TZ|TMPDIR|(LOCAL)?APPDATA|(PYTHON|NODE_)?PATH", re.I
)
"""Hiding these would garble the messages that say where a command was looked for."""
_SENSITIVE = re.compile(r"key|token|secret|passw|auth|credential|header|bearer", re.I)
_PASSWORD = re.compile(r"://(?:[^/:@\s]*:)?([^/\s]+)@")
_QUERY_VALUE = re.compile(r"[?&][^=&?]*=([^&#]+)")
_LONG_SEGMENT = re.compile(r"/([\w%=+~-]{20,})(?=[/?#]|$)")


class Variables:
    """Expands the variables of one entry, and collects the values that may be secrets."""

    def __init__(self, environment: Mapping[str, str], folder: Path) -> None:
        """`folder` is where the file is."""
        self._environment = environment
        self._secrets: set[str] = set()
        workspace = folder.parent if folder.name in (".vscode", ".cursor") else folder
        self._editors = {
            "workspaceFolder": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "userHome": os.path.expanduser("~"),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    @property
    def secrets(self) -> tuple[str, ...]:
        return tuple(sorted(self._secrets))

    def expand(self, text: str) -> str:
        """Expand the variables in a text. A variable's value is not expanded again."""
        return _REFERENCE.sub(self._value, text)

    def hide_setting(self, name: str, value: str) -> None:
        """An environment variable or a header."""
        if not _SETTINGS.fullmatch(name):
            self._hide(value)

    def hide_url(self, url: str) -> None:
        for pattern in (_PASSWORD, _QUERY_VALUE, _LONG_SEGMENT) if "://" in url else ():
            for part in pattern.findall(url):
                self._secrets |= {part, unquote(part)}

    def hide_arguments(self, arguments: Sequence[str]) -> None:
        for before, argument in zip(("", *arguments), arguments, strict=False):
            self.hide_url(argument)
            name, equals, value = argument.partition("=")
            if before.startswith("-") and _SENSITIVE.search(before) and "=" not in before:
                self._hide(argument)
            elif equals and _SENSITIVE.search(name):
                self._hide(value)

    def _hide(self, value: str) -> None:
        self._secrets.update(filter(None, _spellings(value)))
        self.hide_url(value)

    def _value(self, found: re.Match[str]) -> str:
        scheme, name, default = found["scheme"], found["name"], found["default"]
        if found["escaped"]:
            return found[0][1:]
        if scheme not in (None, "env"):
            raise ConfigError(
                f"${{{scheme}:{name}}} is something that only its host can fill in; "
                "put the value in an environment variable, and write ${NAME}"
            )
        if scheme is None and name in self._editors:
            return self._editors[name]
        value = self._environment.get(name)
        if not value and default is not None:
            return default
        if value is None:
            raise ConfigError(f"the environment variable {name} is not set")
        self.hide_setting(name, value)
        return value


def _spellings(value: str) -> Iterator[str]:
    """A log may hold one line of a key, or a token without the `Bearer` in front of it."""
    for line in value.splitlines():
        yield line.strip()
    if scheme := re.search(r"\b(?:bearer|basic|token) +(\S+)", value, re.I):
        yield scheme[1]
