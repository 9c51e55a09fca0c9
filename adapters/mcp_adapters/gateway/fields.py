"""The values in an entry, read by type. No error repeats a value."""

import os
import re
from collections.abc import Mapping
from typing import Any

from ..processes import native
from .document import ConfigError
from .variables import Variables

FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Fields:
    """Reads an entry's fields by type, under any of the names that hosts give them."""

    def __init__(self, entry: Mapping[str, Any], variables: Variables) -> None:
        self.raw = {key: value for key, value in entry.items() if value is not None and value != ""}
        self.variables = variables

    def first(self, *keys: str) -> str | None:
        return next((key for key in keys if key in self.raw), None)

    def text(self, value: Any, what: str, *, in_env: bool = False) -> str:
        if isinstance(value, bool):
            return "true" if value else "false"
        if not isinstance(value, str | int | float | os.PathLike):
            raise ConfigError(f"{what} must be a string")
        text = self.variables.expand(str(value), in_env=in_env)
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
        if word not in FLAGS:
            raise ConfigError(f'"{key}" must be true or false')
        return FLAGS[word]

    def texts(self, key: str) -> list[str]:
        values = self.raw.get(key, ())
        if not isinstance(values, list | tuple):
            raise ConfigError(f'"{key}" must be a list of strings, such as ["a", "b"]')
        return [self.text(value, f'item {at} of "{key}"') for at, value in enumerate(values, 1)]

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
                settings[str(name)] = text = self.text(value, f'{name} in "{key}"', in_env=key == "env")
                self.variables.hide_setting(str(name), text)
        return settings


def quoted(key: Any) -> str:
    """A key for a message. An odd one may be a secret in the wrong place."""
    return f'"{key}"' if re.fullmatch(r"[\w$.-]{1,40}", str(key)) else "a key"
