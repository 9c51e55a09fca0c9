"""The variables in the values of one entry, and which of those values no message may repeat."""

import enum
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from ..processes import native
from .document import ConfigError, decode, read_file

_REFERENCE = re.compile(
    r"\$(?P<escaped>\$)?\{(?:(?P<scheme>[a-z]+):(?!-))?(?P<name>[A-Za-z_][\w.-]*|/)(?::-(?P<default>[^}]*))?\}"
)
_GEMINI = re.compile(rf"{_REFERENCE.pattern}|\$(?P<bare>\w+)", re.ASCII)
_GEMINI_ON_WINDOWS = re.compile(rf"{_REFERENCE.pattern}|[$%](?P<bare>(?<=\$)\w+|\w+%)", re.ASCII)
_OPENCODE = re.compile(r"\{(env|file):([^{}]+)\}")
_ASSIGNMENT = re.compile(
    r"""\s*+(?:\#.*+|(?:export[ \t]+)?(?P<name>[\w.-]++)[ \t]*+=[ \t]*+"""
    r"""(?:"(?P<double>(?:[^"\\]|\\.)*+)"|'(?P<single>[^']*+)'|(?P<plain>(?!["'])[^\n\#]*+))"""
    r"""[ \t]*+(?:\#.*+)?)?(?:\n|\Z)"""
)
"""One line of an environment file. A quoted value may go on over several."""
_SETTINGS = re.compile(
    r"HOME|USER(NAME|PROFILE)?|PWD|LANG|TZ|TMPDIR|(LOCAL)?APPDATA|(PYTHON|NODE_)?PATH", re.I
)
"""Hiding these would garble the messages that say where a command was looked for."""
_SENSITIVE = re.compile(r"key|token|secret|passw|auth|credential|header|bearer", re.I)
_PASSWORD = re.compile(r"://(?:[^/:@\s]*:)?([^/\s]+)@")
_QUERY_VALUE = re.compile(r"[?&][^=&?]*=([^&#]+)")
_LONG_SEGMENT = re.compile(r"/([\w%=+~-]{20,})(?=[/?#]|$)")


class Syntax(enum.Enum):
    """How a host writes a variable."""

    BRACES = "${NAME}"
    GEMINI = "$NAME as well"
    OPENCODE = "{env:NAME} and {file:PATH}"
    NONE = "values are taken as they are"


class Variables:
    """Expands the variables of one entry, and collects the values that may be secrets."""

    def __init__(
        self, environment: Mapping[str, str], syntax: Syntax, folder: Path, workspace: Path, file_bytes: int
    ) -> None:
        """`folder` is where the configuration is. A file that it names may have up to `file_bytes`."""
        self.syntax = syntax
        self._environment = environment
        self._folder = folder
        self._workspace = workspace
        self._file_bytes = file_bytes
        self._secrets: set[str] = set()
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

    def expand(self, text: str, *, in_env: bool = False) -> str:
        """Expand the variables in a text. A variable's value is not expanded again."""
        if self.syntax is Syntax.GEMINI:
            pattern = _GEMINI_ON_WINDOWS if in_env and os.name == "nt" else _GEMINI
            return pattern.sub(lambda found: self._gemini_value(found, in_env), text)
        if self.syntax is Syntax.OPENCODE:
            return _OPENCODE.sub(self._opencode_value, text)
        return text if self.syntax is Syntax.NONE else _REFERENCE.sub(self._value, text)

    def get(self, name: str) -> str | None:
        """One of the gateway's environment variables, or None."""
        if (value := self._environment.get(name)) is not None:
            self.hide_setting(name, value)
        return value

    def require(self, name: str) -> str:
        if (value := self.get(name)) is None:
            raise ConfigError(f"the environment variable {name} is not set")
        return value

    def read_env_file(self, path: str) -> dict[str, str]:
        text, at, found = self._read(self._workspace, path), 0, {}
        while at < len(text):
            if (line := _ASSIGNMENT.match(text, at)) is None:
                number = text.count("\n", 0, len(text) - len(text[at:].lstrip())) + 1
                raise ConfigError(f'line {number} of its "envFile" is not NAME=value')
            if line["name"]:
                value = (line["double"] or "").replace("\\n", "\n").replace('\\"', '"')
                found[line["name"]] = value = value or line["single"] or (line["plain"] or "").strip()
                self.hide_setting(line["name"], value)
            at = line.end()
        return found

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

    def _read(self, folder: Path, name: str) -> str:
        try:
            path = folder / native(os.path.expanduser(name))
            if os.path.exists(path) and not os.path.isfile(path):  # A pipe would keep us waiting.
                raise ConfigError("it is not a regular file")
            text = decode(read_file(path, self._file_bytes))
        except ValueError:
            raise ConfigError("it names a file with a character that no path may have") from None
        except ConfigError as error:
            raise type(error)(f"a file that it names: {error}") from None
        if "\0" in text:
            raise ConfigError("a file that it names holds a NUL character")
        return text

    def _opencode_value(self, found: re.Match[str]) -> str:
        if found[1] == "env":
            return self.require(found[2])
        self._hide(value := self._read(self._folder, found[2]).strip())
        return value

    def _gemini_value(self, found: re.Match[str], in_env: bool) -> str:
        """A `$NAME` that is not set is empty in `env`. Elsewhere it stays, and may be meant for a shell."""
        if found["bare"] is None:
            return self._value(found)
        value = self.get(found["bare"].removesuffix("%"))
        return value if value is not None else "" if in_env else found[0]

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
        return default if default is not None and not self.get(name) else self.require(name)


def _spellings(value: str) -> Iterator[str]:
    """A log may hold one line of a key, or a token without the `Bearer` in front of it."""
    for line in value.splitlines():
        yield line.strip()
    if scheme := re.search(r"\b(?:bearer|basic|token) +(\S+)", value, re.I):
        yield scheme[1]
