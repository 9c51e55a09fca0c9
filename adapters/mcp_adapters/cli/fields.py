"""One field of a server's form: how it is put to a person, and how their words become its value."""

import contextlib
import math
from typing import Any

from mcp_core.protocol.schemas import Schema
from mcp_core.wire.codec import Object, member

from .output import one_line
from .schemas import listed

_TRUTHS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
_KINDS = {"boolean": "y/n", "integer": "a whole number", "number": "a number"}
BOUNDS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {}",
    "maxItems": "at most {}",
}


class Field:
    """Shows one field of an elicitation form, and parses what is typed for it."""

    def __init__(self, name: str, schema: Any, required: bool) -> None:
        self.name = name
        self.required = required
        self._schema: Object = schema if isinstance(schema, dict) else {}
        self._check = Schema(self._schema)
        self._type = str(self._schema.get("type"))
        self._choices = _choices(self._schema.get("items") if self._type == "array" else self._schema)
        self.default = self._schema.get("default")
        self.title = one_line(self._schema.get("title") or name)

    def introduction(self) -> list[str]:
        about = self._schema.get("description")
        lines = [f"{self.title}: {one_line(about)}" if about else self.title]
        for number, (value, title) in enumerate(self._choices, 1):
            lines.append(one_line(value if title in (None, value) else f"{title} ({value})"))
            lines[-1] = f"  {number}. {lines[-1]}"
        return lines

    def prompt(self, current: Any) -> str:
        if self._type == "array":
            hints = ["several, with commas between; - for none"]
        else:
            hints = ["one of these" if self._choices else _KINDS.get(self._type) or "text"]
        hints += [str(self._schema["format"])] if "format" in self._schema else []
        hints += [words.format(self._schema[key]) for key, words in BOUNDS.items() if key in self._schema]
        hints += [] if self.required or current is not None else ["optional"]
        default = "" if current is None else f" [{shown(current)}]"
        return f"  ({one_line(', '.join(hints))}){default}: "

    def read(self, text: str) -> Any:
        """The value that was typed, or a `ValueError` that says what is wrong with it."""
        value = self._convert(text)
        if problem := self._check.problem(value):
            raise ValueError(problem)
        return value

    def _convert(self, text: str) -> Any:
        word = text.strip()
        if self._type == "array":
            words = [] if word == "-" else [part.strip() for part in word.split(",") if part.strip()]
            return list(map(self._choose, words)) if self._choices else words
        if self._choices:
            return self._choose(word)
        if self._type == "boolean":
            if word.lower() not in _TRUTHS:
                raise ValueError("answer y or n")
            return _TRUTHS[word.lower()]
        if self._type in ("integer", "number"):
            with contextlib.suppress(ValueError):
                return int(word)
            with contextlib.suppress(ValueError):
                if self._type == "number" and math.isfinite(float(word)):
                    return float(word)
            raise ValueError(f"that is not {_KINDS[self._type]}")
        return "" if word == '""' else text

    def _choose(self, word: str) -> Any:
        """A value wins over a title, and both over a place in the list."""
        by_word = {str(number): value for number, (value, _) in enumerate(self._choices, 1)}
        by_word |= {str(title): value for value, title in self._choices if title is not None}
        by_word |= {str(value): value for value, _ in self._choices}
        if word not in by_word:
            raise ValueError(f"give a choice, or its number from 1 to {len(self._choices)}")
        return by_word[word]


def fields_of(form: Any) -> list[Field]:
    properties, required = member(form, "properties"), listed(member(form, "required"))
    if not isinstance(properties, dict):
        return []
    return [Field(name, schema, name in required) for name, schema in properties.items()]


def shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(map(shown, value)) or "none" if isinstance(value, list) else one_line(value)


def _choices(schema: Any) -> list[tuple[Any, Any]]:
    """Each value with its title, from any of the three ways to write an enumeration."""
    if values := listed(member(schema, "enum")):
        titles = listed(member(schema, "enumNames"))
        return list(zip(values, titles + [None] * len(values), strict=False))
    options = listed(member(schema, "oneOf") or member(schema, "anyOf"))
    return [(each["const"], each.get("title")) for each in options if member(each, "const") is not None]
