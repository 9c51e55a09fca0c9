"""A call's arguments: `key=value` words, or a JSON object on the command line or, for `-`, standard input."""

import os
import re
import sys
from typing import Any

import attrs
import click

from mcp_core.limits import DEFAULT_LIMITS
from mcp_core.text import excerpt
from mcp_core.wire.codec import DecodeError, Object, decode

from . import schemas

_EXAMPLE = """'{"text": "hello"}'"""
_PAIR = re.compile(r'([^={["]+)=(.*)', re.DOTALL)


def parse_arguments(ctx: click.Context, param: click.Parameter, text: str) -> Object:
    limit = DEFAULT_LIMITS.message_bytes
    data = sys.stdin.buffer.read(limit + 1) if text == "-" else os.fsencode(text)
    if len(data) > limit:
        raise click.BadParameter(f"it is larger than the limit message_bytes, which is {limit}")
    try:
        value = decode(data, DEFAULT_LIMITS.nesting)
    except DecodeError as error:
        reason = str(error).replace("the message", "it", 1)
        raise click.BadParameter(f"{reason}; write one object, such as {_EXAMPLE}") from None
    if not isinstance(value, dict):
        raise click.BadParameter(f"it must be a JSON object, such as {_EXAMPLE}")
    return value


@attrs.frozen
class Arguments:
    """A JSON object, and the texts given as `key=value`, which wait for a schema to give them their types."""

    given: Object
    texts: dict[str, list[str]]

    def typed(self, schema: Any) -> Object:
        fields = schemas.properties(schemas.branches(schema, schema))
        return self.given | {
            key: _field(key, texts, schemas.branches(fields.get(key), schema), schema)
            for key, texts in self.texts.items()
        }

    def as_text(self) -> Object:
        return self.given | {key: _only(key, texts) for key, texts in self.texts.items()}


def _field(key: str, texts: list[str], field: list[Object], root: Any) -> Any:
    kinds = schemas.types(field)
    whole = _value(texts[0], kinds)
    if "array" in kinds and (len(texts) > 1 or not _fits(whole, kinds)):
        return [_value(text, schemas.types(schemas.items(field, root))) for text in texts]
    return _value(_only(key, texts), kinds)


def _fits(value: Any, kinds: list[str]) -> bool:
    """Whether a field that takes an array has been given more than an item of one."""
    return isinstance(value, list) or (value is None and "null" in kinds) or "string" in kinds


def _value(text: str, kinds: list[str]) -> Any:
    """Text stays text where the field takes a string. Otherwise it is read as JSON, if it is that."""
    if "string" in kinds:
        return text
    if "boolean" in kinds and text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return decode(os.fsencode(text), DEFAULT_LIMITS.nesting)
    except DecodeError:
        return text


def _only(key: str, texts: list[str]) -> str:
    if len(texts) > 1:
        raise click.UsageError(f"{excerpt(key)} is given {len(texts)} times, and takes one value")
    return texts[0]


def _gather(ctx: click.Context, param: click.Parameter, words: tuple[str, ...]) -> Arguments:
    texts: dict[str, list[str]] = {}
    others = []
    for word in words:
        if pair := _PAIR.fullmatch(word):
            texts.setdefault(pair[1], []).append(pair[2])
        else:
            others.append(word)
    if len(others) > 1:
        raise click.BadParameter(f"write each as key=value, or all as one quoted object, such as {_EXAMPLE}")
    return Arguments(parse_arguments(ctx, param, others[0]) if others else {}, texts)


with_arguments = click.argument(
    "arguments", metavar="[KEY=VALUE | ARGUMENTS_JSON]...", nargs=-1, callback=_gather
)
