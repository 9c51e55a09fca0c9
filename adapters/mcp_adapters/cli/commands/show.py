"""`mcp-sansio show`."""

import json
from collections.abc import Iterator
from typing import Any

import click
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from mcp_core.extensions import apps, events
from mcp_core.extensions.events.declaration import modes_of
from mcp_core.extensions.skills import IDENTIFIER, Skill
from mcp_core.text import excerpt
from mcp_core.wire.codec import Object, member

from ...aio.client import Client
from .. import schemas
from ..fields import BOUNDS
from ..output import Failure, one_line, plain, write_json
from ..screen import show
from ..stopping import run
from ..target import Target, TargetCommand, with_target
from .call import suggestion

_HINTS = {
    "readOnlyHint": ("read-only", "not read-only"),
    "destructiveHint": ("destructive", "not destructive"),
    "idempotentHint": ("idempotent", "not idempotent"),
    "openWorldHint": ("open world", "closed world"),
}
_RULES = {
    **BOUNDS,
    "exclusiveMinimum": "above {}",
    "exclusiveMaximum": "below {}",
    "multipleOf": "a multiple of {}",
    "format": "format {}",
    "pattern": "matching {}",
}
_SCHEMAS = (("Arguments", "inputSchema"), ("Result", "outputSchema"), ("Payload", "payloadSchema"))
_OTHER_KINDS = {IDENTIFIER: "skill", events.IDENTIFIER: "event type"}
_DEEPEST = 8


@click.command("show", cls=TargetCommand)
@with_target
@click.argument("tool", metavar="NAME")
def command(target: Target, tool: str, as_json: bool) -> None:
    """Show one tool or event type in full, or a skill by its name or URI."""

    async def fetch() -> None:
        async with target.connect() as client:
            found = await client.tool(tool)
            if found is None and (skill := await _find_skill(client, tool)):
                text = (await client.read_skill(skill)).text
                if as_json:
                    write_json({**skill.to_wire(), "text": text})
                else:
                    show(Group(*_skill_report(skill, text)))
                return
            item = await _find_event_type(client, tool) if found is None else found.to_wire()
            if item is None:
                others = (word for name, word in _OTHER_KINDS.items() if name in client.server_extensions)
                kinds = " or ".join(["tool", *others])
                raise Failure(f"the server has no {kinds} {excerpt(tool)}{await suggestion(client, tool)}")
            if as_json:
                write_json(item)
            else:
                show(Group(*_report(item)))

    run(fetch)


async def _find_event_type(client: Client, name: str) -> Object | None:
    if events.IDENTIFIER not in client.server_extensions:
        return None
    return next((each for each in await client.event_types() if each["name"] == name), None)


async def _find_skill(client: Client, name: str) -> Skill | None:
    if IDENTIFIER not in client.server_extensions:
        return None
    if "://" in name:
        return await client.get_skill(name)
    named = [skill for skill in await client.skills() if skill.name == name]
    if len(named) > 1:
        raise Failure(
            f"several skills have that name: {excerpt(', '.join(each.uri for each in named), 1000)}"
        )
    return named[0] if named else None


def _skill_report(skill: Skill, text: str) -> Iterator[RenderableType]:
    yield Text.assemble((one_line(skill.name), "bold cyan"), f"  {one_line(skill.uri)}")
    if skill.files is None:
        yield Text("It is dynamic, so its files have no digests.", "dim")
    for uri, (_, size) in (skill.files or {}).items():
        yield _indented(
            Text.assemble(one_line(uri.removeprefix(f"{skill.root}/")), (f"  {size} bytes", "dim")), 1
        )
    yield Text("\n" + plain(text.replace("\r\n", "\n")).strip())


def _report(tool: Object) -> Iterator[RenderableType]:
    title = tool.get("title") or member(tool, "annotations", "title") or ""
    yield Text.assemble((one_line(tool["name"]), "bold cyan"), f"  {one_line(title)}")
    if tool.get("description"):
        yield Text(plain(tool["description"]).strip())
    said = {words: member(tool, "annotations", key) for key, words in _HINTS.items()}
    hints = [words[not value] for words, value in said.items() if isinstance(value, bool)]
    if (task := member(tool, "execution", "taskSupport")) in ("optional", "required"):
        hints.append("may run as a task" if task == "optional" else "runs only as a task")
    if view := apps.view_uri(tool):
        hints.append(f"shown with the view {one_line(view)}")
    if not apps.for_model(tool):
        hints.append("only for the app")
    if modes := modes_of(tool):
        hints.append(f"an event type, delivered by {' or '.join(modes)}")
    if hints:
        yield Text.assemble("\n", ("Hints: ", "bold"), ", ".join(hints))
    for heading, key in _SCHEMAS:
        if key in tool:
            fields = list(_fields(schemas.branches(tool[key], tool[key]), tool[key], 1, set()))
            yield Text(f"\n{heading}", "bold")
            yield from fields or [_indented(Text("No named fields.", "dim"), 1)]


def _fields(parent: list[Object], root: Any, depth: int, shown: set[int]) -> Iterator[RenderableType]:
    """An object's fields are shown once, since references could repeat them without end."""
    shown.update(id(each) for each in parent if "properties" in each)
    required = [name for each in parent for name in schemas.listed(each.get("required"))]
    for name, schema in schemas.properties(parent).items():
        own = schemas.branches(schema, root)
        inner = schemas.items(own, root)
        facts = [_kind(own, inner), "required" if name in required else "optional"]
        facts += [f"default {_value(each['default'])}" for each in own if "default" in each][:1]
        facts += _rules(own) + [f"each {rule}" for rule in _rules(inner)]
        row = Table.grid(Column(overflow="fold"), Column(overflow="fold"), padding=(0, 2))
        row.add_row(Text(one_line(name), "cyan"), Text(one_line(", ".join(facts)), "dim"))
        yield _indented(row, depth)
        if about := next(filter(None, (each.get("description") for each in own)), None):
            yield _indented(Text(plain(about).strip()), depth + 2)
        if values := schemas.choices(own + inner):
            yield _indented(Text(f"Choices: {', '.join(map(_value, values))}"), depth + 2)
        nested = [each for each in own + inner if "properties" in each]
        if depth < 2 * _DEEPEST and any(id(each) not in shown for each in nested):
            yield from _fields(own + inner, root, depth + 2, shown)
        elif nested:
            where = "as above" if all(id(each) in shown for each in nested) else "shown by --json"
            yield _indented(Text(f"Its fields are {where}.", "dim"), depth + 2)


def _kind(own: list[Object], inner: list[Object]) -> str:
    array = f"array of {'|'.join(kinds)}" if (kinds := schemas.types(inner)) else "array"
    return " or ".join(array if kind == "array" else kind for kind in schemas.types(own)) or "any"


def _rules(branches: list[Object]) -> list[str]:
    return [words.format(each[key]) for each in branches for key, words in _RULES.items() if key in each]


def _value(value: Any) -> str:
    return plain(json.dumps(value, ensure_ascii=False))


def _indented(text: RenderableType, depth: int) -> Padding:
    return Padding(text, (0, 0, 0, 2 * depth))
